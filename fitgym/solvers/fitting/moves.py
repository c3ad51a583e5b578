"""The 2**k sign moves, as steps of 1% or in a whitened frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.common.jit import kernel
from fitgym.common.priors import Prior

PERCENT_STEP = 0.01
GROWTH, SHRINKAGE = 1.3, 0.5
LONGEST_MOVE = 0.3  # Along one whitened axis, in log parameters.
# A bent move of length d still leaves the valley by about d**3, so short strides need a tighter cap.
_BEND_ALLOWANCE = 5.0
_BEND_PROBE = 1e-3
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
    bend: Floats
    """The valley along the last axis is curved: a move of length d follows it by adding `d**2 * bend`, (N, k)."""

    @classmethod
    def at(cls, prior: Prior, params: Floats, here: Floats, codes: Callable[[Floats], Floats]) -> "Frame":
        """The frames at `params` (N, k), whose curves have the codes `here`."""
        jacobian = _jacobian(prior, params, codes)
        directions, gains, effects = np.linalg.svd(jacobian, full_matrices=False)
        axes = directions.transpose(0, 2, 1)
        # The SVD's signs are arbitrary, but an action must mean the same to the env and to an agent.
        sides = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=2)[..., None], axis=2))
        axes, effects = np.ascontiguousarray(axes * sides), effects * sides

        probe, inside = _probe_along(prior, params, axes[:, -1])
        curvature = (codes(probe) - here - np.vecmat(np.log(probe / params), jacobian)) / _BEND_PROBE**2
        drift = np.matvec(effects[:, :-1], curvature) / np.maximum(gains[:, :-1], 1e-300)
        return cls(jacobian, axes, gains, -np.vecmat(drift, axes[:, :-1]) * inside[:, None])

    def move(self, prior: Prior, params: Floats, strides: Floats, signs: Floats) -> Floats:
        """Where `signs` (N, A, k) lead from `params` (N, M, k), as (N, M, A, k).

        Each axis changes the curve by `strides` (N, M), unless that would take too long a move.
        """
        low, high = np.log(prior.low), np.log(prior.high)
        return prior.clip(
            np.exp(_whitened_moves(np.log(params), strides, signs, self.axes, self.gains, self.bend, low, high))
        )

    def longest_stride(self) -> Floats:
        """The stride (N,) past which every axis is capped."""
        return LONGEST_MOVE * self.gains[:, 0]


def _jacobian(prior: Prior, params: Floats, codes: Callable[[Floats], Floats]) -> Floats:
    identity = np.eye(len(prior))
    probes = prior.clip(params[:, None, None] * np.exp(_PROBE * np.stack([identity, -identity])))
    widths = np.log(np.diagonal(probes[:, 0] / probes[:, 1], axis1=1, axis2=2))
    ends = codes(probes)
    jacobian: Floats = (ends[:, 0] - ends[:, 1]) / widths[..., None]
    return jacobian


def _probe_along(prior: Prior, params: Floats, direction: Floats) -> tuple[Floats, Bools]:
    """A point a little way along or against `direction`, and whether either lies inside the prior."""
    ahead, behind = params * np.exp(_BEND_PROBE * direction), params * np.exp(-_BEND_PROBE * direction)
    probe = np.where((ahead == prior.clip(ahead)).all(axis=1, keepdims=True), ahead, behind)
    clipped = prior.clip(probe)
    return clipped, (probe == clipped).all(axis=1)


@kernel
def _whitened_moves(
    origins: Floats,
    strides: Floats,
    signs: Floats,
    axes: Floats,
    gains: Floats,
    bend: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    searches, starts, k = origins.shape
    ends = np.empty((searches, starts, signs.shape[1], k))
    steps, coupling = np.empty((k, k)), np.empty((k, k))
    for n in range(searches):
        for m in range(starts):
            longest = min(LONGEST_MOVE, _BEND_ALLOWANCE * np.cbrt(strides[n, m] / gains[n, 0]))
            length = 0.0  # After this loop, that of the last axis.
            for axis in range(k):
                length = strides[n, m] / max(gains[n, axis], strides[n, m] / longest)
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
