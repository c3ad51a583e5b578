"""The speed of KVFDFit-v0 and of `fitgym.fit`, beside their direct implementations.

Usage: python benchmarks/kvfd_speed.py
"""

import resource
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from peers import PRIOR, DirectEnv, scipy_loop
from report import header, row, seconds, steps_per_second

import fitgym
from fitgym import kvfd

rng = np.random.default_rng(2027)


def direct_rate(threads: int) -> float:
    before, env = torch.get_num_threads(), DirectEnv()
    torch.set_num_threads(threads)
    rate = 500 / seconds(lambda: [env.step(action) for action in rng.integers(8, size=500)])
    torch.set_num_threads(before)
    return rate


direct = max(direct_rate(1), direct_rate(2))
print(f"The direct implementation makes {direct:,.0f} steps a second.")
header("Steps a second", "Single", "Ratio", "1,024 envs", "Ratio")
for settings in [{"test": name} for name in kvfd.PAPER_TESTS] + [{"steps": "whitened"}]:
    single = steps_per_second(gym.make("fitgym:KVFDFit-v0", **settings), 6000)
    vector = steps_per_second(gym.make_vec("fitgym:KVFDFit-v0", 1024, **settings), 301)
    row(*settings.values(), f"{single:,.0f}", f"{single / direct:.1f}", f"{vector:,.0f}", f"{vector / direct:,.0f}")

header("Seconds to fit", "Curves", "`fitgym.fit`", "SciPy on fitgym's response", "Ratio", "SciPy on scipy.special")
for name, count in [*((name, 1000) for name in kvfd.PAPER_TESTS[:3]), ("relaxation", 1), ("relaxation", 10_000)]:
    test = kvfd.paper_test(name)
    curves = test.response(PRIOR.sample(count, rng)) + 1e-7 * rng.standard_normal((count, 250))
    ours = seconds(partial(fitgym.fit, test, curves, "dqmp", prior=PRIOR), 2)
    theirs = seconds(partial(scipy_loop, test, curves), 1)
    direct_peer = name == "relaxation" and count <= 1000
    special = f"{seconds(partial(scipy_loop, test, curves, True), 1):.3g}" if direct_peer else ""
    row(name, f"{count:,}", f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2g}", special)
print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
