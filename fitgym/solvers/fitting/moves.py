"""The 2**k sign moves, as steps of 1% or in a whitened frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel
from fitgym.common.priors import Prior

PERCENT_STEP = 0.01
GROWTH, SHRINKAGE = 1.3, 0.5
LONGEST_MOVE = 0.3  # Along one whitened axis, in log parameters.
_PROBE = 1e-5  # The half width of central differences, in log parameters.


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
    gains: Floats
    """How much the curve changes along each axis, (N, k)."""

    @classmethod
    def at(cls, prior: Prior, params: Floats, codes: Callable[[Floats], Floats]) -> "Frame":
        k = len(prior)
        probes = prior.clip(params[:, None, None] * np.exp(_PROBE * np.stack([np.eye(k), -np.eye(k)])))
        widths = np.log(np.diagonal(probes[:, 0] / probes[:, 1], axis1=1, axis2=2))
        ends = codes(probes)
        jacobian = (ends[:, 0] - ends[:, 1]) / widths[..., None]
        directions, gains, _ = np.linalg.svd(jacobian, full_matrices=False)
        axes = directions.transpose(0, 2, 1)
        # The SVD's signs are arbitrary, but an action must mean the same to the env and to an agent.
        leading = np.take_along_axis(axes, np.abs(axes).argmax(axis=2)[..., None], axis=2)
        return cls(jacobian, np.ascontiguousarray(axes * np.sign(leading)), gains)

    def move(self, prior: Prior, params: Floats, strides: Floats, signs: Floats) -> Floats:
        """Where `signs` (N, A, k) lead from `params` (N, M, k), as (N, M, A, k).

        Each axis changes the curve by `strides` (N, M), unless that would take too long a move.
        """
        low, high = np.log(prior.low), np.log(prior.high)
        return prior.clip(np.exp(_whitened_moves(np.log(params), strides, signs, self.axes, self.gains, low, high)))

    def longest_stride(self) -> Floats:
        """The stride (N,) past which every axis is capped."""
        return LONGEST_MOVE * self.gains[:, 0]


@kernel
def _whitened_moves(
    origins: Floats, strides: Floats, signs: Floats, axes: Floats, gains: Floats, low: Floats, high: Floats
) -> Floats:
    searches, starts, k = origins.shape
    ends = np.empty((searches, starts, signs.shape[1], k))
    steps, coupling = np.empty((k, k)), np.empty((k, k))
    for n in range(searches):
        for m in range(starts):
            for axis in range(k):
                length = strides[n, m] / max(gains[n, axis], strides[n, m] / LONGEST_MOVE)
                for i in range(k):
                    steps[axis, i] = length * axes[n, axis, i]
            for action in range(signs.shape[1]):
                outside = False
                for i in range(k):
                    end = origins[n, m, i]
                    for axis in range(k):
                        end += signs[n, action, axis] * steps[axis, i]
                    ends[n, m, action, i] = end
                    outside |= end < low[i] or end > high[i]
                if outside:
                    _slide_inside(ends[n, m, action], steps, low, high, coupling)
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
