"""The curves that a search is given: noise for simulated ones, and checks for measured ones."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, as_floats, check_choice, check_within
from fitgym.solvers.fitting.model import CurveModel

_PAPER_SCALE = 1e-7
# Each distribution's generator method, with its mean and standard deviation at a scale of 1.
_DISTRIBUTIONS = {
    "gaussian": ("normal", 0.0, 1.0),
    "uniform": ("uniform", 0.5, 1 / math.sqrt(12)),
    "rayleigh": ("rayleigh", math.sqrt(math.pi / 2), math.sqrt(2 - math.pi / 2)),
    "exponential": ("exponential", 1.0, 1.0),
}
_SIZE_RANGE = (1e-100, 1e100)  # Squares of values outside this would under- or overflow.


@dataclass(frozen=True)
class Noise:
    """White noise of zero mean. `level` is its standard deviation, by default the DQMP paper's."""

    kind: str = "gaussian"
    level: float | None = None

    def __post_init__(self) -> None:
        check_choice("noise", self.kind, _DISTRIBUTIONS)
        if self.level is not None:
            check_within("noise_level", self.level, 0, _SIZE_RANGE[1])

    @property
    def deviation(self) -> float:
        return _PAPER_SCALE * _DISTRIBUTIONS[self.kind][2] if self.level is None else self.level

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
        method, mean, deviation = _DISTRIBUTIONS[self.kind]
        noise: Floats = self.deviation / deviation * (getattr(rng, method)(size=size) - mean)
        return noise


def checked_shape(model: CurveModel, curves: ArrayLike) -> Floats:
    """`curves` as an array (..., samples)."""
    array = as_floats("curves", curves)
    if array.ndim == 0 or array.shape[-1] != len(model.x):
        raise ValueError(f"curves must have shape (..., {len(model.x)}), one value for each time, got {array.shape}")
    return array


def faults(curves: Floats) -> dict[int, str]:
    """Why each row of `curves` (N, samples) that cannot be fitted cannot be."""
    low, high = curves.min(axis=1), curves.max(axis=1)
    peak = np.maximum(high, -low)
    with np.errstate(invalid="ignore", over="ignore"):
        sound = (high - low > 1e-12 * peak) & (peak > _SIZE_RANGE[0]) & (peak < _SIZE_RANGE[1])
    return {int(row): _fault(curves[row]) for row in np.flatnonzero(~sound)}


def _fault(curve: Floats) -> str:
    missing = np.flatnonzero(~np.isfinite(curve))
    if missing.size:
        return f"the curve has NaN or infinity in {missing.size} of its samples, first at index {missing[0]}"
    peak = np.abs(curve).max()
    if peak == 0 or _SIZE_RANGE[0] < peak < _SIZE_RANGE[1]:
        return f"the curve is flat: every sample is {curve[0]:g}"
    return f"the curve's peak of {peak:g} is outside {_SIZE_RANGE[0]:g} to {_SIZE_RANGE[1]:g}"


def checked_curves(model: CurveModel, curves: ArrayLike) -> Floats:
    """`curves` as a private array (N, samples) in which every row can be fitted."""
    rows = checked_shape(model, curves).reshape(-1, len(model.x)).copy()
    if len(rows) == 0:
        raise ValueError("no curves were given")
    for row, fault in faults(rows).items():
        raise ValueError(fault if len(rows) == 1 else f"curve {row}: {fault}")
    return rows
