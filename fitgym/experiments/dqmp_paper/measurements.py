"""The numbers behind the DQMP paper's simulations, for every method, under the paper's prior.

The paper's own figures stand here only to be printed beside ours.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.envs.fitting.curves import WhiteNoise
from fitgym.estimation.fitting import fit
from fitgym.kvfd.materials.kelvin_voigt import NAMES

Row = dict[str, Any]
METHODS = ("dqmp", "q-learning", "least-squares", "bayes")
TESTS = kvfd.PAPER_TESTS[:3]
NOISES = {"none": WhiteNoise(level=0.0)} | {
    kind: WhiteNoise(kind) for kind in ("gaussian", "uniform", "rayleigh", "exponential")
}
EXAMPLE = np.array([20_000, 0.2, 50])
REGIONS = np.array([[[20_000, 0.7, 800], [40_000, 0.5, 600]], [[60_000, 0.3, 400], [80_000, 0.1, 200]]])
PHANTOM = REGIONS.repeat(8, axis=0).repeat(8, axis=1)
PHANTOM_NOISE = 1e-6
TABLE_CURVES = 500
RANDOM_CURVES = 10_000

# Mean absolute errors in percent, then R squared, for each noise in order.
_PAPER_TABLE_2 = {
    "relaxation": [
        (0.6, 0.3, 1.6, 0.9999),
        (0.5, 0.4, 1.5, 0.9958),
        (0.5, 0.3, 1.4, 0.9996),
        (0.5, 0.4, 1.5, 0.9982),
        (0.6, 0.4, 1.6, 0.9955),
    ],
    "load-unload": [
        (0.4, 0.8, 1.1, 0.9999),
        (0.6, 2.8, 1.0, 0.9929),
        (0.5, 2.0, 1.1, 0.9993),
        (0.6, 2.6, 1.2, 0.9969),
        (0.7, 3.0, 1.2, 0.9924),
    ],
    "creep": [
        (0.9, 0.5, 2.7, 0.9999),
        (0.9, 0.8, 2.6, 0.9945),
        (0.8, 0.8, 2.6, 0.9993),
        (0.9, 0.6, 2.6, 0.9979),
        (0.9, 0.7, 2.5, 0.9948),
    ],
}
# The mean and the standard deviation of each signed error, in percent.
_PAPER_TABLE_3 = {
    "dqmp": [(-0.08, 0.49), (-0.05, 0.27), (0.88, 1.71)],
    "q-learning": [(-4.10, 2.34), (-0.13, 0.35), (8.10, 23.94)],
    "least-squares": [(1.98, 9.97), (0.14, 1.05), (10.46, 33.93)],
}
_PAPER_CORRELATIONS = (0.983, 0.999, 0.866)
_MEAN_OVER_DEVIATION = math.sqrt(2 / math.pi)  # Of the absolute value of a Gaussian.


def fitted(test: str, curves: Floats, method: str, pool: int = 0) -> xr.Dataset:
    return fit(test, curves, method, prior=kvfd.PAPER_PRIOR, pool=pool)


def theta_of(result: xr.Dataset) -> Floats:
    return np.stack([result[name] for name in NAMES], axis=-1)


def noisy(test: str, theta: Floats, noise: WhiteNoise, rng: np.random.Generator) -> Floats:
    curves = kvfd.paper_test(test).response(theta)
    return curves + noise.sample(rng, curves.shape)


def _bound(test: str, theta: Floats, deviation: float) -> Floats:
    """The Cramér-Rao bound (..., 3) in percent."""
    bounds = kvfd.cramer_rao(test, theta, 1.0)
    return 100 * deviation * np.stack([bounds[name] for name in NAMES], axis=-1)


def _named(suffix: str, values: Any) -> Row:
    return {f"{name}{suffix}": float(value) for name, value in zip(NAMES, values, strict=True)}


def table_2(rng: np.random.Generator) -> Iterator[Row]:
    """Mean absolute errors in percent at one material. The bound is that of Gaussian noise of the same size."""
    for test in TESTS:
        for (kind, noise), paper in zip(NOISES.items(), _PAPER_TABLE_2[test], strict=True):
            curves = noisy(test, np.tile(EXAMPLE, (TABLE_CURVES, 1)), noise, rng)
            key = {"test": test, "noise": kind}
            yield key | {"method": "paper's DQMP"} | _named("", paper[:3]) | {"r2": paper[3]}
            yield key | {"method": "bound"} | _named("", _MEAN_OVER_DEVIATION * _bound(test, EXAMPLE, noise.deviation))
            for method in METHODS:
                result = fitted(test, curves, method)
                errors = 100 * np.abs(theta_of(result) / EXAMPLE - 1)
                measured = _named("", errors.mean(axis=0)) | {"r2": float(result["r2"].mean())}
                yield key | {"method": method} | measured | _named("_std", errors.std(axis=0))


def statistics(rng: np.random.Generator) -> Iterator[Row]:
    """Median absolute errors in percent, and Pearson's correlations, over random materials at noise 1e-7."""
    for test in TESTS:
        truth = kvfd.PAPER_PRIOR.sample(RANDOM_CURVES, rng)
        noise = NOISES["gaussian"]
        curves = noisy(test, truth, noise, rng)
        yield (
            {"test": test, "method": "paper's DQMP"}
            | _named("_correlation", _PAPER_CORRELATIONS)
            | {"lowest_r2": 0.952}
        )
        ideal = np.abs(_bound(test, truth, noise.deviation) * rng.standard_normal(truth.shape))
        yield {"test": test, "method": "bound"} | _named("", np.median(ideal, axis=0))
        for method in METHODS:
            result = fitted(test, curves, method)
            theta = theta_of(result)
            row = {"test": test, "method": method, "box_error": kvfd.PAPER_PRIOR.box_error(theta, truth)}
            row |= _named("", np.median(100 * np.abs(theta / truth - 1), axis=0)) | {
                "lowest_r2": float(result["r2"].min())
            }
            yield row | _named("_correlation", np.diagonal(np.corrcoef(theta.T, truth.T), 3))


def phantom_images(rng: np.random.Generator) -> dict[str, Floats]:
    """The four-region phantom (16, 16, 3) as each method sees it."""
    curves = noisy("relaxation", PHANTOM, WhiteNoise(level=PHANTOM_NOISE), rng)
    images = {"truth": PHANTOM} | {method: theta_of(fitted("relaxation", curves, method)) for method in METHODS}
    return images | {"bayes, pooled": theta_of(fitted("relaxation", curves, "bayes", pool=4))}


def table_3(images: dict[str, Floats]) -> Iterator[Row]:
    """The mean and the standard deviation of the phantom's signed errors, in percent."""
    yield {"method": "bound"} | _named(
        "_std", np.sqrt((_bound("relaxation", REGIONS, PHANTOM_NOISE) ** 2).mean(axis=(0, 1)))
    )
    for method, image in list(images.items())[1:]:
        if method in _PAPER_TABLE_3:
            means, deviations = zip(*_PAPER_TABLE_3[method], strict=True)
            yield {"method": f"paper's {method}"} | _named("", means) | _named("_std", deviations)
        errors = 100 * (image / PHANTOM - 1)
        yield {"method": method} | _named("", errors.mean(axis=(0, 1))) | _named("_std", errors.std(axis=(0, 1)))
