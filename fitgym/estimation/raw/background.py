"""What a cantilever reads without contact: an offset, a tilt with height, a drift with time, and drag."""

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.estimation.raw.phases import Phases
from fitgym.estimation.raw.signals import block_means, even_starts

_TAIL_BLOCKS = 16
_FEWEST_SAMPLES = 16
_SPEED_WINDOW = 0.2  # Of the ramp's time, to each side.
_ROUGHEST_TAIL = 3.0  # Times the scatter of the approach. Anything rougher is adhesion.
# What is expected before the data speak, as shares of the peak force.
_LEAST_SLOPES = (0.01, 0.02)  # The tilt over the ramp, and the drift over the test.
_LARGEST_UNSEEN_SLOPE = 0.08
_CANCELLED = 1.6
_SEEN_DRAG = 0.1
_UNSEEN_DRAG = 0.02


def baseline_slope(height: Floats, force: Floats) -> tuple[float, float]:
    """The slope of the samples before contact, and its standard error."""
    if len(height) < 4 or np.ptp(height) == 0:
        return 0.0, np.inf
    x = height - height.mean()
    y = force - force.mean()
    slope = x @ y / (x @ x)
    return float(slope), float(np.sqrt(max(float(y @ y - slope * (x @ y)), 0) / (len(x) - 2) / (x @ x)))


def background_terms(time: Floats, height: Floats, slope: float, error: float, ramp: float, has_tail: bool) -> Floats:
    """The offset, tilt and drift (3, blocks), each at the share of the peak force that is to be expected.

    `time` and `height` run from 0 at contact to 1 at the test's end and the ramp's top, which takes the time `ramp`.
    `slope` and its `error` are the baseline's, in those units of height.
    """
    # The slope may be a tilt or a drift, so either may be that large, as far as it is more than noise.
    seen = np.abs(slope) / np.array([1, ramp])
    certain = max(abs(slope) - 2 * error, 0) / np.array([1, ramp])
    tilt, drift = np.hypot(_LEAST_SLOPES, np.minimum(seen, np.maximum(certain, _LARGEST_UNSEEN_SLOPE)))
    # A slope that is there at all may be what a larger tilt and drift leave of each other.
    tilt, drift = np.array([tilt, drift]) * (_CANCELLED if certain[0] > 0 else 1)
    if has_tail:  # The retract measures the drift.
        drift = max(drift, _LARGEST_UNSEEN_SLOPE)
    return np.array([np.ones(len(time)), tilt * height, drift * time])


def drag_term(time: Floats, height: Floats, breaks: list[int], ramp: float) -> Floats:
    """At the share of the peak force that is to be expected.

    `breaks` are the blocks at which the ramp and the test end. The height rises by 1 in `ramp` seconds.
    """
    speed = np.zeros(len(time))
    for piece in map(slice, [0, *breaks], [*breaks, len(time)], strict=True):
        times = time[piece]
        if len(times) > 1:  # Over some time, so that noise in the height hardly shows, but never across a corner.
            ends = np.clip(times + _SPEED_WINDOW * ramp * np.array([[-1], [1]]), times[0], times[-1])
            behind, ahead = np.interp(ends, times, height[piece])
            speed[piece] = (ahead - behind) / (ends[1] - ends[0])
    size = _SEEN_DRAG if breaks[-1] < len(time) else _UNSEEN_DRAG
    return np.asarray(size * speed * ramp)


def _scatter(time: Floats, force: Floats) -> float:
    """The RMS of about 16 block means around their line."""
    starts = even_starts(0, len(time), _FEWEST_SAMPLES)
    x = block_means(time, starts, len(time))
    y = block_means(force, starts, len(time))
    x -= x.mean()
    y -= y.mean()
    return float(np.sqrt(max(float(y @ y - (x @ y) ** 2 / (x @ x)), 0) / len(x)))


def free_tail(time: Floats, height: Floats, force: Floats, free: int, phases: Phases, clearance: float) -> Ints:
    """Blocks at the end of the retract, if it is as smooth as the approach. They show drift and drag.

    The approach is out of contact up to the sample `free`, and the retract must end `clearance` from the sample.
    """
    if free < _FEWEST_SAMPLES or height[-1] > -clearance or phases.end == len(time):
        return np.empty(0, np.int64)
    first = int(np.flatnonzero(height > 0.5 * height[-1])[-1]) + 1
    count = len(time) - first
    if count < _FEWEST_SAMPLES or first < phases.end:
        return np.empty(0, np.int64)
    far = max(int(np.argmax(height > 0.5 * height[0])), _FEWEST_SAMPLES)
    allowed = _ROUGHEST_TAIL * _scatter(time[:far], force[:far]) * max(far / count, 1) ** 0.5
    smooth = _scatter(time[first:], force[first:]) <= allowed + 1e-4 * force.max()
    return even_starts(first, len(time), _TAIL_BLOCKS if smooth else 0)
