"""The curves that a search is given: noise for simulated ones, and checks for measured ones."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, as_floats, check_choice, check_within
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.faults import check_samples, describe_fault, find_faults

_PAPER_SCALE = 1e-7
# Each distribution's generator method, with its mean and standard deviation at a scale of 1.
_DISTRIBUTIONS = {
    "gaussian": ("normal", 0.0, 1.0),
    "uniform": ("uniform", 0.5, 1 / math.sqrt(12)),
    "rayleigh": ("rayleigh", math.sqrt(math.pi / 2), math.sqrt(2 - math.pi / 2)),
    "exponential": ("exponential", 1.0, 1.0),
}


@dataclass(frozen=True)
class WhiteNoise:
    """White noise of zero mean. `level` is its standard deviation, by default the DQMP paper's."""

    kind: str = "gaussian"
    level: float | None = None

    def __post_init__(self) -> None:
        check_choice("noise", self.kind, _DISTRIBUTIONS)
        if self.level is not None:
            check_within("noise_level", self.level, 0, 1e100)

    @property
    def deviation(self) -> float:
        return _PAPER_SCALE * _DISTRIBUTIONS[self.kind][2] if self.level is None else self.level

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
        method, mean, deviation = _DISTRIBUTIONS[self.kind]
        noise: Floats = self.deviation / deviation * (getattr(rng, method)(size=size) - mean)
        return noise


def checked_curves(basis: Basis, curves: ArrayLike) -> Floats:
    """`curves` (..., samples) as a private array (N, samples) in which every row can be fitted."""
    array = as_floats("curves", curves)
    check_samples(array.shape, len(basis.vectors))
    rows = array.reshape(-1, array.shape[-1]).copy()
    if len(rows) == 0:
        raise ValueError("no curves were given")
    faults = find_faults(rows, basis.vectors[:, 0] * basis.model.one_signed)
    if faults.any():
        row = np.flatnonzero(faults)[0]
        fault = describe_fault(faults[row])
        raise ValueError(f"curve {row}: {fault}" if len(rows) > 1 else fault)
    return rows
