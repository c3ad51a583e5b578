"""The force on a measured path when the surface may lie anywhere along it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.kvfd import hereditary
from fitgym.kvfd.depth_control import Rings, mode_rates, power_law_weights, release_of
from fitgym.kvfd.probes import Plate, Probe

_SLOWEST = 0.3  # A measured retreat is never even, and rings would cost ten times as much.


@dataclass
class UnknownSurface:
    """Tabulates nothing that depends on the depth, and so costs microseconds for each new surface.

    `path` is the tip's position in units of `length`, and is 0 near the surface and 1 near the deepest point.
    A `bonded` probe never lets go. `spacing` is that of the modes, in log rate.
    """

    probe: Probe
    times: Floats
    path: Floats
    length: float
    bonded: bool
    spacing: float = 0.8
    uses_ting: bool = True

    def __post_init__(self) -> None:
        self.duration = float(self.times[-1] - self.times[0])
        self._clock, self._exponent = (self.times - self.times[0]) / self.duration, float(self.probe.exponent)
        self._floor = -np.inf if isinstance(self.probe, Plate) else 0.0
        self._force_scale = float(self.probe.coefficient * self.length**self._exponent)
        self._rates = mode_rates(self._clock, self.spacing, margin=3e3)
        ages = np.outer(np.diff(self._clock), self._rates)
        gains = -np.expm1(-ages) / ages
        bends = np.where(ages < 1e-4, ages / 6, 2 * (1 - gains) / ages - gains)
        self._steps = np.stack([1 - gains * ages + hereditary.TINY, gains, bends])
        lets_go = not (self.bonded or isinstance(self.probe, Plate))
        release = release_of(self._clock, np.maximum(self.path, 0), _SLOWEST) if lets_go else None
        self._turn, self._steady = release or (len(self.times) - 1, True)

    def forces(self, material: Floats, surfaces: Floats) -> Floats:
        """Forces (N, knots) for rows `[E0, alpha, E0 (tau / duration)**alpha]`, each with its surface on the path."""
        if not (self._steady and self.uses_ting):
            return self.forces_of_spectrum(material[:, 0], lambda rates: power_law_weights(material, rates), surfaces)
        history = self._clock, self.path, self._floor, self._exponent, self._turn, self._rates, self._steps
        return self._force_scale * hereditary.surface_forces(material, surfaces, *history)

    def forces_of_spectrum(self, moduli: Floats, spectrum: Callable[[Floats], Floats], surfaces: Floats) -> Floats:
        """The same for any `E(t) = modulus + sum(weights * exp(-rates t / duration))`.

        `spectrum` gives the weights (N, modes) at geometric rates.
        """
        forces, weights = np.empty((len(moduli), len(self.times))), spectrum(self._rates)
        for surface in np.unique(surfaces):
            rows, depth = surfaces == surface, np.maximum(self.path - surface, self._floor)
            states = hereditary.quick_states(self.path - surface, self._floor, self._exponent, self._steps)
            forces[rows] = moduli[rows, None] * depth**self._exponent + weights[rows] @ states.T
            if self._turn + 1 < len(self.times):
                rings = Rings(self._clock, depth, self._exponent, self._turn, self.spacing)
                forces[rows, self._turn + 1 :] = rings.forces_of_spectrum(moduli[rows], spectrum(rings.rates)[rows])
        return self._force_scale * forces
