"""The depth that a ramped and held force reaches.

The compliance has no simple form, and KVFD's is a Mittag-Leffler function, whose series fails for small alpha. Its
Laplace transform is simple, so that is inverted instead.
"""

import numpy as np

from fitgym.common.arrays import Complexes, Floats
from fitgym.kvfd.laplace import contour
from fitgym.kvfd.materials.base import Material
from fitgym.kvfd.orders import tabulate, weighted_terms
from fitgym.kvfd.probes import Probe

_CUTOFF = 14.0  # A ramp's transform falls quickly, so its contour can end early.


class ForceControl:
    """Depths at `times` under a force that rises from zero to `force` at time `ramp`, and stays there."""

    cost = 4.0

    def __init__(self, probe: Probe, force: float, ramp: float, times: Floats) -> None:
        self._probe = probe
        self._duration = float(times[-1])
        # A held force is a ramp less the same ramp, delayed.
        lags = np.stack([times, times - ramp]) / self._duration
        nodes, weights = contour(lags[lags > 0].min(), 1.0, _CUTOFF)
        ramps = np.exp(nodes[:, None, None] * np.maximum(lags, 0)) * (lags > 0)
        weights = (force * self._duration / ramp * weights / nodes**2)[:, None] * (ramps[:, 0] - ramps[:, 1])
        self._nodes = nodes / self._duration
        self._inversion = np.stack([weights.real, -weights.imag], axis=1).reshape(-1, len(times))
        powers = tabulate(lambda alphas: nodes ** alphas[:, None], time_ratio=np.abs(nodes).max())
        self._series = np.vstack([np.ones_like(nodes), powers]).view(np.float64)

    def of_material(self, material: Material, params: Floats) -> Floats:
        return self._depth(np.ascontiguousarray(material.complex_modulus(params, self._nodes)))

    def __call__(self, theta: Floats, by_strength: bool = False) -> Floats:
        """For KVFD's parameters (N, 3), as `weighted_terms` takes them."""
        terms = weighted_terms(theta, self._duration, len(self._series) - 1, by_strength)
        return self._depth((terms @ self._series).view(np.complex128))

    def _depth(self, moduli: Complexes) -> Floats:
        return self._probe.depth(np.reciprocal(moduli, out=moduli).view(np.float64) @ self._inversion)
