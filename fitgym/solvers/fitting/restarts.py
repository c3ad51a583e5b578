"""Where local searches begin, so that one of them finds the global optimum."""

from collections.abc import Callable

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.descent import Found, Landscape, descend

_SURVEY, _STARTS = 128, 8  # For each parameter.
_ROUNDS, _WITNESSES = 5, 4
_HEATS = ((6, 0.5), (10, 0.5), (30, 1.0))  # Steps, and the share of the searches that then go on.
_SAME = 1e-3  # Misfits that differ by less than this share are one optimum.
_DECADES = np.geomspace(0.1, 2, 32)  # How far each new start may be from one that failed.
Sampler = Callable[[int, np.random.Generator], Floats]


def across_box(low: Floats, high: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Even draws, of which the last quarter lie decades nearer to zero, since bounds are often far too wide."""
    draws, nearest = rng.uniform(low, high, (count, len(low))), np.clip(0, low, high)
    last = slice(count - count // 4, count)
    draws[last] = nearest + (draws[last] - nearest) * 10 ** rng.uniform(-8, 0, draws[last].shape)
    return draws


def search_box(land: Landscape, rows: Ints, sample: Sampler, rng: np.random.Generator) -> Found:
    """The best optimum of each curve, from starts across the box, in rounds until several searches agree on it."""
    k = len(land.low)
    count, shape = _STARTS * k, (len(rows), k)
    best = Found.at(np.zeros(shape), np.full(len(rows), np.inf))
    witnesses, open_ = np.zeros(len(rows)), np.arange(len(rows))
    floor = 1e-14 * land.energies(rows)
    for number in range(_ROUNDS):
        starts = _promising(land, rows[open_], sample(_SURVEY * k, rng), count)
        fresh = np.arange(count) % 2 == 0 if number else np.ones(count, dtype=bool)
        # A poor optimum often has most parameters right, so half of the later starts keep some of them.
        kept = (rng.random((count, k)) < 0.6) & ~fresh[:, None]
        starts = np.where(kept & np.isfinite(best.misfit[open_, None, None]), best.params[open_, None], starts)
        ends, origins = _race(land, rows[open_], starts)
        misfits = ends.misfit.reshape(len(open_), -1)
        winners = ends[np.arange(len(open_)) * misfits.shape[1] + misfits.argmin(axis=1)]
        witnesses[open_[winners.misfit * (1 + _SAME) + floor[open_] < best.misfit[open_]]] = 0
        better = winners.misfit < best.misfit[open_]
        best[open_[better]] = winners[better]
        agree = misfits <= (best.misfit[open_] * (1 + _SAME) + floor[open_])[:, None]
        witnesses[open_] += (agree & fresh[origins] & np.isfinite(misfits)).sum(axis=1)
        open_ = open_[witnesses[open_] < _WITNESSES]
        if open_.size == 0:
            break
    return best


def _promising(land: Landscape, rows: Ints, survey: Floats, count: int) -> Floats:
    """For each curve, the better points (rows, count, k) of a survey, whose curves are computed once for all."""
    curves, data = land.curves(survey), land.data[rows]
    weights = np.ones_like(data) if land.weights is None else land.weights[rows] ** 2
    misfits = np.nan_to_num(weights @ (curves**2).T - 2 * (weights * data) @ curves.T, nan=np.inf, neginf=np.inf)
    # The very best points are alike, since they are mostly those with the least amplitude.
    groups = misfits.reshape(len(rows), count, -1)
    return np.asarray(survey[np.arange(count) * groups.shape[2] + groups.argmin(axis=2)])


def _race(land: Landscape, rows: Ints, starts: Floats) -> tuple[Found, Ints]:
    """Searches from `starts` (rows, count, k), of which the worse drop out. Also says which start each is from."""
    origins = np.tile(np.arange(starts.shape[1]), (len(rows), 1))
    params = starts.reshape(-1, starts.shape[2])
    for steps, share in _HEATS:
        found = descend(land, rows.repeat(origins.shape[1]), params, _SAME / 100, steps)
        order = found.misfit.reshape(origins.shape).argsort(axis=1)[:, : round(share * origins.shape[1])]
        found = found[(order + origins.shape[1] * np.arange(len(rows))[:, None]).ravel()]
        params, origins = found.params, np.take_along_axis(origins, order, axis=1)
    return found, origins


def search_near(
    land: Landscape, rows: Ints, starts: Floats, tolerance: float, steps: int, rng: np.random.Generator
) -> Found:
    """The optimum that each start leads to. Where the search stalls or loses a parameter, the best of some nearby."""
    best = descend(land, rows, starts, tolerance, steps)
    at_bound = ((best.params <= land.low) | (best.params >= land.high)).any(axis=1)
    sound = best.converged & ((1e6 * best.weakest**2 > best.misfit) | at_bound)
    for place in np.flatnonzero(~sound):
        factors = 10 ** (_DECADES[:, None] * rng.uniform(-1, 1, (len(_DECADES), starts.shape[1])))
        scattered = np.where(starts[place] == 0, np.log(factors), starts[place] * factors).clip(land.low, land.high)
        ends = descend(land, rows[place].repeat(len(_DECADES)), scattered, tolerance, steps // 4)
        if ends.misfit.min() * (1 + _SAME) < best.misfit[place]:
            # Models with like terms have several equal optima, and the user's start says which is meant.
            ties = np.flatnonzero(ends.misfit <= ends.misfit.min() * (1 + _SAME) + 1e-20 * land.energies(rows[[place]]))
            sizes = _SAME * land.sizes[rows[place]]
            distances = squared_norm(np.arcsinh(ends.params[ties] / sizes) - np.arcsinh(starts[place] / sizes))
            chosen = ends.params[ties[[distances.argmin()]]]
            best[np.array([place])] = descend(land, rows[[place]], chosen, tolerance, steps)
    return best


def leaves_a_shape(land: Landscape, rows: Ints, found: Found) -> Bools:
    """Where a fit may not be the best one: its residuals are less rough than white noise would be."""
    residuals, misfit = land.residuals(found.params, rows)
    correlation = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / (misfit + 1e-300)
    return np.asarray(~found.converged | ~(correlation < 1 / np.sqrt(residuals.shape[1])))
