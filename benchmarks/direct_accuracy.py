"""Least squares against SciPy's best of 20 starts, and Bayes against a brute-force posterior.

Usage: python benchmarks/direct_accuracy.py [SEED] [--publish]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from peers import PRIOR, posterior_mean, scipy_loop
from report import row, table
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import fitgym
from fitgym import kvfd

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
NOISE = 1e-7


def theta(result, end: str = "") -> np.ndarray:
    return np.stack([result[name + end] for name in ("E0", "alpha", "tau")], axis=-1)


def coverage(result, truth: np.ndarray) -> str:
    inside = (theta(result, "_low") <= truth) & (truth <= theta(result, "_high"))
    return ", ".join(f"{100 * share:.1f}" for share in inside.mean(axis=0))


def measure(name: str) -> dict[str, str]:
    threadpool_limits(1)
    test, rng = kvfd.paper_test(name), np.random.default_rng(SEED)
    truth = PRIOR.sample(5000, rng)
    clean = test.response(truth)
    noise = NOISE * rng.standard_normal((len(clean), 300))
    noisy, correlated = clean + noise[:, 50:], clean + lfilter([0.6], [1, -0.8], noise)[:, 50:]

    def fit(curves: np.ndarray, method: str):
        return fitgym.fit(test, curves, method, prior=PRIOR)

    def misfit(estimates: np.ndarray) -> np.ndarray:
        return ((test.response(estimates) - noisy[:200]) ** 2).sum(axis=1)

    squares, bayes = fit(noisy, "least-squares"), fit(noisy, "bayes")
    peer = np.min([misfit(scipy_loop(test, noisy[:200], start=start)) for start in rng.random((20, 3))], axis=0)
    recovered = (np.abs(theta(fit(clean, "least-squares")) / truth - 1) < 1e-5).all(axis=1).mean()
    # A grid cannot resolve the posterior of plate creep at this noise, which is a millionth of the curve.
    level = 1e-4 if name == "plate-creep" else NOISE
    louder = clean[:500] + level / NOISE * noise[:500, 50:]
    errors = [
        PRIOR.box_error(each, truth[:500])
        for each in (theta(fit(louder, "bayes")), posterior_mean(test, louder, level))
    ]
    return {
        "Least squares: excess over SciPy's best": f"{(misfit(theta(squares)[:200]) / peer - 1).max():.0e}",
        "Least squares: within 0.001% without noise": f"{recovered:.1%}",
        "Least squares: coverage (%)": coverage(squares, truth),
        "Bayes: box error over brute force": f"{errors[0] / errors[1]:.3f}",
        "Bayes: coverage (%)": coverage(bayes, truth),
        "Bayes: coverage under AR(1) noise (%)": coverage(fit(correlated, "bayes"), truth),
        "Called a poor fit: white, AR(1)": ", ".join(
            f"{(each.status == 'poor-fit').values.mean():.2%}" for each in (bayes, fit(correlated, "bayes"))
        ),
    }


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        columns = list(pool.map(measure, kvfd.PAPER_TESTS))
    with table("fit-accuracy", "", *kvfd.PAPER_TESTS):
        for label in columns[0]:
            row(label, *(column[label] for column in columns))
