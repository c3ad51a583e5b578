"""Files that earlier releases wrote must keep opening whole. Each new format adds a folder; none is rewritten."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fitgym
from fitgym import kvfd
from fitgym.agents import DQMP, load

STORED = Path(__file__).parent / "stored"
AGENTS = [path for path in sorted(STORED.glob("*/*.safetensors")) if path.stem != "networks"]


def expected(path):
    return json.loads((path.parent / "expected.json").read_text())[path.stem]


@pytest.mark.parametrize("path", AGENTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_agent_acts_as_it_did(path):
    assert load(path).predict(expected(path)["observations"])[0].tolist() == expected(path)["actions"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*/networks.safetensors")), ids=lambda path: path.parent.name)
def test_stored_networks_guess_as_they_did(path):
    test = kvfd.Relaxation(kvfd.Sphere(5e-6), 5e-6, 1, np.arange(1, 33) / 8)
    agent = DQMP(gym.make("KVFDFit-v0", test=test, networks=path), max_steps=0)
    assert agent.fit(test.response([2e4, 0.3, 50])).theta == pytest.approx(expected(path)["guess"], rel=1e-5)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/result")), ids=lambda path: path.parent.name)
def test_a_stored_result_opens_whole_and_its_settings_repeat_it(folder, command):
    table = pd.read_csv(folder / "fits.csv")
    with xr.open_dataset(folder / "fits.nc") as image:
        assert image.E_ref.values[-1] == pytest.approx(table.E_ref)
        assert image.status.values[-1].tolist() == table.status.tolist()
        assert fitgym.compare_regions(image, *np.eye(2, dtype=bool)[:, None]).median_2["alpha"] == image.alpha[0, 1]
        assert len(fitgym.plot_images(image).axes) >= 4
    assert command("fit", "--settings", str(folder / "settings.json"), "--out", "out")[0] == 0
    again = pd.read_csv("out/fits.csv")
    assert set(table.columns) <= set(again.columns)
    assert again[["E_ref", "alpha"]].to_numpy() == pytest.approx(table[["E_ref", "alpha"]].to_numpy(), rel=0.02)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/comparison")), ids=lambda path: path.parent.name)
def test_a_stored_comparison_resumes_with_its_scores(folder, command):
    shutil.copytree(folder, "out")
    assert (
        command("compare", "GridWorld-v0", "--agents", "aqp", "--seeds", "1", "--episodes", "4", "--out", "out")[0] == 0
    )
    stored = json.loads((folder / "runs" / "aqp-0.json").read_text())["result"]
    assert pd.read_csv("out/runs.csv").set_index("agent").seconds["aqp"] == pytest.approx(stored["seconds"], rel=1e-3)
