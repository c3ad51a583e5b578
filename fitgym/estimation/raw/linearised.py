"""A raw curve's likelihood around a best fit, at the cost of a matrix product for each material.

The force is nearly linear in the modulus's spectrum, and every likely material gives nearly the same force. So the
curve is expanded in the spectrum's shape, the log of its size, and the contact point. Other nuisances are eliminated.
"""

import math
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel, side_by_side, summed
from fitgym.estimation.engines import ridge_estimate
from fitgym.estimation.estimate import Estimate, Misfit
from fitgym.estimation.raw.joint import Fit, whitened_residuals
from fitgym.estimation.raw.measurement import Nuisance
from fitgym.solvers.fitting.ridge import Ridge

_STEP = 1e-6
_WIDEST_NUISANCE = 10.0  # A standard deviation, for one that the curve does not feel.
_TRUSTED_LAYER = 0.25  # Of its own value, plus the next. The force is far from linear in it beyond that.
_TRUSTED_FAINT_LAYER = 0.05
_PLACING = ("contact", "age", "wait")


class Expansion(NamedTuple):
    """In units of the noise, with the other nuisances at their best."""

    spectrum: Floats
    residuals: Floats
    tangents: Floats
    """Of each mode, and then of the nuisance that places the contact, if there is one."""
    to_size: Floats
    """Gives the size of a spectrum's force, relative to the best fit's."""


def _placing(fit: Fit) -> Nuisance | None:
    return next((each for name, each in fit.measurement.nuisances.items() if name in _PLACING), None)


def expand(fit: Fit) -> Expansion:
    measurement = fit.measurement
    spectra, values = measurement.split(fit.point[None])
    modes = len(measurement.rates)
    # Fast modes have little effect for their weight.
    mode_steps = fit.params[0] * (1 + measurement.rates * measurement.material.time_scale)
    sides = [1 if fit.values[name] + _STEP < each.high else -1 for name, each in measurement.nuisances.items()]
    steps = _STEP * np.append(mode_steps, sides)
    moves = np.eye(len(steps) + 1, len(steps), -1) * steps
    moved = {name: value + moves[:, index, None] for index, (name, value) in enumerate(values.items(), modes)}
    forces, _ = measurement.response(spectra + moves[:, :modes], moved, fit.noise.height)
    residuals = whitened_residuals(measurement, fit.noise, forces, moved)
    tangents = (residuals[0] - residuals[1:]) / steps[:, None]
    curve = spectra[0] @ tangents[:modes]
    kept = modes + (_placing(fit) is not None)
    others = tangents[kept:]
    widths = [_width(name, fit) for name in list(values)[kept - modes :]]
    # Each of the others is centred on its best value. One at its bound must not seem to gain by passing it.
    left = np.vstack([tangents[:kept], residuals[0]])
    sizes = np.linalg.solve(others @ others.T + np.diag(np.power(widths, -2.0)), others @ left.T).T
    sizes[-1] = 0
    left = np.hstack([left - sizes @ others, sizes / widths])
    return Expansion(spectra[0], left[-1], left[:-1], tangents[:modes] @ curve / (curve @ curve))


def _width(name: str, fit: Fit) -> float:
    nuisance = fit.measurement.nuisances[name]
    if name == "layer":
        value = fit.values[name]
        return _TRUSTED_FAINT_LAYER + (_TRUSTED_LAYER * value if value < nuisance.high else 0)
    return min(nuisance.high - nuisance.low, _WIDEST_NUISANCE)


def explore(fits: list[Fit], expansions: list[Expansion], misfit: Misfit) -> tuple[Estimate, Floats]:
    """One estimate for each of several fits of one material to one curve, and how far each could fall in chi-square.

    Its points are the prior's parameters, and then the nuisance that places the contact, if there is one.
    """
    material = fits[0].measurement.material
    rates = fits[0].measurement.rates
    placing = _placing(fits[0])
    k = len(material.prior)
    kept = len(expansions[0].tangents)
    # Only the triangle of the tangents and the residuals matters, which is much smaller.
    columns = [np.vstack([each.tangents, each.residuals]).T for each in expansions]
    triangles = np.array([np.linalg.qr(each, mode="r")[:kept] for each in columns]).mT
    spectra = np.array([each.spectrum for each in expansions])[:, None]
    to_size = np.array([each.to_size for each in expansions])
    by_mode = triangles[:, : len(rates)]
    by_size = spectra @ by_mode
    at_best = triangles[:, kept:] + by_size
    starts = material.prior.to_unit(np.array([fit.params for fit in fits]))
    by_place = triangles[:, len(rates) : kept]
    if placing is not None:
        places = (np.array([fit.point[k] for fit in fits]) - placing.low) / (placing.high - placing.low)
        starts = np.column_stack([starts, places])
        by_place = by_place * (placing.high - placing.low)
        at_best = at_best + places[:, None, None] * by_place
    tangents = np.ascontiguousarray(np.concatenate([by_mode, by_size, by_place], axis=1))

    def residuals(unit: Floats, rows: Ints) -> Floats:
        params = material.prior.from_unit(unit[..., :k].reshape(-1, k))
        weights = material.spectrum(params, rates).reshape(*unit.shape[:2], -1)
        changes = _changes(weights, unit, k, rows, to_size).reshape(-1, tangents.shape[1])
        if len(fits) == 1:  # One product is far quicker than one for each slice of the ridge.
            return np.asarray(at_best[0] - changes @ tangents[0]).reshape(*unit.shape[:2], -1)
        return np.asarray(at_best[rows] - changes.reshape(*unit.shape[:2], -1) @ tangents[rows])

    def from_unit(unit: Floats) -> Floats:
        params = material.prior.from_unit(unit[..., :k])
        if placing is None:
            return params
        return np.concatenate([params, placing.low + unit[..., k:] * (placing.high - placing.low)], axis=-1)

    ridge = Ridge(residuals, starts.clip(0, 1), k - 1)
    gains = np.vecdot(triangles[:, kept], triangles[:, kept]) - ridge.best.residual_ss
    return ridge_estimate(material, ridge, from_unit, misfit), gains


@kernel
def _changes(weights: Floats, unit: Floats, k: int, rows: Ints, to_size: Floats) -> Floats:
    """For spectra (N, M, modes): their shapes, the logs of their sizes, and what `unit` holds after k parameters."""
    count, points, modes = weights.shape
    changes = np.empty((count, points, modes + 1 + unit.shape[2] - k))
    for n in range(count):
        for m in range(points):
            size = 0.0
            for mode in side_by_side(modes):
                size += summed(weights[n, m, mode] * to_size[rows[n], mode])
            size = max(size, 1e-300)
            for mode in side_by_side(modes):
                changes[n, m, mode] = weights[n, m, mode] * (1 / size)
            changes[n, m, modes] = math.log(size)
            for j in range(k, unit.shape[2]):
                changes[n, m, modes + 1 + j - k] = unit[n, m, j]
    return changes
