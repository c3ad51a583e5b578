"""A `Model`'s estimates, intervals and findings for a block of curves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaincinv, chdtri, fdtri
from scipy.stats import qmc

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.functions.findings import ModelFinding, as_flags
from fitgym.estimation.functions.model import Model
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.faults import find_faults
from fitgym.solvers.fitting.global_search import promising, search_box
from fitgym.solvers.fitting.levenberg_marquardt import Solution
from fitgym.solvers.fitting.local_search import Stopping, careful_search, descend
from fitgym.solvers.fitting.posterior import FIRST_COMPONENTS, Likelihood, sample_posterior
from fitgym.solvers.fitting.problems import CurveProblems
from fitgym.solvers.fitting.quadrature import central_interval
from fitgym.solvers.fitting.residuals import Residuals
from fitgym.solvers.fitting.twins import Twins

if TYPE_CHECKING:
    from fitgym.agents import DQMP

_STOPPING = Stopping(tolerance=1e-9, max_steps=200)
_SURVEY = 1024
_BLOCK_SAMPLES = 20_000
_MOST_CURVES = 128  # In a block, so that a small image keeps all cores busy too.
_FEW_CURVES = 16  # For a block, where the function itself is called.
_QUIETEST = 1e-10  # The least noise that is assumed, over the curve's size.
_OPEN = 0.5  # Of the range between the bounds. A 95% interval that is wider has learnt little from the curve.
_FEW_DRAWS = 30.0
_WIDENING = 2.0  # For intervals from fewer draws than that.
_BY_CHANCE = 1e-4  # How often noise alone may make a poor fit.
_SMOOTHEST_NOISE = 0.7  # Residuals with a higher correlation between neighbours are a shape, and no noise.
_ROUNDING = 1e-6  # Of the curve's size. A smaller misfit is no sign of a wrong model.
_SPANNED = 1e-4  # Of the strongest direction of the curves.


@dataclass
class _Intervals:
    """For N curves, in the unit box."""

    means: Floats
    ends: Floats
    """(2, N, k)."""
    effective_draws: Floats
    likeliest: Floats


class ModelEstimator:
    """A `BlockEstimator`. Its curves are already weighted, and its rows hold the model's `number_names` and flags."""

    def __init__(self, model: Model, method: str, agent: "DQMP | None") -> None:
        self._model = model
        self._method = method
        self._agent = agent
        self._batched = model.batched()
        self._used = model.weights > 0
        self._survey = qmc.Sobol(len(model.prior), rng=0).random(_SURVEY)
        with np.errstate(all="ignore"):
            self._twins = Twins.of(lambda unit: self._curves(unit) * model.weights, model.prior)

    @property
    def columns(self) -> int:
        return len(self._model.number_names) + 1

    @property
    def is_thread_safe(self) -> bool:
        return self._batched.broadcasts

    @property
    def most_at_once(self) -> int:
        most = _MOST_CURVES if self._batched.broadcasts else _FEW_CURVES
        return min(max(1, _BLOCK_SAMPLES // self._model.samples), most)

    @cached_property
    def pooling_directions(self) -> Floats:
        """A quarter of the samples or more stay outside them, to measure the noise."""
        curves = self._curves(self._survey) * self._model.weights
        _, strengths, directions = np.linalg.svd(curves[np.isfinite(curves).all(axis=1)], full_matrices=False)
        count = min(np.count_nonzero(strengths > _SPANNED * strengths[0]), 3 * np.count_nonzero(self._used) // 4)
        return np.ascontiguousarray(directions[: max(count, 1)])

    def __call__(self, curves: Floats, extra_variance: Floats) -> Floats:
        plain = np.divide(curves, self._model.weights, out=np.zeros(curves.shape), where=self._used)
        faults = find_faults(plain, np.zeros(plain.shape[1]))
        rows = np.full((len(curves), self.columns), np.nan)
        rows[:, -1] = -faults
        sound = faults == 0
        if sound.any():
            with np.errstate(all="ignore"):
                rows[sound] = self._fit(plain[sound], extra_variance[sound])
        return rows

    def _curves(self, unit: Floats) -> Floats:
        return self._batched(self._model.prior.from_unit(unit))

    def _fit(self, curves: Floats, extra_variance: Floats) -> Floats:
        prior = self._model.prior
        k = len(prior)
        program = self._batched.program and self._batched.program.in_unit_box(prior)
        weights = self._model.weights[None]
        problems = CurveProblems(
            self._curves, curves, weights, np.zeros(k), np.ones(k), self._batched.precision, program
        )
        rows = np.arange(len(curves))
        rough, runner_up = search_box(
            problems, rows, lambda count, rng: rng.random((count, k)), _STOPPING, np.random.default_rng(0)
        )
        best = self._optimum(problems, rows, rough.params)
        intervals = self._intervals(problems, rows, best, runner_up, extra_variance)
        # The nodes are a far wider search, and now and then find a better optimum.
        missed = np.flatnonzero(problems.residual_ss(intervals.likeliest, rows) < best.residual_ss)
        if missed.size:
            former = best.params[missed]
            best[missed] = self._optimum(problems, missed, intervals.likeliest[missed])
            again = self._intervals(problems, missed, best[missed], former, extra_variance[missed])
            intervals.means[missed] = again.means
            intervals.ends[:, missed] = again.ends
            intervals.effective_draws[missed] = again.effective_draws

        estimates = self._estimates(curves, best, intervals.means)
        few_draws = intervals.effective_draws < _FEW_DRAWS
        ends = np.where(
            few_draws[:, None], intervals.means + _WIDENING * (intervals.ends - intervals.means), intervals.ends
        )
        low = np.fmin(ends[0], estimates).clip(0, 1)
        high = np.fmax(ends[1], estimates).clip(0, 1)
        is_open = high - low > _OPEN
        found, held_back = self._misfits(problems, best, extra_variance)
        found |= {
            ModelFinding.UNDEFINED: ~np.isfinite(best.residual_ss + intervals.effective_draws),
            ModelFinding.FEW_DRAWS: few_draws,
            ModelFinding.ONE_OF_MANY: np.full(len(curves), self._twins.has_others),
            ModelFinding.FAINT_EDGE: extra_variance > 0,
        }
        values = np.stack([prior.from_unit(unit) for unit in (estimates, low, high)], axis=2).reshape(len(curves), -1)
        numbers = np.column_stack([values, 1 - best.residual_ss / problems.total_ss(rows)])
        numbers[found[ModelFinding.UNDEFINED]] = np.nan
        return np.column_stack([numbers, as_flags(found, is_open, held_back)])

    def _optimum(self, problems: CurveProblems, rows: Ints, starts: Floats) -> Solution:
        starts = self._twins.in_order(starts)
        if problems.has_derivatives:
            return descend(problems, rows, starts, _STOPPING, None)
        return careful_search(problems, rows, starts, _STOPPING)

    def _estimates(self, curves: Floats, best: Solution, means: Floats) -> Floats:
        if self._agent is not None:
            found = self._model.prior.to_unit(self._agent.fit(curves * self._model.weights, threads=1).theta)
            return self._twins.nearest(found[:, None], best.params, _effects(best))[:, 0]
        if self._method == "least-squares" or self._twins.has_others:  # The mean of twins need not fit at all.
            return best.params
        return means

    def _residuals(self, problems: CurveProblems, rows: Ints, best: Solution) -> Residuals:
        residuals = problems.residuals(best.params, rows)[:, self._used]
        sums = np.array([best.residual_ss, np.vecdot(residuals[:, 1:], residuals[:, :-1])])
        return Residuals.of(residuals.shape[1], sums, len(self._model.prior))

    def _likelihood(self, problems: CurveProblems, rows: Ints, best: Solution, extra_variance: Floats) -> Likelihood:
        """Its fields are for all the curves of `problems`, and are set for `rows`."""
        residuals = self._residuals(problems, rows, best)
        freedom = np.full(len(rows), np.inf)
        variance = np.ones(len(rows))
        if not self._model.absolute_sigma:
            # Correlated residuals are worth fewer samples.
            inflation = np.fmax(residuals.variance / replace(residuals, correlation=0 * variance).variance, 1)
            freedom = np.maximum((residuals.samples - residuals.fitted) / inflation, 1)
            variance = best.residual_ss / freedom
        least = max(_QUIETEST, self._batched.precision) ** 2 * squared_norm(problems.data[rows] * problems.weights)
        fields = np.ones((3, len(problems.data)))
        fields[:, rows] = np.maximum(variance, least / residuals.samples) + extra_variance, best.residual_ss, freedom
        return Likelihood(*fields)

    def _intervals(
        self, problems: CurveProblems, rows: Ints, best: Solution, runner_up: Floats, extra_variance: Floats
    ) -> _Intervals:
        twins = self._twins
        count, k = best.params.shape
        effects = _effects(best)
        seeds = promising(problems, rows, self._survey, FIRST_COMPONENTS)
        seeds[:, :2] = best.params[:, None]
        seeds[:, 2] = runner_up
        seeds = twins.nearest(seeds, best.params, effects)
        if twins.is_circular.any():  # The best fit may be just across the seam.
            seeds[:, 4] = np.where(
                twins.is_circular & (np.abs(best.params - 0.5) > 0.25), best.params < 0.5, best.params
            )
        likelihood = self._likelihood(problems, rows, best, extra_variance)
        intervals = _Intervals(np.empty((count, k)), np.empty((2, count, k)), np.empty(count), np.empty((count, k)))
        for posterior in sample_posterior(problems, likelihood, rows, seeds):
            places = np.searchsorted(rows, posterior.rows)
            nodes = twins.as_one_mode(posterior.nodes, posterior.weights, best.params[places], effects[places])
            for j in range(k):
                values = nodes[..., j]
                intervals.ends[:, places, j] = central_interval(values, posterior.weights)
                if twins.is_circular[j]:
                    turns = np.angle(np.vecdot(posterior.weights, np.exp(2j * np.pi * values))) / (2 * np.pi)
                    intervals.means[places, j] = turns % 1
                else:
                    intervals.means[places, j] = np.vecdot(posterior.weights, values)
            intervals.effective_draws[places] = posterior.effective_draws
            intervals.likeliest[places] = posterior.likeliest
        return intervals

    def _misfits(
        self, problems: CurveProblems, best: Solution, extra_variance: Floats
    ) -> tuple[dict[ModelFinding, Bools], Bools]:
        """What makes a fit poor, and which parameters (N, k) would fit clearly better beyond their bounds."""
        rows = np.arange(len(best.params))
        freedom = max(int(self._used.sum()) - len(self._model.prior), 1)
        matters = best.residual_ss > _ROUNDING**2 * squared_norm(problems.data * problems.weights)
        wrong_shape = self._are_smooth(problems.residuals(best.params, rows))
        wrong_shape |= best.residual_ss > 2 * problems.total_ss(rows)
        found = {ModelFinding.WRONG_SHAPE: wrong_shape & matters}
        # At an optimum, a Gauss-Newton step has something to gain only if a bound holds it back.
        gain = squared_norm(best.projected_residual)
        at_bound = (best.params <= 0) | (best.params >= 1)
        pressing = np.maximum(at_bound.sum(axis=1), 1)
        if self._model.absolute_sigma:
            found[ModelFinding.BEYOND_SIGMA] = best.residual_ss > chdtri(freedom + pressing, _BY_CHANCE) * (
                1 + extra_variance
            )
            allowed = chdtri(pressing, _BY_CHANCE)
        else:
            allowed = pressing * fdtri(pressing, freedom, 1 - _BY_CHANCE) * (best.residual_ss - gain) / freedom
        return found, at_bound & (matters & (gain > allowed))[:, None] & ~self._twins.is_circular

    def _are_smooth(self, residuals: Floats) -> Bools:
        """By Durbin and Watson's ratio along x, which is 2 (1 - correlation), and for noise has about a beta law."""
        x = self._model.x
        is_line = isinstance(x, np.ndarray) and x.shape == self._used.shape
        order = np.argsort(x, kind="stable") if is_line else np.arange(len(self._used))
        used = residuals[:, order[self._used[order]]]
        shape = max(used.shape[1] - 1, 1) / 2
        limit = min(2 * (1 - _SMOOTHEST_NOISE), 4 * betaincinv(shape, shape, _BY_CHANCE))
        return np.asarray(squared_norm(np.diff(used)) < limit * squared_norm(used))


def _effects(best: Solution) -> Floats:
    """How much each parameter changes the curve (N, k). One that has no effect still counts a little."""
    norms = np.linalg.norm(best.factor, axis=1)
    return np.asarray(norms + 1e-3 * norms.max(axis=1, keepdims=True))
