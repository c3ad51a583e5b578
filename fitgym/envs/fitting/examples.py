"""Functions that `CurveFit-v0` knows by name, and how it finds a user's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.priors import Prior
from fitgym.common.user_code import load_named
from fitgym.solvers.fitting.function import Function


def decay(x: Floats, amplitude: float, rate: float, offset: float) -> Floats:
    return amplitude * np.exp(-rate * x) + offset


def logistic(x: Floats, plateau: float, midpoint: float, steepness: float) -> Floats:
    curve: Floats = plateau / (1 + np.exp(-steepness * (x - midpoint)))
    return curve


def lorentzian(x: Floats, height: float, centre: float, width: float, offset: float) -> Floats:
    return height / (1 + ((x - centre) / width) ** 2) + offset


def damped_sinusoid(x: Floats, amplitude: float, decay: float, frequency: float, phase: float) -> Floats:
    return amplitude * np.exp(-decay * x) * np.sin(2 * np.pi * frequency * x + phase)


def two_tones(x: Floats, *params: float) -> Floats:
    """Sinusoids, each with an amplitude, a frequency and a phase."""
    total = 0 * x
    for amplitude, frequency, phase in zip(params[0::3], params[1::3], params[2::3], strict=True):
        total = total + amplitude * np.sin(2 * np.pi * frequency * x + phase)
    return total


def three_peaks(x: Floats, *params: float) -> Floats:
    """Gaussians, each with a height, a centre and a width."""
    total = 0 * x
    for height, centre, width in zip(params[0::3], params[1::3], params[2::3], strict=True):
        total = total + height * np.exp(-0.5 * ((x - centre) / width) ** 2)
    return total


@dataclass(frozen=True)
class Example:
    function: Function
    x: Floats
    bounds: Prior
    level: Literal["easy", "medium", "hard"]
    """An easy function has one optimum, a medium one has local optima, and a hard one has parts that can swap too."""


_PEAK = {"height": (0.2, 2.0), "centre": (1.0, 9.0), "width": (0.15, 1.2)}
_TONE = {"amplitude": (0.5, 2.0), "frequency": (0.5, 5.0), "phase": (-np.pi, np.pi)}
EXAMPLES = {
    "decay": Example(
        decay, np.linspace(0, 5, 100), Prior(amplitude=(0.5, 2), rate=(0.2, 5, "log"), offset=(-0.5, 0.5)), "easy"
    ),
    "logistic": Example(
        logistic, np.linspace(0, 10, 100), Prior(plateau=(0.5, 2), midpoint=(2, 8), steepness=(0.5, 3)), "easy"
    ),
    "lorentzian": Example(
        lorentzian,
        np.linspace(0, 10, 100),
        Prior(height=(0.5, 2), centre=(1, 9), width=(0.3, 1), offset=(-0.2, 0.2)),
        "medium",
    ),
    "damped-sinusoid": Example(
        damped_sinusoid,
        np.linspace(0, 4, 160),
        Prior(amplitude=(0.5, 2), decay=(0, 1.5), frequency=(0.5, 5), phase=(-np.pi, np.pi)),
        "medium",
    ),
    "two-tones": Example(
        two_tones,
        np.linspace(0, 2, 100),
        Prior(**{f"{name}{tone}": bound for tone in (1, 2) for name, bound in _TONE.items()}),
        "hard",
    ),
    "three-peaks": Example(
        three_peaks,
        np.linspace(0, 10, 200),
        Prior(**{f"{name}{peak}": bound for peak in (1, 2, 3) for name, bound in _PEAK.items()}),
        "hard",
    ),
}


def find_function(name: str) -> Function:
    """An example's name, "module:function" or "file.py:function"."""
    if name in EXAMPLES:
        return EXAMPLES[name].function
    if ":" not in name:
        raise ValueError(f"unknown function {name!r}; give 'file.py:name', 'module:name' or one of {list(EXAMPLES)}")
    function: Function = load_named(name, "function")
    return function
