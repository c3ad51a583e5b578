"""A `DepthResponse` on one given depth, tabulated so that each further material costs a matrix product."""

from functools import cached_property

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.kvfd.materials.base import Material
from fitgym.kvfd.materials.power_law import power_law_spectrum
from fitgym.kvfd.orders import tabulate, weighted_terms
from fitgym.kvfd.probes import Probe
from fitgym.kvfd.response import (
    BONDED_PLATE,
    MODE_MARGIN,
    DepthResponse,
    Unloading,
    law_depths,
    mode_rates,
    tabulate_law,
    unloading_of,
)

_LAW_PIECES = 512
_STEADY_SPEED = 0.8
# By the kind of unloading: the modes' spacing and margin that KVFD's stated accuracy takes, and the work for a sample.
_KVFD_MODES = {"none": (0.4, 1e13), "steady": (0.45, 1e8), "reloading": (0.9, 1e3)}
_COSTS = {"none": 1.0, "steady": 150.0, "reloading": 300.0}


class DepthControl:
    """Forces at the knots `rows` of a depth that starts at zero and is linear between knots.

    A `bonded` probe pulls on the sample as it retreats; any other lets go. Without a `mode_spacing` it serves KVFD.
    """

    def __init__(
        self, probe: Probe, times: Floats, depth: Floats, rows: Ints, bonded: bool, mode_spacing: float | None
    ) -> None:
        if not probe.bonded:
            depth = np.maximum(depth, 0)
        peak = np.abs(depth).max()
        depth = depth / peak
        times = times - times[0]
        self._duration = float(times[-1])
        self._shortest = float(np.diff(times).min())
        unloading = Unloading("none", len(times) - 1)
        if not (bonded or probe.bonded):
            unloading = unloading_of(times, depth, _STEADY_SPEED)
        spacing, margin = _KVFD_MODES[unloading.kind] if mode_spacing is None else (mode_spacing, MODE_MARGIN)
        self._rates = mode_rates(self._duration, self._shortest, spacing, margin)
        if probe.bonded:
            laws = BONDED_PLATE
            depth = depth * peak
        else:
            laws = tabulate_law(probe.force(peak * law_depths(_LAW_PIECES)))
        mode_forces, self._released = DepthResponse(times, self._rates, unloading).on_fixed_depth(laws, depth)
        self._mode_forces = mode_forces[:, rows]
        self._released_rows = rows[rows > unloading.turn]
        self.cost = _COSTS[unloading.kind]
        """The work for one sample, relative to a bonded contact."""

    def of_material(self, material: Material, params: Floats) -> Floats:
        spectra = material.spectrum(params, self._rates)
        return self._with_release(spectra @ self._mode_forces, spectra)

    def __call__(self, theta: Floats, by_strength: bool = False) -> Floats:
        """For KVFD's parameters (N, 3), as `weighted_terms` takes them."""
        terms = self.series_weights(theta, by_strength)
        forces: Floats = terms @ self._series
        if self._released_rows.size == 0:
            return forces
        return self._with_release(forces, self._spectra(theta[:, 0], theta[:, 1], terms[:, 1]))

    def series_weights(self, theta: Floats, by_strength: bool = False) -> Floats:
        return weighted_terms(theta, self._duration, len(self._series) - 1, by_strength)

    @property
    def series(self) -> Floats | None:
        """KVFD's forces are `series_weights(theta) @ series`, unless the probe lets go of the sample."""
        return None if self._released_rows.size else self._series

    @cached_property
    def _series(self) -> Floats:
        """The spring's force, and then the dashpot's as a series in alpha."""
        dashpot = tabulate(
            lambda alpha: self._spectra(0 * alpha, alpha, 1 + 0 * alpha) @ self._mode_forces,
            time_ratio=self._duration / self._shortest,
        )
        return np.vstack([self._mode_forces[0], dashpot])

    def _spectra(self, spring: Floats, alpha: Floats, dashpot: Floats) -> Floats:
        return power_law_spectrum(np.array([spring, alpha, dashpot]), self._rates, self._duration)

    def _with_release(self, forces: Floats, spectra: Floats) -> Floats:
        if self._released_rows.size:
            forces[:, -len(self._released_rows) :] = self._released(spectra)[:, self._released_rows]
        return forces
