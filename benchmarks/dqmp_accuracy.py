"""DQMP's errors beside the posterior mean's and SciPy's, and what each of its parts contributes.

Usage: python benchmarks/dqmp_accuracy.py [SEED] [--publish]
"""

import sys

import gymnasium as gym
import numpy as np
from peers import PRIOR, posterior_mean, scipy_loop
from report import figures, row, table

from fitgym import kvfd
from fitgym.agents import DQMP

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
TESTS = kvfd.PAPER_TESTS[:3]
CURVES = 1000
NOISE = 1e-7

rng = np.random.default_rng(SEED)
truth, random_start = PRIOR.sample(CURVES, rng), PRIOR.sample(CURVES, rng)
clean = {name: kvfd.paper_test(name).response(truth) for name in TESTS}
noisy = {name: curves + NOISE * rng.standard_normal(curves.shape) for name, curves in clean.items()}

with table("dqmp-yardsticks", "Box error at noise 1e-7", *TESTS):
    figures("Centre of the box", [PRIOR.box_error((PRIOR.low + PRIOR.high) / 2, truth)] * 3)
    figures("SciPy", (PRIOR.box_error(scipy_loop(kvfd.paper_test(name), noisy[name]), truth) for name in TESTS))
    figures(
        "Posterior mean", (PRIOR.box_error(posterior_mean(kvfd.paper_test(n), noisy[n], NOISE), truth) for n in TESTS)
    )

variants = {
    "DQMP": {},
    "No DIN: a random start": {"start": random_start},
    "No DRN: Q-learning": {"global_weight": 0},
    "No whitening: steps of 1%": {"steps": "percent", "global_weight": 0.02},
    "No search: the DIN alone": {"max_steps": 0},
    "No lookahead: gamma 0": {"gamma": 0},
    "Lookahead on exact curves": {"lookahead": "exact"},
}
with table("dqmp-parts", "Box error; recovered without noise; mean steps", *TESTS):
    for label, settings in variants.items():
        steps, start, cells = settings.pop("steps", "whitened"), settings.pop("start", None), []
        for name in TESTS:
            agent = DQMP(gym.make("fitgym:KVFDFit-v0", test=name, steps=steps), **settings)
            found, exact = agent.fit(noisy[name], start), agent.fit(clean[name], start)
            recovered = (np.abs(exact.theta / truth - 1) < 1e-4).all(axis=1).mean()
            cells.append(f"{PRIOR.box_error(found.theta, truth):.3f}; {recovered:.1%}; {found.steps.mean():.0f}")
        row(label, *cells)
