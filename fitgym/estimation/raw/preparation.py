"""From a raw curve to its blocks, and the blocks of one with a baseline before contact."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats, Ints, check_between
from fitgym.estimation.raw.background import background_terms, baseline_slope, drag_term, free_tail
from fitgym.estimation.raw.blocks import Blocks, Pull, block_variances
from fitgym.estimation.raw.contact import FirstContact, Snap, find_contact, find_snap
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.from_contact import blocks_from_contact, blocks_of_an_ideal_step
from fitgym.estimation.raw.phases import Phases, find_phases
from fitgym.estimation.raw.reduction import divide_test
from fitgym.estimation.raw.signals import (
    block_means,
    block_sizes,
    even_starts,
    height_noise,
    shared_compliance,
    white_noise,
)
from fitgym.estimation.raw.steps import step_onsets
from fitgym.estimation.status import Finding
from fitgym.solvers.fitting.basis import MIN_SAMPLES

_BASELINE_BLOCKS = 40
# In travels from the first estimate of contact.
_MARGIN = 0.25  # From this far before it, the blocks are short.
_NEAR_BASELINE = 2.0  # Half of the baseline's blocks lie within this, where a ripple shows.
_SURELY_FREE = 0.1
_LEAST_SNAP_ERROR = 0.005
_FADING_PULL = 0.06  # Over which part of a pull may die away.
_UNKNOWN_FALL = 0.15  # Of the pull.
_SHORTEST_BASELINE = 0.05  # Of the approach. A table with less counts from contact.
_SHORTEST_BASELINE_FROM_ZERO = 0.18  # A depth that starts at zero suggests as much, and a thin layer starts flat.
_ZERO_DEPTH = 0.03  # Of the greatest.
_STIFFEST_SAMPLE = 0.02  # The least share of the height's range that the tip must move.
_BRIEF_TURN = 6  # Samples in which drag reverses, if the ramp has many more.


@dataclass(frozen=True)
class Window:
    """The samples to fit, in seconds on the curve's own clock, and the time of a ramp that came before them all."""

    start: float | None = None
    end: float | None = None
    ramp: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("start", self.start), ("end", self.end)):
            if value is not None:
                check_between(f"the {name} (s)", value, -np.inf)
        if self.start is not None and self.end is not None and self.end <= self.start:
            raise ValueError("the end must come after the start")
        if self.ramp is not None:
            check_between("the ramp (s)", self.ramp, 0)


def prepare(curve: Curve, probe: kvfd.Probe, window: Window) -> Blocks:
    """Raises ValueError with the cause if there is nothing to fit.

    Samples before the window's start are dropped if they come before contact, and otherwise stay as history.
    """
    curve = _cut(_checked(curve, probe), -np.inf, np.inf if window.end is None else window.end)
    if window.start is None:
        return _blocks(curve, probe, window)
    remainder = _cut(curve, window.start, np.inf)
    try:
        whole = _blocks(curve, probe, window)
    except ValueError:
        return _blocks(remainder, probe, window)
    if window.start < whole.time[np.argmax(whole.height > _SURELY_FREE)] and whole.contact_time is None:
        if window.start < whole.time[np.argmax(whole.height > -_MARGIN)]:
            return _blocks(remainder, probe, window)
    elif np.count_nonzero(whole.tested & (whole.time >= window.start)) < MIN_SAMPLES // 2:
        raise ValueError("too little of the test is left after the start")
    return replace(whole, fitted=whole.fitted & (whole.off_contact | (whole.time >= window.start)))


def _blocks(curve: Curve, probe: kvfd.Probe, window: Window) -> Blocks:
    if curve.is_ideal_step:
        if window.ramp is not None:
            raise ValueError("a bare modulus or compliance counts from its step, so it takes no time for a ramp")
        return blocks_of_an_ideal_step(curve)
    curve = _oriented(curve)
    # An oscillation is another test, and block means could not follow it.
    stop = next((first for kind, first in curve.segments if kind == "modulation" and first), len(curve.time))
    corners = [first for _, first in curve.segments]
    if window.start is not None:
        corners.append(int(np.searchsorted(curve.time, window.start)))
    contact = None
    if curve.measure != "strain":
        height, compliance = _height_and_compliance(curve)
        time = curve.time[:stop]
        noise = white_noise(time, curve.force[:stop]), height_noise(time, height[:stop])
        # Between steps the force relaxes, and the first of them would pass for a baseline.
        onsets = [] if curve.segments else step_onsets(time, height[:stop] - height[0], may_fall=False)
        for end in (*onsets, stop):
            contact = contact or find_contact(height[:end], curve.force[:end], probe.exponent, compliance, *noise)
    from_zero = abs(curve.position[0]) < _ZERO_DEPTH * np.abs(curve.position).max()
    shortest = _SHORTEST_BASELINE_FROM_ZERO if from_zero else _SHORTEST_BASELINE
    if curve.measure in ("depth", "strain") and (contact is None or contact.baseline_share < shortest):
        given = blocks_from_contact(curve, probe, corners, window.ramp)
        if given is not None:
            return given
        if curve.measure == "strain":
            raise ValueError("the strain and the stress must both start from zero")
    if contact is None:
        raise ValueError("the curve shows no contact: the force never rises clear of its baseline")
    if window.ramp is not None:
        raise ValueError("the curve holds its own ramp, so it takes no time for one")
    return _with_baseline(replace(curve, position=height), probe, contact, compliance, stop, corners, noise)


def _checked(curve: Curve, probe: kvfd.Probe) -> Curve:
    if (curve.measure == "strain") != isinstance(probe, kvfd.Plate):
        raise ValueError("a plate needs columns of strain and stress, and any other probe depth and force")
    if curve.measure == "height" and curve.spring_constant is None:
        raise ValueError("depth is height less the cantilever's deflection, so give --spring-constant")
    return curve


def _cut(curve: Curve, start: float, end: float) -> Curve:
    kept = np.isfinite(curve.time + curve.position + curve.force) & (curve.time >= start) & (curve.time <= end)
    if not kept.all():
        before = np.append(0, np.cumsum(kept))
        segments = tuple((kind, int(before[min(first, len(kept))])) for kind, first in curve.segments)
        curve = replace(
            curve, time=curve.time[kept], position=curve.position[kept], force=curve.force[kept], segments=segments
        )
    if len(curve.time) < MIN_SAMPLES:
        cause = "the measurement was cut short" if kept.all() else "too little is left of the curve"
        raise ValueError(f"{cause}: it has {len(curve.time)} samples, and a fit needs {MIN_SAMPLES}")
    if not (np.diff(curve.time) > 0).all():
        raise ValueError("the curve's times do not increase")
    for name, values in (("force", curve.force), ("depth", curve.position), ("time", curve.time)):
        if not 1e-30 < np.abs(values).max() < 1e30:
            raise ValueError(f"the {name} is zero throughout, or its size is outside 1e-30 to 1e30")
    return curve


def _oriented(curve: Curve) -> Curve:
    """Tables count toward the sample with either sign. Instruments' own files are known."""
    if curve.segments:
        return curve
    moved = curve.position - curve.position[0]
    # A retract may go further back than the start, so the first large move decides.
    inward = np.sign(moved[np.argmax(np.abs(moved) >= 0.25 * np.abs(moved).max())]) or 1.0
    pushed = curve.force[: int(np.argmax(inward * moved)) + 1] - curve.force[0]
    pushing = np.sign(pushed[np.argmax(np.abs(pushed))]) or 1.0
    return replace(curve, position=inward * curve.position, force=pushing * curve.force)


def _height_and_compliance(curve: Curve) -> tuple[Floats, float]:
    """The height of the cantilever's base, whose noise is its own, and the compliance in m/N."""
    if curve.measure == "height":
        assert curve.spring_constant is not None
        if np.ptp(curve.position - curve.force / curve.spring_constant) < _STIFFEST_SAMPLE * np.ptp(curve.position):
            raise ValueError("the tip does not move into the sample; it is too stiff, or the calibration is wrong")
        return curve.position, 1 / curve.spring_constant
    if curve.measure == "tip" and curve.spring_constant:
        compliance = 1 / curve.spring_constant
    else:
        compliance = shared_compliance(curve.time, curve.position, curve.force)
    return curve.position + compliance * (curve.force - curve.force[:MIN_SAMPLES].mean()), compliance


def _with_baseline(
    curve: Curve,
    probe: kvfd.Probe,
    contact: FirstContact,
    compliance: float,
    stop: int,
    corners: list[int],
    noise: tuple[float, float],
) -> Blocks:
    time = curve.time
    height = curve.position - contact.height
    touch = max(int(np.argmax(height > 0)), 1)
    force = curve.force - curve.force[touch // 2 : touch].mean()
    force_noise, position_noise = noise
    relative_noise = max(force_noise / force[:stop].max(), position_noise / height[:stop].max())
    phases = find_phases(time[:stop], height[:stop], force[:stop], probe, relative_noise)
    length = height[: phases.end].max()
    peak = force[phases.touch : phases.end].max()
    if phases.end - phases.touch < MIN_SAMPLES // 2 or peak <= 0:
        raise ValueError(f"only {phases.end - phases.touch} samples are in contact; sample faster or press deeper")
    height = height / length
    moving = int(np.argmax(height > height[0] + 0.003 + 5 * position_noise / length))
    near = max(int(np.argmax(height > -_MARGIN)), min(moving, phases.touch))
    free = max(int(np.argmax(height > -_SURELY_FREE)), phases.touch // 2)
    snap = find_snap(force, phases.touch, phases.top, force_noise)
    if snap is not None:
        free = max(int(snap.sample - snap.width), 1)
        near = min(near, free)
        corners = [*corners, int(snap.sample) + 1]
    close = min(max(int(np.argmax(height > -_NEAR_BASELINE)), near // 2), near)
    baseline = even_starts(0, close, _BASELINE_BLOCKS // 2), even_starts(close, near, _BASELINE_BLOCKS // 2)
    test = divide_test(time, height, near, phases, corners)
    starts = np.concatenate([*baseline, test.starts])
    tail = free_tail(time, height, force, free, phases, _MARGIN)
    counts = np.append(block_sizes(starts, phases.end), block_sizes(tail, len(time))[: len(tail)])

    def means(values: Floats) -> Floats:
        until_end = block_means(values, starts, phases.end)
        return np.append(until_end, block_means(values, tail, len(time))) if tail.size else until_end

    block_time, block_height = means(time), means(height)
    ramp, duration = time[[phases.top, phases.end - 1]] - time[phases.touch]
    slope = baseline_slope(height[:free], force[:free] / peak)
    clock = (block_time - time[phases.touch]) / duration
    top = int(np.count_nonzero(starts <= phases.top))
    force_variance, rings = block_variances(time, force, starts, counts, phases)
    in_test = slice(len(starts) - len(test.starts), len(starts))
    shares = np.ones(len(counts))
    shares[in_test] = test.shares
    held = np.zeros(len(counts), dtype=bool)
    held[in_test] = test.held
    pull = None if snap is None else _pull(snap, height, phases, starts, len(counts))
    background = peak * background_terms(clock, block_height, *slope, max(ramp / duration, 1e-6), tail.size > 0)
    drag = peak * drag_term(block_time, block_height, [top, len(starts)], max(ramp, 1e-6 * duration))
    # Without a retract to measure it, the drag would be judged by the hold, where feedback makes the speed uneven.
    if phases.kind == "creep" and not tail.size:
        background = np.vstack([background, drag * held])
    if pull is not None:  # Neither the fall's own shape is known, nor whether the pull lasts.
        falling = np.exp(-(((block_height - pull.contact) / pull.contact_error / 3) ** 2)) * (
            np.arange(len(counts)) < top
        )
        force_variance += pull.size**2 * np.maximum(pull.acts * (1 - pull.acts), _UNKNOWN_FALL**2 * falling)
        fading = np.exp(-np.maximum(block_height - pull.contact, 0) / _FADING_PULL)
        background = np.vstack([background, pull.size * pull.acts * fading])
    return Blocks(
        phases.kind,
        block_time,
        block_height,
        means(force),
        force_variance,
        height_variance=(position_noise / length) ** 2 / counts,
        counts=counts,
        shares=shares,
        held=held,
        off_contact=np.append(starts < near, tail >= 0),
        fitted=_outside_the_turn(starts, phases, len(counts)),
        knots=len(starts),
        top=max(top - 1, 0),
        length=float(length),
        peak=float(peak),
        background=background,
        compliance=compliance / length,
        origin=contact.height,
        drag=drag,
        pull=pull,
        notes=(Finding.RINGING if rings else Finding(0)) | (Finding(0) if pull is None else Finding.PULL),
    )


def _pull(snap: Snap, height: Floats, phases: Phases, starts: Ints, blocks: int) -> Pull:
    acts = np.zeros(blocks)
    fallen = np.clip((np.arange(phases.end) - snap.sample) / snap.width + 0.5, 0, 1)
    acts[: len(starts)] = block_means(fallen, starts, phases.end)
    around = np.arange(max(int(snap.sample) - 10, 0), min(int(snap.sample) + 12, phases.top + 1))
    speed, contact = np.polyfit(around - snap.sample - (snap.width - 1) / 4, height[around], 1)
    return Pull(acts, snap.force, float(contact), float(np.hypot(_LEAST_SNAP_ERROR, speed * snap.width / 2)))


def _outside_the_turn(starts: Ints, phases: Phases, blocks: int) -> Bools:
    """Drag reverses within a few samples of the turn, so those blocks only shape the history."""
    fitted = np.ones(blocks, dtype=bool)
    if phases.kind == "load-unload" and phases.top - phases.touch > 30 * _BRIEF_TURN:
        fitted[: len(starts)] = (starts < phases.top - _BRIEF_TURN) | (starts >= phases.top + _BRIEF_TURN)
    return fitted
