"""What single samples show: their noise, and ringing."""

import math

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel

_MOST_TRIPLES = 1000
_MEDIAN_OF_NORMAL = 0.6745  # Of its absolute value.
_OUTLIER = 3.5  # Standard deviations.
_GROUP = 8  # Samples.
_FEWEST_GROUPS = 40
_FILTERED = (1.4, 12.0)  # Ratios of the two noise levels. A higher one is the signal's own curvature.
_SHARED_CORRELATION = -0.5
_ROUGH_NOISE = -0.4  # Neighbouring departures correlate at -2/3 for white noise, and at 1 for a smooth signal.
_SHALLOWEST_VALLEY = 0.02  # Of the signal's mean size.
_CLEAR_VALLEY = 9.0  # Standard deviations of the noise.


@kernel
def departures(time: Floats, values: Floats, places: Ints) -> Floats:
    """How far the samples at `places` lie from the line through their neighbours, scaled to one sample's noise."""
    result = np.empty(len(places))
    for n, i in enumerate(places):
        later = (time[i] - time[i - 1]) / (time[i + 1] - time[i - 1])
        line = values[i - 1] + later * (values[i + 1] - values[i - 1])
        result[n] = (values[i] - line) / math.sqrt(1 + later**2 + (1 - later) ** 2)
    return result


def white_noise(time: Floats, values: Floats) -> float:
    """The standard deviation of single samples, which a smooth signal and a few corners hardly move."""
    if len(time) < 3:
        return 0.0
    sizes = np.abs(departures(time, values, np.arange(1, len(time) - 1, 1 + len(time) // _MOST_TRIPLES)))
    typical = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] / _MEDIAN_OF_NORMAL
    usual = sizes[sizes <= _OUTLIER * typical]
    return float(np.sqrt(usual @ usual / len(usual)))


def height_noise(time: Floats, height: Floats) -> float:
    """The white noise that would move block means as much. A sensor's filter hides noise from single samples.

    A force needs no such care, since its residuals show all of its noise.
    """
    single = white_noise(time, height)
    starts = np.arange(0, len(time) - _GROUP + 1, _GROUP)
    if len(starts) < _FEWEST_GROUPS:
        return single
    stop = starts[-1] + _GROUP
    grouped = math.sqrt(_GROUP) * white_noise(
        block_means(time - time[0], starts, stop), block_means(height, starts, stop)
    )
    return grouped if _FILTERED[0] * single < grouped < _FILTERED[1] * single else single


def shared_compliance(time: Floats, depth: Floats, force: Floats) -> float:
    """In m/N. A depth that was computed as `height - force / k` holds the force's noise, which then gives 1 / k."""
    places = np.arange(1, min(len(time) - 1, _MOST_TRIPLES))
    of_depth = departures(time, depth, places)
    of_force = departures(time, force, places)
    usual = np.abs(of_force) <= _OUTLIER * np.median(np.abs(of_force)) / _MEDIAN_OF_NORMAL
    of_depth = of_depth[usual]
    of_force = of_force[usual]
    force_ss = of_force @ of_force
    is_noise = len(of_force) > 50 and of_force[1:] @ of_force[:-1] < _ROUGH_NOISE * force_ss
    if is_noise and of_depth @ of_force < _SHARED_CORRELATION * np.sqrt(force_ss * (of_depth @ of_depth)):
        return float(-(of_depth @ of_force) / force_ss)
    return 0.0


def ringing(time: Floats, values: Floats, noise: float) -> Floats:
    """The size of start-up oscillations at each sample of a ramp and hold, or 0.

    Neither relaxation nor creep has a valley, so one that is deeper than those of the second half is ringing.
    """
    rim = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
    valleys = rim - values
    usual = max(
        _CLEAR_VALLEY * noise, _SHALLOWEST_VALLEY * np.abs(values).mean(), 2 * valleys[len(values) // 2 :].max()
    )
    deep = valleys > usual
    if np.count_nonzero(deep[1:] & ~deep[:-1]) < 2:
        return np.zeros(len(values))
    envelope = np.maximum.accumulate(np.where(valleys > usual / 2, valleys, 0)[::-1])[::-1]
    # It goes on dying away after the last valley that shows.
    first = int(valleys.argmax())
    last = int(np.flatnonzero(envelope)[-1])
    rate = max(np.log(envelope[first] / envelope[last]), 1) / max(time[last] - time[first], time[1] - time[0])
    envelope[last:] = envelope[last] * np.exp(-rate / 2 * (time[last:] - time[last]))
    return np.asarray(envelope)


def block_means(values: Floats, starts: Ints, stop: int) -> Floats:
    """Along the last axis, from each of `starts` to the next, and from the last to `stop`."""
    return np.add.reduceat(values[..., :stop], starts, axis=-1) / block_sizes(starts, stop)


def block_sizes(starts: Ints, stop: int) -> Ints:
    sizes = stop - starts
    sizes[:-1] -= sizes[1:]
    return sizes


def even_starts(start: int, stop: int, blocks: int) -> Ints:
    blocks = min(blocks, stop - start)
    return start + np.arange(max(blocks, 0)) * (stop - start) // max(blocks, 1)
