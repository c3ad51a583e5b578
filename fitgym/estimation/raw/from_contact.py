"""Tables whose depth counts from the surface, and whose force from its baseline."""

from dataclasses import replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.estimation.raw.blocks import Blocks, UnrecordedRamp, block_variances
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.phases import Phases, find_phases
from fitgym.estimation.raw.reduction import divide_test
from fitgym.estimation.raw.signals import block_means, block_sizes, departures, even_starts, white_noise
from fitgym.estimation.status import Finding
from fitgym.kvfd.protocols import MAX_SAMPLES

# Shares of the peak depth or force.
_NEARLY_ZERO = 0.05
_MOSTLY_LOADED = 0.5
_STEADY = 0.01
_EXACT = 2e-5  # Six printed digits of the time and the depth round to about this.
_CLOCK_SLACK = 3.0  # A clock began at contact if it shows at most this many times what the ramp's speed would take.
_NOISE_RANGE = 8.0  # Standard deviations.
_REST_BLOCKS = 10
_EARLY = 3.0  # Times the first time. Up to then, a compliance shows how it began.
_FEWEST_EARLY = 4  # Samples.
_FEWEST_AT_REST = 3  # Samples before contact that show an offset.
_MOST_CORNERS = 12  # Samples at which an exact history may bend.


def _inward(curve: Curve) -> tuple[Floats, Floats]:
    """The depth and the force, both positive into the sample."""
    depth = curve.position if curve.position.max() >= -0.5 * curve.position.min() else -curve.position
    return depth, curve.force if np.sign(curve.force) @ depth >= 0 else -curve.force


def _begins_loaded(time: Floats, depth: Floats, force: Floats, noise: float, probe: kvfd.Probe) -> bool:
    """Whether the ramp was over, or mostly so, by the first sample."""
    if depth[0] <= _NEARLY_ZERO * depth.max():
        return False
    # An indenter's depth may also have an arbitrary zero, and then its clock usually starts with the record.
    if depth[0] >= _MOSTLY_LOADED * depth.max() and (probe.bonded or time[0] > 0):
        return True
    steady_force = force[0] > 0 and np.ptp(force[: len(force) // 2]) <= _STEADY * force[0] + _NOISE_RANGE * noise
    return bool(
        steady_force
        or (depth[0] >= (1 - _STEADY) * depth.max() and force[:3].max() >= force.max() - _NOISE_RANGE * noise)
    )


def _contact_time(time: Floats, depth: Floats, touch: int, probe: kvfd.Probe) -> float | None:
    """For a record that begins before or on the ramp. None if its depth cannot count from the surface."""
    if depth[touch] <= 0:
        return float(time[touch])
    rising = max(int(np.argmax(depth >= depth[0] + 0.1 * (depth.max() - depth[0]))), 1)
    elapsed = depth[0] * (time[rising] - time[0]) / (depth[rising] - depth[0])
    if 0 < time[0] <= _CLOCK_SLACK * elapsed:
        return 0.0
    return float(time[0] - elapsed) if depth[0] <= _NEARLY_ZERO * depth.max() or probe.bonded else None


def blocks_from_contact(curve: Curve, probe: kvfd.Probe, corners: list[int], ramp: float | None) -> Blocks | None:
    """None if the table cannot count from contact. `ramp` is the time of one that was not recorded, if known."""
    time = curve.time
    depth, force = _inward(curve)
    length = depth.max()
    force_noise = white_noise(time, force)
    depth_noise = white_noise(time, depth)
    if np.ptp(force) <= 1e-12 * force.max() and np.ptp(depth) <= 1e-12 * length:
        raise ValueError("the curve is flat")
    at_rest = depth[0] <= 0.2 * _NEARLY_ZERO * length
    if at_rest and abs(force[0]) > _NEARLY_ZERO * force.max() + 4 * force_noise:
        return None
    phases = find_phases(time, depth, force, probe, max(force_noise / force.max(), depth_noise / length))
    first_step = slice(phases.steps[0].end if phases.steps else None)
    if _begins_loaded(time[first_step], depth[first_step], force[first_step], force_noise, probe):
        unrecorded = UnrecordedRamp(float(time[1] - time[0]), ramp)
        blocks = _blocks(time, depth, force, phases, time[0] - unrecorded.interval, corners)
        return replace(blocks, unrecorded_ramp=unrecorded, notes=blocks.notes | Finding.UNRECORDED_RAMP)
    if ramp is not None:
        raise ValueError("the curve holds its own ramp, so it takes no time for one")
    contact_time = _contact_time(time[first_step], depth[first_step], phases.touch, probe)
    return None if contact_time is None else _blocks(time, depth, force, phases, contact_time, corners)


def blocks_of_an_ideal_step(curve: Curve) -> Blocks:
    """For a bare modulus or compliance."""
    time = curve.time
    strain = curve.position
    kind = "creep" if np.ptp(strain) > 0 else "relaxation"
    blocks = _blocks(time, strain, curve.force, Phases(kind, 0, 0, len(time)), 0.0, [])
    early = (strain > 0) & (time <= max(_EARLY * time[0], time[_FEWEST_EARLY - 1]))
    power = np.polyfit(np.log(time[early]), np.log(strain[early]), 1)[0] if early.sum() > 1 else 0.0
    return replace(blocks, step_power=float(np.clip(power, 0, 1)))


def _blocks(
    time: Floats, depth: Floats, force: Floats, phases: Phases, contact_time: float, corners: list[int]
) -> Blocks:
    length = depth.max()
    first = int(np.searchsorted(time, contact_time, side="right"))
    resting = even_starts(0, first, _REST_BLOCKS if first >= _FEWEST_AT_REST else 0)
    # The first samples stay as they are, because they show how the load began.
    test = divide_test(time, depth, first, phases, [*corners, first])
    starts = np.append(resting, test.starts)
    counts = block_sizes(starts, phases.end)
    force_variance, force_rings = block_variances(time, force, starts, counts, phases)
    height_variance, depth_rings = block_variances(time, depth / length, starts, counts, phases)
    means = block_means(force, starts, phases.end)
    steady = force_variance < 0.01 * means**2
    peak = np.abs(means[steady] if force_rings and steady.any() else means).max()
    return Blocks(
        phases.kind,
        block_means(time, starts, phases.end),
        block_means(depth, starts, phases.end) / length,
        means,
        force_variance,
        height_variance,
        counts=counts,
        shares=np.append(np.ones(len(resting)), test.shares),
        held=np.append(np.zeros(len(resting), dtype=bool), test.held),
        off_contact=starts < first,
        fitted=np.ones(len(starts), dtype=bool),
        knots=len(starts),
        top=max(int(np.count_nonzero(starts <= phases.top)) - 1, 0),
        length=float(length),
        peak=float(peak),
        background=np.full((min(len(resting), 1), len(starts)), peak),
        contact_time=contact_time,
        notes=Finding.RINGING if force_rings or depth_rings else Finding(0),
    )


def is_exact(test: kvfd.Measured) -> bool:
    """Whether a history is whole, and was set and not measured: smooth but for a few corners, and free of noise."""
    peak = np.abs(test.depth).max()
    bends = departures(test.times, test.depth, np.arange(1, len(test.times) - 1))
    wiggles = departures(test.times[1:-1], bends, np.arange(1, len(bends) - 1))
    rough = np.minimum(np.abs(bends[1:-1]), np.abs(wiggles)) > _EXACT * peak
    return bool(abs(test.depth[0]) < _MOSTLY_LOADED * peak and np.count_nonzero(rough) <= _MOST_CORNERS)


def exact_test(curve: Curve, probe: kvfd.Probe, blocks: Blocks) -> tuple[kvfd.Test, Floats] | None:
    """The test and its response, if the curve is a prepared one: all of it from contact, under an exact history."""
    whole = np.isfinite(curve.time + curve.position + curve.force).all() and blocks.fitted.all()
    if blocks.contact_time is None or blocks.off_contact.any() or blocks.notes or curve.is_ideal_step or not whole:
        return None
    times = curve.time - blocks.contact_time
    depth, force = _inward(curve)
    if len(times) > MAX_SAMPLES or times[0] < 0:
        return None
    if (held := _ramp_and_hold(times, depth)) is not None:
        return kvfd.Relaxation(probe, *held, times), force
    if (held := _ramp_and_hold(times, force)) is not None:
        return kvfd.Creep(probe, *held, times), depth
    measured = kvfd.Measured(probe, times, depth)
    return (measured, force) if is_exact(measured) else None


def _ramp_and_hold(times: Floats, values: Floats) -> tuple[float, float] | None:
    """The level and the ramp's time, if `values` rise evenly from time zero and then stay."""
    level = values[-1]
    rising = (values < (1 - _EXACT) * level) & (times > 0)
    if level <= 0 or not rising.any():
        return None
    ramp = level * times[rising].sum() / max(values[rising].sum(), 1e-300)
    if np.abs(values - level * np.minimum(times / ramp, 1)).max() > _EXACT * level:
        return None
    return float(level), float(ramp)
