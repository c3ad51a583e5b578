"""Compiled hereditary integrals of a depth that is linear between knots.

The modulus is a sum of decaying exponentials ("modes"), so each integral is a recurrence, and its cost is linear in
the number of knots. A mode's "state" is `integral exp(-rate (t - u)) d(value)` up to a knot. The "load" is the elastic
force at a modulus of 1. A `law` holds it as one cubic for each even step of `sqrt(depth)` from 0 to 1, and is empty
for a plate, whose load is its depth. Behind a cantilever, depth is `path - compliance * force`.
"""

import math
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import inlined_kernel, inner_kernel, kernel, side_by_side, summed

_GAUSS_RULE = np.column_stack(np.polynomial.legendre.leggauss(24)) / 2 + [0.5, 0]
_FORGOTTEN = 30.0  # A mode remembers nothing older than this many of its time constants.
_TINY = 1e-150  # Keeps products of decays out of the slow subnormal range.
_SOLVED_DEPTH = 1e-6  # After a Newton step this short, about its square is left.
_RINGS = 32


class Steps(NamedTuple):
    """What each interval does to each mode's state, as (intervals, modes)."""

    times: Floats
    rates: Floats
    decay: Floats
    straight: Floats
    """The gain for a load that rises evenly by 1."""
    bent: Floats
    """The gain for a parabola that starts and ends at 0."""


@kernel
def steps_of(times: Floats, rates: Floats) -> Steps:
    shape = (len(times) - 1, len(rates))
    steps = Steps(times, rates, np.empty(shape), np.empty(shape), np.empty(shape))
    for i in range(shape[0]):
        for mode in range(shape[1]):
            age = rates[mode] * (times[i + 1] - times[i])
            if age < 1e-3:
                gain = 1 - age / 2 * (1 - age / 3 * (1 - age / 4))
                bend = age / 6 * (1 - age / 2)
            else:
                gain = (1 - math.exp(-age)) / age if age < 40 else 1 / age
                bend = 2 * (1 - gain) / age - gain
            steps.decay[i, mode] = max(1 - gain * age, _TINY)
            steps.straight[i, mode] = gain
            steps.bent[i, mode] = bend
    return steps


@inlined_kernel
def _load(law: Floats, depth: float) -> tuple[float, float]:
    """The load and its slope."""
    if len(law) == 0:
        return depth, 1.0
    if not depth > 0:
        return 0.0, 0.0
    root = math.sqrt(depth)
    piece = int(min(root * len(law), len(law) - 1.0))
    x = root * len(law) - piece
    load = law[piece, 0] + x * (law[piece, 1] + x * (law[piece, 2] + x * law[piece, 3]))
    return load, (law[piece, 1] + x * (2 * law[piece, 2] + 3 * x * law[piece, 3])) * len(law) / (2 * root)


@kernel
def exact_load_states(steps: Steps, depth: Floats, law: Floats) -> Floats:
    """The load's states (knots, modes) by quadrature, for a depth that is not negative unless under a plate."""
    states = np.zeros((len(depth), len(steps.rates)))
    for i in range(1, len(depth)):
        end = depth[i]
        rise = end - depth[i - 1]
        for mode in range(len(steps.rates)):
            age = steps.rates[mode] * (steps.times[i] - steps.times[i - 1])
            added = 0.0
            if len(law) == 0:
                added = rise * steps.straight[i - 1, mode]
            elif rise != 0:
                # Along sqrt(depth), every probe's law is smooth.
                remembered = min(1.0, _FORGOTTEN / age)
                first = math.sqrt(max(end - remembered * rise, 0.0))
                last = math.sqrt(end)
                root_rise = remembered * rise / (first + last)
                for x, weight in _GAUSS_RULE:
                    root = first + x * root_rise
                    to_come = (1 - x) * (last + root) / (first + last)
                    slope = _load(law, root * root)[1] * 2 * root * root_rise
                    added += weight * slope * math.exp(-age * remembered * to_come)
            states[i, mode] = states[i - 1, mode] * steps.decay[i - 1, mode] + added
    return states


class Contact(NamedTuple):
    """At each knot."""

    force: Floats
    depth: Floats
    stiffness: Floats
    """The load's slope at the contact's edge."""


@inner_kernel
def _press(
    weights: Floats,
    law: Floats,
    path: Floats,
    guesses: Floats,
    compliance: float,
    steps: Steps,
    turn: int,
    out: Contact,
    states: Floats,
) -> int:
    """A contact that grows or is bonded, with the load as a parabola between knots. It fills the load's `states`.

    Newton's method finds each depth from its guess, or from the last step where the guess is just the path.
    Returns the last knot before the depth falls, if that is from `turn` on.
    """
    out.depth[0] = min(path[0], 0.0)
    touched = len(law) == 0
    start = _load(law, out.depth[0])[0]
    yielding = 1.0
    for mode in side_by_side(len(weights)):
        states[0, mode] = 0.0
    for i in range(1, len(path)):
        touched = touched or path[i] > 0
        if not touched:
            out.depth[i] = path[i]
            for mode in side_by_side(len(weights)):
                states[i, mode] = 0.0
            continue
        remembered = straight = bent = 0.0
        for mode in side_by_side(len(weights)):
            remembered += summed(weights[mode] * steps.decay[i - 1, mode] * states[i - 1, mode])
            straight += summed(weights[mode] * steps.straight[i - 1, mode])
            bent += summed(weights[mode] * steps.bent[i - 1, mode])
        before = out.depth[i - 1]
        depth = guesses[i] if compliance == 0 or guesses[i] != path[i] else before + (path[i] - path[i - 1]) * yielding
        end = slope = bend = 0.0
        for _ in range(40):
            end, slope = _load(law, depth)
            middle, middle_slope = _load(law, (before + depth) / 2)
            bend = 2 * (start + end) - 4 * middle
            bend_slope = 2 * (slope - middle_slope)
            force = remembered + straight * (end - start) + bent * bend
            change = (path[i] - compliance * force - depth) / (1 + compliance * (straight * slope + bent * bend_slope))
            depth += change
            if not abs(change) > _SOLVED_DEPTH:
                end += slope * change
                bend += bend_slope * change
                break
        yielding = 1 / (1 + compliance * straight * slope)
        if i > turn and depth < before:
            return i - 1
        out.force[i] = remembered + straight * (end - start) + bent * bend
        out.depth[i] = depth
        out.stiffness[i] = slope
        for mode in side_by_side(len(weights)):
            added = (end - start) * steps.straight[i - 1, mode] + bend * steps.bent[i - 1, mode]
            states[i, mode] = states[i - 1, mode] * steps.decay[i - 1, mode] + added + _TINY
        start = end
    return len(path) - 1


@inlined_kernel
def _recall(faded: Floats, depth_states: Floats, load_states: Floats, knot: int) -> tuple[float, float, float]:
    """The integrals of E over the depth and the load up to `knot`, and E itself, once the weights have `faded`."""
    over_depth = over_load = modulus = 0.0
    for mode in side_by_side(len(faded)):
        over_depth += summed(faded[mode] * depth_states[knot, mode])
        over_load += summed(faded[mode] * load_states[knot, mode])
        modulus += summed(faded[mode])
    return over_depth, over_load, modulus


@inlined_kernel
def _share_of_interval(law: Floats, low: float, high: float, tilt: float, share: float) -> tuple[float, float]:
    """Of an interval's integral over the load: the part up to where its integral over the depth reaches `share`.

    Also gives the load's slope there. E is taken as linear across the interval, and rises by `tilt` of its mean.
    """
    flat = 1 - tilt / 2
    place = 2 * share / (flat + math.sqrt(flat * flat + 2 * tilt * share))
    start, start_slope = _load(law, low)
    inside, slope = _load(law, low + place * (high - low))
    end, end_slope = _load(law, high)
    lean = tilt * (high - low) / 12
    part = (inside - start) * (flat + tilt * place / 2) + lean * place * place * (slope - start_slope)
    whole = end - start + lean * (end_slope - start_slope)
    return (part / whole if whole > 0 else 0.0), slope


@inner_kernel
def _release(
    weights: Floats,
    law: Floats,
    path: Floats,
    compliance: float,
    steps: Steps,
    turn: int,
    out: Contact,
    load_states: Floats,
    depth_states: Floats,
) -> None:
    """Ting's solution, for a contact that only shrinks after the knot `turn`.

    The contact at t has the radius that it had at t1, where the "pressure" `integral from t1 to t of E(t - u) d(depth)`
    vanishes. The force is the usual integral up to t1.
    """
    modes = len(weights)
    first = 0
    while first < turn - 1 and out.depth[first + 1] <= 0:
        first += 1
    running = np.zeros(modes)
    for i in range(first, turn + 1):
        rise = out.depth[i] - out.depth[i - 1] if i > first else 0.0
        for mode in side_by_side(modes):
            running[mode] = running[mode] * steps.decay[i - 1, mode] + rise * steps.straight[i - 1, mode] + _TINY
            depth_states[i, mode] = running[mode]
    # t1 lies between the knots `edge` and `edge + 1`. The weights have faded to these since.
    edge = turn - 1
    early = np.empty(modes)
    late = np.empty(modes)
    for mode in side_by_side(modes):
        late[mode] = weights[mode]
        early[mode] = weights[mode] * steps.decay[edge, mode]
    for i in range(turn + 1, len(path)):
        remembered = instant = 0.0
        for mode in side_by_side(modes):
            decay = steps.decay[i - 1, mode]
            early[mode] = early[mode] * decay + _TINY
            late[mode] = late[mode] * decay + _TINY
            remembered += summed(weights[mode] * decay * running[mode])
            instant += summed(weights[mode] * steps.straight[i - 1, mode])
        whole = remembered + instant * (path[i] - out.depth[i - 1])
        give = instant * compliance
        early_depth, early_load, early_modulus = _recall(early, depth_states, load_states, edge)
        late_depth, late_load, late_modulus = _recall(late, depth_states, load_states, edge + 1)
        while whole - late_depth - give * late_load > 0 and edge + 1 < turn:  # Noise moves the edge back a little.
            edge += 1
            early_depth, early_load, early_modulus = late_depth, late_load, late_modulus
            for mode in side_by_side(modes):
                early[mode] = late[mode]
                age = steps.rates[mode] * (steps.times[i] - steps.times[edge + 1])
                late[mode] = weights[mode] * np.exp(-np.minimum(age, 300.0))
            late_depth, late_load, late_modulus = _recall(late, depth_states, load_states, edge + 1)
        while whole - early_depth - give * early_load <= 0 and edge > first:
            edge -= 1
            late_depth, late_load, late_modulus = early_depth, early_load, early_modulus
            for mode in side_by_side(modes):
                late[mode] = early[mode]
                early[mode] = early[mode] * steps.decay[edge, mode] + _TINY
            early_depth, early_load, early_modulus = _recall(early, depth_states, load_states, edge)
        early_pressure = whole - early_depth - give * early_load
        late_pressure = whole - late_depth - give * late_load
        force = slope = 0.0
        if early_pressure > 0:
            share = early_pressure / (early_pressure - late_pressure) if late_pressure < 0 else 1.0
            tilt = 2 * (late_modulus - early_modulus) / (abs(late_modulus) + abs(early_modulus))
            tilt = min(max(tilt, 0.0), 1.9)
            part, slope = _share_of_interval(law, out.depth[edge], out.depth[edge + 1], tilt, share)
            force = early_load + (part if late_pressure < 0 else 1.0) * (late_load - early_load)
            pressure = whole - early_depth - share * (late_depth - early_depth) - give * force
            force = max(force + slope * pressure / (1 + give * slope), 0.0)
        out.force[i] = force
        out.depth[i] = path[i] - compliance * force
        out.stiffness[i] = slope
        rise = out.depth[i] - out.depth[i - 1]
        for mode in side_by_side(modes):
            running[mode] = running[mode] * steps.decay[i - 1, mode] + rise * steps.straight[i - 1, mode] + _TINY


@kernel
def contact_forces(spectra: Floats, laws: Floats, paths: Floats, compliance: float, steps: Steps, turn: int) -> Contact:
    """For each row of `spectra`, `laws` and `paths`. From the knot `turn` on, the probe lets go as it retreats."""
    result = Contact(np.zeros(paths.shape), np.zeros(paths.shape), np.zeros(paths.shape))
    load_states = np.empty((paths.shape[1], spectra.shape[1]))
    depth_states = np.empty_like(load_states)
    for row in range(len(paths)):
        out = Contact(result.force[row], result.depth[row], result.stiffness[row])
        law = laws[row % len(laws)]
        # Rows are mostly neighbours for finite differences, so the first is an excellent guess for the others.
        guesses = result.depth[0] if row and compliance > 0 else paths[row]
        deepest = _press(spectra[row], law, paths[row], guesses, compliance, steps, turn, out, load_states)
        if deepest + 1 < paths.shape[1]:
            _release(spectra[row], law, paths[row], compliance, steps, deepest, out, load_states, depth_states)
    return result


@kernel
def released_forces(spectra: Floats, law: Floats, depth: Floats, steps: Steps, turn: int, states: Floats) -> Floats:
    """The same after `turn` alone, for one given depth whose load has the `states`."""
    forces = np.zeros((len(spectra), len(depth)))
    depth_states = np.empty_like(states)
    for row in range(len(spectra)):
        out = Contact(forces[row], depth.copy(), np.empty(len(depth)))
        _release(spectra[row], law, depth, 0.0, steps, turn, out, states, depth_states)
    return forces


@kernel
def ring_forces(spectra: Floats, laws: Floats, paths: Floats, compliance: float, steps: Steps) -> Contact:
    """As `contact_forces`, for a contact that may shrink and grow again.

    By the method of dimensionality reduction the contact is a bed of independent rings, each of which can push but not
    pull. Each takes the part of the load that lies between the tangents at two depths.
    """
    result = Contact(np.zeros(paths.shape), np.zeros(paths.shape), np.zeros(paths.shape))
    modes = spectra.shape[1]
    rims = np.empty(_RINGS + 1)
    rim_loads = np.empty(_RINGS + 1)
    rim_slopes = np.empty(_RINGS + 1)
    for row in range(len(paths)):
        weights = spectra[row]
        law = laws[row % len(laws)]
        path = paths[row]
        for ring in range(_RINGS + 1):
            rims[ring] = max(path.max(), 1e-9) * (ring / _RINGS) ** 1.5
            rim_loads[ring], rim_slopes[ring] = _load(law, rims[ring])
        states = np.zeros((modes, _RINGS))
        pressed = np.zeros(_RINGS)
        moved = np.zeros(_RINGS)
        held = np.empty(_RINGS)
        for i in range(1, len(path)):
            instant = 0.0
            for ring in range(_RINGS):
                held[ring] = 0.0
            for mode in range(modes):
                weight = weights[mode]
                decay = steps.decay[i - 1, mode]
                gain = steps.straight[max(i - 2, 0), mode]
                instant += weight * steps.straight[i - 1, mode]
                for ring in range(_RINGS):
                    states[mode, ring] = (states[mode, ring] + gain * moved[ring]) * decay + _TINY
                    held[ring] += weight * states[mode, ring]
            depth = path[i] - compliance * result.force[row, i - 1]
            for _ in range(40):
                load, slope = _load(law, depth)
                force = stiffness = inner = inner_slope = 0.0
                for ring in range(_RINGS):
                    outer, outer_slope = load, slope
                    if depth > rims[ring + 1]:
                        outer_slope = rim_slopes[ring + 1]
                        outer = rim_loads[ring + 1] + outer_slope * (depth - rims[ring + 1])
                    push = held[ring] + instant * (outer - inner - pressed[ring])
                    moved[ring] = (max(push, 0.0) - held[ring]) / instant
                    if push > 0:
                        force += push
                        stiffness += outer_slope - inner_slope
                    inner, inner_slope = outer, outer_slope
                change = (path[i] - compliance * force - depth) / (1 + compliance * instant * stiffness)
                result.force[row, i] = force
                result.depth[row, i] = depth
                result.stiffness[row, i] = stiffness
                depth += change
                if not abs(change) > 1e-13:
                    break
            for ring in range(_RINGS):
                pressed[ring] += moved[ring]
    return result


@kernel
def depth_sensitivity(weights: Floats, stiffness: Floats, steps: Steps) -> Floats:
    """How the force at each knot (rows) changes with the depth at each knot (columns)."""
    knots = len(stiffness)
    sensitivity = np.zeros((knots, knots))
    faded = np.empty(len(weights))
    for i in range(1, knots):
        for mode in side_by_side(len(weights)):
            faded[mode] = weights[mode]
        later_modulus = 0.0
        for j in range(i, 0, -1):
            modulus = 0.0  # Its mean over the interval before the knot j.
            for mode in side_by_side(len(weights)):
                modulus += summed(faded[mode] * steps.straight[j - 1, mode])
                faded[mode] = faded[mode] * steps.decay[j - 1, mode] + _TINY
            sensitivity[i, j] = (modulus - later_modulus) * min(stiffness[j], stiffness[i])
            later_modulus = modulus
    return sensitivity
