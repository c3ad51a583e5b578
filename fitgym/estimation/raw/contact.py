"""A first estimate of the contact point, and any pull at contact."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from fitgym.common.arrays import Floats
from fitgym.estimation.raw.signals import block_means, block_sizes, even_starts

_CANDIDATES = 40
_BINS = 100
_LEAST_RISE = 5.0  # Of the noise in one sample.
_STEEPEST_TILT = 0.15  # Of the mean slope in contact.
_SHORTEST_TILTED_BASELINE = 0.2  # Of the travel. A shorter one cannot tell a tilt from the start of the rise.
_FITTED_RISE = 0.9  # Of the peak. Above it a hold may have begun.
_FALL_BINS = 200
_DIP_BINS = 96
_DIP_WINDOW = (-2.0, 0.3)  # In travels from the first estimate of contact.
_EARLIEST_DIP = -0.9
# In bins: how long a dip lasts, and how long a gradual fall before it takes.
_DIP_LENGTHS = np.array([1, 2, 4, 8, 4, 4])[:, None]
_DIP_DELAYS = np.array([0, 0, 0, 0, 4, 10])[:, None]
_CLEAR_DIP = 3.8  # Standard deviations, for about 1% of false alarms over all places and lengths.
_SHALLOWEST_DIP = 2e-3  # Of the peak force.
_FALL_WIDTHS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35])  # In travels.
_FALL_REACH = 0.12  # Travels between the force's lowest point and the end of its fall.


@dataclass(frozen=True)
class FirstContact:
    """As if the sample were elastic."""

    height: float
    baseline_share: float
    """Of the whole approach."""


@dataclass(frozen=True)
class Snap:
    """Where the force falls below its baseline, as adhesion pulls the probe in."""

    sample: float
    """The middle of the fall."""
    width: float
    """In samples."""
    force: float


def find_contact(
    height: Floats, force: Floats, exponent: float, compliance: float, force_noise: float, height_noise: float
) -> FirstContact | None:
    """None if the force never rises clear of its baseline. `exponent` is about that of the probe's law."""
    reached = np.maximum.accumulate(height[: int(height.argmax()) + 1])
    # The height may creep on while the force relaxes, so the approach ends at the force's peak.
    late = int(np.searchsorted(reached, 0.3 * reached[0] + 0.7 * reached[-1] - 1e-9 * abs(reached[-1])))
    reached = reached[: late + int(force[late : len(reached)].argmax()) + 1]
    if len(reached) < 6 or reached[-1] - reached[0] <= 10 * height_noise:
        return None
    # A first pass finds the bend, and a second looks closely, since a baseline can be many times the depth.
    x, y = _binned(reached, force, reached[0])
    knee = int(np.argmax(y[0] + (y[-1] - y[0]) * (x - x[0]) / (x[-1] - x[0]) - y))
    bent_share = min(compliance * max(y.max() - y[knee], 0) / max(x[-1] - x[knee], 1e-300), 1)
    if knee > 0.6 * len(x):
        x, y = _binned(reached, force, max(x[knee] - 6 * (reached[-1] - x[knee]), reached[0]))
    rising = int(np.argmax(y - y[0] >= _FITTED_RISE * (y.max() - y[0]))) + 1 if y.max() > y[0] else len(x)
    x = x[: max(rising, 6)]
    y = y[: max(rising, 6)]
    span = x[-1] - x[0]
    # Behind a soft cantilever the force is nearly linear in the height.
    place, offset, slope, top = _best_onset((x - x[0]) / span, y - y[0], 1 / (bent_share + (1 - bent_share) / exponent))
    contact = x[0] + span * place
    above = force[: len(reached)] - y[0] - offset - slope * (reached - x[0]) / span
    rise = uniform_filter1d(above[reached > contact], 3).max(initial=0)
    if top <= 0.8 * _LEAST_RISE * force_noise or rise <= _LEAST_RISE * force_noise:
        return None
    return FirstContact(float(contact), float((contact - reached[0]) / (reached[-1] - reached[0])))


def _binned(reached: Floats, force: Floats, start: float) -> tuple[Floats, Floats]:
    starts = np.searchsorted(reached, start + (reached[-1] - start) / _BINS * np.arange(_BINS))
    starts = starts[np.append(True, starts[1:] > starts[:-1])]
    return block_means(reached, starts, len(reached)), block_means(force, starts, len(reached))


def _best_onset(x: Floats, y: Floats, exponent: float) -> tuple[float, float, float, float]:
    """For a line plus a power that sets in between x = 0 and 1: the onset, the offset, the slope and the rise."""
    onsets = np.arange(_CANDIDATES) / _CANDIDATES * x[max(len(x) - 3, 0)]
    loads = np.maximum(x - onsets[:, None], 0) ** exponent
    design = np.empty((_CANDIDATES, 3, len(x)))
    design[:, 0] = 1
    design[:, 1] = x
    design[:, 2] = loads
    gram = np.vecdot(design[:, :, None], design[:, None])
    gram[:, 1, 1] += 1e-9
    overlaps = np.vecdot(design, y)
    sizes = np.linalg.solve(gram, overlaps[..., None])[..., 0]
    steep = np.abs(sizes[:, 1]) * (1 - onsets) > _STEEPEST_TILT * sizes[:, 2] * loads[:, -1]
    gram[:, 1, 1] += 1e9 * (steep | (onsets < _SHORTEST_TILTED_BASELINE))
    sizes = np.linalg.solve(gram, overlaps[..., None])[..., 0]
    best = int(np.argmax(np.where(sizes[:, 2] > 0, np.vecdot(sizes, overlaps), -np.inf)))
    return onsets[best], sizes[best, 0], sizes[best, 1], sizes[best, 2] * loads[best, -1]


def find_snap(force: Floats, touch: int, top: int, noise: float) -> Snap | None:
    """A dip below the line of the baseline before it. `touch` and `top` are the samples at the ends of the ramp."""
    ramp = top - touch
    first = max(touch + int(_DIP_WINDOW[0] * ramp), 0)
    stop = touch + int(_DIP_WINDOW[1] * ramp)
    starts = even_starts(first, stop, _DIP_BINS)
    if len(starts) < 12:
        return None
    means = block_means(force, starts, stop)
    size = (stop - first) / len(starts)
    # The line through the bins before each one, and their scatter about it, which a ripple raises.
    n = np.arange(1.0, len(means) + 1)
    sums = np.cumsum(means)
    centre = (n - 1) / 2
    spread = np.maximum(n * (n * n - 1) / 12, 1e-9)
    slope = (np.cumsum((n - 1) * means) - centre * sums) / spread
    scatter = np.maximum(np.cumsum(means**2) - sums**2 / n - slope**2 * spread, 0) / np.maximum(n - 2, 1)
    white = noise**2 / size
    slow = np.maximum(scatter - white * (1 + 2 * np.sqrt(2 / n)), 0)
    last = np.flatnonzero((n >= 4) & (starts + size >= touch + _EARLIEST_DIP * ramp))
    begins = np.minimum(last + _DIP_DELAYS, len(means) - 1)
    ends = np.minimum(begins + _DIP_LENGTHS, len(means) - 1)
    length = np.maximum(ends - begins, 1)
    distance = begins + (length + 1) / 2 - centre[last]
    dips = sums[last] / n[last] + slope[last] * distance - (sums[ends] - sums[begins]) / length
    extrapolation = 1 / n[last] + distance**2 / spread[last]
    variance = white * (1 / length + extrapolation) + slow[last] * (1 + n[last] * extrapolation) + 1e-300
    clearness = np.where(ends > begins, dips / np.sqrt(variance), 0)
    row, column = np.unravel_index(clearness.argmax(), clearness.shape)
    if clearness[row, column] < _CLEAR_DIP or dips[row, column] < _SHALLOWEST_DIP * np.ptp(force[first : top + 1]):
        return None
    after = last[column] + 1
    lowest = after + int(np.argmin((means - slope[last[column]] * n)[after:]))
    return _fall_near(force, int(starts[lowest]), ramp)


def _fall_near(force: Floats, lowest: int, ramp: int) -> Snap | None:
    """The best of a level, a fall and a rise from it, over the fall's place and width."""
    first = max(lowest - int(0.7 * ramp) - 4, 0)
    stop = min(lowest + ramp // 4 + 4, len(force))
    starts = even_starts(first, stop, _FALL_BINS)
    x = starts + (block_sizes(starts, stop) - 1) / 2
    y = block_means(force, starts, stop)
    near = starts[(np.abs(starts - lowest) <= _FALL_REACH * ramp + 2) & (starts > first) & (starts < starts[-2])]
    if near.size == 0:
        return None
    ends, widths = (grid.ravel() for grid in np.meshgrid(near, np.maximum(_FALL_WIDTHS * ramp, 1)))
    middles = ends - widths / 2
    after = np.maximum(x - ends[:, None] + 0.5, 0) / ramp
    fallen = np.clip((x - middles[:, None]) / widths[:, None] + 0.5, 0, 1)
    design = np.stack([np.ones_like(after), -fallen, after, after**2], axis=1)
    overlaps = design @ (y - y[0])
    sizes = np.linalg.solve(design @ design.mT + 1e-9 * np.eye(4), overlaps[..., None])[..., 0]
    explained = np.vecdot(sizes, overlaps)
    left = np.maximum((y - y[0]) @ (y - y[0]) - explained, 1e-300)
    # A wide fall must be clearly better, since noise alone can favour it.
    best = int(np.argmin(len(y) * np.log(left) + 4 * (widths > 1)))
    return Snap(float(middles[best]), float(widths[best]), float(sizes[best, 1])) if sizes[best, 1] > 0 else None
