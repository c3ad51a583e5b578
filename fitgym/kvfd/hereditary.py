"""Compiled hereditary integrals of a depth that is linear between knots.

The power law is a sum of decaying exponentials ("modes"), so each integral is a recurrence and
its cost is linear in the number of knots. Time runs from 0 to 1 and the peak depth is 1 in this
file. A `material` row is `[E0, alpha, c]`, for `E(t) = E0 + c t**-alpha / Gamma(1 - alpha)`.
"""

import math

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel


def _gauss_rule(points: int) -> Floats:
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.column_stack([(nodes + 1) / 2, weights / 2])


_MODE_RULE = _gauss_rule(24)
_INTERVAL_RULE = _gauss_rule(3)
_FORGOTTEN = 30.0  # A mode remembers nothing older than this many of its time constants.
TINY = 1e-150  # Keeps products of decays out of the slow subnormal range.


@kernel
def mode_weights(alpha: float, rates: Floats) -> Floats:
    """Weights w with `t**-alpha / Gamma(1 - alpha) = sum(w * exp(-rates * t))`, for geometric rates.

    This is the trapezoid rule on `sin(pi alpha) / pi * integral r**alpha exp(-r t) d log r`.
    The two end modes also carry the geometric tails beyond them.
    """
    spacing = math.log(rates[1] / rates[0])
    growth = math.exp(alpha * spacing)
    weights = np.empty(len(rates))
    weights[0] = math.sin(math.pi * alpha) / math.pi * spacing * rates[0] ** alpha
    for mode in range(1, len(rates)):
        weights[mode] = weights[mode - 1] * growth
    weights[0] /= -math.expm1(-alpha * spacing)
    weights[-1] /= -math.expm1((alpha - 1) * spacing)
    return weights


@kernel
def _along(end: float, rise: float, exponent: float, x: float) -> tuple[float, float]:
    """Follow a straight piece of depth with sqrt(depth) linear in x, which makes every probe's law smooth.

    Returns the share of the piece's time still to come at x in [0, 1], and d(depth**exponent)/dx.
    """
    first, last = math.sqrt(max(end - rise, 0.0)), math.sqrt(end)
    root_rise = rise / (first + last)
    root = first + x * root_rise
    power = root if exponent == 1 else root * root if exponent == 1.5 else root * root * root
    return (1 - x) * (last + root) / (first + last), 2 * exponent * power * root_rise


@kernel
def mode_states(times: Floats, depth: Floats, exponent: float, rates: Floats) -> Floats:
    """`integral exp(-rate (t - u)) d(depth**exponent)` up to each knot t, as (knots, modes)."""
    states = np.zeros((len(times), len(rates)))
    for i in range(1, len(times)):
        start, end = depth[i - 1], depth[i]
        for mode in range(len(rates)):
            age = rates[mode] * (times[i] - times[i - 1])
            added = 0.0
            if exponent == 1:
                added = (start - end) * math.expm1(-age) / age
            elif start != end:
                remembered = min(1.0, _FORGOTTEN / age)
                for x, weight in _MODE_RULE:
                    to_come, slope = _along(end, remembered * (end - start), exponent, x)
                    added += weight * slope * math.exp(-age * remembered * to_come)
            states[i, mode] = states[i - 1, mode] * math.exp(-age) + added
    return states


@kernel
def _integral(modulus: float, weights: Floats, decay: Floats, values: Floats, states: Floats, knot: int) -> float:
    """`integral E(t - u) d(values)` up to `knot`, at a later time t by which the modes have lost `decay`."""
    total: float = modulus * values[knot]
    for mode in range(len(weights)):
        total += weights[mode] * decay[mode] * states[knot, mode]
    return total


@kernel
def _edge_force(
    modulus: float,
    alpha: float,
    scale: float,
    exponent: float,
    lags: tuple[float, float],
    depths: tuple[float, float],
    pressures: tuple[float, float],
) -> float:
    """Ting's force integral over the one interval that holds t1, from its start to t1.

    The pairs hold values at the interval's two ends; `scale` is c / Gamma(1 - alpha).
    """
    length = lags[0] - lags[1]
    speed = (depths[1] - depths[0]) / length
    creep = scale / (1 - alpha)
    elapsed = length * pressures[0] / (pressures[0] - pressures[1])
    lag = lags[0] - elapsed
    power = lag ** (1 - alpha)
    pressure = pressures[0] - speed * (modulus * elapsed + creep * (lags[0] ** (1 - alpha) - power))
    # One Newton step refines t1; what pressure remains enters the force to second order only.
    elapsed += pressure / (speed * (modulus + scale * power / lag))
    elapsed = min(max(elapsed, 1e-12 * length), length)
    force = 0.0
    for x, weight in _INTERVAL_RULE:
        to_come, slope = _along(depths[0] + speed * elapsed, speed * elapsed, exponent, x)
        force += weight * slope * (modulus + scale * (lags[0] - elapsed * (1 - to_come)) ** -alpha)
    return force


@kernel
def ting_forces(
    material: Floats,
    times: Floats,
    depth: Floats,
    exponent: float,
    turn: int,
    rates: Floats,
    decays: Floats,
    depth_states: Floats,
    load_states: Floats,
) -> Floats:
    """Ting's force (N, knots after `turn`) under a contact that only shrinks after that knot.

    The contact at t has the radius that it had at t1, where the "pressure"
    `integral from t1 to t of E(t - u) d(depth)` vanishes. The force is the usual integral up to t1.
    """
    forces = np.zeros((len(material), len(times) - turn - 1))
    load = depth**exponent
    for row in range(len(material)):
        modulus, alpha, strength = material[row, 0], material[row, 1], material[row, 2]
        weights = strength * mode_weights(alpha, rates)
        scale = strength / math.gamma(1 - alpha)
        # t1 lies between the knots `edge` and `edge + 1`, whose modes have decayed by these factors since.
        edge, ones = turn - 1, np.ones(len(rates))
        decay, later_decay = decays[edge].copy(), ones.copy()
        for i in range(turn + 1, len(times)):
            for mode in range(len(rates)):
                decay[mode] = decay[mode] * decays[i - 1, mode] + TINY
                later_decay[mode] = later_decay[mode] * decays[i - 1, mode] + TINY
            whole = _integral(modulus, weights, ones, depth, depth_states, i)
            pressure = whole - _integral(modulus, weights, decay, depth, depth_states, edge)
            later = whole - _integral(modulus, weights, later_decay, depth, depth_states, edge + 1)
            while later > 0 and edge + 1 < turn:  # Noise in the depth moves the edge back a little.
                edge, pressure = edge + 1, later
                for mode in range(len(rates)):
                    decay[mode] = later_decay[mode]
                    later_decay[mode] = math.exp(-min(rates[mode] * (times[i] - times[edge + 1]), 300.0))
                later = whole - _integral(modulus, weights, later_decay, depth, depth_states, edge + 1)
            while pressure <= 0 and edge > 0:
                edge, later = edge - 1, pressure
                for mode in range(len(rates)):
                    later_decay[mode] = decay[mode]
                    decay[mode] = decay[mode] * decays[edge, mode] + TINY
                pressure = whole - _integral(modulus, weights, decay, depth, depth_states, edge)
            if pressure <= 0 or depth[i] <= 0:
                continue
            if later < 0:
                force = _integral(modulus, weights, decay, load, load_states, edge)
                lags = (times[i] - times[edge], times[i] - times[edge + 1])
                depths = (depth[edge], depth[edge + 1])
                force += _edge_force(modulus, alpha, scale, exponent, lags, depths, (pressure, later))
            else:  # The whole contact still bears pressure.
                force = _integral(modulus, weights, later_decay, load, load_states, edge + 1)
                force += exponent * depth[edge + 1] ** (exponent - 1) * later
            forces[row, i - turn - 1] = max(force, 0.0)
    return forces


@kernel
def ring_forces(moduli: Floats, spectra: Floats, reach: Floats, decays: Floats, gains: Floats) -> Floats:
    """The force (N, knots) under a contact that may shrink and grow again.

    By the method of dimensionality reduction the contact is a bed of independent rings, each of which
    can push but not pull. `reach` (knots, rings) is how far the probe would press each ring.
    Each material is a modulus and a row of the modes' weights.
    """
    knots, rings = reach.shape
    forces = np.zeros((len(moduli), knots))
    for row in range(len(moduli)):
        modulus, weights = moduli[row], spectra[row]
        states = np.zeros((len(weights), rings))
        pressed, moved, held = np.zeros(rings), np.zeros(rings), np.zeros(rings)
        for i in range(1, knots):
            stiffness = modulus
            for ring in range(rings):
                held[ring] = modulus * pressed[ring]
            for mode in range(len(weights)):
                weight, decay, gain = weights[mode], decays[i - 1, mode], gains[max(i - 2, 0), mode]
                stiffness += weight * gains[i - 1, mode]
                for ring in range(rings):
                    states[mode, ring] = (states[mode, ring] + gain * moved[ring]) * decay + TINY
                    held[ring] += weight * states[mode, ring]
            for ring in range(rings):
                moved[ring] = max(reach[i, ring] - pressed[ring], -held[ring] / stiffness)
                pressed[ring] += moved[ring]
                forces[row, i] += max(held[ring] + stiffness * moved[ring], 0.0)
    return forces


@kernel
def _load(depth: float, exponent: float) -> float:
    return depth if exponent == 1 else depth * math.sqrt(depth) if exponent == 1.5 else depth * depth


@kernel
def quick_states(path: Floats, floor: float, exponent: float, steps: Floats) -> Floats:
    """`mode_states` of `max(path, floor)`, with its load taken as a parabola between knots.

    `steps` (3, intervals, modes) holds each interval's decay, and its gain for a straight and for a bent load.
    """
    states = np.zeros((len(path), steps.shape[2]))
    for i in range(1, len(path)):
        start, end = _load(max(path[i - 1], floor), exponent), _load(max(path[i], floor), exponent)
        bend = 2 * (start + end) - 4 * _load(max((path[i - 1] + path[i]) / 2, floor), exponent)
        for mode in range(steps.shape[2]):
            added = (end - start) * steps[1, i - 1, mode] + bend * steps[2, i - 1, mode]
            states[i, mode] = states[i - 1, mode] * steps[0, i - 1, mode] + added + TINY
    return states


@kernel
def surface_forces(
    material: Floats,
    surfaces: Floats,
    times: Floats,
    path: Floats,
    floor: float,
    exponent: float,
    turn: int,
    rates: Floats,
    steps: Floats,
) -> Floats:
    """Forces (N, knots) when each row's sample begins at its own place on `path`. Ting's solution follows `turn`."""
    forces, ones = np.zeros((len(material), len(times))), np.ones(len(rates))
    depth, states = path, steps[0]
    depth_states = states
    for row in range(len(material)):
        if row == 0 or surfaces[row] != surfaces[row - 1]:
            depth = np.maximum(path - surfaces[row], floor)
            states = quick_states(path - surfaces[row], floor, exponent, steps)
            depth_states = quick_states(depth, floor, 1.0, steps) if turn + 1 < len(times) else states
        weights = material[row, 2] * mode_weights(material[row, 1], rates)
        for i in range(turn + 1):
            forces[row, i] = material[row, 0] * _load(depth[i], exponent) + _integral(
                0.0, weights, ones, depth, states, i
            )
        if turn + 1 < len(times):
            released = ting_forces(
                material[row : row + 1], times, depth, exponent, turn, rates, steps[0], depth_states, states
            )
            for i in range(turn + 1, len(times)):
                forces[row, i] = released[0, i - turn - 1]
    return forces
