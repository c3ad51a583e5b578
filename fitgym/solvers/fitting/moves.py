"""The 2**k sign moves, as steps of 1% or in a whitened frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import borrowing_kernel, inlined_kernel, kernel
from fitgym.common.priors import Prior

PERCENT_STEP = 0.01
GROWTH, SHRINKAGE = 1.3, 0.5
LONGEST_MOVE = 0.3  # Along one whitened axis, in log parameters.
# A bent move of length d still leaves the valley by about d**3, so short strides need a tighter cap.
_BEND_ALLOWANCE = 5.0
_BEND_PROBE = 1e-3
_PROBE = 1e-5  # The half width of central differences, in log parameters.
_ORTHOGONAL = 1e-12  # The cosine at which Jacobi's method leaves two rows alone.
_MOST_SWEEPS = 30


def sign_patterns(k: int) -> Floats:
    """The moves (2**k, k): action a raises parameter i if bit i of a is set, and lowers it otherwise."""
    return 2.0 * ((np.arange(2**k)[:, None] >> np.arange(k)) & 1) - 1


def percent_move(prior: Prior, params: Floats, signs: Floats) -> Floats:
    return prior.clip(params * (1 + PERCENT_STEP * signs))


@dataclass(frozen=True)
class Frame:
    """The local geometry of N searches, in log parameters."""

    jacobian: Floats
    """How each parameter changes the curve's code, (N, k, code)."""
    axes: Floats
    """Orthonormal rows (N, k, k), from the direction that changes the curve most to the one that does least."""
    singular_values: Floats
    """How much the curve changes along each axis, (N, k)."""
    bend: Floats
    """The valley along the last axis is curved: a move of length d follows it by adding `d**2 * bend`, (N, k)."""

    @classmethod
    def at(cls, prior: Prior, params: Floats, here: Floats, codes: Callable[[Floats], Floats]) -> Frame:
        """The frames at `params` (N, k), whose curves have the codes `here`."""
        probes, widths = _difference_probes(params, prior.low, prior.high)
        jacobian, axes, singular_values, effects = _decompose(codes(probes), widths)
        probe, offsets = _probe_along(params, axes, prior.low, prior.high)
        bend = _bend(codes(probe), here, offsets, jacobian, axes, singular_values, effects)
        return cls(jacobian, axes, singular_values, bend)

    def move(self, prior: Prior, params: Floats, strides: Floats, signs: Floats) -> Floats:
        """Where `signs` (N, A, k) lead from `params` (N, M, k), as (N, M, A, k).

        Each axis changes the curve by `strides` (N, M), unless that would take too long a move.
        """
        return _whitened_moves(
            params, strides, signs, self.axes, self.singular_values, self.bend, prior.low, prior.high
        )

    def longest_stride(self) -> Floats:
        """The stride (N,) past which every axis is capped."""
        return LONGEST_MOVE * self.singular_values[:, 0]


@kernel
def _difference_probes(params: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Points (N, k, 2, k) above and below along each parameter, and their distances (N, k) in its log."""
    count, k = params.shape
    probes = np.empty((count, k, 2, k))
    widths = np.full((count, k), 2 * _PROBE)
    for n in range(count):
        for i in range(k):
            for j in range(k):
                probes[n, i, 0, j] = probes[n, i, 1, j] = params[n, j]
            above = params[n, i] * math.exp(_PROBE)
            below = params[n, i] * math.exp(-_PROBE)
            if above > high[i] or below < low[i]:
                above = min(above, high[i])
                below = max(below, low[i])
                widths[n, i] = math.log(above / below)
            probes[n, i, 0, i] = above
            probes[n, i, 1, i] = below
    return probes, widths


@kernel
def _decompose(ends: Floats, widths: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The Jacobians (N, k, code), and their SVDs: the axes, the singular values, and the axes' effects on the code.

    This is one-sided Jacobi. LAPACK takes many times as long on matrices this small.
    """
    count, k, _, size = ends.shape
    jacobian = np.empty((count, k, size))
    effects = np.empty((count, k, size))
    axes = np.zeros((count, k, k))
    singular_values = np.empty((count, k))
    for n in range(count):
        for i in range(k):
            axes[n, i, i] = 1.0
            scale = 1 / widths[n, i]
            for j in range(size):
                effects[n, i, j] = jacobian[n, i, j] = (ends[n, i, 0, j] - ends[n, i, 1, j]) * scale
    # Each rotation waits on a square root, so all searches take it together, and the processor overlaps them.
    unsettled = np.ones(count, np.bool_)
    for _ in range(_MOST_SWEEPS):
        rotated = np.zeros(count, np.bool_)
        for first in range(k):
            for second in range(first + 1, k):
                for n in range(count):
                    if unsettled[n]:
                        rotated[n] |= _orthogonalise(effects, axes, n, first, second)
        unsettled = rotated
        if not unsettled.any():
            break
    for n in range(count):
        _sort_and_orient(effects, axes, singular_values, n)
    return jacobian, axes, singular_values, effects


@borrowing_kernel
def _rotate(matrices: Floats, n: int, first: int, second: int, cosine: float, sine: float) -> None:
    for j in range(matrices.shape[2]):
        a = matrices[n, first, j]
        b = matrices[n, second, j]
        matrices[n, first, j] = cosine * a + sine * b
        matrices[n, second, j] = cosine * b - sine * a


@inlined_kernel
def _orthogonalise(effects: Floats, axes: Floats, n: int, first: int, second: int) -> bool:
    """Rotate two rows until they are orthogonal, and say whether they need another sweep."""
    first_ss = second_ss = product = 0.0
    for j in range(effects.shape[2]):
        first_ss += effects[n, first, j] ** 2
        second_ss += effects[n, second, j] ** 2
        product += effects[n, first, j] * effects[n, second, j]
    squared_cosine = product**2 / (first_ss * second_ss)
    if not squared_cosine > _ORTHOGONAL**2:  # Also for a row of zeros.
        return False
    cotangent = (first_ss - second_ss) / (2 * product)  # Of twice the angle.
    tangent = math.copysign(1 / (abs(cotangent) + math.sqrt(1 + cotangent**2)), cotangent)
    cosine = 1 / math.sqrt(1 + tangent**2)
    _rotate(effects, n, first, second, cosine, cosine * tangent)
    _rotate(axes, n, first, second, cosine, cosine * tangent)
    return squared_cosine > _ORTHOGONAL  # Each sweep squares the cosines, so smaller ones need no other.


@borrowing_kernel
def _sort_and_orient(effects: Floats, axes: Floats, singular_values: Floats, n: int) -> None:
    _, k, size = effects.shape
    for i in range(k):
        total = 0.0
        for j in range(size):
            total += effects[n, i, j] ** 2
        singular_values[n, i] = math.sqrt(total)
        for place in range(i, 0, -1):
            if singular_values[n, place] <= singular_values[n, place - 1]:
                break
            singular_values[n, place], singular_values[n, place - 1] = (
                singular_values[n, place - 1],
                singular_values[n, place],
            )
            _rotate(effects, n, place - 1, place, 0.0, 1.0)
            _rotate(axes, n, place - 1, place, 0.0, 1.0)
    # An SVD's signs are arbitrary, but an action must mean the same to the env and to an agent.
    for i in range(k):
        largest = 0.0
        for j in range(k):
            if abs(axes[n, i, j]) > abs(largest):
                largest = axes[n, i, j]
        sign = math.copysign(1.0, largest)
        for j in range(k):
            axes[n, i, j] *= sign
        for j in range(size):
            effects[n, i, j] *= sign


@kernel
def _probe_along(params: Floats, axes: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Points (N, k) a little way along or asingular_valuest the last axis, and that way in log parameters.

    Where both leave the prior, the way is zero.
    """
    count, k = params.shape
    probes = np.empty((count, k))
    offsets = np.empty((count, k))
    for n in range(count):
        for length in (_BEND_PROBE, -_BEND_PROBE, 0.0):
            inside = True
            for i in range(k):
                offsets[n, i] = length * axes[n, k - 1, i]
                probes[n, i] = params[n, i] * math.exp(offsets[n, i])
                inside &= low[i] <= probes[n, i] <= high[i]
            if inside:
                break
    return probes, offsets


@kernel
def _bend(
    probed: Floats,
    here: Floats,
    offsets: Floats,
    jacobian: Floats,
    axes: Floats,
    singular_values: Floats,
    effects: Floats,
) -> Floats:
    """The move along the stronger axes that undoes the curve's second derivative along the weakest."""
    count, k, size = jacobian.shape
    bend = np.zeros((count, k))
    curvature = np.empty(size)
    for n in range(count):
        moved = False
        for j in range(size):
            curvature[j] = probed[n, j] - here[n, j]
        for i in range(k):
            moved |= offsets[n, i] != 0
            for j in range(size):
                curvature[j] -= offsets[n, i] * jacobian[n, i, j]
        for axis in range(k - 1):
            if not moved or singular_values[n, axis] == 0:
                break
            drift = 0.0
            for j in range(size):
                drift += effects[n, axis, j] * curvature[j]
            drift /= (singular_values[n, axis] * _BEND_PROBE) ** 2
            for i in range(k):
                bend[n, i] -= drift * axes[n, axis, i]
    return bend


@kernel
def _whitened_moves(
    params: Floats,
    strides: Floats,
    signs: Floats,
    axes: Floats,
    singular_values: Floats,
    bend: Floats,
    lowest: Floats,
    highest: Floats,
) -> Floats:
    searches, starts, k = params.shape
    origins = np.log(params)
    low = np.log(lowest)
    high = np.log(highest)
    ends = np.empty((searches, starts, signs.shape[1], k))
    steps, coupling = np.empty((k, k)), np.empty((k, k))
    for n in range(searches):
        for m in range(starts):
            longest = min(LONGEST_MOVE, _BEND_ALLOWANCE * np.cbrt(strides[n, m] / singular_values[n, 0]))
            length = 0.0  # After this loop, that of the last axis.
            for axis in range(k):
                length = strides[n, m] / max(singular_values[n, axis], strides[n, m] / longest)
                for i in range(k):
                    steps[axis, i] = length * axes[n, axis, i]
            for action in range(signs.shape[1]):
                outside = False
                for i in range(k):
                    end = origins[n, m, i] + length**2 * bend[n, i]
                    for axis in range(k):
                        end += signs[n, action, axis] * steps[axis, i]
                    ends[n, m, action, i] = end
                    outside |= end < low[i] or end > high[i]
                if outside:
                    _slide_inside(ends[n, m, action], steps, low, high, coupling)
                for i in range(k):
                    ends[n, m, action, i] = min(max(math.exp(ends[n, m, action, i]), lowest[i]), highest[i])
    return ends


@kernel
def _slide_inside(point: Floats, steps: Floats, low: Floats, high: Floats, coupling: Floats) -> None:
    """Bring `point` back to the walls by the shortest way in the whitened frame.

    Plain clipping would leave the valley of good fits, and the search would stall beside the wall.
    """
    k = len(point)
    for i in range(k):
        for j in range(k):
            coupling[i, j] = 0.0
            for axis in range(k):
                coupling[i, j] += steps[axis, i] * steps[axis, j]
    for _ in range(k):
        wall, overshoot = 0, 0.0
        for i in range(k):
            excess = point[i] - min(max(point[i], low[i]), high[i])
            if abs(excess) > abs(overshoot) and coupling[i, i] > 0:
                wall, overshoot = i, excess
        if overshoot == 0:
            return
        for i in range(k):
            if i != wall:
                share = coupling[i, wall] / coupling[wall, wall]
                point[i] -= share * overshoot
                for j in range(k):
                    if j != wall:
                        coupling[i, j] -= share * coupling[wall, j]
        point[wall] -= overshoot
        for i in range(k):
            coupling[i, wall] = coupling[wall, i] = 0.0
