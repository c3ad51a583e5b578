import sys
from pathlib import Path

import hypothesis
import pytest

from fitgym import cli
from fitgym.networks import Recipe, store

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
