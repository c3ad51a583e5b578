"""Two ways from curves under one exact history to their `Estimate`: a table for KVFD, and a search for any material."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.estimate import Estimate, Misfit
from fitgym.estimation.thinning import LONG_TEST, thinned_codes
from fitgym.kvfd.materials import KVFD, Material
from fitgym.solvers.fitting.basis import SHORTEST_CODE, Basis, squared_norm
from fitgym.solvers.fitting.differences import unit_differences
from fitgym.solvers.fitting.levenberg_marquardt import levenberg_marquardt
from fitgym.solvers.fitting.residuals import Optima, Projection, residual_sums
from fitgym.solvers.fitting.ridge import Ridge
from fitgym.solvers.fitting.separable.solver import Separable

BASELINE_TERMS = {"offset": 0, "drift": 1}
"""Each with its power of time."""
_SMOOTHEST_NOISE = 0.93  # Residuals with a higher correlation between neighbours are a shape, and no noise.
_SHAPE_EXCESS = 10.0  # In chi-square for each direction. Noise gives about 1, and slow drift a few times that.
_DOUBTFUL_CHI_SQUARE = 40.0  # White noise gives more about once in 5,000 curves.
_CLEAR_CORRELATION = 3.5  # Standard deviations.
_SURVEY_SHAPES = 512
_STARTS = 3
_LONGEST_BASIS = 32


@dataclass(frozen=True)
class CurveFamily:
    """A material's curves under a test, less what the baseline's terms could explain. It is a `CurveModel`."""

    test: kvfd.Test
    material: Material
    full_response: Callable[[Floats], Floats]
    baseline: Floats
    """Orthonormal rows."""
    labels = ("time (s)", "response")
    cost = 1.0
    one_signed = True
    has_twins = False
    series = None

    @property
    def prior(self) -> kvfd.Prior:
        return self.material.prior

    @property
    def x(self) -> Floats:
        return self.test.times

    @property
    def code_limit(self) -> int:
        return SHORTEST_CODE if isinstance(self.material, KVFD) else _LONGEST_BASIS

    def without_baseline(self, curves: Floats) -> Floats:
        return curves - curves @ self.baseline.T @ self.baseline if len(self.baseline) else curves

    def response(self, params: Floats) -> Floats:
        return self.without_baseline(self.full_response(params))

    def theta(self, params: Floats) -> Floats:
        return params

    def params(self, theta: Floats) -> Floats:
        return theta

    def spec(self) -> dict[str, Any]:
        return {"test": self.test.spec(), "prior": self.prior.spec(), "baseline": self.baseline.tolist()}


class Engine:
    """Subclasses find the optima and what lies around them."""

    is_tabulated = False

    def __init__(self, family: CurveFamily) -> None:
        self.family = family
        self.basis = Basis.of(family)  # type: ignore[arg-type]
        self.directions = self.basis.directions

    def __call__(self, curves: Floats, extra_variance: Floats) -> Estimate:
        """For finite, contiguous `curves` (N, samples) with no baseline, whose noise counts as that much larger."""
        optima, converged = self._optima(Projection(curves, self.directions, len(self.family.baseline)))
        misfit = _misfit(optima, converged)
        return self._around(replace(optima, variance=optima.variance + extra_variance), misfit)

    def _optima(self, projection: Projection) -> tuple[Optima, Bools]:
        raise NotImplementedError

    def _around(self, optima: Optima, misfit: Misfit) -> Estimate:
        raise NotImplementedError


def _misfit(optima: Optima, converged: Bools) -> Misfit:
    residuals = optima.residuals
    in_excess = optima.shape_chi_square > _SHAPE_EXCESS * optima.shape_directions
    correlated = residuals.correlation > _CLEAR_CORRELATION / np.sqrt(residuals.samples)
    return Misfit(
        r2=1 - residuals.residual_ss / optima.centred_ss,
        chi_square=residuals.residual_ss / optima.variance,
        doubtful=correlated | (optima.shape_chi_square > _DOUBTFUL_CHI_SQUARE),
        stands_out=in_excess | (residuals.correlation > _SMOOTHEST_NOISE),
        size=np.sqrt(residuals.residual_ss / optima.total_ss),
        explained=(optima.total_ss / (residuals.residual_ss + 1e-30 * optima.total_ss) - 1) * residuals.samples,
        worse_than_constant=residuals.residual_ss > 2 * optima.centred_ss,
        converged=converged,
    )


class _Tabulated(Engine):
    is_tabulated = True

    def __init__(self, family: CurveFamily) -> None:
        super().__init__(family)
        test = family.test
        rough = thinned_codes(test, family.material, self.basis.vectors) if len(test.times) > LONG_TEST else None
        self._table = Separable(self.basis, family.response, family.prior, test.modulus_power, rough)

    def _optima(self, projection: Projection) -> tuple[Optima, Bools]:
        return self._table.least_squares(projection), np.ones(len(projection.curves), bool)

    def _around(self, optima: Optima, misfit: Misfit) -> Estimate:
        table = self._table
        profile = table.profile(optima)
        posterior = partial(table.posterior, optima, profile)
        return Estimate(self.family.material, table.params(optima.points), table.params(profile), posterior, misfit)


class _Searched(Engine):
    """Points are in the prior's unit box."""

    def __init__(self, family: CurveFamily) -> None:
        super().__init__(family)
        self._survey = family.prior.sample(_SURVEY_SHAPES, 0)
        self._survey[:, 0] = 1
        self._shapes = self._coefficients(self._survey)

    def _coefficients(self, params: Floats) -> Floats:
        return self.basis.codes(params)[..., : len(self.directions)]

    def _starts(self, coefficients: Floats) -> Floats:
        """For each curve, the best surveyed shapes from different parts of the ridge, scaled to it: (N, starts, k)."""
        overlaps = np.maximum(coefficients @ self._shapes.T, 1e-300)
        amplitudes = overlaps / squared_norm(self._shapes)
        parts = np.array_split(self._survey[:, -1].argsort(), _STARTS)
        chosen = np.column_stack([part[(overlaps * amplitudes)[:, part].argmax(axis=1)] for part in parts])
        starts = self._survey[chosen]
        with np.errstate(all="ignore"):
            starts[..., 0] = np.take_along_axis(amplitudes, chosen, axis=1) ** (1 / self.family.test.modulus_power)
        return self.family.prior.clip(starts)

    def _optima(self, projection: Projection) -> tuple[Optima, Bools]:
        material = self.family.material
        coefficients = projection.coefficients
        count = len(coefficients)
        k = len(material.prior)
        noise = np.sqrt(projection.outside.variance + 1e-14 * projection.total_ss)

        def residuals(points: Floats, searches: Ints) -> Floats:
            rows = searches[:, None] // _STARTS
            return (coefficients[rows] - self._coefficients(material.from_search(points))) / noise[rows, None]

        starts = material.to_search(self._starts(coefficients)).reshape(-1, k)
        found = levenberg_marquardt(
            unit_differences(residuals, np.ones(k)),
            starts,
            np.zeros(k),
            np.ones(k),
            absolute_tolerance=1e-3,
            relative_tolerance=1e-6,
            max_steps=200,
        )
        found = found[np.arange(count) * _STARTS + found.residual_ss.reshape(count, _STARTS).argmin(axis=1)]
        params = material.from_search(found.params)
        curves = self.family.response(params)
        sums = residual_sums(projection.curves - curves, coefficients, self.directions[:0])
        sums[2] = projection.curves.sum(axis=1)
        optima = projection.optima(material.prior.to_unit(params), coefficients, curves @ self.directions.T, sums)
        return optima, np.isfinite(found.residual_ss)

    def _around(self, optima: Optima, misfit: Misfit) -> Estimate:
        prior = self.family.prior
        noise = np.sqrt(optima.variance)

        def residuals(points: Floats, rows: Ints) -> Floats:
            left = optima.coefficients[rows, None] - self._coefficients(prior.from_unit(points))
            return left / noise[rows, None, None]

        ridge = Ridge(residuals, optima.points, len(prior) - 1)
        return ridge_estimate(self.family.material, ridge, prior.from_unit, misfit)


def ridge_estimate(material: Material, ridge: Ridge, from_unit: Callable[[Floats], Floats], misfit: Misfit) -> Estimate:
    def posterior(rows: slice) -> tuple[Floats, Floats]:
        nodes, weights = ridge.posterior(rows)
        return from_unit(nodes), weights

    return Estimate(material, from_unit(ridge.best.params), from_unit(ridge.profile()), posterior, misfit)


@lru_cache(maxsize=16)
def engine_for(test: kvfd.Test, material: Material, baseline: tuple[str, ...]) -> Engine:
    clock = (test.times - test.times.mean()) / test.times[-1]
    terms = np.array([clock ** BASELINE_TERMS[name] for name in baseline]).reshape(-1, len(clock))
    if "offset" not in baseline:
        terms = terms - terms[:, :1]  # A drift alone starts from nothing.
    family = CurveFamily(test, material, test.response_of(material), np.linalg.qr(terms.T)[0].T)
    return _Tabulated(family) if isinstance(material, KVFD) and test.is_separable else _Searched(family)
