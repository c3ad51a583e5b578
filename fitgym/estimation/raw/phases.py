"""What kind of test a raw curve is, and where its parts begin and end."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from fitgym.common.arrays import Floats

HOLDS = ("relaxation", "creep")
_SHORTEST_HOLD = 0.6  # Of the ramp's time. A rounded turn takes up to about half.
# Shares of the greatest height from contact, or of the peak force.
_TOP = 0.95
_FULL_HEIGHT = 0.995
_WITHDRAWN = 0.85
_EARLY_RETREAT = 0.15  # Before the last time at the top, this much makes a test cyclic.
_RELOADING = 0.3  # And so does this much after it.
_AT_REST = 0.02
_MOST_ADHESION = 0.3
_CLEAR_ADHESION = 3.0  # Standard deviations of the noise.
_SMOOTHED_NOISE = 0.006


@dataclass(frozen=True)
class Phases:
    """Samples at which the contact begins, the ramp ends, and the part that is fitted ends."""

    kind: str
    touch: int
    top: int
    end: int


def find_phases(time: Floats, height: Floats, force: Floats, exponent: float, noise: float) -> Phases:
    """`height` and `force` count from contact and the baseline. `noise` is the larger of theirs, over their peaks."""
    halfway = int(np.argmax(height > 0.5 * height.max()))
    touch = int(np.flatnonzero(height[: halfway + 1] <= 0).max(initial=0))
    for_noise = min(int((noise / _SMOOTHED_NOISE) ** 2) // 2, (halfway - touch) // 5 if halfway else len(time) // 50)
    width = 1 + 2 * max(min((halfway - touch) // 30, 100), for_noise)
    height = uniform_filter1d(height, width)
    force = uniform_filter1d(force, width)
    peak = height.max()
    release = int(np.flatnonzero(height >= _TOP * peak)[-1])
    loaded = force[touch : release + 1]
    top = min(touch + int(np.argmax(loaded >= _TOP * loaded.max())), int(np.argmax(height >= _FULL_HEIGHT * peak)))
    before = height[halfway : max(release, halfway) + 1]
    after = height[release:]
    retreats = (np.maximum.accumulate(before) - before).max() > _EARLY_RETREAT * peak
    if retreats or (after - np.minimum.accumulate(after)).max() > _RELOADING * peak:
        return Phases("cyclic", touch, top, int(np.flatnonzero(np.abs(height) > _AT_REST * peak)[-1]) + 1)
    withdraws = after.min() < _WITHDRAWN * peak
    if time[release] - time[top] > _SHORTEST_HOLD * (time[top] - time[touch]):
        end = len(time)
        if withdraws:  # Step back over the start of the retreat, and as far again.
            end = max(release - int(np.argmax(after < _WITHDRAWN * peak)) - width, (top + release) // 2 + 1)
        early = min(top + (top - touch) // 8 + 1, end - 1)
        late = slice(end - (end - early) // 10 - 1, end)
        relaxed = abs(force[late].mean() / force[early] - 1)
        crept = exponent * abs(height[late].mean() / height[early : early + width].mean() - 1)
        kind, drive = ("relaxation", height) if relaxed >= crept else ("creep", force)
        return Phases(kind, touch, _corner(time, drive, touch, top, end), end)
    if not withdraws:
        return Phases("load", touch, top, len(time))
    # The model has no adhesion on the retract, so the test ends where the force falls to what adhesion can pull.
    adhesion = np.clip(-force[release:].min() - _CLEAR_ADHESION * noise * force.max(), 0, _MOST_ADHESION * force.max())
    free = np.flatnonzero((force[release:] <= adhesion) | (after <= 0))
    end = release + int(free[0]) + 1 if free.size else len(time)
    return Phases("load-unload", touch, int(height[: release + 1].argmax()), end)


def _corner(time: Floats, drive: Floats, touch: int, near: int, end: int) -> int:
    """Where the ramp meets the hold: the sample furthest above a chord across the corner."""
    first = (touch + near) // 2
    last = min(int(np.searchsorted(time, 2 * time[near] - time[first])), end - 1)
    if last - first < 3:
        return near
    chord = (drive[last] - drive[first]) * (time[first : last + 1] - time[first]) / (time[last] - time[first])
    return first + int(np.argmax(drive[first : last + 1] - chord))
