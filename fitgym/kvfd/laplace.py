"""Inverting a Laplace transform, by the trapezoid rule on one hyperbola that serves a range of times."""

import math

import numpy as np

from fitgym.common.arrays import Complexes

# The contour is s(u) = _SIZE (1 + sin(iu - _TILT)), in units of the last time. These are good to 1e-10.
_SIZE = 6.0
_TILT = 0.66
_SPACING = 0.15


def contour(shortest: float, longest: float, cutoff: float = 30.0) -> tuple[Complexes, Complexes]:
    """Nodes s and weights w, with `g(t) = real(sum(w exp(s t) G(s)))` for t from `shortest` to `longest`.

    The contour ends where `exp(s t)` is `exp(-cutoff)` at the shortest time.
    """
    reach = (1 + cutoff * longest / (_SIZE * shortest)) / math.sin(_TILT)
    angles = 1j * np.arange(_SPACING / 2, math.acosh(reach), _SPACING) - _TILT
    nodes = _SIZE / longest * (1 + np.sin(angles))
    weights = _SIZE / longest * _SPACING / math.pi * np.cos(angles)
    return np.asarray(nodes, np.complex128), np.asarray(weights, np.complex128)
