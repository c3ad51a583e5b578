"""From a start to the optimum that it leads to, with restarts nearby only where those can help."""

from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.adaptive_differences import AdaptiveDifferences, StepSizes
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.covariance import assess
from fitgym.solvers.fitting.forward_differences import ForwardDifferences
from fitgym.solvers.fitting.large_residuals import SecantCurvature
from fitgym.solvers.fitting.levenberg_marquardt import VISIBLE_GAIN, Linearise, Solution, levenberg_marquardt
from fitgym.solvers.fitting.problems import CurveProblems

SAME_OPTIMUM = 1e-3  # Sums of squares that differ by less than this share.
_ROUGH_TOLERANCE = 1e-6  # Forward differences serve until this share of the sum of squares is left to gain.
_CAUTIOUS_RADIUS = 1.0  # A start may be far off, and a bold first step could end on a plateau.
_BOLD_RADIUS = 100.0
_FORWARD_TOLERANCE = 1e-13  # The finest that plain forward differences are sure to reach.
_QUICK_CALLED_STEPS = 10
_QUICK_STEPS = 30  # A search on exact derivatives that needs more is not from a close start.
_FIRST_SPELL = 25  # Steps.
_CONFIRMING_STEPS = 8
_STEPS_BEFORE_RESTARTS = 200
_MOST_VALUES = 4_000_000  # Of Jacobians that are held at once.
_WORTH_A_STEP = 1e-2  # Of the tolerance. Where residuals are large, ever smaller gains can go on for long.
Rounds = tuple[tuple[int, float], ...]
"""Of a race: the steps in each, and the share of the searches that then go on."""
_RESTART_DECADES = (
    np.geomspace(0.2, 2, 12),
    *[np.geomspace(0.5, 3, 12)] * 3,
)  # How far the new starts of each race may be.
_SIGN_CHANGES = 0.25  # The chance that a parameter changes its sign, for each decade beyond the first.
_RESTART_EFFORT = 24  # Races times parameters, since the calls of a race grow with those.
_RUN_OFF = 100.0  # Times a parameter's start.
_SAME_BASIN = 0.02  # Of the sum of squares, for a search that is still on its way.
_MOST_EXCHANGES = 16
_RESTART_ROUNDS = ((5, 0.5), (10, 0.5), (40, 1.0))


@dataclass
class Stopping:
    tolerance: float
    """The share of the sum of squares that may be left to gain."""
    max_steps: int
    polish: bool = False
    """Whether a search by differences ends on central ones."""


def descend(
    problems: CurveProblems,
    rows: Ints,
    starts: Floats,
    stopping: Stopping,
    sizes: StepSizes | None,
    first_radius: float = _CAUTIOUS_RADIUS,
    secant: bool = False,
) -> Solution:
    """One search from each of `starts` on its curve: by differences with `sizes`, or without them on derivatives."""
    count, k = starts.shape
    samples = problems.data.shape[1]
    together = max(1, _MOST_VALUES // (samples * k))
    if count > together:
        found = Solution.unsolved(starts)
        for first in range(0, count, together):
            some = slice(first, first + together)
            found[some] = descend(
                problems, rows[some], starts[some], stopping, sizes and sizes[some], first_radius, secant
            )
    else:
        if sizes is None:
            linearise = problems.exact_linearisation(rows)
        else:
            linearise = AdaptiveDifferences(problems, rows, sizes, stopping.polish)
        if secant:
            linearise = SecantCurvature(linearise, count, k, samples)
        found = _minimise(problems, linearise, starts, stopping, first_radius)
    if sizes is not None:
        sizes.measured = True
    return found


def _descend_in_spells(
    problems: CurveProblems, rows: Ints, starts: Floats, stopping: Stopping, sizes: StepSizes, first_radius: float
) -> tuple[Solution, Ints]:
    """A search that takes long may be in a curved valley, or have large residuals. It tries the cure for each in turn.

    Gauss-Newton steps have the last word, since the secant estimate can stall in a valley. Also gives the searches
    that were still gaining when their steps ran out.
    """
    spell = _CONFIRMING_STEPS if stopping.polish else _FIRST_SPELL
    found = descend(
        problems, rows, starts, replace(stopping, max_steps=min(spell, stopping.max_steps)), sizes, first_radius
    )
    steps_left = stopping.max_steps - spell
    going_on = np.flatnonzero(~found.converged & np.isfinite(found.residual_ss))
    while going_on.size and steps_left > 0:
        own = sizes[going_on]
        brief = replace(stopping, max_steps=min(_FIRST_SPELL + 2 * starts.shape[1], steps_left))
        curved = descend(problems, rows[going_on], found.params[going_on], brief, own, secant=True)
        spell = _CONFIRMING_STEPS if curved.converged.all() else 2 * max(spell, _FIRST_SPELL)
        plain = descend(
            problems, rows[going_on], curved.params, replace(stopping, max_steps=min(spell, steps_left)), own
        )
        steps_left -= brief.max_steps + spell
        unchanged = plain.residual_ss * (1 + max(stopping.tolerance, _ROUGH_TOLERANCE))
        plain.converged[curved.converged & (curved.residual_ss <= unchanged)] = True
        is_stuck = found.residual_ss[going_on] <= unchanged
        sizes[going_on] = own
        reached = np.isfinite(plain.residual_ss)  # Unless the budget has run out.
        found[going_on[reached]] = plain[reached]
        going_on = going_on[reached & ~plain.converged & ~is_stuck]
    return found, going_on


def _minimise(
    problems: CurveProblems, linearise: Linearise, starts: Floats, stopping: Stopping, first_radius: float
) -> Solution:
    return levenberg_marquardt(
        linearise,
        starts,
        problems.low,
        problems.high,
        relative_tolerance=stopping.tolerance,
        absolute_tolerance=problems.negligible_ss,
        max_steps=stopping.max_steps,
        first_radius=first_radius,
        least_gain=max(_WORTH_A_STEP * stopping.tolerance, VISIBLE_GAIN),
    )


def quick_search(problems: CurveProblems, rows: Ints, starts: Floats, stopping: Stopping) -> Solution:
    """A few bold steps on the cheapest derivatives, which is all that a close start needs.

    If those turn out to be too rough, a search is given as not converged.
    """
    if problems.has_derivatives:
        brief = Stopping(stopping.tolerance, min(stopping.max_steps, _QUICK_STEPS))
        return _minimise(problems, problems.exact_linearisation(rows), starts, brief, _BOLD_RADIUS)
    tolerance = max(stopping.tolerance, _FORWARD_TOLERANCE)
    brief = Stopping(tolerance, min(stopping.max_steps, _QUICK_CALLED_STEPS))
    differences = ForwardDifferences(problems, rows, starts)
    found = _minimise(problems, differences, starts, brief, _BOLD_RADIUS)
    found.converged[:] &= differences.were_accurate(found)
    return found


def careful_search(
    problems: CurveProblems, rows: Ints, starts: Floats, stopping: Stopping, sizes: StepSizes | None = None
) -> Solution:
    """By differences, which also measure how far each parameter can safely move."""
    sizes = sizes or StepSizes.guessed(problems, starts)
    tolerance = max(stopping.tolerance, _ROUGH_TOLERANCE) if stopping.polish else stopping.tolerance
    found, under_way = _descend_in_spells(
        problems, rows, starts, replace(stopping, tolerance=tolerance, polish=False), sizes, _CAUTIOUS_RADIUS
    )
    ended = np.setdiff1d(np.arange(len(rows)), under_way)  # A polish costs twice the calls, and helps no other.
    if stopping.polish and ended.size:
        own = sizes[ended]
        polished, _ = _descend_in_spells(problems, rows[ended], found.params[ended], stopping, own, first_radius=np.inf)
        sizes[ended] = own
        done = np.isfinite(polished.residual_ss)  # Unless the budget has run out.
        found[ended[done]] = polished[done]
    return found


def better(problems: CurveProblems, rows: Ints, first: Solution, second: Solution) -> Solution:
    """Between equal optima the first wins, since it is from the user's start."""
    floor = problems.exact_ss(rows)
    kept = first.converged & (first.residual_ss <= second.residual_ss * (1 + SAME_OPTIMUM / 100) + floor)
    kept |= first.residual_ss * (1 + SAME_OPTIMUM) + floor < second.residual_ss
    if problems.budget is not None:  # An optimum is of more use than a search that was cut short.
        kept |= first.converged & ~second.converged & problems.budget.exhausted[rows]
    second[kept] = first[kept]
    return second


def search_near(
    problems: CurveProblems, rows: Ints, starts: Floats, stopping: Stopping, rng: np.random.Generator
) -> Solution:
    """The optimum that each start leads to. Where the search stalls or loses a parameter, the best of some nearby."""
    sizes = StepSizes.guessed(problems, starts)
    brief = replace(stopping, max_steps=min(stopping.max_steps, _STEPS_BEFORE_RESTARTS))
    best = careful_search(problems, rows, starts, brief, sizes)
    floor = problems.exact_ss(rows)
    # Nothing beats an exact fit, and a function that is linear in its parameters has no other optimum.
    is_linear = np.isinf(sizes.bend_lengths).all(axis=1) & best.factor.any(axis=(1, 2))
    is_linear &= ~_has_run_off(best, starts).any(axis=1)  # Far out on a plateau, no curvature shows either.
    is_final = best.converged & ((best.residual_ss <= floor) | is_linear)
    doubted = np.flatnonzero(~is_final)
    for decades in _RESTART_DECADES[: max(2, _RESTART_EFFORT // starts.shape[1])]:
        sound = _is_sound(problems, best, starts) | (best.residual_ss <= floor)
        doubted = doubted[~sound[doubted]]
        if doubted.size == 0:
            break
        scattered = _scattered(problems, starts[doubted], decades, rng)
        ends, _ = race(
            problems, rows[doubted], scattered, _RESTART_ROUNDS, stopping, known_ss=best.residual_ss[doubted]
        )
        sums = ends.residual_ss.reshape(len(doubted), -1)
        equal = sums.min(axis=1) * (1 + SAME_OPTIMUM) + floor[doubted]
        is_new = equal < best.residual_ss[doubted]
        if is_new.any():
            places = doubted[is_new]
            params = ends.params.reshape(*sums.shape, -1)[is_new]
            distances = np.where(sums[is_new] <= equal[is_new, None], _distance(params, starts[places, None]), np.inf)
            found = careful_search(
                problems, rows[places], params[np.arange(len(places)), distances.argmin(axis=1)], brief
            )
            best[places] = better(problems, rows[places], best[places], found)
    if (slow := ~best.converged & np.isfinite(best.residual_ss)).any() and brief != stopping:
        best[slow] = better(
            problems, rows[slow], best[slow], careful_search(problems, rows[slow], best.params[slow], stopping)
        )
    for place in np.flatnonzero(best.converged & ~is_linear & (best.params.argsort() != starts.argsort()).any(axis=1)):
        one = slice(place, place + 1)
        best[one] = _unswapped(problems, rows[one], starts[place], best[one], stopping)
    return best


def _has_run_off(found: Solution, starts: Floats) -> Bools:
    return np.abs(found.params) > _RUN_OFF * np.where(starts == 0, 1, np.abs(starts))


def _is_sound(problems: CurveProblems, found: Solution, starts: Floats) -> Bools:
    """Beyond what `assess` asks: no parameter has run far off, to where it is less than its own standard error."""
    covariance, sound = assess(found, starts, problems.low, problems.high)
    variances = np.diagonal(covariance, axis1=1, axis2=2) * found.residual_ss[:, None] / problems.data.shape[1]
    return np.asarray(sound & ~(_has_run_off(found, starts) & (variances > found.params**2)).any(axis=1))


def _unswapped(problems: CurveProblems, row: Ints, start: Floats, found: Solution, stopping: Stopping) -> Solution:
    """A long search can end with two like terms exchanged. This tries exchanging parameters whose order has turned."""
    params = found.params[0]
    turned = np.argwhere(np.subtract.outer(start, start).clip(0) * np.subtract.outer(params, params) < 0)
    sets = (pairs for size in (2, 3) for pairs in combinations(turned[:_MOST_EXCHANGES], size))
    for pairs in islice((np.array(each) for each in sets if len(np.unique(each)) == 2 * len(each)), _MOST_EXCHANGES):
        exchanged = params.copy()
        exchanged[pairs] = params[pairs[:, ::-1]]
        if (
            _distance(exchanged, start) < _distance(params, start)
            and (problems.low <= exchanged).all()
            and (exchanged <= problems.high).all()
        ):
            residuals = problems.residuals(exchanged[None], row)
            if squared_norm(residuals) <= found.residual_ss * (1 + SAME_OPTIMUM) + problems.exact_ss(row):
                return better(problems, row, careful_search(problems, row, exchanged[None], stopping), found)
    return found


def race(
    problems: CurveProblems,
    rows: Ints,
    starts: Floats,
    rounds: Rounds,
    stopping: Stopping,
    in_box: bool = False,
    known_ss: Floats | None = None,
) -> tuple[Solution, Ints]:
    """Rough searches from `starts` (rows, count, k), of which the worse drop out, and which start each is from.

    `in_box`, the bounds keep steps short, so the cheapest derivatives serve. Any searches that come to their curve's
    `known_ss` drop out first.
    """
    origins = np.tile(np.arange(starts.shape[1]), (len(rows), 1))
    params = starts.reshape(-1, starts.shape[2])
    sizes = None
    if not (in_box and problems.has_derivatives):
        sizes = StepSizes.guessed(problems, params)
        sizes.measured = in_box
    for steps, share in rounds:
        rough = replace(stopping, tolerance=SAME_OPTIMUM / 100, max_steps=min(steps, stopping.max_steps), polish=False)
        found = descend(problems, rows.repeat(origins.shape[1]), params, rough, sizes)
        sums = found.residual_ss.reshape(origins.shape)
        if known_ss is not None:
            sums = np.where(np.abs(sums / known_ss[:, None] - 1) < _SAME_BASIN, np.inf, sums)
        order = sums.argsort(axis=1)[:, : round(share * origins.shape[1])]
        going_on = (order + origins.shape[1] * np.arange(len(rows))[:, None]).ravel()
        found = found[going_on]
        sizes = sizes and sizes[going_on]
        params = found.params
        origins = np.take_along_axis(origins, order, axis=1)
    return found, origins


def _scattered(problems: CurveProblems, starts: Floats, decades: Floats, rng: np.random.Generator) -> Floats:
    """New starts (N, count, k), up to each of `decades` away."""
    factors = 10 ** (decades[:, None] * rng.uniform(-1, 1, (len(decades), starts.shape[1])))
    signs = np.where(rng.random(factors.shape) < _SIGN_CHANGES * (decades[:, None] - 1), -1, 1)
    return np.where(starts[:, None] == 0, np.log(factors), starts[:, None] * factors * signs).clip(
        problems.low, problems.high
    )


def _distance(params: Floats, starts: Floats) -> Floats:
    """Models with like terms have several equal optima, and the one nearest to the user's start is meant."""
    small = 1e-3 * np.where(starts == 0, 1, np.abs(starts))
    return squared_norm(np.arcsinh(params / small) - np.arcsinh(starts / small))
