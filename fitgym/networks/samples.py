"""Simulated training data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.networks.inputs import NOISE_RANGE
from fitgym.solvers.fitting.basis import Basis, squared_norm

_WORK_LIMIT = 1.5e10  # In units of a model's cost: about fifteen seconds.
_SPLIT = (0.8, 0.1, 0.1)


@dataclass(frozen=True)
class SimulatedCurves:
    """Noisy curves, as coefficients and what those leave out, with their true parameters in the unit box."""

    truth: Floats
    coefficients: Floats
    residual_ss: Floats

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Ints | slice) -> SimulatedCurves:
        return SimulatedCurves(self.truth[rows], self.coefficients[rows], self.residual_ss[rows])


def simulate(basis: Basis, count: int, rng: np.random.Generator, advance: Callable[[float], None]) -> SimulatedCurves:
    """Clean curves for `count` samples. `advance` is told each share of the work that is done.

    There are fewer curves than samples if the model is slow; each then serves with several noises.
    """
    model = basis.model
    distinct = int(min(count, max(2000, _WORK_LIMIT / (model.cost * len(model.x)))))
    clean = SimulatedCurves(
        rng.random((distinct, len(model.prior))), np.empty((distinct, basis.size)), np.empty(distinct)
    )
    for block in basis.blocks(distinct):
        curves = model.response(model.prior.from_unit(clean.truth[block]))
        clean.coefficients[block], clean.residual_ss[block] = basis.split(curves)
        advance(len(curves) / distinct)
    return clean


def noisy_splits(basis: Basis, clean: SimulatedCurves, count: int, rng: np.random.Generator) -> list[SimulatedCurves]:
    """Training, validation and test sets that share no clean curve."""
    edges = np.round(np.cumsum([0, *_SPLIT]) * len(clean)).astype(int)
    return [
        _with_noise(basis, clean[np.resize(np.arange(start, stop), round(share * count))], rng)
        for start, stop, share in zip(edges[:-1], edges[1:], _SPLIT, strict=True)
    ]


def _with_noise(basis: Basis, clean: SimulatedCurves, rng: np.random.Generator) -> SimulatedCurves:
    # White Gaussian noise stays white in an orthonormal basis, so it is drawn there.
    levels = np.exp(rng.uniform(np.log(NOISE_RANGE[0]), np.log(NOISE_RANGE[1]), len(clean)))
    sigma = levels * np.sqrt(squared_norm(clean.coefficients) / len(basis.vectors) + 1e-250)
    noise = rng.standard_normal(clean.coefficients.shape) * sigma[:, None] * basis.vectors.any(axis=0)
    residual_ss = clean.residual_ss + sigma**2 * rng.chisquare(basis.spare_dimensions, len(clean))
    return SimulatedCurves(clean.truth, clean.coefficients + noise, residual_ss)
