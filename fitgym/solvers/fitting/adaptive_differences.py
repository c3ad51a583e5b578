"""Finite differences for a function of unknown scale, for `levenberg_marquardt`."""

import math
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import inner_kernel, kernel
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation
from fitgym.solvers.fitting.problems import CurveProblems

_FIRST_STEP = 1e-5  # Of a parameter's size. It is only a guess, which the first measurement corrects.
_RECALIBRATIONS = 6
_NEAR_ENOUGH = 30.0  # The factor by which a step may miss its best length.
_SHOWS = 1e3  # Rounding errors, in the change that a forward step makes.
_CALIBRATE_EVERY = 6  # Iterations.
_FORWARD_SHARE = 1e-2  # Of the step for a central difference.
_PRECISE = 1e11  # A change of the curve, in rounding errors, past which a longer step gains nothing.
_LONGEST_MOVE = 2.0  # In lengths over which a parameter's slope changes by its own size.


@dataclass
class StepSizes:
    """What N searches have learnt of the function's curvature, each (N, k). Indexing selects some of them."""

    steps: Floats
    """For central differences."""
    bend_lengths: Floats
    """Over which each parameter's slope changes by its own size. Infinite if it enters linearly."""
    measured: bool = False

    @classmethod
    def guessed(cls, problems: CurveProblems, starts: Floats) -> StepSizes:
        sizes = np.minimum(np.where(starts == 0, 1, np.abs(starts)), problems.high - problems.low)
        return cls(_FIRST_STEP * sizes, np.full(starts.shape, np.inf))

    def __getitem__(self, searches: Ints | Bools | slice) -> StepSizes:
        return StepSizes(self.steps[searches], self.bend_lengths[searches], self.measured)

    def __setitem__(self, searches: Ints, other: StepSizes) -> None:
        self.steps[searches] = other.steps
        self.bend_lengths[searches] = other.bend_lengths


class AdaptiveDifferences:
    """For a function of which nothing is known, on the curves `rows` of `problems`. It updates `sizes` in place.

    A parameter's value says nothing of a good step: a peak at 1.7e9 may be 600 wide. So steps follow the curvature,
    which central differences measure. Unless `always_central`, forward differences serve between measurements.
    """

    def __init__(self, problems: CurveProblems, rows: Ints, sizes: StepSizes, always_central: bool) -> None:
        self._problems = problems
        self._rows = rows
        self._sizes = sizes
        self._always_central = always_central
        self._calls = int(sizes.measured)

    def __call__(self, params: Floats, searches: Ints) -> Linearisation:
        problems = self._problems
        sizes = self._sizes
        count, k = params.shape
        rows = self._rows[searches]
        central = self._always_central or self._calls % _CALIBRATE_EVERY == 0
        is_first = self._calls == 0
        self._calls += 1
        here = problems.curves_for(params, rows)
        weights = problems.weights_of(rows) * np.ones((count, 1))
        beside = np.empty((count, k, 2, here.shape[1]))
        offsets = np.zeros((count, k, 2))
        jacobian = np.empty((count, k, here.shape[1]))
        errors = np.zeros((count, k))
        rounding = np.zeros(count)
        unsettled = np.isfinite(here).all(axis=1, keepdims=True).repeat(k, axis=1)
        for _ in range(1 + _RECALIBRATIONS):
            probes, places = _probes(
                params,
                searches,
                sizes.steps,
                sizes.bend_lengths,
                problems.low,
                problems.high,
                unsettled,
                central,
                offsets,
            )
            beside.reshape(-1, here.shape[1])[places] = problems.curves_for(probes, rows[places // (2 * k)])
            _differentiate(
                params,
                here,
                beside,
                offsets,
                weights,
                problems.precision,
                searches,
                sizes.steps,
                sizes.bend_lengths,
                jacobian,
                errors,
                rounding,
                unsettled,
            )
            if central and not is_first:  # A parameter that has lost its effect is not worth further calls.
                unsettled &= errors > 0
            if not unsettled.any():
                break
            central = True
        residuals = (problems.data[rows] - here) * weights
        if problems.budget is not None:  # Derivatives that were refused would pass for zero.
            residuals[problems.budget.exhausted[rows]] = np.nan
        longest_moves = np.minimum(_LONGEST_MOVE * sizes.bend_lengths[searches], problems.longest_moves)
        return Linearisation(residuals, jacobian, errors, longest_moves, rounding)


@kernel
def _probes(
    params: Floats,
    searches: Ints,
    steps: Floats,
    bend_lengths: Floats,
    low: Floats,
    high: Floats,
    wanted: Bools,
    central: bool,
    offsets: Floats,
) -> tuple[Floats, Ints]:
    """Points beside `params` along the `wanted` parameters (N, k), and their flat places in `offsets` (N, k, 2).

    Those are filled in. At a bound, both points lie on the side that has room.
    """
    count, k = params.shape
    probes = np.empty((count * k * 2, k))
    places = np.empty(count * k * 2, np.int64)
    made = 0
    for n in range(count):
        for j in range(k):
            if not wanted[n, j]:
                continue
            value = params[n, j]
            step = steps[searches[n], j]
            if not central and bend_lengths[searches[n], j] < math.inf:
                step *= _FORWARD_SHARE
            step = min(max(step, 1e-15 * abs(value)), (high[j] - low[j]) / 4)
            first = step if value + step <= high[j] else -step
            second = -first if low[j] <= value - first <= high[j] else 2 * first
            for side in range(1 + central):
                for i in range(k):
                    probes[made, i] = params[n, i]
                probes[made, j] += second if side else first
                places[made] = (n * k + j) * 2 + side
                made += 1
    for probe in range(made):  # In a loop of its own, so that the compiler cannot undo the rounding.
        n, j = divmod(places[probe] // 2, k)
        offsets[n, j, places[probe] % 2] = probes[probe, j] - params[n, j]
    return probes[:made], places[:made]


@kernel
def _differentiate(
    params: Floats,
    here: Floats,
    beside: Floats,
    offsets: Floats,
    weights: Floats,
    precision: float,
    searches: Ints,
    steps: Floats,
    bend_lengths: Floats,
    jacobian: Floats,
    errors: Floats,
    rounding: Floats,
    unsettled: Bools,
) -> None:
    """Fill in the last four, where `unsettled` ends as whether a step was too far from its best length.

    A parameter with two sides, which its second offset shows, also has its step and its bend length updated.
    """
    count, k, _, samples = beside.shape
    slopes = np.empty(k)
    bends = np.empty(k)
    for n in range(count):
        size = 0.0
        for i in range(samples):
            size += (here[n, i] * weights[n, i]) ** 2
        size = math.sqrt(size)
        if not math.isfinite(size):
            for j in range(k):
                unsettled[n, j] = False
                for i in range(samples):
                    jacobian[n, j, i] = math.nan
            continue
        # A large product that cancels, as in a line against Unix time, leaves its rounding in the curve.
        cancelled = 0.0
        for j in range(k):
            slopes[j], bends[j] = _column(here[n], beside[n, j], offsets[n, j], weights[n], jacobian[n, j])
            if math.isfinite(slopes[j]) and not slopes[j] / 10 < bends[j] < math.inf:  # Else the step was too long.
                cancelled += abs(params[n, j]) * slopes[j]
        rounding[n] = precision * size + 2e-16 * cancelled
        row = searches[n]
        for j in range(k):
            step = abs(offsets[n, j, 0])
            has_two_sides = offsets[n, j, 1] != 0
            if has_two_sides:
                steps[row, j], bend_lengths[row, j] = _next_step(step, slopes[j], bends[j], rounding[n], params[n, j])
                unsettled[n, j] = not 1 / _NEAR_ENOUGH < steps[row, j] / step < _NEAR_ENOUGH
            else:
                unsettled[n, j] = not (math.isfinite(slopes[j]) and step * slopes[j] > _SHOWS * rounding[n])
            if math.isfinite(slopes[j]) and slopes[j] > 0:
                truncation = step / bend_lengths[row, j]
                errors[n, j] = rounding[n] / (step * slopes[j]) + truncation * (truncation if has_two_sides else 1) / 2
            else:
                errors[n, j] = 0.0
                for i in range(samples):
                    jacobian[n, j, i] = 0.0


@inner_kernel
def _column(here: Floats, beside: Floats, offsets: Floats, weights: Floats, derivative: Floats) -> tuple[float, float]:
    """Fill in one parameter's `derivative`. Returns its norm, and that of its change over one step, if measured."""
    slope = 0.0
    bend = 0.0
    if offsets[1] != 0:
        per_first = 1 / offsets[0]
        per_second = 1 / offsets[1]
        share = offsets[0] / (offsets[0] - offsets[1])
        for i in range(len(here)):
            first = (beside[0, i] - here[i]) * weights[i] * per_first
            half_bend = (first - (beside[1, i] - here[i]) * weights[i] * per_second) * share
            derivative[i] = first - half_bend
            slope += derivative[i] ** 2
            bend += 4 * half_bend**2
        if math.isfinite(slope):
            return math.sqrt(slope), math.sqrt(bend)
    for side in range(
        2 if offsets[1] != 0 else 1
    ):  # Beside a region where the function is not defined, one side has to do.
        slope = 0.0
        inverse = 1 / offsets[side]
        for i in range(len(here)):
            derivative[i] = (beside[side, i] - here[i]) * weights[i] * inverse
            slope += derivative[i] ** 2
        if math.isfinite(slope):
            break
    return math.sqrt(slope), math.inf


@inner_kernel
def _next_step(step: float, slope: float, bend: float, rounding: float, value: float) -> tuple[float, float]:
    """The central step that balances rounding against curvature, and the length over which the slope changes."""
    if not math.isfinite(slope + bend):
        return step / 100, math.inf
    rounding += 2e-16 * step * slope
    if bend * step <= 30 * rounding:  # No curvature shows, so a longer step is only more precise.
        if slope * step > _PRECISE * rounding or step >= 100 * max(abs(value), 1.0):
            return step, math.inf
        return (min(5 * _PRECISE * rounding / slope, 1e4 * step) if slope > 0 else 1e4 * step), math.inf
    length = step * max(slope / bend, 3)
    best = length * np.cbrt(100 * rounding / (length * max(slope, bend)))
    # A function with errors of its own, such as a solver's, shows them as curvature at every step length.
    return max(min(best, length / 1000), min(step, length / 3000), step / 1000), length
