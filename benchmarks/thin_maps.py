"""A simulated force map of a cell on a tilted dish, by the independent instrument."""

import math
from typing import NamedTuple

import numpy as np
from instrument import _follow, elastic_law

import fitgym

RADIUS = 2.5e-6
_SPRING = 0.05
_STEP = 1 / 500  # Seconds.
_RAMP = 0.4
_BASELINE = 0.6
_TRAVEL = 0.45e-6


class ThinMap(NamedTuple):
    curves: dict[int, fitgym.Curve]
    """By their numbers in a serpentine scan."""
    thickness: np.ndarray
    modulus: float
    """At 0.2 s."""


def thin_map(rng: np.random.Generator, size: int, is_layer: bool = True, noise: float = 0.005) -> ThinMap:
    """Unless it `is_layer`, the soft pixels are a half-space, level with the hard ones."""
    modulus = 10 ** rng.uniform(2.8, 3.6)
    alpha = rng.uniform(0.1, 0.3)
    tilt = rng.normal(0, 0.3e-6, 2)
    height = rng.uniform(3e-6, 7e-6)
    time = np.arange(0, 2 * (_BASELINE + _RAMP), _STEP)
    drive = _TRAVEL / _RAMP * (_RAMP - np.abs(time - _BASELINE - _RAMP))
    lags = _STEP * np.arange(len(time) + 1)
    kernel = modulus * (1 + np.diff(lags ** (1 - alpha)) / _STEP / math.gamma(2 - alpha))
    segments = (("extend", 0), ("retract", len(time) // 2))
    curves = {}
    thicknesses = np.zeros(size**2)
    for number in range(size**2):
        row, column = divmod(number, size)
        place = np.array([row, size - 1 - column if row % 2 else column]) / (size - 1) - 0.5
        dome = 1 - place @ place / 0.24
        force = _SPRING * np.maximum(drive, 0)
        if dome > 0:
            thicknesses[number] = 1e-6 + height * dome
            law = elastic_law(RADIUS, 2 * _TRAVEL, thicknesses[number] if is_layer else math.inf, False, False)
            force = _follow(drive, np.zeros(len(time), bool), kernel, *law, 1 / _SPRING, np.zeros(len(time)), 0.0)[0]
        surface = 9e-6 + tilt @ place - (thicknesses[number] if is_layer else 0)
        force = force + force.max() * (rng.normal(0, 0.1) + rng.normal(0, noise, len(time)))
        position = surface + drive + rng.normal(0, 3e-10, len(time))
        curves[number] = fitgym.Curve(time, position, force, "height", _SPRING, segments)
    return ThinMap(curves, thicknesses, modulus * (1 + 0.2**-alpha / math.gamma(1 - alpha)))
