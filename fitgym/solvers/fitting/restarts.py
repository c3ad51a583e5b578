"""Where local searches begin, so that one of them finds the global optimum."""

from collections.abc import Callable

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.differences import AdaptiveDifferences, CurveProblems
from fitgym.solvers.fitting.levenberg_marquardt import Solution, levenberg_marquardt

_SURVEY_POINTS = 128  # For each parameter.
_STARTS = 8  # For each parameter.
_ROUNDS = 5
_AGREEING_STARTS = 4
_HALVING_ROUNDS = ((6, 0.5), (10, 0.5), (30, 1.0))  # Steps, and the share of the searches that then go on.
_SAME_OPTIMUM = 1e-3  # Sums of squares that differ by less than this share.
_EXACT_FIT = 1e-14  # Of the curve's sum of squares. Fits closer than this differ by rounding only.
_KEPT_PARAMETERS = 0.6
_DECADES = np.geomspace(0.1, 2, 32)  # How far each new start may be from one that failed.
_LOST_EFFECT = 1e-3  # Of the residuals' norm, for a move as large as the parameters.
_FIRST_RADIUS = 1.0  # A start may be far off, and a bold first step could end on a plateau.
Sampler = Callable[[int, np.random.Generator], Floats]


def solve(
    problems: CurveProblems, rows: Ints, starts: Floats, tolerance: float, steps: int, central: bool = False
) -> Solution:
    """The optimum that each of `starts` leads to on its curve, to a share `tolerance` of the sum of squares."""
    return levenberg_marquardt(
        AdaptiveDifferences(problems, rows, starts, central),
        starts,
        problems.low,
        problems.high,
        relative_tolerance=tolerance,
        max_steps=steps,
        first_radius=np.inf if central else _FIRST_RADIUS,
    )


def better(problems: CurveProblems, rows: Ints, first: Solution, second: Solution) -> Solution:
    """Between equal optima the first wins, since it is from the user's start."""
    allowed = second.residual_ss * (1 + _SAME_OPTIMUM / 100) + _EXACT_FIT * problems.total_ss(rows)
    kept = first.converged & (first.residual_ss <= allowed)
    second[kept] = first[kept]
    return second


def across_box(low: Floats, high: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Even draws, of which the last quarter lie decades nearer to zero, since bounds are often far too wide."""
    draws = rng.uniform(low, high, (count, len(low)))
    nearest = np.clip(0, low, high)
    last = slice(count - count // 4, count)
    draws[last] = nearest + (draws[last] - nearest) * 10 ** rng.uniform(-8, 0, draws[last].shape)
    return draws


def search_box(problems: CurveProblems, rows: Ints, sample: Sampler, rng: np.random.Generator) -> Solution:
    """The best optimum of each curve, from starts across the box, in rounds until several searches agree on it."""
    k = len(problems.low)
    count = _STARTS * k
    best = Solution.unsolved(np.zeros((len(rows), k)))
    agreeing_starts = np.zeros(len(rows))
    undecided = np.arange(len(rows))
    floor = _EXACT_FIT * problems.total_ss(rows)
    for number in range(_ROUNDS):
        starts = _promising(problems, rows[undecided], sample(_SURVEY_POINTS * k, rng), count)
        fresh = np.arange(count) % 2 == 0 if number else np.ones(count, dtype=bool)
        # A poor optimum often has most parameters right, so half of the later starts keep some of them.
        kept = (rng.random((count, k)) < _KEPT_PARAMETERS) & ~fresh[:, None]
        found_one = np.isfinite(best.residual_ss[undecided, None, None])
        ends, origins = _race(
            problems, rows[undecided], np.where(kept & found_one, best.params[undecided, None], starts)
        )
        sums = ends.residual_ss.reshape(len(undecided), -1)
        winners = ends[np.arange(len(undecided)) * sums.shape[1] + sums.argmin(axis=1)]
        is_new = winners.residual_ss * (1 + _SAME_OPTIMUM) + floor[undecided] < best.residual_ss[undecided]
        agreeing_starts[undecided[is_new]] = 0
        improved = winners.residual_ss < best.residual_ss[undecided]
        best[undecided[improved]] = winners[improved]
        agree = sums <= (best.residual_ss[undecided] * (1 + _SAME_OPTIMUM) + floor[undecided])[:, None]
        agreeing_starts[undecided] += (agree & fresh[origins] & np.isfinite(sums)).sum(axis=1)
        undecided = undecided[agreeing_starts[undecided] < _AGREEING_STARTS]
        if undecided.size == 0:
            break
    return best


def _promising(problems: CurveProblems, rows: Ints, survey: Floats, count: int) -> Floats:
    """For each curve, the better points (rows, count, k) of a survey, whose curves are computed once for all."""
    origin = problems.data[rows].mean(axis=0)  # Or a large offset would round the differences away.
    curves = problems.curves(survey) - origin
    weights = problems.weights[rows] ** 2
    sums = weights @ (curves**2).T - 2 * (weights * (problems.data[rows] - origin)) @ curves.T
    # The very best points are alike, since they are mostly those with the least amplitude.
    groups = np.nan_to_num(sums, nan=np.inf, neginf=np.inf).reshape(len(rows), count, -1)
    return np.asarray(survey[np.arange(count) * groups.shape[2] + groups.argmin(axis=2)])


def _race(problems: CurveProblems, rows: Ints, starts: Floats) -> tuple[Solution, Ints]:
    """Searches from `starts` (rows, count, k), of which the worse drop out. Also says which start each is from."""
    origins = np.tile(np.arange(starts.shape[1]), (len(rows), 1))
    params = starts.reshape(-1, starts.shape[2])
    for steps, share in _HALVING_ROUNDS:
        found = solve(problems, rows.repeat(origins.shape[1]), params, _SAME_OPTIMUM / 100, steps)
        order = found.residual_ss.reshape(origins.shape).argsort(axis=1)[:, : round(share * origins.shape[1])]
        found = found[(order + origins.shape[1] * np.arange(len(rows))[:, None]).ravel()]
        params = found.params
        origins = np.take_along_axis(origins, order, axis=1)
    return found, origins


def search_near(
    problems: CurveProblems, rows: Ints, starts: Floats, tolerance: float, steps: int, rng: np.random.Generator
) -> Solution:
    """The optimum that each start leads to. Where the search stalls or loses a parameter, the best of some nearby."""
    best = solve(problems, rows, starts, tolerance, steps)
    sizes = np.where(starts == 0, 1, np.abs(starts))
    at_bound = ((best.params <= problems.low) | (best.params >= problems.high)).any(axis=1)
    least_effect = (np.diagonal(best.factor, axis1=1, axis2=2) * (np.abs(best.params) + 1e-3 * sizes)).min(axis=1)
    sound = best.converged & ((least_effect > _LOST_EFFECT * np.sqrt(best.residual_ss)) | at_bound)
    for place in np.flatnonzero(~sound):
        start, row = starts[place], rows[[place]]
        factors = 10 ** (_DECADES[:, None] * rng.uniform(-1, 1, (len(_DECADES), len(start))))
        scattered = np.where(start == 0, np.log(factors), start * factors).clip(problems.low, problems.high)
        ends = solve(problems, row.repeat(len(_DECADES)), scattered, tolerance, steps // 4)
        equal = ends.residual_ss.min() * (1 + _SAME_OPTIMUM) + _EXACT_FIT * problems.total_ss(row)[0]
        if equal < best.residual_ss[place]:
            # Models with like terms have several equal optima, and the user's start says which is meant.
            ties = ends.params[ends.residual_ss <= equal]
            small = 1e-3 * sizes[place]
            nearest = squared_norm(np.arcsinh(ties / small) - np.arcsinh(start / small)).argmin()
            best[np.array([place])] = solve(problems, row, ties[[nearest]], tolerance, steps)
    return best


def leaves_a_shape(problems: CurveProblems, rows: Ints, found: Solution) -> Bools:
    """Where a fit may not be the best one: its residuals are less rough than white noise would be."""
    residuals = problems.residuals(found.params, rows)
    correlation = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / (found.residual_ss + 1e-300)
    return np.asarray(~found.converged | ~(correlation < 1 / np.sqrt(residuals.shape[1])))
