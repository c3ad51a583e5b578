"""Files that earlier releases wrote must keep opening whole. Each new format adds a folder; none is rewritten."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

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
