"""Least squares inside a model's prior, and whether different parameters there give one curve."""

from collections.abc import Callable, Iterator

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Solution, levenberg_marquardt

_DIFFERENCE = 1e-7  # In the unit box.
_LONGEST_MOVE = 0.5
_SAME_CURVE = 1e-8  # Of the curve's size.
SAME_POINT = 1e-3  # In the unit box.
EXACT_FITS = 48  # If none of this many is a twin, twins are rare or absent.
_STARTS_A_ROUND = 64
_MOST_ROUNDS = 32
_SURVEY = 2048

UnitCurves = Callable[[Floats], Floats]
"""From points (N, k) of the unit box to curves (N, samples), or to their codes."""


def fit_in_box(
    curves_at: UnitCurves, targets: Floats, starts: Floats, most_calls: Ints, tolerance: float = 0.0
) -> tuple[Solution, Ints]:
    """Levenberg-Marquardt with forward differences, and how many curves each of the N fits computed.

    A fit stops before it would compute more than its `most_calls` (N,), or once it could gain no more than the
    share `tolerance` of its sum of squares.
    """
    count, k = starts.shape
    calls = np.zeros(count, np.int64)

    def linearise(points: Floats, rows: Ints) -> Linearisation:
        steps = np.where(points < 0.5, _DIFFERENCE, -_DIFFERENCE)
        probes = points[:, None] + np.eye(k + 1, k) * steps[:, None]
        curves = curves_at(probes.reshape(-1, k)).reshape(len(rows), k + 1, -1)
        affordable = calls[rows] + k + 1 <= most_calls[rows]
        calls[rows[affordable]] += k + 1
        return Linearisation(
            residuals=np.where(affordable[:, None], targets[rows] - curves[:, k], np.nan),
            jacobian=(curves[:, :k] - curves[:, k:]) / steps[..., None],
            jacobian_errors=np.full((len(rows), k), _DIFFERENCE / 10),
            longest_moves=np.full((len(rows), k), _LONGEST_MOVE),
            rounding=1e-13 * np.sqrt(squared_norm(targets[rows])),
        )

    most_steps = int(most_calls.max()) // (k + 1)
    solution = levenberg_marquardt(
        linearise, starts, np.zeros(k), np.ones(k), relative_tolerance=tolerance, max_steps=most_steps
    )
    return solution, calls


def exact_refits(curves_at: UnitCurves, k: int, most_rounds: int) -> Iterator[tuple[Floats, Floats]]:
    """Rounds of points (n, k), each with where a search from elsewhere ended that fits its clean curve exactly."""
    rng = np.random.default_rng(0)
    survey = rng.random((_SURVEY, k))
    surveyed = curves_at(survey)
    for _ in range(most_rounds):
        truths = rng.random((_STARTS_A_ROUND, k))
        targets = curves_at(truths)
        distances = np.nan_to_num(squared_norm(surveyed) - 2 * targets @ surveyed.T, nan=np.inf)
        starts = survey[distances.argmin(axis=1)]
        solution, _ = fit_in_box(curves_at, targets, starts, np.full(len(starts), 50 * (k + 1)), 1e-6)
        exact = solution.residual_ss <= _SAME_CURVE**2 * squared_norm(targets)
        yield truths[exact], solution.params[exact]


def has_twins(curves_at: UnitCurves, k: int) -> bool:
    """Whether different points of the unit box give one curve, as when two peaks can swap or only a product counts.

    Clean curves are fitted from elsewhere, until an exact fit is not the truth, or many are. A function so hard
    that few fits are exact counts as having twins, since that is the safe answer.
    """
    exact_fits = 0
    for truths, found in exact_refits(curves_at, k, _MOST_ROUNDS):
        if (np.abs(found - truths) > SAME_POINT).any():
            return True
        exact_fits += len(truths)
        if exact_fits >= EXACT_FITS:
            return False
    return True
