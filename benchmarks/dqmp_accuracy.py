"""DQMP's errors beside the posterior mean's and SciPy's, and what each of its parts contributes.

Usage: python benchmarks/dqmp_accuracy.py [yardsticks] [parts] [--publish]
"""

import sys

import gymnasium as gym
import numpy as np
from peers import PRIOR, posterior_mean, scipy_loop
from report import figures, row, table

from fitgym import kvfd
from fitgym.agents import DQMP

TESTS = {name: kvfd.paper_test(name) for name in kvfd.PAPER_TESTS[:3]}
CURVES = 1000
NOISE = 1e-7
RNG = np.random.default_rng(2027)
TRUTH = PRIOR.sample(CURVES, RNG)
RANDOM_START = PRIOR.sample(CURVES, RNG)
CLEAN = {name: test.response(TRUTH) for name, test in TESTS.items()}
NOISY = {name: curves + NOISE * RNG.standard_normal(curves.shape) for name, curves in CLEAN.items()}
VARIANTS = {
    "DQMP": {},
    "No DIN: a random start": {"start": RANDOM_START},
    "No DRN: Q-learning": {"global_weight": 0},
    "No whitening: steps of 1%": {"steps": "percent", "global_weight": 0.02},
    "No search: the DIN alone": {"max_steps": 0},
    "No lookahead: gamma 0": {"gamma": 0},
    "Lookahead on exact curves": {"lookahead": "exact"},
}


def yardsticks() -> None:
    estimators = {
        "Centre of the box": lambda test, curves: (PRIOR.low + PRIOR.high) / 2,
        "SciPy": scipy_loop,
        "Posterior mean": lambda test, curves: posterior_mean(test, curves, NOISE),
    }
    with table("dqmp-yardsticks", "Box error at noise 1e-7", *TESTS):
        for label, estimate in estimators.items():
            figures(label, (PRIOR.box_error(estimate(test, NOISY[name]), TRUTH) for name, test in TESTS.items()))


def outcome(name: str, steps: str = "whitened", start: np.ndarray | None = None, **settings: object) -> str:
    agent = DQMP(gym.make("fitgym:KVFDFit-v0", test=name, steps=steps), **settings)
    found = agent.fit(NOISY[name], start)
    recovered = (np.abs(agent.fit(CLEAN[name], start).theta / TRUTH - 1) < 1e-4).all(axis=1).mean()
    return f"{PRIOR.box_error(found.theta, TRUTH):.3f}; {recovered:.1%}; {found.steps.mean():.0f}"


def parts() -> None:
    with table("dqmp-parts", "Box error; recovered without noise; mean steps", *TESTS):
        for label, settings in VARIANTS.items():
            row(label, *(outcome(name, **settings) for name in TESTS))


if __name__ == "__main__":
    for section in sys.argv[1:] or ["yardsticks", "parts"]:
        globals()[section]()
