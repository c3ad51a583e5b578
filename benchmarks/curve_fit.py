"""`fitgym.curve_fit` beside SciPy: NIST's problems, global searches from bounds alone, and batches.

python benchmarks/curve_fit.py nist FOLDER | global [CURVES] | batch
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from report import header, row
from scipy import optimize

import fitgym
from fitgym.envs.fitting.examples import EXAMPLES
from fitgym.networks import for_model
from fitgym.solvers.fitting.function_model import FunctionModel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import nist

SEED, NOISE = 70_104, 0.05


def reference_problems(folder: str) -> None:
    problems = [nist.load(path) for path in sorted(Path(folder).glob("*.dat"))]
    fitters = {
        "fitgym.curve_fit": fitgym.curve_fit,
        "the same, without the polish": lambda *arguments: fitgym.curve_fit(*arguments, polish=False),
        "scipy.optimize.curve_fit": optimize.curve_fit,
    }
    header("Fitter", f"Of {2 * len(problems)} runs, 4 digits in every parameter", "3 in every error", "Median ms")
    for name, fitter in fitters.items():
        right, errors, times = 0, 0, []
        for problem, start in ((each, start) for each in problems for start in each.starts):
            began = time.perf_counter()
            try:
                found, covariance = fitter(problem.function, problem.x, problem.y, start)
            except RuntimeError:
                continue
            times.append(time.perf_counter() - began)
            right += nist.digits(found, problem.certified) >= 4
            errors += nist.digits(np.sqrt(np.diag(covariance)), problem.errors) >= 3
        row(name, right, errors, f"{1e3 * np.median(times):.1f}")


def simulated(example, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(SEED)
    truths = example.bounds.sample(count, rng)
    clean = example.function(example.x, *truths.T[:, :, None])
    return truths, clean + NOISE * rng.standard_normal(clean.shape)


def global_searches(count: str = "200") -> None:
    for name, example in EXAMPLES.items():
        compare_searches(name, example, int(count))


def compare_searches(name: str, example, count: int) -> None:
    f, x, prior = example.function, example.x, example.bounds
    box, rng = (prior.low, prior.high), np.random.default_rng(1)
    truths, curves = simulated(example, count)
    began = time.perf_counter()
    networks = for_model(FunctionModel(f, x, prior))
    training = time.perf_counter() - began

    def local(y, start):
        return optimize.least_squares(lambda p: f(x, *p) - y, start, bounds=box)

    def evolution(y):
        return optimize.differential_evolution(lambda p: ((f(x, *p) - y) ** 2).sum(), np.transpose(box), rng=rng).x

    def from_centre(ys):
        centre = prior.from_unit(np.random.default_rng(0).uniform(0.4, 0.6, len(prior)))
        return fitgym.curve_fit(f, x, ys, centre, bounds=box, search="local")[0]

    fitters = {
        "fitgym.curve_fit, one curve a call": lambda ys: [fitgym.curve_fit(f, x, y, bounds=box)[0] for y in ys],
        "the same in one call": lambda ys: fitgym.curve_fit(f, x, ys, bounds=box)[0],
        "the same, from the DIN's start": lambda ys: fitgym.curve_fit(f, x, ys, bounds=prior, networks=networks)[0],
        "the DIN's start alone": lambda ys: fitgym.curve_fit(f, x, ys, bounds=prior, networks=networks, search="local")[
            0
        ],
        "a start at the centre alone": from_centre,
        "differential_evolution": lambda ys: [evolution(y) for y in ys],
        "least_squares, best of 10 starts": lambda ys: [
            min((local(y, start) for start in prior.sample(10, rng)), key=lambda fit: fit.cost).x for y in ys
        ],
    }
    misfits, times = {}, {}
    for label, fitter in fitters.items():
        began = time.perf_counter()
        found = np.array(fitter(curves))
        times[label] = (time.perf_counter() - began) / count
        misfits[label] = ((f(x, *found.T[:, :, None]) - curves) ** 2).sum(axis=1)
    from_truth = [2 * local(y, truth).cost for y, truth in zip(curves, truths, strict=True)]
    best = np.nanmin([from_truth, *misfits.values()], axis=0)
    header(
        f"{name} (networks ready in {training:.0f} s)",
        "Within 0.1% of the best known misfit",
        "Within 2%",
        "ms a curve",
    )
    for label, misfit in misfits.items():
        row(label, *(f"{np.mean(misfit <= best * share):.1%}" for share in (1.001, 1.02)), f"{1e3 * times[label]:.1f}")


def batches() -> None:
    example = EXAMPLES["damped-sinusoid"]
    header("Curves with a close start", "fitgym.curve_fit, ms a curve", "scipy.optimize.curve_fit")
    for count in (1, 100, 1000, 10_000):
        truths, curves = simulated(example, count)
        times, starts = [], truths * 1.03
        for fit in (
            lambda ys, starts: fitgym.curve_fit(example.function, example.x, ys, starts),
            lambda ys, starts: [
                optimize.curve_fit(example.function, example.x, *pair) for pair in zip(ys, starts, strict=True)
            ],
        ):
            fit(curves[:1], starts[:1])
            began = time.perf_counter()
            fit(curves, starts)
            times.append(f"{1e3 * (time.perf_counter() - began) / count:.3f}")
        row(count, *times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"nist": reference_problems, "global": global_searches, "batch": batches}[sys.argv[1]](*sys.argv[2:])
