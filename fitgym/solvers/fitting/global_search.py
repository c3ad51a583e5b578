"""The best optimum between finite bounds, from starts across them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.levenberg_marquardt import Solution
from fitgym.solvers.fitting.local_search import SAME_OPTIMUM, Stopping, race
from fitgym.solvers.fitting.problems import CurveProblems

_FEWEST_STARTS = 8
_CLEAR_LEAD = 3.0  # The runner-up's sum of squares over the best.
_HALVING_ROUNDS = ((5, 0.5), (5, 0.5), (20, 1.0))  # Steps, and the share of the searches that then go on.
_KEPT_PARAMETERS = 0.6  # The share that a start takes from the best optimum so far.
_WHITE = 2.0  # Standard deviations of the correlation between neighbouring residuals.
_WHITE_IF_LONG = 3.5  # There a false alarm costs seconds, and a wrong optimum shows far more clearly.
_SURVEY_VALUES = 2_000_000  # That are held at once.
_SURVEYED_SAMPLES = 10_000  # Of a longer curve.
_WHOLE_SURVEYS = 4  # One round in so many surveys them all, for the sake of a very narrow peak.
Sampler = Callable[[int, np.random.Generator], Floats]


class _Effort(NamedTuple):
    starts: float
    """In each round, for each parameter."""
    survey_points: int
    """For each start."""
    rounds: int
    # The searches that must agree on the best optimum.
    if_alone: int
    """If its residuals look like noise, and no other optimum comes near."""
    if_white: int
    """If they look like noise."""
    otherwise: int


_THRIFTY = _Effort(starts=1, survey_points=12, rounds=14, if_alone=1, if_white=4, otherwise=8)
# A compiled function is not called at all.
_THOROUGH = _Effort(starts=3, survey_points=64, rounds=12, if_alone=2, if_white=4, otherwise=8)


def across_box(low: Floats, high: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Even draws, of which the last quarter lie decades nearer to zero, since bounds are often far too wide."""
    draws = rng.uniform(low, high, (count, len(low)))
    nearest = np.clip(0, low, high)
    last = slice(count - count // 4, count)
    draws[last] = nearest + (draws[last] - nearest) * 10 ** rng.uniform(-8, 0, draws[last].shape)
    return draws


def search_box(
    problems: CurveProblems, rows: Ints, sample: Sampler, stopping: Stopping, rng: np.random.Generator
) -> tuple[Solution, Floats]:
    """The best optimum of each curve, roughly, in rounds of searches until several agree on it.

    Also gives each curve's runner-up (N, k): the best other optimum that was met, or else the same.
    """
    k = len(problems.low)
    effort = _THRIFTY if problems.program is None else _THOROUGH
    count = 4 * round(max(effort.starts * k, _FEWEST_STARTS) / 4)
    runner_up = Solution.unsolved(np.zeros((len(rows), k)))
    best = Solution.unsolved(np.zeros((len(rows), k)))
    agreeing_starts = np.zeros(len(rows))
    undecided = np.arange(len(rows))
    floor = problems.exact_ss(rows)
    thinned = problems.thinned(_SURVEYED_SAMPLES)
    white = _WHITE if thinned is problems else _WHITE_IF_LONG
    for number in range(effort.rounds):
        surveyed = problems if number % _WHOLE_SURVEYS == _WHOLE_SURVEYS - 1 else thinned
        starts = promising(surveyed, rows[undecided], sample(effort.survey_points * count, rng), count)
        fresh = np.arange(count) % 2 == 0 if number else np.ones(count, dtype=bool)
        # A poor optimum often has most parameters right, so half of the later starts keep some of them.
        kept = (rng.random((count, k)) < _KEPT_PARAMETERS) & ~fresh[:, None]
        found_one = np.isfinite(best.residual_ss[undecided, None, None])
        starts = np.where(kept & found_one, best.params[undecided, None], starts)
        ends, origins = race(problems, rows[undecided], starts, _HALVING_ROUNDS, stopping, in_box=True)
        sums = ends.residual_ss.reshape(len(undecided), -1)
        firsts = np.arange(len(undecided)) * sums.shape[1]
        winners = ends[firsts + sums.argmin(axis=1)]
        is_new = winners.residual_ss * (1 + SAME_OPTIMUM) + floor[undecided] < best.residual_ss[undecided]
        agreeing_starts[undecided[is_new]] = 0
        runner_up[undecided[is_new]] = best[undecided[is_new]]
        improved = winners.residual_ss < best.residual_ss[undecided]
        best[undecided[improved]] = winners[improved]
        agree = sums <= (best.residual_ss[undecided] * (1 + SAME_OPTIMUM) + floor[undecided])[:, None]
        others = ends[firsts + np.where(agree, np.inf, sums).argmin(axis=1)]
        closer = ~agree.all(axis=1) & (others.residual_ss < runner_up.residual_ss[undecided])
        runner_up[undecided[closer]] = others[closer]
        agreeing_starts[undecided] += (agree & fresh[origins] & np.isfinite(sums)).sum(axis=1)
        is_white = ~leaves_a_shape(problems, rows[undecided], best[undecided], white)
        stands_alone = runner_up.residual_ss[undecided] > _CLEAR_LEAD * best.residual_ss[undecided]
        needed = np.where(is_white, np.where(stands_alone, effort.if_alone, effort.if_white), effort.otherwise)
        undecided = undecided[agreeing_starts[undecided] < needed]
        if undecided.size == 0:
            break
    return best, np.where(np.isfinite(runner_up.residual_ss[:, None]), runner_up.params, best.params)


def promising(problems: CurveProblems, rows: Ints, survey: Floats, count: int) -> Floats:
    """For each curve, the better points (rows, count, k) of a survey, whose curves are computed once for all."""
    sums = np.zeros((len(rows), len(survey)))
    if problems.budget is None or problems.budget.afford(rows, len(survey)).any():
        origin = problems.data[rows].mean(axis=0)  # Or a large offset would round the differences away.
        weights = problems.weights_of(rows) ** 2
        targets = weights * (problems.data[rows] - origin)
        together = max(1, _SURVEY_VALUES // len(origin))
        for first in range(0, len(survey), together):
            curves = problems.curves(survey[first : first + together]) - origin
            is_defined = np.isfinite(squared_norm(curves))
            curves[~is_defined] = 0
            some = sums[:, first : first + together]
            np.matmul(-2 * targets, curves.T, out=some)
            some += np.where(is_defined, weights @ (curves**2).T, np.inf)
    # The very best points are alike, since they are mostly those with the least amplitude.
    groups = sums.reshape(len(rows), count, -1)
    return np.asarray(survey[np.arange(count) * groups.shape[2] + groups.argmin(axis=2)])


def leaves_a_shape(problems: CurveProblems, rows: Ints, found: Solution, deviations: float) -> Bools:
    """Where a fit may not be the best one.

    It has not converged, or explains less than half of the curve, or neighbouring residuals are more alike than in
    white noise, by that many standard `deviations`.
    """
    residuals = problems.residuals(found.params, rows)
    correlation = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / found.residual_ss
    total_ss = problems.total_ss(rows)
    is_white = (correlation < deviations / np.sqrt(residuals.shape[1])) & (found.residual_ss < total_ss / 2)
    return np.asarray(~found.converged | ~(is_white | (found.residual_ss <= problems.exact_ss(rows))))
