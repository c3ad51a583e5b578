"""A raw curve as a few hundred block means, with all that a fit must allow for besides the sample."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.lab.raw.background import background_columns, free_tail
from fitgym.lab.raw.phases import Contact, block_means, even_starts, find_contact, find_phases, white_noise
from fitgym.lab.raw.reduction import block_shares, jitter_of, starts_in_test
from fitgym.lab.readers.curves import Curve
from fitgym.solvers.fitting.basis import MIN_SAMPLES

_BASELINE = 40  # Blocks.
_MARGIN = 0.25  # Of the depth: how far before the first estimate of contact the blocks become short.
_NEAR_BASELINE = 2.0  # Of the depth. Half of the baseline's blocks lie within this, where a ripple shows.
_SHORTEST_BASELINE = 0.05  # Of the tip's travel.
_NEARLY_ZERO = 0.05  # Of the peak.


@dataclass(frozen=True)
class Prepared:
    """The first `knots` blocks are the approach and the test. Any others are the end of the retract, out of contact.

    `path` is the tip's position from the first estimate of the surface, in units of `length`, the depth that
    this estimate gives. `background` (m, blocks) holds the forces that may be added, each at its expected size.
    """

    kind: str
    time: Floats
    path: Floats
    force: Floats
    counts: Floats
    """The samples in each block, which weigh it against white noise."""
    shares: Floats
    """Its weight against errors of the model."""
    held: Bools
    knots: int
    off_contact: Bools
    background: Floats
    length: float
    noise: float
    """Of a single sample."""
    compliance: float = 0.0
    """Of the cantilever, in m/N."""
    origin: float = 0.0
    """The tip's position at the first estimate of the surface."""
    height: Floats | None = None
    """Of the cantilever's base, in units of `length`."""
    contact_time: float | None = None
    """If the table itself says where contact is."""


def prepare(curve: Curve, probe: kvfd.Probe, start: float | None = None, end: float | None = None) -> Prepared:
    """For the samples from `start` to `end` seconds. Raises ValueError with the cause if there is nothing to fit."""
    curve = _oriented(_checked(curve, probe, -np.inf if start is None else start, np.inf if end is None else end))
    compliance = 1 / curve.spring_constant if curve.measure == "height" and curve.spring_constant else 0.0
    # An oscillation is another test, and block means could not follow it.
    stop = next((first for kind, first in curve.segments if kind == "modulation" and first), len(curve.time))
    noise, tip = white_noise(curve.force), curve.position - compliance * curve.force
    contact = None
    if curve.measure != "strain":
        if compliance and np.ptp(tip[:stop]) < 0.02 * np.ptp(curve.position[:stop]):
            raise ValueError("the tip does not move into the sample; it is too stiff, or the calibration is wrong")
        contact = find_contact(tip[:stop], curve.force[:stop], probe.exponent, noise)
    if curve.measure in ("depth", "strain") and (contact is None or contact.baseline_share < _SHORTEST_BASELINE):
        if given := _from_given_contact(curve, probe, noise):
            return given
        if curve.measure == "strain":
            raise ValueError("the strain and the stress must both start from zero")
    if contact is None:
        raise ValueError("the curve shows no contact: the force never rises clear of its baseline")
    return _from_found_contact(curve, probe, contact, stop, compliance, noise)


def _checked(curve: Curve, probe: kvfd.Probe, start: float, end: float) -> Curve:
    if (curve.measure == "strain") != isinstance(probe, kvfd.Plate):
        raise ValueError("a plate needs columns of strain and stress, and any other probe depth and force")
    if curve.measure == "height" and curve.spring_constant is None:
        raise ValueError("depth is height less the cantilever's deflection, so give --spring-constant")
    kept = np.isfinite(curve.time + curve.position + curve.force) & (curve.time >= start) & (curve.time <= end)
    if not kept.all():
        before = np.append(0, np.cumsum(kept))
        segments = tuple((kind, int(before[min(first, len(kept))])) for kind, first in curve.segments)
        time, position, force = curve.time[kept], curve.position[kept], curve.force[kept]
        curve = replace(curve, time=time, position=position, force=force, segments=segments)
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


def _from_given_contact(curve: Curve, probe: kvfd.Probe, noise: float) -> Prepared | None:
    """For a table whose depth counts from the surface and whose force from its baseline; None if they cannot."""
    time = curve.time
    depth = curve.position if curve.position.max() >= -0.5 * curve.position.min() else -curve.position
    force = curve.force if curve.force @ depth >= 0 else -curve.force
    length, peak = depth.max(), force.max()
    if depth[0] <= _NEARLY_ZERO * length:
        if abs(force[0]) > _NEARLY_ZERO * peak + 4 * noise and depth[0] <= 0.2 * _NEARLY_ZERO * length:
            return None
    else:  # Then the clock must have started at contact, which a steady ramp would show.
        rising = max(int(np.argmax(depth >= (depth[0] + length) / 2)), 1)
        speed = (depth[rising] - depth[0]) / (time[rising] - time[0])
        if time[0] <= 0 or (depth[0] < 0.5 * length and time[0] * speed > 3 * depth[0]):
            return None
    if np.ptp(force) <= 1e-12 * peak and np.ptp(depth) <= 1e-12 * length:
        raise ValueError("the curve is flat")
    phases = find_phases(time, depth, depth, force, probe.exponent)
    if isinstance(probe, kvfd.Plate) and phases.kind == "load-unload":
        phases = replace(phases, end=len(time))  # A plate is bonded, so it pulls as the model says.
    first = max(phases.touch - 1, 0) if isinstance(probe, kvfd.Plate) else phases.touch
    # The first sample stays as it is, because it marks contact.
    starts = np.union1d(starts_in_test(curve, depth, first, phases), [first, first + 1, phases.touch + 1])
    blocks = block_means(np.array([time, depth, force]), starts, phases.end)
    try:
        contact_time = kvfd.Measured(probe, blocks[0], blocks[1]).contact_time
    except ValueError:
        return None
    counts, nowhere = np.diff(starts, append=phases.end), np.zeros(len(starts), dtype=bool)
    offset = force[:first].mean() if first >= 3 else 0.0
    shares, held = block_shares(time, starts, phases, len(starts))
    return Prepared(
        phases.kind,
        blocks[0],
        blocks[1] / length,
        blocks[2] - offset,
        counts.astype(np.float64),
        shares,
        held,
        len(starts),
        nowhere,
        np.empty((0, len(starts))),
        float(length),
        noise,
        contact_time=contact_time,
    )


def _from_found_contact(
    curve: Curve, probe: kvfd.Probe, contact: Contact, stop: int, compliance: float, noise: float
) -> Prepared:
    time, height = curve.time, curve.position
    tip = height - compliance * curve.force
    # Until the fit decides between tilt and drift, the baseline stays where it was at contact.
    force = curve.force - contact.line[0] - contact.line[1] * contact.surface
    depth = tip - contact.surface
    phases = find_phases(time[:stop], depth[:stop], (depth + compliance * force)[:stop], force[:stop], probe.exponent)
    length, peak = depth[: phases.end].max(), force[phases.touch : phases.end].max()
    if phases.end - phases.touch < MIN_SAMPLES // 2 or peak <= 0:
        raise ValueError(f"only {phases.end - phases.touch} samples are in contact; sample faster or press deeper")
    moving = int(np.argmax(height > height[0] + 0.003 * length + 5 * white_noise(height)))
    near = max(int(np.argmax(depth > -_MARGIN * length)), min(moving, phases.touch))
    close = min(max(int(np.argmax(depth > -_NEAR_BASELINE * length)), near // 2), near)
    baseline = even_starts(0, close, _BASELINE // 2), even_starts(close, near, _BASELINE // 2)
    starts = np.concatenate([*baseline, starts_in_test(curve, depth, near, phases)])
    signals = np.array([time, height, depth, force])
    blocks, counts = block_means(signals, starts, phases.end), np.diff(starts, append=phases.end)
    off_contact = starts < near
    if (tail := free_tail(signals, near, phases, _MARGIN * length)).size:
        blocks = np.hstack([blocks, block_means(signals, tail, len(time))])
        counts, off_contact = np.append(counts, np.diff(tail, append=len(time))), np.append(off_contact, tail >= 0)
    travel = length + compliance * peak
    ramp, duration = time[[phases.top, phases.end - 1]] - time[phases.touch]
    background = peak * background_columns(
        (blocks[0] - time[phases.touch]) / duration,
        (blocks[1] - height[phases.touch]) / travel,
        breaks=[int(np.count_nonzero(starts <= phases.top)), len(starts)],
        slope=abs(contact.line[1]) * travel / peak,
        ramp=max(ramp / duration, 1e-6),
    )
    shares, held = block_shares(time, starts, phases, len(counts))
    effective = counts.astype(np.float64)
    if phases.kind == "load-unload" and phases.top - phases.touch > 200:
        # Drag reverses within a few samples of the turn, so those blocks only shape the history.
        turning = np.flatnonzero((starts >= phases.top - 6) & (starts < phases.top + 6))
        shares[turning], effective[turning] = 1e-4, 1e-2
    # Noise in the force would be noise in the depth too, of the opposite sign, and that biases alpha.
    blocks[2, : len(starts)] += compliance * jitter_of(blocks[3, : len(starts)], noise / np.sqrt(counts[: len(starts)]))
    return Prepared(
        phases.kind,
        blocks[0],
        blocks[2] / length,
        blocks[3],
        effective,
        shares,
        held,
        len(starts),
        off_contact,
        background,
        float(length),
        noise,
        compliance,
        contact.surface + compliance * (curve.force[0] - force[0]),
        blocks[1] / length,
    )
