"""The material, the contact point and the background of one raw curve, fitted together."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.estimation.raw.blocks import Blocks
from fitgym.estimation.raw.measurement import Measurement
from fitgym.estimation.raw.noise import (
    Noise,
    first_noise,
    height_noise_matters,
    reference_height,
    weighed,
    white_variance,
)
from fitgym.estimation.raw.ripple import find_ripple
from fitgym.solvers.fitting.differences import unit_differences
from fitgym.solvers.fitting.levenberg_marquardt import Linearise, levenberg_marquardt

_TOLERANCE = 0.1  # In chi-square. The expansion around a fit takes it the rest of the way.
_FIRST_TOLERANCE = 1.0
_ROUNDS = 6  # Of weighing the residuals and fitting again.
# A round that moves the fit by less, in chi-square, leaves the weights as they are.
_SETTLED = 3.0
_SETTLED_WITH_HEIGHT_NOISE = 0.1  # That noise is carried through the fit itself.
# Where searches begin, in search coordinates. A relaxation time may have several optima.
_STARTS = {"alpha": [0.25], "ratio": [0.8], "tau": [0.35, 0.55, 0.75]}
_MOST_YIELDING = 100.0
_SHALLOWEST_START = 0.1  # Of the travel.


class _Nearby(NamedTuple):
    """The response at a point, and then at its neighbour along each parameter. New weights leave it as it is."""

    points: Floats
    height: Floats
    forces: Floats
    depths: Floats


@dataclass(frozen=True)
class Fit:
    measurement: Measurement
    noise: Noise
    point: Floats
    chi_square: float
    factor: Floats
    """R, of the Jacobian's QR decomposition."""
    projected_residual: Floats
    """Q.T times the residuals. It is not zero where a bound holds the fit back."""
    converged: bool
    forces: Floats
    """What the instrument would read, without its false background."""
    depth: Floats
    """In metres, at the knots."""
    nearby: _Nearby

    @property
    def blocks(self) -> Blocks:
        return self.measurement.blocks

    @cached_property
    def params(self) -> Floats:
        """Of the material's prior."""
        material = self.measurement.material
        return material.from_search(self.point[: len(material.prior)])

    @cached_property
    def values(self) -> dict[str, float]:
        """Of the nuisances."""
        first = len(self.measurement.material.prior)
        return dict(zip(self.measurement.nuisances, self.point[first:].tolist(), strict=True))

    @cached_property
    def at_time_scale(self) -> tuple[float, float]:
        """E and its log slope."""
        material = self.measurement.material
        modulus, slope = material.reference_values(self.params[None], material.time_scale)
        return float(modulus[0]), float(slope[0])

    @cached_property
    def curve(self) -> Floats:
        """The sample's own force."""
        outside = self.measurement.outside_force({name: np.array(value) for name, value in self.values.items()})
        return self.forces - outside

    @cached_property
    def residuals(self) -> Floats:
        return self.noise.force - self.forces - self.noise.false_force(self.forces)

    @property
    def measured(self) -> Floats:
        """The force without its background."""
        return self.curve + self.residuals

    @cached_property
    def yielding(self) -> Floats:
        """How many times the cantilever lessens an error in the sample's force, by giving way."""
        blocks = self.blocks
        yielding = np.ones(len(blocks.time))
        depth = np.maximum(self.depth / blocks.length, 0)
        deepest = depth.argmax()
        exponent = self.measurement.probe.exponent
        if depth[deepest] > 0:  # As for an elastic sample, whose stiffness has no spike at contact.
            stiffest = exponent * max(self.curve[deepest], 0) / depth[deepest]
            stiffness = stiffest * (depth / depth[deepest]) ** (exponent - 1) * (depth > 0)
            yielding[: blocks.knots] += blocks.compliance * stiffness
        return np.minimum(yielding, _MOST_YIELDING)

    @cached_property
    def r2(self) -> float:
        tested = self.blocks.tested
        weights = self.blocks.shares[tested] * self.blocks.legible[tested]
        measured = self.measured[tested]
        centred_ss = weights @ (measured - weights @ measured / weights.sum()) ** 2
        # Under a constant load, the force has no variance to explain.
        return float(1 - weights @ self.residuals[tested] ** 2 / max(centred_ss, 1e-4 * weights @ measured**2))


def whitened_residuals(measurement: Measurement, noise: Noise, forces: Floats, values: dict[str, Floats]) -> Floats:
    """(N, m): the blocks', and then those of the priors."""
    priors = [(name, nuisance) for name, nuisance in measurement.nuisances.items() if nuisance.error < np.inf]
    residuals = noise.residuals(forces, len(priors))
    for column, (name, nuisance) in enumerate(priors, -len(priors)):
        residuals[:, column] = (nuisance.start - values[name][:, 0]) / nuisance.error
    return residuals


class _Problem:
    """It keeps the response at each point that it is asked for, one of which will be the best."""

    def __init__(self, measurement: Measurement, noise: Noise, known: _Nearby | None) -> None:
        self._measurement = measurement
        self._noise = noise
        k = len(measurement.material.prior)
        self.low = np.array([0.0] * k + [each.low for each in measurement.nuisances.values()])
        self.high = np.array([1.0] * k + [each.high for each in measurement.nuisances.values()])
        self.responses: dict[bytes, _Nearby] = {}
        if known is not None and known.height is noise.height:
            self.responses[known.points[0].tobytes()] = known

    @property
    def linearise(self) -> Linearise:
        return unit_differences(self._residuals, self.high)

    def _residuals(self, points: Floats, _: Ints) -> Floats:
        measurement = self._measurement
        height = self._noise.height
        flat = points.reshape(-1, points.shape[2])
        values = measurement.nuisance_values(flat)
        if len(points) == 1 and (known := self.responses.get(flat[0].tobytes())):
            forces = known.forces
        else:
            forces, depths = measurement.response(measurement.spectra(flat), values, height)
            for row, neighbours in enumerate(points):
                own = slice(row * len(neighbours), (row + 1) * len(neighbours))
                self.responses[neighbours[0].tobytes()] = _Nearby(neighbours, height, forces[own], depths[own])
        return whitened_residuals(measurement, self._noise, forces, values).reshape(*points.shape[:2], -1)


def descend(
    measurement: Measurement, noise: Noise, starts: Floats, tolerance: float = _TOLERANCE, known: _Nearby | None = None
) -> Fit:
    """The best fit from `starts`, (k,) or (N, k), until chi-square can fall by `tolerance` at most.

    What is `known` from an earlier fit of the same measurement is not computed again.
    """
    problem = _Problem(measurement, noise, known)
    found = levenberg_marquardt(
        problem.linearise,
        np.atleast_2d(starts),
        problem.low,
        problem.high,
        absolute_tolerance=tolerance,
        relative_tolerance=tolerance / 30,
    )
    best = found.residual_ss.argmin()
    if not np.isfinite(found.residual_ss[best]):
        raise ValueError("the model gives no finite curve here")
    nearby = problem.responses[found.params[best].tobytes()]
    return Fit(
        measurement,
        noise,
        point=found.params[best],
        chi_square=found.residual_ss[best],
        factor=found.factor[best],
        projected_residual=found.projected_residual[best],
        converged=found.converged[best],
        forces=nearby.forces[0],
        depth=nearby.depths[0] * measurement.depth_unit,
        nearby=nearby,
    )


def refit(fit: Fit, measurement: Measurement, tolerance: float = _TOLERANCE) -> Fit:
    """Another model of the same curve under the same noise, from what `fit` found."""
    material = measurement.material
    nuisances = [fit.values.get(name, nuisance.start) for name, nuisance in measurement.nuisances.items()]
    if material == fit.measurement.material:
        return descend(measurement, fit.noise, np.append(fit.point[: len(material.prior)], nuisances), tolerance)
    modulus, alpha = fit.at_time_scale
    return descend(measurement, fit.noise, _starts(measurement, modulus, nuisances, alpha), tolerance)


def _starts(measurement: Measurement, modulus: float, nuisances: list[float], alpha: float | None = None) -> Floats:
    """Points at which E at the time scale is `modulus`."""
    material = measurement.material
    places = _STARTS if alpha is None else _STARTS | {"alpha": [min(alpha, 0.9)]}
    points = np.array(list(product(*(places.get(name, [0.5]) for name in material.prior.names))))
    params = material.from_search(points)
    params[:, 0] *= modulus / material.reference_values(params, material.time_scale)[0]
    points[:, 0] = material.prior.to_unit(params)[:, 0]
    return np.hstack([points, [nuisances] * len(points)])


def best_fit(measurement: Measurement) -> Fit:
    blocks = measurement.blocks
    deepest = int(blocks.height[: blocks.knots].argmax())
    force = max(blocks.force[deepest], 0.3 * blocks.peak)
    depth = max(1 - blocks.compliance * force, _SHALLOWEST_START) * blocks.length
    modulus = force / float(measurement.probe.force(np.array(depth)))
    starts = _starts(measurement, modulus, [each.start for each in measurement.nuisances.values()])
    fit = descend(measurement, first_noise(blocks), starts, _FIRST_TOLERANCE)
    if (waves := _ripple(fit)) is not None:
        with_ripple = replace(fit.noise, background=np.vstack([waves, fit.noise.background]))
        fit = descend(measurement, with_ripple, fit.point, _FIRST_TOLERANCE / 10, fit.nearby)
    return settle(fit)


def settle(fit: Fit) -> Fit:
    """Weigh the residuals by the noise that they show and fit again, until that changes little."""
    measurement = fit.measurement
    blocks = fit.blocks
    noisy_height = fit.noise.whitening.ndim == 2
    if not noisy_height and height_noise_matters(blocks, fit.residuals):
        noisy_height = True
        height = reference_height(blocks)
        forces = measurement.response(*measurement.split(fit.point[None]), height)[0][0]
        fit = replace(fit, noise=replace(fit.noise, height=height), forces=forces)
    for _ in range(_ROUNDS):
        earlier = fit
        sensitivity = measurement.height_sensitivity(fit.point, fit.noise.height) if noisy_height else None
        noise = weighed(blocks, fit.noise, fit.forces, fit.yielding, sensitivity)
        fit = descend(measurement, noise, fit.point, known=fit.nearby)
        moved = fit.factor @ (fit.point - earlier.point)
        if moved @ moved < (_SETTLED_WITH_HEIGHT_NOISE if noisy_height else _SETTLED):
            break
    return fit


def _ripple(fit: Fit) -> Floats | None:
    blocks = fit.blocks
    if blocks.contact_time is not None:
        return None

    def explained() -> Floats:
        problem = _Problem(fit.measurement, fit.noise, fit.nearby)
        tangents = problem.linearise(fit.point[None], np.zeros(1, np.int64)).jacobian[0]
        terms = np.vstack([tangents[:, : len(blocks.time)], fit.noise.whiten(fit.noise.background)])
        return np.asarray(np.linalg.solve(np.linalg.cholesky(terms @ terms.T + np.eye(len(terms))), terms))

    white = white_variance(blocks)
    return find_ripple(blocks.height, fit.residuals, fit.noise.whitening, explained, white, blocks.off_contact)
