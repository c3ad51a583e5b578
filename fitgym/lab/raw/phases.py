"""A first reading of a raw curve: where contact is, what kind of test follows, and where it ends."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from fitgym.common.arrays import Floats, Ints

_CANDIDATES, _BINS = 48, 160
_LEAST_RISE = 5.0  # Of the noise in one sample.
_SHORTEST_HOLD = 0.6  # Of the ramp's time. A rounded turn takes up to about half.
_TOP = 0.95
_STEEPEST_TILT = 0.15  # Of the mean slope in contact.


@dataclass(frozen=True)
class Contact:
    """A first estimate, as if the sample were elastic."""

    surface: float
    """The tip's position."""
    baseline_share: float
    """Of the tip's travel."""
    line: tuple[float, float]
    """The force before contact at position 0, and its slope."""


@dataclass(frozen=True)
class Phases:
    """Samples at which the contact begins, the load reaches its top, and the part that is fitted ends."""

    kind: str
    touch: int
    top: int
    end: int


def white_noise(values: Floats) -> float:
    """The standard deviation of single samples, from second differences, which a smooth signal hardly moves."""
    bends = np.abs(np.diff(values[:2000], 2))
    return float(np.partition(bends, len(bends) // 2)[len(bends) // 2]) / 0.6745 / 6**0.5


def block_means(values: Floats, starts: Ints, stop: int) -> Floats:
    """Along the last axis, from each of `starts` to the next, and from the last to `stop`."""
    return np.add.reduceat(values[..., :stop], starts, axis=-1) / np.diff(starts, append=stop)


def even_starts(start: int, stop: int, blocks: int) -> Ints:
    blocks = min(blocks, stop - start)
    return start + np.arange(max(blocks, 0)) * (stop - start) // max(blocks, 1)


def find_contact(tip: Floats, force: Floats, exponent: float, noise: float) -> Contact | None:
    """None if the force never rises clear of its baseline."""
    reached = np.maximum.accumulate(tip[: int(tip.argmax()) + 1])
    # The tip may creep on while the force relaxes, so the approach ends at the force's peak.
    late = int(np.searchsorted(reached, 0.3 * reached[0] + 0.7 * reached[-1] - 1e-9 * abs(reached[-1])))
    reached = reached[: late + int(force[late : len(reached)].argmax()) + 1]
    if len(reached) < 6 or reached[-1] - reached[0] <= 10 * white_noise(tip):
        return None
    # A first pass finds the bend, and a second looks closely, since a baseline can be many times the depth.
    x, y = _binned(reached, force, reached[0])
    knee = int(np.argmax(y[0] + (y[-1] - y[0]) * (x - x[0]) / (x[-1] - x[0]) - y))
    if knee > 0.6 * len(x):
        x, y = _binned(reached, force, max(x[knee] - 6 * (reached[-1] - x[knee]), reached[0]))
    rising = int(np.argmax(y - y[0] >= 0.9 * (y.max() - y[0]))) + 1 if y.max() > y[0] else len(x)
    x, y = x[: max(rising, 6)], y[: max(rising, 6)]
    span = x[-1] - x[0]
    unit = (x - x[0]) / span
    surfaces = np.arange(_CANDIDATES) / _CANDIDATES * unit[max(len(x) - 3, 0)]
    depths = np.maximum(unit - surfaces[:, None], 0)
    loads = depths * np.sqrt(depths) if exponent == 1.5 else depths**exponent
    design = np.stack([np.ones_like(loads), np.broadcast_to(unit, loads.shape), loads], axis=1)
    gram = design @ design.transpose(0, 2, 1)
    gram[:, 1, 1] += 1e-9
    pulls = design @ (y - y[0])
    weights = np.linalg.solve(gram, pulls[..., None])[..., 0]
    # A tilt that is steep, or that only a short baseline shows, is the start of the rise itself.
    steep = np.abs(weights[:, 1]) * (1 - surfaces) > _STEEPEST_TILT * weights[:, 2] * loads[:, -1]
    gram[:, 1, 1] += 1e9 * (steep | (surfaces < 0.2))
    weights = np.linalg.solve(gram, pulls[..., None])[..., 0]
    best = int(np.argmax(np.where(weights[:, 2] > 0, np.vecdot(weights, pulls), -np.inf)))
    offset, slope = y[0] + weights[best, 0], weights[best, 1] / span
    surface, line = x[0] + span * surfaces[best], (float(offset - slope * x[0]), float(slope))
    rise = uniform_filter1d((force - line[0] - slope * tip)[: len(reached)], 3)[reached > surface].max(initial=0)
    if weights[best, 2] * loads[best, -1] <= _LEAST_RISE * noise * 0.8 or rise <= _LEAST_RISE * noise:
        return None
    return Contact(float(surface), float((surface - reached[0]) / (reached[-1] - reached[0])), line)


def _binned(reached: Floats, force: Floats, start: float) -> tuple[Floats, Floats]:
    starts = np.unique(np.searchsorted(reached, np.linspace(start, reached[-1], _BINS, endpoint=False)))
    return block_means(reached, starts, len(reached)), block_means(force, starts, len(reached))


def find_phases(time: Floats, depth: Floats, drive: Floats, force: Floats, exponent: float) -> Phases:
    """`depth` and `force` count from the surface and the baseline. `drive` is the position that the instrument sets."""
    deepest = int(depth.argmax())
    touch = int(np.flatnonzero(depth[: int(np.argmax(depth > 0.5 * depth[deepest])) + 1] <= 0).max(initial=0))
    width = 1 + 2 * min((int(np.argmax(depth > 0.5 * depth[deepest])) - touch) // 30, 100)
    depth, force = uniform_filter1d(depth, width), uniform_filter1d(force, width)
    peak = depth.max()
    release = int(np.flatnonzero(depth >= _TOP * peak)[-1])
    top = touch + int(np.argmax(force[touch : release + 1] >= _TOP * force[touch : release + 1].max()))
    top = min(top, int(np.argmax(depth >= 0.995 * peak)))
    withdraws = depth[release:].min() < 0.85 * peak
    first = int(np.argmax(depth > 0.5 * peak))
    if (np.maximum.accumulate(depth[first:]) - depth[first:])[: release + 1 - first].max() > 0.15 * peak or (
        depth[release:] - np.minimum.accumulate(depth[release:])
    ).max() > 0.3 * peak:
        return Phases("cyclic", touch, top, int(np.flatnonzero(np.abs(depth) > 0.02 * peak)[-1]) + 1)
    if time[release] - time[top] > _SHORTEST_HOLD * (time[top] - time[touch]):
        end = len(time)
        if withdraws:  # Step back over the start of the retreat, and as far again.
            lower = release + int(np.argmax(depth[release:] < 0.85 * peak))
            end = max(release - (lower - release) - width, (top + release) // 2 + 1)
        early = min(top + (top - touch) // 8 + 1, end - 1)
        late = slice(end - (end - early) // 10 - 1, end)
        relaxed = abs(force[late].mean() / force[early] - 1)
        crept = exponent * abs(drive[late].mean() / drive[early : early + width].mean() - 1)
        return Phases("relaxation" if relaxed >= crept else "creep", touch, top, end)
    if not withdraws:
        return Phases("load", touch, top, len(time))
    # Past the point at which the force crosses its baseline, adhesion pulls, and the model has none.
    free = np.flatnonzero((force[release:] <= 0) | (depth[release:] <= 0))
    return Phases(
        "load-unload", touch, int(drive[: release + 1].argmax()), release + int(free[0]) + 1 if free.size else len(time)
    )
