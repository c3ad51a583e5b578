"""How often `fitgym.curve_fit` finds the optimum, and how many calls of the function that takes, beside SciPy.

python benchmarks/curve_fit.py nist FOLDER | mgh | bounds [CURVES]   [--publish]
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import mgh
import nist
import numpy as np
from report import row, table
from scipy import optimize

import fitgym
from fitgym.envs.fitting.examples import EXAMPLES

SEED = 52_919
NOISE = 0.05
SCIPYS_BUDGET = 100_000


class Counted:
    """A function that cannot be compiled, as a simulator cannot, and that counts its calls."""

    def __init__(self, function) -> None:
        self.function = function
        self.calls = 0

    def __call__(self, x, *params):
        self.calls += 1
        return self.function(x, *np.array([float(each) for each in params]))


def reference_problems(folder: str) -> None:
    problems = [nist.load(path) for path in sorted(Path(folder).glob("*.dat"))]
    fitters = {
        "fitgym": fitgym.curve_fit,
        "fitgym, on a function that cannot be compiled": lambda f, *rest: fitgym.curve_fit(Counted(f), *rest),
        "SciPy": optimize.curve_fit,
        "SciPy, with tolerances of 1e-15 and 100,000 calls": partial(
            optimize.curve_fit, ftol=1e-15, xtol=1e-15, gtol=1e-15, maxfev=SCIPYS_BUDGET
        ),
    }
    titles = (f"Of {2 * len(problems)} runs: 4 digits in every parameter", "3 digits in every standard error")
    with table("functions-nist", "Fitter", *titles):
        for name, fitter in fitters.items():
            right = 0
            errors = 0
            for problem, start in ((each, start) for each in problems for start in each.starts):
                try:
                    found, covariance = fitter(problem.function, problem.x, problem.y, start)
                except RuntimeError:
                    continue
                right += nist.digits(found, problem.certified) >= 4
                errors += nist.digits(np.sqrt(np.diag(covariance)), problem.errors) >= 3
            row(name, right, errors)


def mgh_run(fitter, problem: mgh.Problem, start: np.ndarray) -> tuple[float, int]:
    """The sum of squares that is reached, and the calls."""
    counted = Counted(lambda _, *params: problem.residuals(np.array(params)))
    try:
        found, _ = fitter(counted, None, np.zeros(len(problem.residuals(problem.start))), start)
    except RuntimeError, ValueError, np.linalg.LinAlgError:
        return np.inf, counted.calls
    return float((problem.residuals(found) ** 2).sum()), counted.calls


def from_nearby(draw: int, function, x, y, start: np.ndarray):
    moves = np.random.default_rng([SEED, draw]).uniform(0.98, 1.02, len(start))
    return fitgym.curve_fit(function, x, y, start * moves)


def hard_problems() -> None:
    tight = {"ftol": 1e-12, "xtol": 1e-12, "gtol": 1e-12}
    fitters = {
        "fitgym": fitgym.curve_fit,
        **{f"fitgym, starts moved by up to 2%, draw {draw}": partial(from_nearby, draw) for draw in (1, 2)},
        "fitgym, `maxfev=1000`": partial(fitgym.curve_fit, maxfev=1000),
        "SciPy's `lm`": optimize.curve_fit,
        "SciPy's `trf`": partial(optimize.curve_fit, method="trf"),
        "SciPy's `trf`, tolerances of 1e-12 and 2,000 steps": partial(
            optimize.curve_fit, method="trf", maxfev=2000, **tight
        ),
    }
    titles = ("Of 105 runs: the global minimum", "Any published minimum", "Calls in all", "Most in one run")
    with table("functions-mgh", "Fitter", *titles):
        for name, fitter in fitters.items():
            runs = [(each, *mgh_run(fitter, each, start)) for each in mgh.PROBLEMS for start in mgh.starts(each)]
            solved = sum(mgh.reaches(reached, each.least_ss) for each, reached, _ in runs)
            published = sum(
                mgh.reaches(reached, each.least_ss) or abs(reached / mgh.LOCAL_MINIMA.get(each.name, np.nan) - 1) < 1e-4
                for each, reached, _ in runs
            )
            calls = [each_calls for *_, each_calls in runs]
            row(name, solved, published, f"{sum(calls):,}", f"{max(calls):,}")


def bounds_only(count: str = "200") -> None:
    titles = ("Function (parameters)", "fitgym, compiled: found", "fitgym, calling it: found", "Calls a curve")
    with table("functions-bounds", *titles, "Best of 10 starts: found", "Calls a curve"):
        for name, example in EXAMPLES.items():
            row(f"{name} ({len(example.bounds)})", *compare_searches(example, int(count)))


def compare_searches(example, count: int, seed: int = SEED) -> list[str]:
    f = example.function
    x = example.x
    box = (example.bounds.low, example.bounds.high)
    rng = np.random.default_rng(seed)
    truths = example.bounds.sample(count, rng)
    curves = f(x, *truths.T[:, :, None]) + NOISE * rng.standard_normal((count, len(x)))

    def local(function, y, start):
        return optimize.least_squares(lambda p: function(x, *p) - y, start, bounds=box)

    def ten_starts(function, y):
        return min((local(function, y, start) for start in example.bounds.sample(10, rng)), key=lambda fit: fit.cost).x

    def ours(function, y):
        try:
            return fitgym.curve_fit(function, x, y, bounds=box)[0]
        except fitgym.SolveError:
            return np.full(len(box[0]), np.nan)

    called = Counted(f)
    by_scipy = Counted(f)
    fits = [[ours(f, y) for y in curves], [ours(called, y) for y in curves], [ten_starts(by_scipy, y) for y in curves]]
    misfits = [((f(x, *np.transpose(found)[:, :, None]) - curves) ** 2).sum(axis=1) for found in fits]
    from_truth = [2 * local(f, y, truth).cost for y, truth in zip(curves, truths, strict=True)]
    best = np.nanmin([from_truth, *misfits], axis=0)
    shares = [f"{np.mean(misfit <= best * 1.001):.1%}" for misfit in misfits]
    return [*shares[:2], f"{called.calls / count:,.0f}", shares[2], f"{by_scipy.calls / count:,.0f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"nist": reference_problems, "mgh": hard_problems, "bounds": bounds_only}[sys.argv[1]](*sys.argv[2:])
