"""Bounded nonlinear least squares, for many problems at once.

Steps are measured by how much they change the curve, so neither the scale nor the origin of the parameters or the
data matters. A step that fails gets one more from where it ended, which brings it back to a curved valley.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import inner_kernel, kernel

_LEAST_DAMPING = 1e-26  # Only keeps a singular system solvable.
_DAMPING_BISECTIONS = 8  # They place the damping within a factor of 1.4.
_RESOLVED = 10.0  # A column counts if what is new in it is this many times its error.
_LINEAR_SCALE = 1e-4
_HARMLESS_GAIN = 0.1  # Of one sample's variance. A search that stops on a kink with no more to gain has converged.


class Linearisation(NamedTuple):
    """A model at N points, with k parameters and m samples."""

    residuals: Floats
    """(N, m): the data less the model, NaN where that is not defined."""
    jacobian: Floats
    """(N, k, m): the model's derivatives."""
    jacobian_errors: Floats
    """(N, k), relative to each derivative's norm."""
    longest_moves: Floats
    """(N, k): how far each parameter may move in one step."""
    rounding: Floats
    """(N,): the norm of the residuals' rounding errors."""


Linearise = Callable[[Floats, Ints], Linearisation]
"""Takes points (N, k), and the number of the problem that each belongs to."""


@dataclass(frozen=True)
class Solution:
    """For N problems. Indexing selects or replaces some of them."""

    params: Floats
    residual_ss: Floats
    converged: Bools
    factor: Floats
    """(N, k, k): the triangle R of the Jacobian's QR decomposition, with a zero row for each lost direction."""
    projected_residual: Floats
    """(N, k): Q.T times the residuals."""

    @classmethod
    def unsolved(cls, params: Floats) -> "Solution":
        count, k = params.shape
        return cls(
            params.copy(), np.full(count, np.inf), np.zeros(count, bool), np.zeros((count, k, k)), np.zeros((count, k))
        )

    def __getitem__(self, rows: Ints | Bools) -> "Solution":
        return Solution(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Ints | Bools, other: "Solution") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs

    def covariance(self) -> Floats:
        """`inverse(J.T J)` (N, k, k), and infinity where the data do not determine every parameter."""
        determined = np.diagonal(self.factor, axis1=1, axis2=2).min(axis=1)[:, None, None] > 0
        inverse = np.linalg.inv(np.where(determined, self.factor, np.eye(self.params.shape[1])))
        return np.where(determined, inverse @ inverse.mT, np.inf)


class _Search(NamedTuple):
    """The state of N searches. The first five fields are the `Solution`."""

    params: Floats
    residual_ss: Floats
    converged: Bools
    factor: Floats
    projected_residual: Floats
    low: Floats
    high: Floats
    trial: Floats
    longest_moves: Floats
    rounding: Floats
    column_scales: Floats
    trust_radius: Floats
    step_length: Floats
    predicted_gain: Floats
    looking_ahead: Bools


def levenberg_marquardt(
    linearise: Linearise,
    starts: Floats,
    low: Floats,
    high: Floats,
    *,
    relative_tolerance: float = 0.0,
    absolute_tolerance: float = 0.0,
    max_steps: int = 60,
    first_radius: float = 100.0,
) -> Solution:
    """Minimise each problem's sum of squared residuals, from `starts` (N, k).

    Args:
        low, high: Bounds, (k,) or (N, k). Equal bounds fix a parameter.
        relative_tolerance, absolute_tolerance: A search has converged once a Gauss-Newton step could gain no more
            than that share of the sum of squares, plus that amount.
        first_radius: The longest first step, in norms of the residuals.
    """
    count, k = starts.shape
    bounds = np.empty((2, count, k))
    bounds[0] = low
    bounds[1] = high
    trial = np.minimum(np.maximum(starts, bounds[0]), bounds[1], order="C")
    solution = Solution.unsolved(trial)
    search = _Search(
        **vars(solution),
        low=bounds[0],
        high=bounds[1],
        trial=trial,
        longest_moves=np.zeros((count, k)),
        rounding=np.zeros(count),
        column_scales=np.zeros((count, k)),
        trust_radius=np.full(count, first_radius),
        step_length=np.zeros(count),
        predicted_gain=np.zeros(count),
        looking_ahead=np.zeros(count, bool),
    )
    rows = np.arange(count)
    for _ in range(max_steps):
        if rows.size == 0:
            break
        rows = _advance(search, rows, linearise(trial[rows], rows), relative_tolerance, absolute_tolerance)
    return solution


@kernel
def _advance(search: _Search, rows: Ints, at_trial: Linearisation, relative: float, absolute: float) -> Ints:
    """Judge each row's trial point and set its next one. Returns the rows that go on."""
    _, k, samples = at_trial.jacobian.shape
    columns = np.empty((k + 1, samples))
    factor = np.empty((k, k))
    projected = np.empty(k)
    norms = np.empty(k)
    going_on = np.empty(len(rows), np.int64)
    count = 0
    for n, row in enumerate(rows):
        for i in range(samples):
            columns[k, i] = at_trial.residuals[n, i]
        for j in range(k):
            for i in range(samples):
                columns[j, i] = at_trial.jacobian[n, j, i]
            norms[j] = math.sqrt(_dot(columns[j], columns[j]))
        residual_ss = _dot(columns[k], columns[k])
        defined = math.isfinite(residual_ss + _dot(norms, norms))
        if defined:
            _triangulate(columns, norms, at_trial.jacobian_errors[n], factor, projected)
        if defined and residual_ss < search.residual_ss[row]:
            _resize_trust_region(search, row, residual_ss)
            search.residual_ss[row] = residual_ss
            search.rounding[row] = at_trial.rounding[n]
            for j in range(k):
                search.params[row, j] = search.trial[row, j]
                search.projected_residual[row, j] = projected[j]
                search.longest_moves[row, j] = at_trial.longest_moves[n, j]
                # A parameter whose effect has just shrunk must not be free to run off.
                search.column_scales[row, j] = max(norms[j], search.column_scales[row, j] / 2, 1e-150)
                for i in range(k):
                    search.factor[row, j, i] = factor[j, i]
            if _gain_left(search, row) <= relative * residual_ss + absolute + search.rounding[row] ** 2:
                search.converged[row] = True
                continue
        elif search.residual_ss[row] == math.inf:
            continue
        elif defined and not search.looking_ahead[row]:
            search.looking_ahead[row] = True
            radius = min(search.step_length[row] / 2, 2 * math.sqrt(residual_ss))
            _step(
                search,
                row,
                search.trial[row].copy(),
                factor,
                projected,
                _return_scales(norms, at_trial.longest_moves[n]),
                radius,
            )
            going_on[count] = row
            count += 1
            continue
        else:
            search.trust_radius[row] = search.step_length[row] / 4
        search.looking_ahead[row] = False
        search.step_length[row], search.predicted_gain[row] = _step(
            search,
            row,
            search.params[row],
            search.factor[row],
            search.projected_residual[row],
            search.column_scales[row],
            search.trust_radius[row],
        )
        # No evaluation could show a gain below this.
        invisible = 1e-16 * search.residual_ss[row] + search.rounding[row] ** 2 + 1e-2 * absolute
        if search.predicted_gain[row] > invisible:
            going_on[count] = row
            count += 1
        else:
            harmless = _HARMLESS_GAIN * search.residual_ss[row] / samples + 100 * invisible
            search.converged[row] = _gain_left(search, row) <= harmless
    return going_on[:count]


@inner_kernel
def _resize_trust_region(search: _Search, row: int, residual_ss: float) -> None:
    if search.residual_ss[row] == math.inf:
        search.trust_radius[row] *= math.sqrt(residual_ss)
        return
    agreement = (search.residual_ss[row] - residual_ss) / search.predicted_gain[row]
    if agreement < 0.25:
        search.trust_radius[row] = search.step_length[row] / 2
    elif abs(agreement - 1) < 0.01 and not search.looking_ahead[row]:
        search.trust_radius[row] = max(search.trust_radius[row], 20 * search.step_length[row])
    elif agreement > 0.6:
        search.trust_radius[row] = max(search.trust_radius[row], 2.5 * search.step_length[row])


@inner_kernel
def _return_scales(norms: Floats, longest_moves: Floats) -> Floats:
    """For the way back to a valley. Parameters that enter linearly are the sure way, so they move more freely."""
    scales = np.empty(len(norms))
    any_bent = False
    for j in range(len(norms)):
        any_bent |= longest_moves[j] < math.inf
    for j in range(len(norms)):
        scales[j] = max(norms[j], 1e-150) * (_LINEAR_SCALE if any_bent and longest_moves[j] == math.inf else 1.0)
    return scales


@inner_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner_kernel
def _triangulate(columns: Floats, norms: Floats, errors: Floats, factor: Floats, projected: Floats) -> None:
    """Modified Gram-Schmidt on k `columns` and the residuals after them. A column that only repeats others is lost."""
    k = len(projected)
    for j in range(k):
        error = norms[j] * errors[j]
        for i in range(k):
            if i >= j:
                factor[i, j] = 0.0
            elif factor[i, i] > 0:
                error += abs(factor[i, j]) / factor[i, i] * norms[i] * errors[i]
        length = math.sqrt(_dot(columns[j], columns[j]))
        if not length > min(_RESOLVED * error, norms[j] / 2):
            length = 0.0
        factor[j, j] = length
        for later in range(j + 1, k + 1):
            along = _dot(columns[j], columns[later]) / length if length > 0 else 0.0
            share = along / length if length > 0 else 0.0
            for i in range(columns.shape[1]):
                columns[later, i] -= share * columns[j, i]
            if later < k:
                factor[j, later] = along
            else:
                projected[j] = along


@inner_kernel
def _gain_left(search: _Search, row: int) -> float:
    """What a Gauss-Newton step would gain, with the parameters held that press against a bound."""
    factor = search.factor[row]
    projected = search.projected_residual[row]
    held = _pressing(search, row, search.params[row], factor, projected)
    step = np.zeros(len(projected))
    _damped_step(factor, projected, search.column_scales[row], _LEAST_DAMPING, held, step)
    return _gain(factor, projected, step)


@inner_kernel
def _pressing(search: _Search, row: int, point: Floats, factor: Floats, projected: Floats) -> Bools:
    held = np.zeros(len(point), np.bool_)
    for j in range(len(point)):
        descent = 0.0
        for i in range(j + 1):
            descent += factor[i, j] * projected[i]
        at_low = point[j] <= search.low[row, j]
        at_high = point[j] >= search.high[row, j]
        held[j] = (at_low and descent <= 0) or (at_high and descent >= 0)
    return held


@inner_kernel
def _gain(factor: Floats, projected: Floats, step: Floats) -> float:
    gain = 0.0
    for i in range(len(step)):
        change = _dot(factor[i], step)
        gain += change * (2 * projected[i] - change)
    return gain


@inner_kernel
def _step(
    search: _Search, row: int, point: Floats, factor: Floats, projected: Floats, scales: Floats, radius: float
) -> tuple[float, float]:
    """Set the trial to the best point within `radius` and the bounds. Returns the step's length and expected gain."""
    k = len(point)
    held = _pressing(search, row, point, factor, projected)
    step = np.zeros(k)
    damping = _LEAST_DAMPING
    if _damped_step(factor, projected, scales, damping, held, step) > radius:
        too_little = damping
        damping = math.sqrt(k * _dot(projected, projected)) / radius
        for _ in range(_DAMPING_BISECTIONS):
            middle = math.sqrt(too_little * damping)
            if _damped_step(factor, projected, scales, middle, held, step) > radius:
                too_little = middle
            else:
                damping = middle
        _damped_step(factor, projected, scales, damping, held, step)
    # Walk toward that goal as far as the first wall, stay on the wall, and aim again with the other parameters.
    walked = np.zeros(k)
    for _ in range(k):
        wall = -1
        share = 1.0
        for j in range(k):
            lowest = max(search.low[row, j] - point[j], -search.longest_moves[row, j])
            highest = min(search.high[row, j] - point[j], search.longest_moves[row, j])
            allowed = min(max(step[j], lowest), highest)
            if not held[j] and allowed != step[j] and (allowed - walked[j]) / (step[j] - walked[j]) < share:
                wall = j
                share = (allowed - walked[j]) / (step[j] - walked[j])
        if wall < 0:
            break
        for j in range(k):
            walked[j] += share * (step[j] - walked[j])
            step[j] = walked[j]
        step[wall] *= 1 + 1e-14  # So that rounding does not leave it just short of the bound.
        held[wall] = True
        _damped_step(factor, projected, scales, damping, held, step)
    length = 0.0
    for j in range(k):
        search.trial[row, j] = min(max(point[j] + step[j], search.low[row, j]), search.high[row, j])
        step[j] = search.trial[row, j] - point[j]
        length += (scales[j] * step[j]) ** 2
    return min(math.sqrt(length), radius), _gain(factor, projected, step)


@inner_kernel
def _damped_step(factor: Floats, projected: Floats, scales: Floats, damping: float, held: Bools, step: Floats) -> float:
    """Minimise `|projected - factor step|**2 + damping |scales step|**2` over what is not `held`, in place.

    Returns the scaled length of the step. Givens rotations keep the condition number from being squared.
    """
    k = len(step)
    system = np.zeros((k + 1, k + 1))  # A triangle beside its right-hand side, and the row being rotated into it.
    for j in range(k):
        system[j, j] = math.sqrt(damping)
    for i in range(k):
        system[k, k] = projected[i]
        for j in range(k):
            system[k, j] = 0.0 if held[j] else factor[i, j] / scales[j]
            if held[j]:
                system[k, k] -= factor[i, j] * step[j]
        for j in range(i, k):
            pivot = math.sqrt(system[j, j] ** 2 + system[k, j] ** 2)
            cosine = system[j, j] / pivot
            sine = system[k, j] / pivot
            for column in range(j, k + 1):
                upper = system[j, column]
                system[j, column] = cosine * upper + sine * system[k, column]
                system[k, column] = cosine * system[k, column] - sine * upper
    length = 0.0
    for j in range(k - 1, -1, -1):
        for later in range(j + 1, k):
            system[j, k] -= system[j, later] * system[later, k]
        system[j, k] /= system[j, j]
        if not held[j]:
            step[j] = system[j, k] / scales[j]
        length += (scales[j] * step[j]) ** 2
    return math.sqrt(length)
