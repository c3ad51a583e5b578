"""A simulated atomic force microscope that shares no code with fitgym.

It steps the hereditary integral directly, with the whole history kept, and solves each step by bisection. The contact
laws are written from their sources, and unloading follows Ting.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

_OVERSAMPLING = 2


@dataclass(frozen=True)
class Conditions:
    """A pair is a range, from which each curve draws. Lengths are in depths, and forces in peak forces."""

    test: str = "relaxation"
    """Or "creep" or "load-unload"."""
    deflection: float | tuple[float, float] = (0.05, 0.5)
    force_noise: float | tuple[float, float] = 0.005
    height_noise: float | tuple[float, float] = 0.0005
    """Of the travel from contact."""
    baseline: float | tuple[float, float] = (1.0, 3.0)
    drift: float = 0.0
    """The most that the baseline drifts over the record. It also tilts, and drag acts, by up to a fifth of that."""
    pull: float | tuple[float, float] = 0.0
    layer: float | tuple[float, float] = 0.0
    """The contact's radius over the sample's thickness."""
    depth: float | tuple[float, float] = (0.05, 0.2)
    """In radii of the bead."""
    sneddon: bool = False
    cone: bool = False
    retract: bool = True
    """After a hold."""
    samples: int = 250
    """On the ramp, from contact."""


class Simulated(NamedTuple):
    time: np.ndarray
    height: np.ndarray
    force: np.ndarray
    spring_constant: float
    radius: float
    """Of the bead. A cone has a half angle of `CONE_ANGLE`."""
    thickness: float
    t_ref: float
    truth: dict[str, float]


CONE_ANGLE = 0.4


def elastic_law(radius: float, deepest: float, thickness: float, sneddon: bool, cone: bool) -> tuple[np.ndarray, ...]:
    """Depths, and the forces at them on an incompressible sample of 1 Pa."""
    depth = deepest * np.linspace(0, 1, 20_001) ** 2
    if cone:
        x = depth * math.tan(CONE_ANGLE) / thickness
        force = 8 / (3 * math.pi) * math.tan(CONE_ANGLE) * depth**2
        return depth, force * (1 + 0.721 * x + 0.650 * x**2 + 0.491 * x**3 + 0.225 * x**4)
    force = 16 / 9 * math.sqrt(radius) * depth**1.5
    if sneddon:
        a = radius * np.linspace(0, 0.9999, 20_001)
        log = np.log((radius + a) / (radius - a))
        depth, force = a / 2 * log, 4 / 3 * ((radius**2 + a**2) / 2 * log - a * radius)
    x = np.sqrt(radius * depth) / thickness
    return depth, force * (1 + 1.133 * x + 1.497 * x**2 + 1.469 * x**3 + 0.755 * x**4)


@numba.njit
def _follow(drive, holds_force, kernel, depths, loads, compliance, outside, pull):
    """The cantilever's force and its base's height. `kernel[n]` is the mean of E over the nth step back in time."""
    count = len(drive)
    depth, load, force, height = np.zeros(count), np.zeros(count), outside.copy(), drive.copy()
    over_depth, over_load = np.zeros(count), np.zeros(count)
    first = np.argmax(drive - compliance * outside > 0)
    deepest = first - 1
    for i in range(first, count):
        for j in range(first, i):
            over_depth[j] = over_depth[j - 1] + kernel[i - j] * (depth[j] - depth[j - 1])
            over_load[j] = over_load[j - 1] + kernel[i - j] * (load[j] - load[j - 1])
        low, high = -depths[-1], depths[-1]
        for _ in range(48):
            trial = (low + high) / 2
            if deepest == i - 1 and trial >= depth[i - 1]:
                answer = over_load[i - 1] + kernel[0] * (np.interp(trial, depths, loads) - load[i - 1])
            else:  # Ting: the force of the earlier contact that has the same radius.
                whole = over_depth[i - 1] + kernel[0] * (trial - depth[i - 1])
                answer = np.interp(whole, over_depth[first - 1 : deepest + 1], over_load[first - 1 : deepest + 1])
            total = answer + outside[i] - pull
            too_deep = total > force[i - 1] if holds_force[i] else trial + compliance * total > height[i]
            low, high = (low, trial) if too_deep else (trial, high)
        if trial <= 0 and deepest >= first:
            break
        depth[i], load[i], force[i] = max(trial, 0.0), np.interp(trial, depths, loads), total
        if holds_force[i]:  # The retract starts from wherever the feedback has moved the base.
            height[i:] += trial + compliance * total - height[i]
        if deepest == i - 1 and trial >= depth[i - 1] - 1e-9 * depths[-1]:
            deepest = i
    return force, height


def simulate(rng: np.random.Generator, conditions: Conditions) -> Simulated:
    def drawn(name: str) -> float:
        value = getattr(conditions, name)
        return rng.uniform(*value) if isinstance(value, tuple) else value

    modulus, alpha, tau = 10 ** rng.uniform(2.5, 4), rng.uniform(0.1, 0.6), 10 ** rng.uniform(-1.5, 1.5)
    radius, ramp = rng.uniform(2e-6, 10e-6), rng.uniform(0.3, 1.0)
    depth, layer = drawn("depth") * radius, drawn("layer")
    width = depth * math.tan(CONE_ANGLE) if conditions.cone else math.sqrt(radius * depth)
    thickness = width / layer if layer else math.inf
    depths, loads = elastic_law(radius, 4 * depth, thickness, conditions.sneddon, conditions.cone)

    def relaxation(time: float) -> float:
        return modulus * (1 + (time / tau) ** -alpha / math.gamma(1 - alpha))

    peak = relaxation(ramp / 3) * np.interp(depth, depths, loads)
    deflection = drawn("deflection")
    travel = depth * (1 + deflection)
    step = ramp / conditions.samples / _OVERSAMPLING
    before = drawn("baseline") * ramp
    hold = 0.0 if conditions.test == "load-unload" else ramp * rng.uniform(2, 5)
    top = before + ramp
    end = top + hold + (top if conditions.retract or not hold else 0)
    time = np.arange(0, end, step)
    drive = travel / ramp * (np.minimum(time, top) - before - np.maximum(time - top - hold, 0))
    lags = step * np.arange(len(time) + 1)
    kernel = modulus * (1 + tau**alpha * np.diff(lags ** (1 - alpha)) / step / math.gamma(2 - alpha))
    holds_force = (time > top) & (time <= top + hold) & (conditions.test == "creep")
    drag = (
        peak
        * conditions.drift
        / 5
        * rng.random()
        * np.diff(drive, prepend=2 * drive[0] - drive[1])
        * ramp
        / travel
        / step
    )
    compliance = deflection * depth / peak
    force, height = _follow(drive, holds_force, kernel, depths, loads, compliance, drag, drawn("pull") * peak)
    time, force, height = (each[::_OVERSAMPLING] for each in (time, force, height))
    false = rng.normal() + conditions.drift * (
        rng.uniform(-1, 1) * time / end + rng.uniform(-0.2, 0.2) * height / travel
    )
    force = force + force.max() * (false + drawn("force_noise") * rng.standard_normal(len(time)))
    height = height + travel * drawn("height_noise") * rng.standard_normal(len(time)) + 7e-6
    t_ref = ramp / 3 if conditions.test == "load-unload" else ramp
    truth = {"E0": modulus, "alpha": alpha, "tau": tau, "E_ref": relaxation(t_ref)}
    truth["alpha_ref"] = alpha * (1 - modulus / truth["E_ref"])
    return Simulated(time, height, force, 1 / compliance, radius, thickness, t_ref, truth)
