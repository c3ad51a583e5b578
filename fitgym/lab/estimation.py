"""One block of curves to parameters, intervals and findings, by any method."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.kvfd.open_model import QUANTITIES, OpenModel
from fitgym.lab.diagnosis import Finding, findings
from fitgym.lab.results import VALUES
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.faults import find_faults
from fitgym.solvers.fitting.separable.solver import Optima, Separable, central_interval

if TYPE_CHECKING:
    from fitgym.agents import DQMP

COLUMNS = len(VALUES) + 1
"""The last column holds the `Finding` flags, or minus the fault of a curve that was not fitted."""
_POSTERIORS_AT_ONCE = 128  # Their nodes stay in the processor's cache.


@lru_cache(maxsize=16)
def basis_of(model: kvfd.Model) -> Basis:
    return Basis.of(model)


@lru_cache(maxsize=16)
def solver_of(model: kvfd.Model) -> Separable:
    return Separable(basis_of(model), OpenModel(model).response, model.prior, model.test.modulus_power)


@dataclass(frozen=True)
class Estimator:
    model: kvfd.Model
    method: str
    t_ref: float
    agent: "DQMP | None" = None

    def __call__(self, curves: Floats) -> Floats:
        """(N, COLUMNS) for contiguous curves (N, samples)."""
        results = np.full((len(curves), COLUMNS), np.nan)
        faults = find_faults(curves, solver_of(self.model).directions[0])
        results[:, -1], sound = -faults, np.flatnonzero(faults == 0)
        if sound.size:
            results[sound] = self._fit(curves[sound] if faults.any() else curves)
        return results

    def _fit(self, curves: Floats) -> Floats:
        solver, prior = solver_of(self.model), self.model.prior
        optima = solver.least_squares(curves)
        profile = solver.profile(optima)
        logs = self._from_profile(solver, optima, profile)
        first = solver.coordinates(*optima.points.T)[0]
        at_bound = np.abs(first[:, None] - np.log([prior.low[0], prior.high[0]])).min(axis=1) < 1e-12
        with np.errstate(invalid="ignore"):
            flags = findings(optima, profile, logs[2, 2] - logs[2, 1], at_bound)
        misfit = optima.residuals.misfit
        if self.method in ("bayes", "dqmp"):
            for start in range(0, len(curves), _POSTERIORS_AT_ONCE):
                rows = slice(start, start + _POSTERIORS_AT_ONCE)
                logs[..., rows] = self._from_posterior(solver, optima, profile, rows)
        if self.agent is not None:
            found = self.agent.fit(curves)
            logs[:, 0] = np.log([*found.theta.T, kvfd.relaxation_modulus(found.theta, self.t_ref)])
            misfit = squared_norm(curves - self.model.test.solver(found.theta))
            flags += Finding.UNCONVERGED * ~found.converged
        logs[:, 1], logs[:, 2] = logs[:, :2].min(axis=1), logs[:, ::2].max(axis=1)  # An interval holds its estimate.
        with np.errstate(over="ignore"):
            values = np.exp(logs)
        for index, name in enumerate(QUANTITIES):
            if name in prior.bounds:
                values[index] = values[index].clip(prior.bounds[name].low, prior.bounds[name].high)
        return np.vstack([values.reshape(-1, len(curves)), 1 - misfit / optima.variation, flags]).T

    def _from_profile(self, solver: Separable, optima: Optima, profile: Floats) -> Floats:
        """The logs (quantity, [estimate, low, high], N) of least squares.

        The distances along the ridge, across it and in amplitude add in squares, which is exact for a linear model.
        """
        points = np.concatenate([optima.points[:, None], profile], axis=1).T.copy()
        logs = np.array(OpenModel(self.model).log_quantities(*solver.coordinates(*points), self.t_ref))
        best, ends = logs[:, 0], []
        for sign in (-1, 1):
            with np.errstate(invalid="ignore"):  # At a power law, E0 and tau have infinite logs.
                moves = np.maximum(sign * (logs[:, 1:] - best[:, None]), 0)
                reach = np.sqrt((np.maximum(moves[:, 0::2], moves[:, 1::2]) ** 2).sum(axis=1))
                ends.append(sign * np.fmax(sign * best + reach, (sign * logs).max(axis=1)))
        return np.stack([best, *ends], axis=1)

    def _from_posterior(self, solver: Separable, optima: Optima, profile: Floats, rows: slice) -> Floats:
        """The same for the posterior mean and its central intervals."""
        nodes, weights = solver.posterior(optima, profile, rows)
        quantities = OpenModel(self.model).log_quantities
        spread, means = quantities(*nodes, self.t_ref), quantities(*solver.mean(nodes, weights), self.t_ref)
        # The mean of a curved ridge lies beside it, where E_ref is less certain than the curve makes it.
        means[-1] = np.vecdot(weights, spread[-1])
        return np.array(
            [[mean, *central_interval(values, weights)] for mean, values in zip(means, spread, strict=True)]
        )
