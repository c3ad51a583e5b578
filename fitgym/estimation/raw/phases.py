"""What kind of test a raw curve is, and where its parts begin and end."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.estimation.raw.steps import step_onsets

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
_WIDEST_SMOOTHING = 100  # Samples to each side, unless the noise needs more.
_FEWEST_IN_A_STEP = 8  # Samples.
# Each of these is one part in so many.
_USUAL_SMOOTHING = 30  # Of the ramp's first half, to each side.
_NOISY_SMOOTHING = 5  # The same, at most.
_SMOOTHING_WITHOUT_A_RAMP = 50  # Of the whole record.
_SETTLING = 8  # Of the ramp, after which a hold has begun.
_END_OF_HOLD = 10  # Of the hold.


@dataclass(frozen=True)
class Phases:
    """Samples at which the contact begins, the (first) ramp ends, and the part that is fitted ends."""

    kind: str
    touch: int
    top: int
    end: int
    steps: tuple[Phases, ...] = ()
    """Each ramp with its hold, in a test of the kind "steps"."""

    @property
    def holds(self) -> tuple[Phases, ...]:
        return self.steps or ((self,) if self.kind in HOLDS else ())


def find_phases(time: Floats, height: Floats, force: Floats, probe: kvfd.Probe, noise: float) -> Phases:
    """`height` and `force` count from contact and the baseline. `noise` is the larger of theirs, over their peaks."""
    halfway = int(np.argmax(height > 0.5 * height.max()))
    touch = int(np.flatnonzero(height[: halfway + 1] <= 0).max(initial=0))
    width = _smoothing_width(halfway - touch, noise, None if halfway else len(time))
    smooth_height = uniform_filter1d(height, width)
    smooth_force = uniform_filter1d(force, width)
    phases = _one_load(time, smooth_height, smooth_force, probe.exponent, noise, touch, width)
    if phases.kind == "cyclic":
        return phases
    end = len(time) if probe.bonded else phases.end  # A plate pulls as the model says.
    for smooth, drive, kind in ((smooth_height, height, "relaxation"), (smooth_force, force, "creep")):
        onsets = step_onsets(time[touch:end], smooth[touch:end], may_fall=probe.bonded)
        edges = [touch, *(touch + onset for onset in onsets), end]
        if onsets and min(np.diff(edges)) >= _FEWEST_IN_A_STEP and _kind_of_hold(height, force, probe, edges) == kind:
            steps = tuple(_step(time, drive, smooth, kind, first, stop) for first, stop in pairwise(edges))
            return Phases("steps", touch, steps[0].top, end, steps)
    return replace(phases, end=end) if phases.kind == "load-unload" else phases


def _smoothing_width(rising: int, noise: float, samples_without_a_ramp: int | None) -> int:
    """An odd number of samples: enough to quieten the noise, and few beside the `rising` half of the ramp."""
    for_noise = int((noise / _SMOOTHED_NOISE) ** 2) // 2
    most = rising // _NOISY_SMOOTHING
    if samples_without_a_ramp is not None:
        most = samples_without_a_ramp // _SMOOTHING_WITHOUT_A_RAMP
    return 1 + 2 * max(min(rising // _USUAL_SMOOTHING, _WIDEST_SMOOTHING), min(for_noise, most))


def _one_load(
    time: Floats, height: Floats, force: Floats, exponent: float, noise: float, touch: int, width: int
) -> Phases:
    """For signals that were smoothed over `width` samples."""
    peak = height.max()
    release = int(np.flatnonzero(height >= _TOP * peak)[-1])
    loaded = force[touch : release + 1]
    top = min(touch + int(np.argmax(loaded >= _TOP * loaded.max())), int(np.argmax(height >= _FULL_HEIGHT * peak)))
    before = height[int(np.argmax(height > 0.5 * peak)) : release + 1]
    after = height[release:]
    retreats = (np.maximum.accumulate(before) - before).max() > _EARLY_RETREAT * peak
    if retreats or (after - np.minimum.accumulate(after)).max() > _RELOADING * peak:
        return Phases("cyclic", touch, top, int(np.flatnonzero(np.abs(height) > _AT_REST * peak)[-1]) + 1)
    withdraws = after.min() < _WITHDRAWN * peak
    if time[release] - time[top] > _SHORTEST_HOLD * (time[top] - time[touch]):
        end = len(time)
        if withdraws:  # Step back over the start of the retreat, and as far again.
            end = max(release - int(np.argmax(after < _WITHDRAWN * peak)) - width, (top + release) // 2 + 1)
        early = min(top + (top - touch) // _SETTLING + 1, end - 1)
        late = slice(end - (end - early) // _END_OF_HOLD - 1, end)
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


def _kind_of_hold(height: Floats, force: Floats, probe: kvfd.Probe, edges: list[int]) -> str:
    """By which signal changes more over the later part of the first step."""
    _, _, early, _, late = np.array_split(np.arange(edges[0], edges[1]), 5)
    relaxed = abs(np.median(force[late]) / np.median(force[early]) - 1)
    crept = probe.exponent * abs(np.median(height[late]) / np.median(height[early]) - 1)
    return "relaxation" if relaxed >= crept else "creep"


def _step(time: Floats, drive: Floats, smooth: Floats, kind: str, first: int, end: int) -> Phases:
    """One ramp of the signal that the instrument sets, and its hold."""
    level = np.median(smooth[(first + end) // 2 : end])
    start = drive[first] if first else 0.0
    direction = np.sign(level - start)
    near = first + int(np.argmax(direction * (drive[first:end] - start) >= _TOP * abs(level - start)))
    return Phases(kind, first, min(_corner(time, direction * smooth, first, near, end), end - 2), end)


def _corner(time: Floats, drive: Floats, touch: int, near: int, end: int) -> int:
    """Where the ramp meets the hold: the sample furthest above a chord across the corner."""
    first = (touch + near) // 2
    last = min(int(np.searchsorted(time, 2 * time[near] - time[first])), end - 1)
    if last - first < 3:
        return near
    chord = (drive[last] - drive[first]) * (time[first : last + 1] - time[first]) / (time[last] - time[first])
    return first + int(np.argmax(drive[first : last + 1] - chord))
