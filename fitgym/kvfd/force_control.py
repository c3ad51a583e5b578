"""The depth that a ramped and held force reaches.

The compliance is a Mittag-Leffler function, whose series fails for small alpha. Its Laplace transform is
simple, so that is inverted instead: by the trapezoid rule on one hyperbola that serves all times.
"""

import math

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.kvfd.orders import tabulate, weighted_terms
from fitgym.kvfd.probes import Probe

# The contour is s(u) = _SIZE (1 + sin(iu - _TILT)), in units of the last time. These are good to 1e-10.
_SIZE, _TILT, _SPACING = 6.0, 0.66, 0.15
_CUTOFF = 14.0  # The contour ends where exp(s t) is exp(-_CUTOFF) at the shortest lag.


class ForceControl:
    """Depths at `times` under a force that rises from zero to `force` at time `ramp`, and stays there."""

    cost = 4.0

    def __init__(self, probe: Probe, force: float, ramp: float, times: Floats) -> None:
        self._duration = float(times[-1])
        self._exponent = probe.exponent
        # A held force is a ramp less the same ramp, delayed.
        lags = np.stack([times, times - ramp]) / self._duration
        reach = (1 + _CUTOFF / (_SIZE * lags[lags > 0].min())) / math.sin(_TILT)
        angles = 1j * np.arange(_SPACING / 2, math.acosh(reach), _SPACING) - _TILT
        nodes = _SIZE * (1 + np.sin(angles))
        ramps = np.exp(nodes[:, None, None] * np.maximum(lags, 0)) * (lags > 0)
        rate = force / probe.coefficient * self._duration / ramp
        weights = (rate * _SIZE * _SPACING / math.pi * np.cos(angles) / nodes**2)[:, None] * (ramps[:, 0] - ramps[:, 1])
        self._inversion = np.stack([weights.real, -weights.imag], axis=1).reshape(-1, len(times))
        powers = tabulate(lambda alphas: nodes ** alphas[:, None], time_ratio=np.abs(nodes).max())
        self._moduli = np.vstack([np.ones_like(nodes), powers]).view(np.float64)

    def __call__(self, theta: Floats, by_strength: bool = False) -> Floats:
        moduli = (weighted_terms(theta, self._duration, len(self._moduli) - 1, by_strength) @ self._moduli).view(
            np.complex128
        )
        depth: Floats = np.reciprocal(moduli, out=moduli).view(np.float64) @ self._inversion
        if self._exponent != 1:
            np.power(np.abs(depth, out=depth), 1 / self._exponent, out=depth)
        return depth
