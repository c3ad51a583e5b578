"""The global least-squares fit with its profile, and the posterior as a quadrature rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel
from fitgym.common.priors import LogUniform, Prior
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.separable import kernels
from fitgym.solvers.fitting.separable.residuals import Residuals, project, residual_sums

Coordinates = tuple[Floats, Floats, Floats]
"""The log of the first parameter, the second parameter, and the log of the third."""

CHI_SQUARE_95 = 3.841459
_QUIETEST = 1e-11  # The least noise that is assumed, over the curve's size.
_CORRECTIONS = 3
_POINTS, _GENERATORS = 127, (1, 31, 44)  # The most even rank-1 lattice of this size, by the P2 criterion.
_LATTICE = (np.outer(_GENERATORS, np.arange(_POINTS)) % _POINTS + 0.5) / _POINTS


@dataclass(frozen=True)
class Optima:
    """The best fits to N curves."""

    codes: Floats
    """Of the curves, shifted by the table's error at the optimum where that matters."""
    points: Floats
    """(N, 3), in the table's coordinates."""
    residuals: Residuals
    shape_excess: Floats
    """The misfit in each direction that the model's curves span, over what the noise outside them would put there."""
    variation: Floats
    """Each curve's sum of squares about its mean."""
    variance: Floats
    """Of the equivalent white noise."""


class Separable:
    """Fits curves `first**power * shape(second, third)`, where `prior` bounds the three in that order.

    The shapes' codes are tabulated once, so a fit costs the same whatever the model.
    """

    def __init__(self, basis: Basis, response: Callable[[Floats], Floats], prior: Prior, power: float) -> None:
        self.prior, self._response, self._power = prior, response, power
        self.directions = np.ascontiguousarray(basis.vectors.T[basis.vectors.any(axis=0)])
        self._limits = tuple(np.sort([prior.low[0] ** power, prior.high[0] ** power]).tolist())
        self._origin = np.array([prior.low[1], np.log(prior.low[2])])
        self._span = np.array([prior.high[1], np.log(prior.high[2])]) - self._origin
        self._logarithmic = [isinstance(bound, LogUniform) for bound in prior.bounds.values()]
        # The prior's density is amplitude**a exp(b z), and 1 / second if that is log-uniform.
        self._tilts = (
            -1.0 if self._logarithmic[0] else 1 / power - 1,
            0.0 if self._logarithmic[2] else float(self._span[1]),
        )
        x, z = np.meshgrid(*[np.linspace(0, 1, kernels.NODES)] * 2)
        nodes = np.column_stack([np.ones(x.size), x.ravel(), z.ravel()])
        codes = np.concatenate([self._curves(nodes[block]) @ basis.vectors for block in basis.blocks(len(nodes))])
        self._table, self._energies = codes.reshape(kernels.NODES, -1), squared_norm(codes).reshape(x.shape)
        self.error = self._largest_error()
        """Of the tabulated curves, relative to their size."""

    def coordinates(self, amplitude: Floats, x: Floats, z: Floats) -> Coordinates:
        return np.log(amplitude) / self._power, self._origin[0] + x * self._span[0], self._origin[1] + z * self._span[1]

    def _curves(self, points: Floats) -> Floats:
        _, second, log_third = self.coordinates(*points.T)
        third = np.where(points[:, 2] < 1, np.exp(log_third), self.prior.high[2])
        return points[:, :1] * self._response(np.column_stack([np.ones(len(points)), second, third]))

    def _largest_error(self) -> float:
        points = np.random.default_rng(0).random((48, 3))
        points[:, 0] = np.sqrt(np.prod(self._limits))
        curves = self._curves(points)
        codes, energies = self._project(curves)
        fitted = kernels.least_squares(self._table, self._energies, self._limits, codes, 1e-20 * energies)[1]
        return float(np.sqrt(residual_sums(curves, fitted, self.directions)[0] / energies).max())

    def _project(self, curves: Floats) -> tuple[Floats, Floats]:
        codes, energies = project(curves, self.directions)
        return np.pad(codes, ((0, 0), (0, kernels.CODE - codes.shape[1]))), energies

    def least_squares(self, curves: Floats) -> Optima:
        """For finite, contiguous `curves` (N, samples)."""
        codes, energies = self._project(curves)
        samples, rank = curves.shape[1], len(self.directions)
        outside = Residuals.of(samples, residual_sums(curves, codes, self.directions), rank)
        rest = outside.misfit + 1e-16 * energies
        points, fitted = kernels.least_squares(self._table, self._energies, self._limits, codes, rest)
        sums = residual_sums(curves, fitted, self.directions)
        # Where the noise does not dwarf the table's error, remove that error from the curve and fit again.
        clean = np.flatnonzero(sums[0] < max(1e3 * self.error, 1e-6) ** 2 * energies)
        if clean.size:
            measured = codes[clean]
            for _ in range(_CORRECTIONS):
                codes[clean] = measured + fitted[clean] - self._project(self._curves(points[clean]))[0]
                found = kernels.least_squares(
                    self._table, self._energies, self._limits, codes[clean], 1e-6 * rest[clean]
                )
                points[clean], fitted[clean] = found
            sums[:2, clean] = residual_sums(curves[clean] - self._curves(points[clean]), measured, self.directions[:0])[
                :2
            ]
        residuals, least = Residuals.of(samples, sums, 3), _QUIETEST**2 * energies / samples
        variance = np.maximum(residuals.variance, least)
        excess = squared_norm(codes - fitted) / max(rank - 3, 1) / np.maximum(outside.variance, least)
        return Optima(codes, points, residuals, excess, energies - sums[2] ** 2 / samples, variance)

    def profile(self, optima: Optima) -> Floats:
        """Points (N, 6, 3) on the edge of the 95% profile-likelihood region; see `kernels.profile_points`."""
        return kernels.profile_points(
            self._table, self._limits, optima.codes, optima.points, CHI_SQUARE_95 * optima.variance
        )

    def posterior(self, optima: Optima, profile: Floats, rows: slice) -> tuple[Coordinates, Floats]:
        """The nodes and weights, each (N, points), of a quadrature rule for the posteriors of `rows`."""
        arguments = optima.codes[rows], profile[rows], optima.variance[rows], _LATTICE
        amplitude, x, z, log_weights, volumes = kernels.posterior_points(
            self._table, self._energies, self._limits, self._tilts, *arguments
        )
        nodes = self.coordinates(amplitude, x, z)
        log_weights += self._tilts[0] * self._power * nodes[0] + self._tilts[1] * z
        log_weights -= log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights, out=log_weights) * (volumes / nodes[1] if self._logarithmic[1] else volumes)
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def mean(self, nodes: Coordinates, weights: Floats) -> Coordinates:
        """The posterior mean in the prior's own coordinates: of the log where that is log-uniform."""
        first, second, third = nodes
        log_first, log_second, log_third = self._logarithmic
        return (
            np.vecdot(weights, first) if log_first else np.log(np.vecdot(weights, np.exp(first))),
            np.exp(np.vecdot(weights, np.log(second))) if log_second else np.vecdot(weights, second),
            np.vecdot(weights, third) if log_third else np.log(np.vecdot(weights, np.exp(third))),
        )


def central_interval(values: Floats, weights: Floats) -> Floats:
    """The 2.5% and 97.5% quantiles (2, N) of each row of weighted `values`."""
    return _tail_quantiles(values, weights, values.argsort(axis=1))


@kernel
def _tail_quantiles(values: Floats, weights: Floats, order: Ints) -> Floats:
    ends, last = np.empty((2, len(values))), values.shape[1] - 1
    for n in range(len(values)):
        for side in range(2):
            # Each value sits at the middle of its weight.
            passed, level, value = 0.0, 0.0, values[n, order[n, side * last]]
            for rank in range(last + 1):
                index = order[n, last - rank if side else rank]
                previous, before = value, level
                value, level = values[n, index], passed + weights[n, index] / 2
                passed += weights[n, index]
                if level >= 0.025:
                    break
            between = previous + (value - previous) * (0.025 - before) / (level - before)
            ends[side, n] = between if np.isfinite(between) else previous
    return ends
