"""What a cantilever reads without contact: an offset, a tilt with height, a drift with time, and drag."""

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.lab.raw.phases import Phases, block_means, even_starts

_TAIL = 20  # Blocks.
_ROUGHEST_TAIL = 3.0  # Times the scatter of the approach. Anything rougher is adhesion.
# What is expected before the data speak, as shares of the peak force.
_SLOPE, _DRAG, _UNSEEN_DRAG = 0.003, 0.1, 0.005


def background_columns(time: Floats, height: Floats, breaks: list[int], slope: float, ramp: float) -> Floats:
    """The four (4, blocks), each at the share of the peak force that is to be expected. Drag is the last.

    `time` and `height` run from 0 at contact to 1 at the test's end and the ramp's top, which takes the time `ramp`.
    `breaks` are the blocks at which the ramp and the test end. `slope` is the baseline's, in those units of height.
    """
    speed = np.concatenate([_speeds(*piece) for piece in np.split(np.array([time, height]), breaks, axis=1)])
    fastest = np.sort(np.abs(speed))[-len(speed) // 12] + 1e-300
    # The baseline's slope may be a tilt or a drift, so either may be that large.
    tilt, drift = np.hypot(_SLOPE, [slope, slope / ramp])
    drag = _DRAG if breaks[-1] < len(time) else _UNSEEN_DRAG
    return np.array([np.ones(len(time)), tilt * height, drift * time, drag * speed / fastest])


def _speeds(time: Floats, height: Floats) -> Floats:
    behind, ahead = np.maximum(np.arange(len(time)) - 1, 0), np.minimum(np.arange(len(time)) + 1, len(time) - 1)
    return (height[ahead] - height[behind]) / (time[ahead] - time[behind] + 1e-300)


def _scatter(time: Floats, force: Floats) -> float:
    """The RMS of about 16 block means around their line."""
    x, y = block_means(np.array([time, force]), even_starts(0, len(time), 16), len(time))
    x, y = x - x.mean(), y - y.mean()
    return float(np.sqrt(max(y @ y - (x @ y) ** 2 / (x @ x), 0) / len(x)))


def free_tail(signals: Floats, near: int, phases: Phases, clearance: float) -> Ints:
    """Blocks at the end of the retract, if it is as smooth as the approach. They show drift and drag.

    `signals` holds time, height, depth and force. The approach is out of contact up to the sample `near`.
    """
    time, _, depth, force = signals
    if near < 16 or depth[-1] > -clearance or phases.end == len(time):
        return np.empty(0, np.int64)
    first = int(np.flatnonzero(depth > 0.5 * depth[-1])[-1]) + 1
    count = len(time) - first
    if count < 16 or first < phases.end:
        return np.empty(0, np.int64)
    far = max(int(np.argmax(depth > 0.5 * depth[0])), 16)
    allowed = _ROUGHEST_TAIL * _scatter(time[:far], force[:far]) * max(far / count, 1) ** 0.5
    smooth = _scatter(time[first:], force[first:]) <= allowed + 1e-4 * force.max()
    return even_starts(first, len(time), _TAIL * smooth)
