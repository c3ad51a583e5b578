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
from fitgym.common.jit import inner_kernel, lean_inner_kernel, lean_kernel
from fitgym.solvers.fitting.lanes import (
    WIDTH,
    aligned_offset,
    keep_loops_plain,
    larger,
    load,
    load_first,
    smaller,
    spread,
    store,
    total,
)

_LEAST_DAMPING = 1e-26  # Only keeps a singular system solvable.
_DAMPING_BISECTIONS = 8  # They place the damping within a factor of 1.4.
_RESOLVED = 10.0  # A column counts if what is new in it is this many times its error.
_LINEAR_SCALE = 1e-4
_HARMLESS_GAIN = 0.1  # Of one sample's variance. A search that stops on a kink with no more to gain has converged.
VISIBLE_GAIN = 1e-16  # Of the sum of squares. No evaluation could show a smaller one.
_SMALLEST_SCALE = 1e-150  # Its square is still a number.

# The state of N searches is three arrays, since each further argument slows both the compiler and the calls.
# `numbers` (fields, N), `vectors` (fields, N + 1, k) and `factors` (N + 1, k, k). The last row is a spare.
_RESIDUAL_SS, _CONVERGED, _ROUNDING, _TRUST_RADIUS, _STEP_LENGTH, _PREDICTED_GAIN, _LOOKING_AHEAD = range(7)
_PARAMS, _PROJECTED_RESIDUAL, _COLUMN_SCALES, _LOW, _HIGH, _TRIAL, _LONGEST_MOVES = range(7)
_FIELDS = 7
# The rows of the scratch array `work`. A linear system of k + 1 rows follows them.
_STEP, _WALKED, _HELD, _NORMS, _ERROR_GROWTH, _SYSTEM = range(6)


class Linearisation(NamedTuple):
    """A model at N points, with k parameters and m samples. The arrays are C-contiguous."""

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
    def unsolved(cls, params: Floats) -> Solution:
        count, k = params.shape
        return cls(
            params.copy(), np.full(count, np.inf), np.zeros(count, bool), np.zeros((count, k, k)), np.zeros((count, k))
        )

    def __getitem__(self, rows: Ints | Bools | slice) -> Solution:
        return Solution(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Ints | Bools | slice, other: Solution) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs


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
    least_gain: float = VISIBLE_GAIN,
) -> Solution:
    """Minimise each problem's sum of squared residuals, from `starts` (N, k).

    Args:
        linearise: The residuals and their derivatives.
        starts: They are moved inside the bounds.
        low, high: Bounds, (k,) or (N, k). Equal bounds fix a parameter.
        relative_tolerance, absolute_tolerance: A search has converged once a Gauss-Newton step could gain no more
            than that share of the sum of squares, plus that amount.
        max_steps: The most calls of `linearise`.
        first_radius: The longest first step, in norms of the residuals.
        least_gain: A search ends when its next step could gain only this share of the sum of squares.
    """
    count, k = starts.shape
    numbers = np.zeros((_FIELDS, count))
    numbers[_RESIDUAL_SS] = np.inf
    numbers[_TRUST_RADIUS] = first_radius
    vectors = np.zeros((_FIELDS, count + 1, k))
    vectors[_LOW, :count] = low
    vectors[_HIGH, :count] = high
    trial = vectors[_TRIAL, :count]
    params = vectors[_PARAMS, :count]
    np.minimum(np.maximum(starts, low), high, out=trial)
    params[:] = trial
    factors = np.zeros((count + 1, k, k))
    work = np.empty((_SYSTEM + k + 1, k + 1))
    columns = None
    rows = np.arange(count)
    next_rows = np.empty(count, np.int64)
    for _ in range(max_steps):
        if len(rows) == 0:
            break
        at_trial = linearise(trial.take(rows, axis=0), rows)
        if columns is None:
            columns = np.empty((k + 2) * (at_trial.residuals.shape[1] + WIDTH))
        going_on = _advance(
            numbers,
            vectors,
            factors,
            rows,
            next_rows,
            *at_trial,
            relative_tolerance,
            absolute_tolerance,
            least_gain,
            columns,
            work,
        )
        if going_on < len(rows):
            rows = next_rows[:going_on].copy()
        del at_trial  # Or two Jacobians would be held at once.
    converged = numbers[_CONVERGED].astype(bool)
    return Solution(params, numbers[_RESIDUAL_SS], converged, factors[:count], vectors[_PROJECTED_RESIDUAL, :count])


@lean_kernel
def _advance(
    numbers: Floats,
    vectors: Floats,
    factors: Floats,
    rows: Ints,
    next_rows: Ints,
    residuals: Floats,
    jacobian: Floats,
    jacobian_errors: Floats,
    longest_moves: Floats,
    rounding: Floats,
    relative: float,
    absolute: float,
    least_gain: float,
    columns: Floats,
    work: Floats,
) -> int:
    """Judge each row's trial point and set its next one. Lists the rows that go on in `next_rows`, and counts them."""
    keep_loops_plain()
    count, k, samples = jacobian.shape
    spare = numbers.shape[1]
    going_on = 0
    for n in range(count):
        row = rows[n]
        best_ss = numbers[_RESIDUAL_SS, row]
        residual_ss = _triangulate(residuals, jacobian, jacobian_errors, n, vectors, factors, columns, work)
        improved = residual_ss < best_ss
        if not improved and best_ss == math.inf:
            continue
        origin = row
        radius = numbers[_STEP_LENGTH, row] / 4
        looks_ahead = not improved and residual_ss < math.inf and numbers[_LOOKING_AHEAD, row] == 0
        if improved:
            radius = _next_radius(numbers, row, residual_ss)
            best_ss = residual_ss
            numbers[_RESIDUAL_SS, row] = residual_ss
            numbers[_ROUNDING, row] = rounding[n]
            for j in range(k):
                vectors[_PARAMS, row, j] = vectors[_TRIAL, row, j]
                vectors[_PROJECTED_RESIDUAL, row, j] = vectors[_PROJECTED_RESIDUAL, spare, j]
                vectors[_LONGEST_MOVES, row, j] = longest_moves[n, j]
                # A parameter whose effect has just shrunk must not be free to run off.
                vectors[_COLUMN_SCALES, row, j] = larger(work[_NORMS, j], vectors[_COLUMN_SCALES, row, j] / 2)
                for i in range(k):
                    factors[row, i, j] = factors[spare, i, j]
        elif looks_ahead:
            origin = spare
            radius = smaller(numbers[_STEP_LENGTH, row] / 2, 2 * math.sqrt(residual_ss))
            # Parameters that enter linearly are the sure way back to a valley, so they move more freely.
            linear_scale = 1.0
            for j in range(k):
                if longest_moves[n, j] < math.inf:
                    linear_scale = _LINEAR_SCALE
            for j in range(k):
                vectors[_PARAMS, spare, j] = vectors[_TRIAL, row, j]
                scale = linear_scale if longest_moves[n, j] == math.inf else 1.0
                vectors[_COLUMN_SCALES, spare, j] = work[_NORMS, j] * scale
        rounding_ss = numbers[_ROUNDING, row] * numbers[_ROUNDING, row]
        enough = relative * best_ss + absolute + rounding_ss if improved else -math.inf
        gain_left, length, gain = _step(vectors, factors, row, origin, radius, enough, work)
        numbers[_LOOKING_AHEAD, row] = looks_ahead
        if not looks_ahead:
            numbers[_TRUST_RADIUS, row] = radius
            numbers[_STEP_LENGTH, row] = length
            numbers[_PREDICTED_GAIN, row] = gain
            invisible = least_gain * best_ss + rounding_ss + 1e-2 * absolute
            if not gain > invisible:
                harmless = _HARMLESS_GAIN * best_ss / samples + 100 * invisible
                numbers[_CONVERGED, row] = gain_left <= larger(enough, harmless)
                continue
        next_rows[going_on] = row
        going_on += 1
    return going_on


@lean_inner_kernel
def _next_radius(numbers: Floats, row: int, residual_ss: float) -> float:
    """The trust radius after a step that gained."""
    radius: float = numbers[_TRUST_RADIUS, row]
    length: float = numbers[_STEP_LENGTH, row]
    if numbers[_RESIDUAL_SS, row] == math.inf:
        return radius * math.sqrt(residual_ss)
    agreement = (numbers[_RESIDUAL_SS, row] - residual_ss) / numbers[_PREDICTED_GAIN, row]
    if agreement < 0.25:
        return length / 2
    if abs(agreement - 1) < 0.01 and numbers[_LOOKING_AHEAD, row] == 0:
        radius = larger(radius, 20 * length)
    elif agreement > 0.6:
        radius = larger(radius, 2.5 * length)
    return radius


@lean_inner_kernel
def _dot(columns: Floats, first: int, second: int, samples: int) -> float:
    keep_loops_plain()
    sums = spread(0.0)
    i = 0
    while i < samples:
        sums = sums + load(columns, first + i) * load(columns, second + i)
        i += WIDTH
    product: float = total(sums)
    return product


@lean_inner_kernel
def _triangulate(
    residuals: Floats,
    jacobian: Floats,
    errors: Floats,
    n: int,
    vectors: Floats,
    factors: Floats,
    columns: Floats,
    work: Floats,
) -> float:
    """Modified Gram-Schmidt on the nth Jacobian and its residuals, into the spare row.

    A column that only repeats others is lost. Returns the sum of squares, or infinity where the model is not defined.
    """
    keep_loops_plain()
    _, k, samples = jacobian.shape
    spare = factors.shape[0] - 1
    stride = (samples + WIDTH - 1) & -WIDTH
    start = aligned_offset(columns)
    all_ss = 0.0
    residual_ss = 0.0
    for j in range(k + 1):
        sums = spread(0.0)
        i = 0
        while i < samples:
            if j < k:
                values = load_first(jacobian, (n * k + j) * samples + i, samples - i)
            else:
                values = load_first(residuals, n * samples + i, samples - i)
            store(columns, start + j * stride + i, values)
            sums = sums + values * values
            i += WIDTH
        residual_ss = total(sums)
        all_ss += residual_ss
        work[_NORMS, j] = larger(math.sqrt(residual_ss), _SMALLEST_SCALE)
    if not all_ss < math.inf:
        return math.inf
    for j in range(k):
        column = start + j * stride
        own_error = work[_NORMS, j] * errors[n, j]
        error = own_error
        for i in range(j):
            error += abs(factors[spare, i, j]) * work[_ERROR_GROWTH, i]
        length_ss = _dot(columns, column, column, samples)
        length = math.sqrt(length_ss)
        inverse_ss = 1 / length_ss
        if not length > smaller(_RESOLVED * error, work[_NORMS, j] / 2):
            length = 0.0
            inverse_ss = 0.0
        factors[spare, j, j] = length
        work[_ERROR_GROWTH, j] = own_error * (length * inverse_ss)
        for later in range(j + 1, k + 1):
            other = start + later * stride
            share = _dot(columns, column, other, samples) * inverse_ss
            i = 0
            while i < samples:
                store(columns, other + i, load(columns, other + i) - share * load(columns, column + i))
                i += WIDTH
            if later < k:
                factors[spare, j, later] = share * length
            else:
                vectors[_PROJECTED_RESIDUAL, spare, j] = share * length
    return residual_ss


@lean_inner_kernel
def _step(
    vectors: Floats, factors: Floats, row: int, origin: int, radius: float, enough: float, work: Floats
) -> tuple[float, float, float]:
    """Set the row's trial to the best point within `radius` of the `origin` row's point, and within the bounds.

    Returns what a Gauss-Newton step would gain, and then the length and the expected gain of the step that was set.
    None is set if the first is no more than `enough`.
    """
    keep_loops_plain()
    k = factors.shape[1]
    projected_ss = 0.0
    is_plain = True
    for j in range(k):
        projected_ss += vectors[_PROJECTED_RESIDUAL, origin, j] * vectors[_PROJECTED_RESIDUAL, origin, j]
        at_low = vectors[_PARAMS, origin, j] <= vectors[_LOW, row, j]
        at_high = vectors[_PARAMS, origin, j] >= vectors[_HIGH, row, j]
        held = False
        if at_low | at_high:
            descent = 0.0
            for i in range(j + 1):
                descent += factors[origin, i, j] * vectors[_PROJECTED_RESIDUAL, origin, i]
            held = (at_low & (descent <= 0)) | (at_high & (descent >= 0))
        work[_HELD, j] = held
        work[_STEP, j] = 0.0
        work[_WALKED, j] = 0.0
        is_plain &= (factors[origin, j, j] > 1e-10 * vectors[_COLUMN_SCALES, origin, j]) & (not held)
    damping = _LEAST_DAMPING
    gain_left = projected_ss
    if is_plain:  # The usual case, where substitution gives the Gauss-Newton step.
        length = 0.0
        for j in range(k - 1, -1, -1):
            change = vectors[_PROJECTED_RESIDUAL, origin, j]
            for i in range(j + 1, k):
                change -= factors[origin, j, i] * work[_STEP, i]
            work[_STEP, j] = change * (1 / factors[origin, j, j])
            change = work[_STEP, j] * vectors[_COLUMN_SCALES, origin, j]
            length += change * change
        length = math.sqrt(length)
    else:
        length = _damped_step(vectors, factors, origin, damping, work)
        gain_left = _gain(vectors, factors, origin, work)
    if gain_left <= enough:
        return gain_left, 0.0, 0.0
    if length > radius:
        too_little = damping
        damping = math.sqrt(k * projected_ss) / radius
        for _ in range(_DAMPING_BISECTIONS):
            middle = math.sqrt(too_little * damping)
            if _damped_step(vectors, factors, origin, middle, work) > radius:
                too_little = middle
            else:
                damping = middle
        _damped_step(vectors, factors, origin, damping, work)
    # Walk toward that goal as far as the first wall, stay on the wall, and aim again with the other parameters.
    for _ in range(k):
        wall = -1
        share = 1.0
        for j in range(k):
            lowest = larger(vectors[_LOW, row, j] - vectors[_PARAMS, origin, j], -vectors[_LONGEST_MOVES, row, j])
            highest = smaller(vectors[_HIGH, row, j] - vectors[_PARAMS, origin, j], vectors[_LONGEST_MOVES, row, j])
            allowed = smaller(larger(work[_STEP, j], lowest), highest)
            if (allowed != work[_STEP, j]) & (work[_HELD, j] == 0):
                reached = (allowed - work[_WALKED, j]) / (work[_STEP, j] - work[_WALKED, j])
                if reached < share:
                    wall = j
                    share = reached
        if wall < 0:
            break
        for j in range(k):
            work[_WALKED, j] += share * (work[_STEP, j] - work[_WALKED, j])
            work[_STEP, j] = work[_WALKED, j]
        work[_STEP, wall] *= 1 + 1e-14  # So that rounding does not leave it just short of the bound.
        work[_HELD, wall] = 1.0
        _damped_step(vectors, factors, origin, damping, work)
    for j in range(k):
        moved = vectors[_PARAMS, origin, j] + work[_STEP, j]
        vectors[_TRIAL, row, j] = smaller(larger(moved, vectors[_LOW, row, j]), vectors[_HIGH, row, j])
    length = 0.0
    for j in range(k):  # In a loop of its own, so that the compiler cannot undo the rounding.
        work[_STEP, j] = vectors[_TRIAL, row, j] - vectors[_PARAMS, origin, j]
        change = work[_STEP, j] * vectors[_COLUMN_SCALES, origin, j]
        length += change * change
    return gain_left, smaller(math.sqrt(length), radius), _gain(vectors, factors, origin, work)


@lean_inner_kernel
def _gain(vectors: Floats, factors: Floats, origin: int, work: Floats) -> float:
    """What the step would take off the sum of squares, if the model were linear."""
    keep_loops_plain()
    k = factors.shape[1]
    gain = 0.0
    for i in range(k):
        change = 0.0
        for j in range(i, k):
            change += factors[origin, i, j] * work[_STEP, j]
        gain += change * (2 * vectors[_PROJECTED_RESIDUAL, origin, i] - change)
    return gain


@inner_kernel
def _damped_step(vectors: Floats, factors: Floats, origin: int, damping: float, work: Floats) -> float:
    """Minimise `|projected - factor step|**2 + damping |scales step|**2` over what is not held.

    Returns the scaled length of the step. Givens rotations keep the condition number from being squared.
    """
    keep_loops_plain()
    k = factors.shape[1]
    incoming = _SYSTEM + k  # The system is a triangle beside its right-hand side, and this row is rotated into it.
    for j in range(k):
        for column in range(k + 1):
            work[_SYSTEM + j, column] = math.sqrt(damping) if column == j else 0.0
    for i in range(k):
        work[incoming, k] = vectors[_PROJECTED_RESIDUAL, origin, i]
        for j in range(i, k):
            if work[_HELD, j] == 0:
                work[incoming, j] = factors[origin, i, j] / vectors[_COLUMN_SCALES, origin, j]
            else:
                work[incoming, j] = 0.0
                work[incoming, k] -= factors[origin, i, j] * work[_STEP, j]
        for j in range(i, k):
            diagonal = work[_SYSTEM + j, j]
            pivot = math.sqrt(diagonal * diagonal + work[incoming, j] * work[incoming, j])
            cosine = diagonal / pivot
            sine = work[incoming, j] / pivot
            for column in range(j, k + 1):
                upper = work[_SYSTEM + j, column]
                work[_SYSTEM + j, column] = cosine * upper + sine * work[incoming, column]
                work[incoming, column] = cosine * work[incoming, column] - sine * upper
    length = 0.0
    for j in range(k - 1, -1, -1):
        scaled = work[_SYSTEM + j, k]
        for later in range(j + 1, k):
            scaled -= work[_SYSTEM + j, later] * work[_SYSTEM + later, k]
        work[_SYSTEM + j, k] = scaled / work[_SYSTEM + j, j]
        if work[_HELD, j] == 0:
            work[_STEP, j] = work[_SYSTEM + j, k] / vectors[_COLUMN_SCALES, origin, j]
        scaled = work[_STEP, j] * vectors[_COLUMN_SCALES, origin, j]
        length += scaled * scaled
    return math.sqrt(length)
