"""The speed of `fitgym.fit`, beside loops over SciPy's and lmfit's fitters. Needs the extra `benchmarks`, and Linux.

Usage: python benchmarks/fit_speed.py [--publish]
"""

import os
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from peers import PRIOR, lmfit_loop, minpack_loop, scipy_loop
from report import figures, row, seconds, table
from threadpoolctl import threadpool_limits

import fitgym
from fitgym import kvfd
from fitgym.estimation.engines import engine_for

CURVES = 20_000
DQMP_CURVES = 300
PEER_CURVES = 60  # A loop takes the same time for each curve, however many there are.
NOISE = 1e-7
PLAIN_LOOP = "SciPy's `least_squares`"
PEERS = {
    PLAIN_LOOP: scipy_loop,
    'The same with `method="dogbox"`, `x_scale="jac"`': partial(scipy_loop, method="dogbox", x_scale="jac"),
    "SciPy's `leastsq`, bounded by a sine": minpack_loop,
    "lmfit": lmfit_loop,
}
TESTS = [kvfd.paper_test(name) for name in kvfd.PAPER_TESTS]
RNG = np.random.default_rng(2027)


def simulate(test: kvfd.Test) -> np.ndarray:
    return test.response(PRIOR.sample(CURVES, RNG)) + NOISE * RNG.standard_normal((CURVES, len(test.times)))


def our_ms(test: kvfd.Test, curves: np.ndarray, method: str, one_core: bool = True) -> float:
    """For each curve, with the test's tables built anew. Only imports and compiled code are warm."""

    def job() -> None:
        engine_for.cache_clear()
        fitgym.fit(kvfd.protocols.from_spec(test.spec()), curves, method, prior=PRIOR)

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)} if one_core else cores)
    with threadpool_limits(1):
        taken = seconds(job, 2)
    os.sched_setaffinity(0, cores)
    return 1e3 * taken / len(curves)


def peer_ms(peer: Callable, test: kvfd.Test, curves: np.ndarray) -> tuple[float, float]:
    """For each curve; and the share of its fits within a chi-square of 1 of fitgym's least squares."""
    peer(test, curves[:1])
    start = time.perf_counter()
    found = peer(test, curves)
    taken = time.perf_counter() - start
    result = fitgym.fit(test, curves, "least-squares", prior=PRIOR)
    best = np.column_stack([result[name] for name in PRIOR.names])
    theirs, ours = (((test.response(theta) - curves) ** 2).sum(axis=1) / NOISE**2 for theta in (found, best))
    return 1e3 * taken / len(curves), np.mean(theirs < ours + 1)


def main() -> None:
    cases = [(test, simulate(test)) for test in TESTS]
    peers = {}
    ours = {}
    with table("fit-speed", "Milliseconds a curve, on one core", *kvfd.PAPER_TESTS):
        for name, peer in PEERS.items():
            results = [peer_ms(peer, test, curves[:PEER_CURVES]) for test, curves in cases]
            peers[name] = np.array(results)[:, 0]
            row(name, *(f"{ms:.2f} ({share:.0%})" for ms, share in results))
        for method, count in [("least-squares", CURVES), ("bayes", CURVES), ("dqmp", DQMP_CURVES)]:
            ours[method] = np.array([our_ms(test, curves[:count], method) for test, curves in cases])
            figures(f"`fitgym.fit`, {method}, {count:,} curves", ours[method], ".3g")
    fastest = np.min(list(peers.values()), axis=0)
    with table("fit-speed-ratios", "Times as fast", *kvfd.PAPER_TESTS):
        for method, ms in ours.items():
            figures(f"{method} over the fastest peer, on one core", fastest / ms, ".3g")
        for method in ("least-squares", "bayes"):
            ms = np.array([our_ms(test, curves, method, one_core=False) for test, curves in cases])
            figures(f"{method} on all cores, over {PLAIN_LOOP} on one", peers[PLAIN_LOOP] / ms, ",.0f")
    with table("fit-speed-by-count", "bayes over the fastest peer, on one core", *kvfd.PAPER_TESTS):
        for count in (1, 10, 100, 1000):
            ms = np.array([our_ms(test, curves[:count], "bayes") for test, curves in cases])
            figures(f"A batch of {count:,}", fastest / ms, ".1f")


if __name__ == "__main__":
    main()
