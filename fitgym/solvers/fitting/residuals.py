"""Curves as coefficients along a model's directions, and what residuals say about the noise.

Each curve's result is the same in any batch.
"""

from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel

_LEAST_FREEDOM = 4
_QUIETEST = 1e-11  # The least noise that is assumed, over the curve's size.


@kernel
def project(curves: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """The coefficients (N, k) of curves along the rows of `directions`, and each curve's sum of squares."""
    coefficients, total_ss = np.empty((len(curves), len(directions))), np.empty(len(curves))
    for n in range(len(curves)):
        for k in range(len(directions)):
            total = 0.0
            for i in range(curves.shape[1]):
                total += curves[n, i] * directions[k, i]
            coefficients[n, k] = total
        total = 0.0
        for i in range(curves.shape[1]):
            total += curves[n, i] * curves[n, i]
        total_ss[n] = total
    return coefficients, total_ss


@kernel
def residual_sums(curves: Floats, coefficients: Floats, directions: Floats) -> Floats:
    """The sums (3, N) of what `coefficients` leave, squared and times its neighbour, and of each curve itself."""
    sums, residual = np.zeros((3, len(curves))), np.empty(curves.shape[1])
    for n in range(len(curves)):
        for i in range(len(residual)):
            residual[i] = curves[n, i]
        for k in range(len(directions)):
            weight = coefficients[n, k]
            for i in range(len(residual)):
                residual[i] -= weight * directions[k, i]
        squares, products, total = residual[0] ** 2, 0.0, curves[n, 0]
        for i in range(len(residual) - 1):
            squares += residual[i + 1] * residual[i + 1]
            products += residual[i + 1] * residual[i]
            total += curves[n, i + 1]
        sums[0, n], sums[1, n], sums[2, n] = squares, products, total
    return sums


@dataclass(frozen=True)
class Residuals:
    """Of the best fits to N curves of `samples` points. For one curve, the arrays may be numbers."""

    samples: int
    residual_ss: Floats
    correlation: Floats
    """Between neighbours."""
    fitted: int
    """How many parameters were."""
    reach: float = np.inf
    """The most neighbours that are known to move together."""

    @classmethod
    def of(cls, samples: int, sums: Floats, fitted: int) -> Residuals:
        """From `residual_sums`."""
        return cls(samples, sums[0], sums[1] / (sums[0] + 1e-300), fitted)

    @classmethod
    def of_one(cls, residuals: Floats, fitted: int) -> Residuals:
        """Smooth residuals stay correlated for less long than their nearest neighbours suggest."""
        products = np.correlate(residuals, residuals, "full")[len(residuals) - 1 :] + 1e-300
        positive = products[: int(np.argmax(np.append(products, 0) <= 0))]
        reach = 2 * positive.sum() / products[0] - 1  # The integrated autocorrelation.
        return cls(len(residuals), products[0], products[1] / products[0], fitted, reach)

    @property
    def variance(self) -> Floats:
        """That of the white noise which would leave a fit as uncertain as these residuals do.

        Noise with correlation r between neighbours moves a smooth fit `(1 + r) / (1 - r)` times as much in
        variance. A correlation that white noise could show by chance is ignored.
        """
        n, seen = self.samples, self.correlation
        true = np.minimum(seen + (self.fitted * (1 + seen) + 2 * seen) / n, 0.999)  # Fitting hides some of it.
        most = max(min(n / (self.fitted + _LEAST_FREEDOM), self.reach), 1)
        inflation = np.where(seen > 2 / np.sqrt(n), np.minimum((1 + true) / (1 - true), most), 1)
        independent = n / inflation - self.fitted
        # Student's correction for an estimated variance, to second order.
        student = (1 + 1.21 / independent + 1.44 / independent**2) ** 2
        variance: Floats = self.residual_ss / independent * student
        return variance


@dataclass(frozen=True)
class Optima:
    """The best fits to N curves."""

    points: Floats
    coefficients: Floats
    """Of the curves, shifted by the solver's own error at the optimum where that matters."""
    residuals: Residuals
    variance: Floats
    """Of the equivalent white noise."""
    shape_chi_square: Floats
    """What is left along the model's own directions, in units of the noise outside them."""
    shape_directions: int
    total_ss: Floats
    centred_ss: Floats
    """About each curve's mean."""


class Projection:
    """Finite, contiguous `curves` (N, samples) along orthonormal `directions`. `removed` others were taken out."""

    def __init__(self, curves: Floats, directions: Floats, removed: int = 0) -> None:
        self.curves = curves
        self.coefficients, self.total_ss = project(curves, directions)
        sums = residual_sums(curves, self.coefficients, directions)
        self.outside = Residuals.of(curves.shape[1], sums, len(directions) + removed)
        self._rank = len(directions)
        self._removed = removed

    def optima(self, points: Floats, coefficients: Floats, fitted: Floats, sums: Floats) -> Optima:
        """From the best fits' coefficients `fitted`, and their `residual_sums`."""
        samples = self.curves.shape[1]
        residuals = Residuals.of(samples, sums, points.shape[1] + self._removed)
        least = _QUIETEST**2 * self.total_ss / samples
        left = coefficients - fitted
        return Optima(
            points,
            coefficients,
            residuals,
            variance=np.maximum(residuals.variance, least),
            shape_chi_square=np.vecdot(left, left) / np.maximum(self.outside.variance, least),
            shape_directions=max(self._rank - points.shape[1], 1),
            total_ss=self.total_ss,
            centred_ss=self.total_ss - sums[2] ** 2 / samples,
        )
