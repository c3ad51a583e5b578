"""Derivatives by finite differences, for `levenberg_marquardt`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import inner_kernel, kernel
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Linearise

_UNIT_STEP = 1e-7
_FIRST_STEP = 1e-5  # Of a parameter's size. It is only a guess, which the first measurement corrects.
_RECALIBRATIONS = 6
_CALIBRATE_EVERY = 4  # Iterations.
_FORWARD_SHARE = 1e-2  # Of the step for a central difference.
_PRECISE = 1e11  # A change of the curve, in rounding errors, past which a longer step gains nothing.
_LONGEST_MOVE = 2.0  # In lengths over which a parameter's slope changes by its own size.


def unit_differences(residuals: Callable[[Floats, Ints], Floats], high: Floats) -> Linearise:
    """For a smooth model whose k parameters have ranges of about 1, below the bounds `high`.

    `residuals` maps points (N, 1 + k, k) and their problems' numbers (N,) to (N, 1 + k, m). The second axis holds
    a point, and then its neighbour along each parameter.
    """

    def linearise(points: Floats, rows: Ints) -> Linearisation:
        neighbours, steps = _neighbours(points, high)
        return Linearisation(*_slopes(residuals(neighbours, rows), steps), *_constants(*points.shape))

    return linearise


@cache
def _constants(count: int, k: int) -> tuple[Floats, Floats, Floats]:
    return np.full((count, k), _UNIT_STEP / 10), np.full((count, k), np.inf), np.zeros(count)


@kernel
def _neighbours(points: Floats, high: Floats) -> tuple[Floats, Floats]:
    count, k = points.shape
    neighbours = np.empty((count, k + 1, k))
    steps = np.empty((count, k))
    for n in range(count):
        for j in range(k):
            steps[n, j] = _UNIT_STEP if points[n, j] + _UNIT_STEP < high[j] else -_UNIT_STEP
            for place in range(k + 1):
                neighbours[n, place, j] = points[n, j]
            neighbours[n, j + 1, j] += steps[n, j]
    return neighbours, steps


@kernel
def _slopes(residuals: Floats, steps: Floats) -> tuple[Floats, Floats]:
    count, k = steps.shape
    central = np.empty((count, residuals.shape[2]))
    jacobian = np.empty((count, k, residuals.shape[2]))
    for n in range(count):
        for i in range(residuals.shape[2]):
            central[n, i] = residuals[n, 0, i]
        for j in range(k):
            inverse = 1 / steps[n, j]
            for i in range(residuals.shape[2]):
                jacobian[n, j, i] = (residuals[n, 0, i] - residuals[n, j + 1, i]) * inverse
    return central, jacobian


@dataclass(frozen=True)
class CurveProblems:
    """The misfits of `curves(params)` to the rows of `data`, each times its row of `weights`."""

    curves: Callable[[Floats], Floats]
    data: Floats
    weights: Floats
    low: Floats
    high: Floats
    precision: float
    """The relative rounding error of the curves."""

    def residuals(self, params: Floats, rows: Ints) -> Floats:
        return (self.data[rows] - self.curves(params)) * self.weights[rows]

    def total_ss(self, rows: Ints) -> Floats:
        """Each weighted curve's sum of squares about its mean."""
        data = self.data[rows]
        return np.asarray((((data - data.mean(axis=1, keepdims=True)) * self.weights[rows]) ** 2).sum(axis=1))

    def whitened(self, matrix: Floats) -> "CurveProblems":
        curves = self.curves
        return replace(self, curves=lambda params: curves(params) @ matrix, data=self.data @ matrix)


class AdaptiveDifferences:
    """For a function of which nothing is known, on the curves `rows` of `problems`.

    A parameter's value says nothing of a good step: a peak at 1.7e9 may be 600 wide. So steps follow the curvature,
    which central differences measure. Unless `always_central`, forward differences serve between measurements.
    """

    def __init__(self, problems: CurveProblems, rows: Ints, starts: Floats, always_central: bool) -> None:
        self._problems = problems
        self._rows = rows
        self._always_central = always_central
        self._calls = 0
        self._steps = _FIRST_STEP * np.minimum(np.where(starts == 0, 1, np.abs(starts)), problems.high - problems.low)
        self._bend_lengths = np.full(starts.shape, np.inf)

    def __call__(self, params: Floats, searches: Ints) -> Linearisation:
        problems = self._problems
        rows = self._rows[searches]
        central = self._always_central or self._calls % _CALIBRATE_EVERY == 0
        self._calls += 1
        here = problems.curves(params)
        weights = problems.weights[rows]
        linear = self._measure(params, here, weights, searches, central)
        unsettled = np.flatnonzero(~linear.settled)
        for _ in range(_RECALIBRATIONS):
            if unsettled.size == 0:
                break
            again = self._measure(params[unsettled], here[unsettled], weights[unsettled], searches[unsettled], True)
            for whole, part in zip(vars(linear).values(), vars(again).values(), strict=True):
                whole[unsettled] = part
            unsettled = unsettled[~again.settled]
        residuals = (problems.data[rows] - here) * weights
        longest = _LONGEST_MOVE * self._bend_lengths[searches]
        return Linearisation(residuals, linear.jacobian, linear.errors, longest, linear.rounding)

    def _measure(self, params: Floats, here: Floats, weights: Floats, searches: Ints, central: bool) -> "_Measurement":
        problems = self._problems
        count, k = params.shape
        steps = self._steps[searches]
        if not central:
            steps[np.isfinite(self._bend_lengths[searches])] *= _FORWARD_SHARE
        probes, offsets = _probes(params, steps, problems.low, problems.high, 2 if central else 1)
        curves = problems.curves(probes.reshape(-1, k)).reshape(count, k, offsets.shape[2], -1)
        return _Measurement(
            *_differentiate(
                params, here, curves, offsets, weights, problems.precision, searches, self._steps, self._bend_lengths
            )
        )


@dataclass(frozen=True)
class _Measurement:
    jacobian: Floats
    errors: Floats
    rounding: Floats
    settled: Bools
    """Whether every step was near enough to its best length."""


@kernel
def _probes(params: Floats, steps: Floats, low: Floats, high: Floats, sides: int) -> tuple[Floats, Floats]:
    """Points (N, k, sides, k) beside `params`, and their offsets. At a bound both lie on the side that has room."""
    count, k = params.shape
    probes = np.empty((count, k, sides, k))
    offsets = np.empty((count, k, sides))
    for n in range(count):
        for j in range(k):
            value = params[n, j]
            step = min(max(steps[n, j], 1e-15 * abs(value)), (high[j] - low[j]) / 4)
            first = step if value + step <= high[j] else -step
            second = -first if low[j] <= value - first <= high[j] else 2 * first
            for side in range(sides):
                for i in range(k):
                    probes[n, j, side, i] = params[n, i]
                probes[n, j, side, j] += second if side else first
    for n in range(count):  # In a loop of its own, so that the compiler cannot undo the rounding.
        for j in range(k):
            for side in range(sides):
                offsets[n, j, side] = probes[n, j, side, j] - params[n, j]
    return probes, offsets


@kernel
def _differentiate(
    params: Floats,
    here: Floats,
    curves: Floats,
    offsets: Floats,
    weights: Floats,
    precision: float,
    searches: Ints,
    steps: Floats,
    bend_lengths: Floats,
) -> tuple[Floats, Floats, Floats, Bools]:
    """The fields of a `_Measurement`. With two sides, it also updates the `steps` and the `bend_lengths`."""
    count, k, sides, samples = curves.shape
    jacobian = np.empty((count, k, samples))
    errors = np.zeros((count, k))
    rounding = np.zeros(count)
    settled = np.ones(count, np.bool_)
    slopes = np.empty(k)
    bends = np.empty(k)
    for n in range(count):
        size = 0.0
        for i in range(samples):
            size += (here[n, i] * weights[n, i]) ** 2
        size = math.sqrt(size)
        if not math.isfinite(size):
            continue
        # A large product that cancels, as in a line against Unix time, leaves its rounding in the curve.
        cancelled = 0.0
        for j in range(k):
            slopes[j], bends[j] = _column(here[n], curves[n, j], offsets[n, j], weights[n], jacobian[n, j])
            cancelled += abs(params[n, j]) * slopes[j] if math.isfinite(slopes[j]) else 0.0
        rounding[n] = precision * size + 2e-16 * cancelled
        row = searches[n]
        for j in range(k):
            step = abs(offsets[n, j, 0])
            if sides == 2:
                steps[row, j], bend_lengths[row, j] = _next_step(step, slopes[j], bends[j], rounding[n], params[n, j])
                settled[n] &= 1 / 30 < steps[row, j] / step < 30
            else:
                settled[n] &= math.isfinite(slopes[j]) and step * slopes[j] > 1e3 * rounding[n]
            if math.isfinite(slopes[j]) and slopes[j] > 0:
                errors[n, j] = rounding[n] / (step * slopes[j]) + (step / bend_lengths[row, j]) ** sides / 2
            else:
                for i in range(samples):
                    jacobian[n, j, i] = 0.0
    return jacobian, errors, rounding, settled


@inner_kernel
def _column(here: Floats, beside: Floats, offsets: Floats, weights: Floats, derivative: Floats) -> tuple[float, float]:
    """Fill in one parameter's `derivative`. Returns its norm, and that of its change over one step, if measured."""
    slope = 0.0
    bend = 0.0
    if len(offsets) == 2:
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
    for side in range(len(offsets)):  # Beside a region where the function is not defined, one side has to do.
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
