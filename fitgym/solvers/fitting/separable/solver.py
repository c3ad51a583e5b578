"""The global least-squares fit, its profile and the posterior, for a model that can be tabulated."""

from collections.abc import Callable

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.priors import LogUniform, Prior
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.quadrature import CHI_SQUARE_95, lattice
from fitgym.solvers.fitting.residuals import Optima, Projection, project, residual_sums
from fitgym.solvers.fitting.separable import kernels

_CORRECTIONS = 3
_LATTICE = lattice(127, (1, 31, 44))  # The most even one of this size, by the P2 criterion.


class Separable:
    """Fits curves `first**power * shape(second, third)`, where `prior` bounds the three in that order.

    The shapes' coefficients are tabulated once, so a fit costs the same whatever the model. Its points are the table's
    `[amplitude, x, z]`, and `params` turns them into the prior's parameters. `rough_codes` may stand in for the
    exact curves' codes in the table, whose error is measured, and removed from any fit that would show it.
    """

    def __init__(
        self,
        basis: Basis,
        response: Callable[[Floats], Floats],
        prior: Prior,
        power: float,
        rough_codes: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._prior = prior
        self._response = response
        self._power = power
        self._directions = basis.directions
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
        if rough_codes is None:
            shapes = np.concatenate([self._curves(nodes[block]) @ basis.vectors for block in basis.blocks(len(nodes))])
        else:
            shapes = np.concatenate([rough_codes(row) for row in self.params(nodes).reshape(*x.shape, -1)])
        self._table = shapes.reshape(kernels.NODES, -1)
        self._shape_ss = squared_norm(shapes).reshape(x.shape)
        self._table_error = self._largest_error()

    def params(self, points: Floats) -> Floats:
        """For points (..., 3)."""
        amplitude, x, z = np.unstack(points, axis=-1)
        params = np.empty((3, *x.shape))
        np.power(amplitude, 1 / self._power, out=params[0])
        np.add(self._origin[0], x * self._span[0], out=params[1])
        np.exp(self._origin[1] + z * self._span[1], out=params[2])
        return np.moveaxis(params, 0, -1)

    def _curves(self, points: Floats) -> Floats:
        shapes = self.params(points)
        shapes[:, 0] = 1
        return points[:, :1] * self._response(shapes)

    def _largest_error(self) -> float:
        """Of the tabulated curves, relative to their size."""
        points = np.random.default_rng(0).random((48, 3))
        points[:, 0] = np.sqrt(np.prod(self._limits))
        curves = self._curves(points)
        total_ss = squared_norm(curves)
        fitted = self._search(self._coefficients(curves), 1e-20 * total_ss)[1]
        return float(np.sqrt(residual_sums(curves, fitted, self._directions)[0] / total_ss).max())

    def _coefficients(self, curves: Floats) -> Floats:
        return _padded(project(curves, self._directions)[0])

    def _search(self, coefficients: Floats, noise_ss: Floats) -> tuple[Floats, Floats]:
        return kernels.least_squares(self._table, self._shape_ss, self._limits, coefficients, noise_ss)

    def least_squares(self, projection: Projection) -> Optima:
        curves = projection.curves
        coefficients = _padded(projection.coefficients)
        noise_ss = projection.outside.residual_ss + 1e-16 * projection.total_ss
        points, fitted = self._search(coefficients, noise_ss)
        sums = residual_sums(curves, fitted, self._directions)
        # Where the noise does not dwarf the table's error, remove that error from the curve and fit again.
        clean = np.flatnonzero(sums[0] < max(1e3 * self._table_error, 1e-6) ** 2 * projection.total_ss)
        if clean.size:
            measured = coefficients[clean]
            for _ in range(_CORRECTIONS):
                coefficients[clean] = measured + fitted[clean] - self._coefficients(self._curves(points[clean]))
                points[clean], fitted[clean] = self._search(coefficients[clean], 1e-6 * noise_ss[clean])
            left = curves[clean] - self._curves(points[clean])
            sums[:2, clean] = residual_sums(left, measured, self._directions[:0])[:2]
        return projection.optima(points, coefficients, fitted, sums)

    def profile(self, optima: Optima) -> Floats:
        """Points (N, 6, 3) on the edge of the 95% profile-likelihood region; see `kernels.profile_points`."""
        rises = CHI_SQUARE_95 * optima.variance
        return kernels.profile_points(self._table, self._limits, optima.coefficients, optima.points, rises)

    def posterior(self, optima: Optima, profile: Floats, rows: slice) -> tuple[Floats, Floats]:
        """The nodes (N, M, 3), as the prior's parameters, and the weights (N, M) of a quadrature rule for `rows`."""
        arguments = optima.coefficients[rows], profile[rows], optima.variance[rows], _LATTICE
        points = kernels.posterior_points(self._table, self._shape_ss, self._limits, self._tilts, *arguments)
        amplitude, _, z, log_weights, volumes = points
        nodes = self.params(np.moveaxis(points[:3], 0, -1))
        log_weights += self._tilts[0] * np.log(amplitude) + self._tilts[1] * z
        log_weights -= log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights, out=log_weights) * (volumes / nodes[..., 1] if self._logarithmic[1] else volumes)
        return nodes, weights / weights.sum(axis=1, keepdims=True)


def _padded(coefficients: Floats) -> Floats:
    padded = np.zeros((len(coefficients), kernels.COEFFICIENTS))
    padded[:, : coefficients.shape[1]] = coefficients
    return padded
