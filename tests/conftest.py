import json
import os
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import pytest

from fitgym import cli
from fitgym.networks import Recipe, store

# Test workers and their subprocesses share the cores, where idle threads would only spin.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
hypothesis.settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def quick_first_use(tmp_path_factory):
    """Networks that are trained on first use are small, and stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FITGYM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(store, "FIRST_USE_RECIPE", Recipe(samples=20_000, epochs=2, width=16))
        yield


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published measurements are not beside this checkout")
    return folder


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `fitgym` in an empty folder, and gives its exit status and output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fitgym", *arguments])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        return exit_.value.code, "".join(capsys.readouterr())

    return run


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path):
    """The address of a Dask scheduler on loopback, and the processes of its two workers."""
    contact, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        contact,
    ]
    commands = [[*dask, "scheduler", "--port", "0", *common]] + [[*dask, "worker", "--no-nanny", *common]] * 2
    processes = [subprocess.Popen(each, stderr=subprocess.DEVNULL, cwd=tmp_path) for each in commands]
    try:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        yield json.loads(contact.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
