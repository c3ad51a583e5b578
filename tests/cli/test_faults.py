"""What goes wrong around the program: signals, disks, caches and rivals."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from conftest import wait_for
from raw_curves import simulate, write_jpk

from fitgym import kvfd

resource = pytest.importorskip("resource")
SPHERE = ["--probe", "sphere", "--radius", "5um"]
CREEP = ["--probe", "plate", "--test", "creep", "--load", "833Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
STRAIN = kvfd.paper_test("plate-creep").response(np.full((3, 4, 3), [9e3, 0.3, 2]))
COMMANDS = {
    "curves": ["fit", "a.jpk-force", *SPHERE],
    "stack": ["fit", "a.npy", *CREEP],
    "train": ["train", "GridWorld-v0", "--agent", "q-learning", "--timesteps", "2000", "--episodes", "2"],
}


def start(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


@pytest.fixture
def inputs(command):
    write_jpk("a.jpk-force", {0: simulate(np.random.default_rng(0), "load-unload")[0]})
    np.save("a.npy", STRAIN)


def test_ctrl_c_keeps_the_finished_rows_and_shows_no_traceback(tmp_path):
    curve = simulate(np.random.default_rng(0), "load-unload", baseline=0.5)[0]
    write_jpk(tmp_path / "m.jpk-force-map", dict.fromkeys(range(200), curve), grid=(20, 10))
    for number in range(20):
        (tmp_path / f"{number}.jpk-force-map").hardlink_to(tmp_path / "m.jpk-force-map")
    rows = tmp_path / "out" / "unfinished-fits.csv"
    arguments = ["-m", "fitgym", "fit", ".", *SPHERE, "--out", "out"]
    with start(*arguments, cwd=tmp_path, start_new_session=True) as process:
        wait_for(lambda: rows.exists() and rows.read_text().count("\n") > 200)
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, "Traceback" in output) == (130, False)
    assert [path.name for path in rows.parent.glob("[!.]*")] == [rows.name]
    assert pd.read_csv(rows).r2_power_law.notna().sum() >= 200


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_leaves_the_earlier_results_as_they_were(command, name):
    assert command(*COMMANDS[name], "--out", "out")[0] == 0
    before, limits = (
        {path: path.read_bytes() for path in Path("out").glob("[!.]*")},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with start(
        *["-m", "fitgym", *COMMANDS[name], "--out", "out", "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1])),
    ) as process:
        output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output, "File too large" in output) == (2, False, True)
    after = {path: path.read_bytes() for path in Path("out").glob("[!.]*") if path.name != "unfinished-fits.csv"}
    assert after == before


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("name", [*COMMANDS, "demo", "compare", "reproduce"])
def test_a_read_only_folder_is_refused_before_the_work(command, monkeypatch, name):
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, *more, **named: Path(path).name != "out" and access(path, *more, **named)
    )
    others = {"demo": ["demo"], "compare": ["compare", "GridWorld-v0"], "reproduce": ["reproduce", "dqmp"]}
    code, output = command(*(COMMANDS | others)[name], "--out", "out")
    assert (code, "not writable" in output) == (2, True)


def test_a_damaged_cache_of_kernels_is_compiled_again(tmp_path):
    code = (
        "import numpy; from fitgym.kvfd.orders import weighted_terms as f; print(f(numpy.ones((1, 3)), 1.0, 3, True))"
    )

    def run():
        with start("-c", code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}) as process:
            return process.communicate()[0]

    first = run()
    assert first.startswith("fitgym is compiling")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:50])
    assert run() == first
    assert run() == "[[1. 1. 1. 1.]]\n"


def test_two_processes_that_need_the_same_networks_train_them_once(tmp_path):
    code = (
        "from fitgym import kvfd, networks as n;"
        "print(n.for_model(kvfd.Model('creep', kvfd.PAPER_PRIOR), n.Recipe(samples=30_000, epochs=1, width=8)).scores)"
    )
    processes = [start("-c", code, env=os.environ | {"FITGYM_CACHE": str(tmp_path)}) for _ in range(2)]
    outputs = [process.communicate()[0] for process in processes]
    assert sum("Training" in output for output in outputs) == 1
    assert outputs[0].splitlines()[-1] == outputs[1].splitlines()[-1]
    assert "din_loss" in outputs[0]


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "packed.tif"])
def test_a_damaged_stack_is_read_or_refused(tmp_path, name):
    from fitgym.lab.stacks.reading import open_stack

    path, rng, refused = tmp_path / name, np.random.default_rng(0), 0
    if name == "a.npy":
        np.save(path, STRAIN)
    else:
        tifffile.imwrite(path, STRAIN.T[:9], photometric="minisblack", compression="zlib" if "packed" in name else None)
    whole = path.read_bytes()
    for _ in range(150):
        content = bytearray(whole)
        for place in rng.integers(0, 260, 2):
            content[place] = rng.integers(256)
        path.write_bytes(content)
        try:
            with open_stack(path, tmp_path) as stack:
                assert stack[:1].shape[1:] == stack.shape[1:]
        except ValueError:
            refused += 1
    assert 0 < refused < 150
