"""How often the DRN's best action is the one with the best true reward, measured through the env.

Usage: python benchmarks/drn_accuracy.py [SEED] [--publish]
"""

import copy
import sys

import gymnasium as gym
import numpy as np
from report import figures, table

from fitgym import kvfd
from fitgym.networks import Recipe

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
PRIOR = kvfd.PAPER_PRIOR
STATES = 4000


def share_of_best_actions(test: str, offset: float | None, networks: Recipe | None = None) -> float:
    """At random starts, or at a Gaussian `offset` from the truth in the unit box."""
    envs = gym.make_vec("fitgym:KVFDFit-v0", STATES, test=test, networks=networks)
    truth = PRIOR.to_unit(envs.reset(seed=SEED)[1]["true_theta"])
    if offset is not None:
        near = PRIOR.from_unit(truth + offset * np.random.default_rng(SEED).standard_normal(truth.shape))
        search = envs.episodes.search
        envs.episodes.search = envs.episodes.problem.begin(search.target, search.residual_ss, near)
    steps = [copy.deepcopy(envs).step(np.full(STATES, action)) for action in range(8)]
    distances = [np.linalg.norm(PRIOR.to_unit(step[4]["theta"]) - truth, axis=1) for step in steps]
    return np.mean(np.argmax([step[1] for step in steps], axis=0) == np.argmin(distances, axis=0))


with table("drn-accuracy", "Best action picked (chance is 12.5%)", *kvfd.PAPER_TESTS):
    for label, offset in [("Random states", None), ("0.05 from the truth", 0.05)]:
        figures(label, (share_of_best_actions(test, offset) for test in kvfd.PAPER_TESTS), ".0%")

with table("drn-forms", "Relaxation, 3 epochs", "Random states", "0.05 from the truth"):
    for label, recipe in {
        "Default form and loss": Recipe(),
        "Default form, printed loss": Recipe(drn_loss="printed"),
        "Printed form and loss": Recipe(drn_form="printed", drn_loss="printed"),
    }.items():
        figures(label, (share_of_best_actions("relaxation", offset, recipe) for offset in (None, 0.05)), ".0%")
