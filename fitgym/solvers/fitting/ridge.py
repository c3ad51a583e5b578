"""The profile likelihood and the posterior of a model that is not tabulated, for many curves at once.

Parameters lie in the unit box, where the prior is flat. Good fits form a ridge along one of them. The best fit is
found at fixed places along it ("slices"), and a lattice is bent to follow those and weighed by the exact likelihood.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import inner_kernel, kernel
from fitgym.solvers.fitting.differences import unit_differences
from fitgym.solvers.fitting.levenberg_marquardt import Solution, levenberg_marquardt
from fitgym.solvers.fitting.quadrature import CHI_SQUARE_95, lattice

_SLICES = 17
_LATTICE = (509, (1, 151, 225, 95, 61))
_PLANE_LATTICE = (89, (1, 55))  # Fibonacci's, for two parameters.
_BOX_PRECISION = 12.0  # One over the variance of a flat prior. It stands in where the data say nothing.
_FIRST_REACH = 4.5  # Standard deviations along the ridge.
_LOCAL_REACH = 0.2  # A ridge that may reach further than this is sliced from wall to wall.
_LONGEST_TANGENT = 0.08  # How far along the ridge its tangent is still a good start.
_NEGLIGIBLE_RISE = 12.0  # In chi-square.
_FEWEST_SLICES = 5  # That must hold the posterior.
_ATTEMPTS = 8
_BETTER_OPTIMUM = 0.2  # In chi-square.
_BEST_TOLERANCE = 0.01  # In chi-square.
_SLICE_TOLERANCE = 0.25
_SLICE_STEPS = 10
_BELL_WIDTH = 0.62  # Of a logistic bell that is a little wider than a Gaussian, in its standard deviations.

UnitResiduals = Callable[[Floats, Ints], Floats]
"""Maps points (N, M, k) and their curves' numbers (N,) to residuals (N, M, m) in units of the noise."""


class _Slices(NamedTuple):
    points: Floats
    """(N, slices, k), evenly spaced along the ridge."""
    chi_square: Floats
    factor: Floats
    projected_residual: Floats


class Ridge:
    """Around the optima that `starts` (N, k) lead to. The ridge runs along the parameter `axis`."""

    def __init__(self, residuals: UnitResiduals, starts: Floats, axis: int) -> None:
        self._residuals = residuals
        self._axis = axis
        everyone = np.arange(len(starts))
        self.best = self._solve(everyone, starts, _BEST_TOLERANCE)
        self._slices = self._survey(everyone)
        lowest = self._slices.chi_square.argmin(axis=1)
        moved = np.flatnonzero(self._slices.chi_square[everyone, lowest] < self.best.residual_ss - _BETTER_OPTIMUM)
        if moved.size:
            self.best[moved] = self._solve(moved, self._slices.points[moved, lowest[moved]], _BEST_TOLERANCE)
            for whole, part in zip(self._slices, self._survey(moved), strict=True):
                whole[moved] = part

    def _solve(self, rows: Ints, starts: Floats, tolerance: float, on_slices: bool = False) -> Solution:
        low = np.zeros_like(starts)
        high = np.ones_like(starts)
        if on_slices:
            low[:, self._axis] = high[:, self._axis] = starts[:, self._axis]
        return levenberg_marquardt(
            unit_differences(
                lambda points, searches: self._residuals(points, rows[searches]), np.ones(starts.shape[1])
            ),
            starts,
            low,
            high,
            absolute_tolerance=tolerance,
            relative_tolerance=tolerance / 10 if on_slices else 0.0,
            max_steps=_SLICE_STEPS if on_slices else 4 * _SLICE_STEPS,
        )

    def _survey(self, rows: Ints) -> _Slices:
        """Slices over a range that is widened or narrowed until it just holds each posterior."""
        axis = self._axis
        best = self.best.params[rows]
        count, k = best.shape
        along = _inverse_factors(self.best.factor[rows], -1)
        along = np.matvec(along, along[:, axis])  # The covariances with the ridge's parameter.
        reach = _FIRST_REACH * np.sqrt(along[:, axis])
        reach[reach > _LOCAL_REACH] = 1.0
        ends = np.clip(best[:, axis, None] + reach[:, None] * [-1, 1], 0, 1)
        tangent = along / along[:, axis, None]
        slices = _Slices(*(np.empty((count, _SLICES, *shape)) for shape in ((k,), (), (k, k), (k,))))
        unsettled = np.arange(count)
        for _ in range(_ATTEMPTS):
            places = ends[unsettled, :1] + np.diff(ends[unsettled]) * np.arange(_SLICES) / (_SLICES - 1)
            offsets = (places - best[unsettled, axis, None]).clip(-_LONGEST_TANGENT, _LONGEST_TANGENT)
            starts = best[unsettled, None] + offsets[..., None] * tangent[unsettled, None]
            starts[..., axis] = places.clip(0, 1)
            found = self._solve(
                rows[unsettled].repeat(_SLICES), starts.reshape(-1, k), _SLICE_TOLERANCE, on_slices=True
            )
            parts = found.params, found.residual_ss, found.factor, found.projected_residual
            for whole, part in zip(slices, parts, strict=True):
                whole[unsettled] = part.reshape(-1, *whole.shape[1:])
            unsettled = _adjust_ends(ends, unsettled, slices.chi_square)
            if unsettled.size == 0:
                break
        return slices

    def profile(self) -> Floats:
        """Pairs of points (N, 2 k, k) where chi-square has risen by 3.84: along the ridge first, and then across."""
        across = np.delete(_inverse_factors(self.best.factor, self._axis).mT, self._axis, axis=1)
        moves = math.sqrt(CHI_SQUARE_95) * np.stack([-across, across], axis=2)
        beside = self.best.params[:, None] + moves.reshape(len(moves), -1, moves.shape[-1])
        ends = _ridge_ends(self._slices, self.best.params, self.best.residual_ss, self._axis)
        return np.concatenate([ends, beside], axis=1).clip(0, 1)

    def posterior(self, rows: slice) -> tuple[Floats, Floats]:
        """The nodes (N, M, k) and weights (N, M) of a quadrature rule."""
        slices = _Slices(*(array[rows] for array in self._slices))
        unit = lattice(*(_PLANE_LATTICE if slices.points.shape[2] == 2 else _LATTICE))
        on_slices, nodes, log_weights = _bent_lattice(slices, self._axis, unit)
        residuals = self._residuals(on_slices, np.arange(len(self.best.params))[rows])
        log_weights -= np.vecdot(residuals, residuals) / 2
        weights = np.exp(log_weights - np.fmax.reduce(log_weights, axis=1, keepdims=True))
        weights[np.isnan(weights)] = 0
        return nodes, weights / weights.sum(axis=1, keepdims=True)


@kernel
def _adjust_ends(ends: Floats, rows: Ints, chi_square: Floats) -> Ints:
    """Returns the rows whose `ends` had to change."""
    changed = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        lowest = chi_square[row].min()
        first = _SLICES
        last = -1
        for index in range(_SLICES):
            if chi_square[row, index] < lowest + _NEGLIGIBLE_RISE:
                first = min(first, index)
                last = index
        low, high = ends[row, 0], ends[row, 1]
        open_below = first == 0 and low > 0
        open_above = last == _SLICES - 1 and high < 1
        if open_below or open_above:
            ends[row, 0] = max(low - (high - low), 0.0) if open_below else low
            ends[row, 1] = min(high + (high - low), 1.0) if open_above else high
            changed[count] = row
            count += 1
        elif 0 <= last - first < _FEWEST_SLICES - 1 and high - low > 1e-12:
            spacing = (high - low) / (_SLICES - 1)
            ends[row, 0] = low + max(first - 1, 0) * spacing
            ends[row, 1] = high - max(_SLICES - 2 - last, 0) * spacing
            changed[count] = row
            count += 1
    return changed[:count]


@inner_kernel
def _precision_factor(factor: Floats, extra: Floats, fixed: int) -> Floats:
    """The triangle U with `U.T U = factor.T factor + diag(box + extra)`, for the parameter `fixed` held."""
    k = len(factor)
    upper = np.zeros((k + 1, k))
    for j in range(k):
        upper[j, j] = math.sqrt(_BOX_PRECISION + extra[j])
    for i in range(k):
        for j in range(k):
            upper[k, j] = 0.0 if j == fixed else factor[i, j]
        for j in range(k):
            pivot = math.hypot(upper[j, j], upper[k, j])
            cosine = upper[j, j] / pivot
            sine = upper[k, j] / pivot
            for column in range(j, k):
                above = upper[j, column]
                upper[j, column] = cosine * above + sine * upper[k, column]
                upper[k, column] = cosine * upper[k, column] - sine * above
    return upper[:k]


@kernel
def _inverse_factors(factors: Floats, fixed: int) -> Floats:
    """Triangles (N, k, k) whose columns are independent moves of one standard deviation."""
    k = factors.shape[1]
    inverses = np.zeros(factors.shape)
    for n in range(len(factors)):
        upper = _precision_factor(factors[n], np.zeros(k), fixed)
        for column in range(k):
            for j in range(column, -1, -1):
                total = 1.0 if j == column else 0.0
                for later in range(j + 1, column + 1):
                    total -= upper[j, later] * inverses[n, later, column]
                inverses[n, j, column] = total / upper[j, j]
    return inverses


@kernel
def _ridge_ends(slices: _Slices, best: Floats, lowest: Floats, axis: int) -> Floats:
    """The outermost points (N, 2, k) that the likelihood allows. The root of a parabola's rise is straight."""
    ends = np.empty((len(best), 2, best.shape[1]))
    for n in range(len(best)):
        for side in range(2):
            outside = inside = best[n]
            outer_root = inner_root = 0.0
            for step in range(_SLICES):
                index = _SLICES - 1 - step if side else step
                point = slices.points[n, index]
                if (point[axis] - best[n, axis]) * (2 * side - 1) <= 0:
                    break
                root = math.sqrt(max(slices.chi_square[n, index] - lowest[n], 0.0) / CHI_SQUARE_95)
                if root <= 1:
                    inside, inner_root = point, root
                    break
                outside, outer_root = point, root
            share = (1 - inner_root) / (outer_root - inner_root) if outer_root > 1 else 0.0
            for j in range(best.shape[1]):
                ends[n, side, j] = inside[j] + share * (outside[j] - inside[j])
    return ends


@kernel
def _bent_lattice(slices: _Slices, axis: int, unit: Floats) -> tuple[Floats, Floats, Floats]:
    """Each node on its nearest slice, where the likelihood is to be taken; the node itself; and its log volume."""
    count, _, k = slices.points.shape
    on_slices = np.empty((count, unit.shape[1], k))
    nodes = np.empty_like(on_slices)
    log_volumes = np.empty((count, unit.shape[1]))
    uppers = np.empty((_SLICES, k, k))
    densities = np.empty(_SLICES)
    roots = np.empty(_SLICES)
    masses = np.zeros(_SLICES + 1)
    steepness = np.empty(k)
    for n in range(count):
        bottom = slices.chi_square[n].argmin()
        for index in range(_SLICES):
            factor = slices.factor[n, index]
            for j in range(k):  # Against a wall the density falls off with the gradient.
                gradient = 0.0
                for i in range(k):
                    gradient += factor[i, j] * slices.projected_residual[n, index, i]
                steepness[j] = 0.0 if 0 < slices.points[n, index, j] < 1 or j == axis else gradient**2 / 4
            upper = _precision_factor(factor, steepness, axis)
            rise = min(slices.chi_square[n, index] - slices.chi_square[n, bottom], 1e3)
            roots[index] = math.sqrt(rise) * (1 if index > bottom else -1)
            densities[index] = -rise / 2
            for j in range(k):
                densities[index] -= math.log(upper[j, j])
                for i in range(k):
                    uppers[index, j, i] = upper[j, i]
        top = densities.max()
        for index in range(_SLICES):
            # The flatter power gives the tails, which decide the intervals, more than their share of nodes.
            densities[index] = math.exp(0.6 * (densities[index] - top)) + 1e-9
            masses[index + 1] = masses[index] + densities[index] * (1.0 if 0 < index < _SLICES - 1 else 0.5)
        index = 0
        for m in range(unit.shape[1]):
            level = unit[0, m] * masses[-1]
            while masses[index + 1] < level and index < _SLICES - 1:
                index += 1
            offset = (level - masses[index]) / densities[index] - (0.5 if index else 0.0)
            neighbour = min(index + 1, _SLICES - 1) if offset > 0 else max(index - 1, 0)
            root = roots[index] + abs(offset) * (roots[neighbour] - roots[index])
            volume = 1 / densities[index]
            centre = slices.points[n, index]
            dimension = 1
            for j in range(k - 1, -1, -1):
                value = centre[j]
                if j != axis:
                    for later in range(j + 1, k):
                        value -= (
                            uppers[index, j, later] / uppers[index, j, j] * (on_slices[n, m, later] - centre[later])
                        )
                    value, spread = _bell(value, _BELL_WIDTH / uppers[index, j, j], unit[dimension, m])
                    volume *= spread
                    dimension += 1
                on_slices[n, m, j] = value
                nodes[n, m, j] = min(max(value + abs(offset) * (slices.points[n, neighbour, j] - centre[j]), 0.0), 1.0)
            log_volumes[n, m] = math.log(volume) - (root**2 - roots[index] ** 2) / 2
    return on_slices, nodes, log_volumes


@inner_kernel
def _bell(centre: float, scale: float, share: float) -> tuple[float, float]:
    """A quantile of a logistic bell that is cut to [0, 1], and one over its density there."""
    centre = min(max(centre, -4 * scale), 1 + 4 * scale)
    below = 0.0 if centre > 12 * scale else 1 / (1 + math.exp(centre / scale))
    above = 1.0 if 1 - centre > 12 * scale else 1 / (1 + math.exp((centre - 1) / scale))
    level = below + share * (above - below)
    value = min(max(centre + scale * math.log(level / (1 - level)), 0.0), 1.0)
    return value, (above - below) * scale / (level * (1 - level))
