"""The force that an instrument would record, given the height that it set.

The cantilever is inside the model: the depth is the height less the model's own force over the spring constant, so
noise in the measured force never reaches the depth.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.estimation.raw.blocks import Blocks
from fitgym.kvfd.hereditary import Contact
from fitgym.kvfd.materials import Material
from fitgym.kvfd.probes import Indenter
from fitgym.kvfd.response import (
    BONDED_PLATE,
    DepthResponse,
    Unloading,
    keeps_its_speed,
    law_depths,
    mode_rates,
    tabulate_law,
)

_LAW_RANGE = 3.0  # Travels. The true contact may lie well before its first estimate.
_LAW_DEPTHS = law_depths(32)
_LAYERS = np.arange(5.0)
_TO_QUARTIC = np.linalg.inv(np.vander(_LAYERS, increasing=True))
_LATEST_CONTACT = 0.9  # Travels after its first estimate.
_SHORTEST_SNAP = 0.002  # Travels.
_LEAD_IN = np.arange(8) / 8  # Knots on the way from contact to a table's first sample.
_AFTER_A_STEP = np.append(0, np.geomspace(1e-4, 0.8, 20))  # The same, where most of the way is made at once.
_SLOWEST_RETREAT = 0.3  # A measured one is never even, and rings would cost ten times as much as Ting's solution.
_YOUNGEST_RAMP = 0.01  # First intervals.
_OLDEST_RAMP = 10.0  # Lengths of the record.


class Nuisance(NamedTuple):
    """A parameter besides the material's, of a size near 1, with a Gaussian prior if `error` is finite."""

    low: float
    high: float
    start: float = 0.0
    error: float = math.inf


def nuisances_of(blocks: Blocks) -> dict[str, Nuisance]:
    """The first, if there is any, places the contact."""
    if (ramp := blocks.unrecorded_ramp) is not None:
        oldest = _OLDEST_RAMP * (blocks.time[-1] - blocks.time[0]) / ramp.interval
        if ramp.duration is not None:  # The square of "wait" is the time from its end to the first sample.
            return {"wait": Nuisance(0.0, math.sqrt(oldest), 0.5)}
        # The log of the time since its middle, and the root of the share of that time for which it was over.
        return {
            "age": Nuisance(math.log(_YOUNGEST_RAMP), math.log(oldest)),
            "over": Nuisance(0.0, 0.99, 0.5, error=0.5),
        }
    if blocks.contact_time is not None:
        return {}
    earliest = max(float(blocks.height[0]), 1 - _LAW_RANGE)
    nuisances = {"contact": Nuisance(earliest, _LATEST_CONTACT), "drag": Nuisance(-math.inf, math.inf, error=1.0)}
    if (pull := blocks.pull) is not None:
        nuisances["contact"] = Nuisance(earliest, _LATEST_CONTACT, pull.contact, pull.contact_error)
        nuisances["pull"] = Nuisance(0.0, math.inf, 1.0)
    return nuisances


def time_scale_of(blocks: Blocks) -> float:
    """A tenth of the time from contact to the test's end."""
    contact = blocks.time[np.argmax(blocks.height > 0)] if blocks.contact_time is None else blocks.contact_time
    last_block = (blocks.time[blocks.knots - 1] - blocks.time[blocks.knots - 2]) / 2
    return float(blocks.time[blocks.knots - 1] + last_block * (blocks.counts[blocks.knots - 1] > 1) - contact) / 10


class Measurement:
    """A point holds the material's search coordinates, and then the `nuisances`."""

    def __init__(self, blocks: Blocks, probe: kvfd.Probe, material: Material) -> None:
        self.blocks = blocks
        self.nuisances = nuisances_of(blocks)
        self._lead = np.empty(0)
        """Knots before the first block, as shares of the way to it."""
        self._times = blocks.time[: blocks.knots]
        if blocks.contact_time is not None:
            self._lead = _LEAD_IN[:1] if blocks.off_contact[0] else _LEAD_IN
            if blocks.step_power is not None:
                self._lead = _AFTER_A_STEP
            began = min(blocks.contact_time, 2 * self._times[0] - self._times[1]) if len(self._lead) == 1 else None
            began = blocks.contact_time if began is None else began
            self._times = np.append(began + self._lead * (self._times[0] - began), self._times)
        self._set_probe(probe)
        self._set_material(material)

    def changed(
        self, *, probe: kvfd.Probe | None = None, material: Material | None = None, **nuisances: Nuisance
    ) -> Measurement:
        """With another probe or material, or with nuisances added or replaced."""
        other = copy(self)
        other.nuisances = self.nuisances | nuisances
        if probe is not None:
            other._set_probe(probe)
        if material is not None and material.mode_spacing == self.material.mode_spacing:
            other.material = material
        elif material is not None:
            other._set_material(material)
        return other

    def _set_probe(self, probe: kvfd.Probe) -> None:
        self.probe = probe
        self._depths = _LAW_RANGE * self.blocks.length * _LAW_DEPTHS
        self._law = BONDED_PLATE if probe.bonded else tabulate_law(probe.force(self._depths))
        self._layer_terms: Floats | None = None
        self._path_unit = 1 / self.blocks.length if probe.bonded else _LAW_RANGE

    def _set_material(self, material: Material) -> None:
        self.material = material
        times = self._times
        duration = times[-1] - times[0]
        shortest = np.diff(self.blocks.time[: self.blocks.knots]).min()
        if self.blocks.unrecorded_ramp is not None:
            duration *= _OLDEST_RAMP
        self.rates = mode_rates(duration, shortest, material.mode_spacing)
        self._response = DepthResponse(times, self.rates, self._unloading())

    def _unloading(self) -> Unloading:
        blocks = self.blocks
        if self.probe.bonded or blocks.kind not in ("load-unload", "cyclic"):
            return Unloading("none", len(self._times) - 1)
        retreat = slice(min(blocks.top, blocks.knots - 2), blocks.knots)
        steady = blocks.kind == "load-unload" and (
            blocks.height[blocks.knots - 1] > 0.7
            or keeps_its_speed(blocks.time[retreat], blocks.height[retreat], _SLOWEST_RETREAT, marks=6)
        )
        return Unloading("steady" if steady else "reloading", len(self._lead) + blocks.top)

    def split(self, points: Floats) -> tuple[Floats, dict[str, Floats]]:
        """The spectra (N, modes) of `points` (N, k), and each nuisance's values (N, 1)."""
        return self.spectra(points), self.nuisance_values(points)

    def spectra(self, points: Floats) -> Floats:
        return self.material.spectrum(self.material.from_search(points[:, : len(self.material.prior)]), self.rates)

    def nuisance_values(self, points: Floats) -> dict[str, Floats]:
        return {name: points[:, index, None] for index, name in enumerate(self.nuisances, len(self.material.prior))}

    def outside_force(self, values: dict[str, Floats]) -> Floats | float:
        """Drag and adhesion, which bend the cantilever but are not the sample's answer."""
        force: Floats | float = 0.0
        if self.blocks.drag is not None:
            force = values["drag"] * self.blocks.drag
        if (pull := self.blocks.pull) is not None:
            force = force - values["pull"] * pull.size * pull.acts
        if "hidden_pull" in values:
            force = force - values["hidden_pull"] * self.blocks.peak * self._past(values["contact"])
        return force

    def _past(self, contact: Floats) -> Floats:
        """The share of each block that comes after the height `contact`, until the test ends."""
        blocks = self.blocks
        approach = np.maximum.accumulate(blocks.height[: blocks.knots])
        shares = np.zeros((*contact.shape[:-1], len(blocks.time)))
        shares[..., : blocks.knots] = np.clip(
            (approach - contact) / (np.gradient(approach) + _SHORTEST_SNAP) + 0.5, 0, 1
        )
        return shares

    def response(self, spectra: Floats, values: dict[str, Floats], height: Floats) -> tuple[Floats, Floats]:
        """What the instrument would read without its false background (N, blocks), and the depths at the knots."""
        outside = self.outside_force(values)
        contact = self._contact(spectra, values, height, outside)
        forces = np.zeros((len(spectra), len(height)))
        forces[:, : self.blocks.knots] = contact.force[:, len(self._lead) :]
        forces += outside
        return forces, contact.depth[:, len(self._lead) :]

    @property
    def depth_unit(self) -> float:
        """In metres, or in strain."""
        return self._path_unit * self.blocks.length

    def height_sensitivity(self, point: Floats, height: Floats) -> Floats:
        """The matrix d force / d height, over the knots."""
        spectra, values = self.split(point[None])
        stiffness = self._contact(spectra, values, height, self.outside_force(values)).stiffness[0]
        whole = self._response_for(values, 0).depth_sensitivity(spectra[0], stiffness) / self._path_unit
        lead = len(self._lead)
        by_depth = whole[lead:, lead:].copy()
        by_depth[:, 0] += whole[lead:, :lead] @ self._lead_shares()
        if self.blocks.compliance == 0:
            return by_depth
        yielding = np.eye(len(by_depth)) + self.blocks.compliance * by_depth
        return np.asarray(solve_triangular(yielding, by_depth, lower=True, check_finite=False))

    def ramp_times(self, values: dict[str, Floats]) -> tuple[Floats, Floats]:
        """Of an unrecorded ramp: how long it took, and how long before the first sample it ended."""
        ramp = self.blocks.unrecorded_ramp
        assert ramp is not None
        if ramp.duration is not None:
            return np.full_like(values["wait"], ramp.duration), ramp.interval * values["wait"] ** 2
        age = ramp.interval * np.exp(values["age"])
        return 2 * age * (1 - values["over"] ** 2), age * values["over"] ** 2

    def _lead_shares(self) -> Floats:
        """Of the first block's height, at the knots before it."""
        if self.blocks.step_power is not None:
            return np.append(0, self._lead[1:] ** self.blocks.step_power)
        return self._lead if self.blocks.unrecorded_ramp is None else self._lead / self._lead[-1]

    def _response_for(self, values: dict[str, Floats], row: int) -> DepthResponse:
        if self.blocks.unrecorded_ramp is None:
            return self._response
        duration, wait = (each[row, 0] for each in self.ramp_times(values))
        since_first = self.blocks.time[: self.blocks.knots] - self.blocks.time[0]
        times = np.append(duration * (self._lead_shares() - 1) - wait, since_first)
        return DepthResponse(times, self.rates, self._response.unloading)

    def _laws(self, values: dict[str, Floats]) -> Floats:
        if "bluntness" in values:  # The share of the force at one travel that rises with half a power less.
            blunt = tabulate_law(self.probe.force(self._depths) / np.sqrt(np.maximum(_LAW_RANGE * _LAW_DEPTHS, 1e-12)))
            return np.asarray(self._law + values["bluntness"][..., None] * (blunt - self._law))
        if "layer" not in values:
            return self._law
        if self._layer_terms is None:
            assert isinstance(self.probe, Indenter)
            # The layer is the contact's width over the thickness, and every probe's force is a quartic in it.
            inverse_thickness = _LAYERS[:, None, None] / self.probe.contact_width(self.blocks.length)
            laws = tabulate_law(
                self.probe.force(self._depths) * self.probe.layer_factor(self._depths, inverse_thickness)
            )
            self._layer_terms = _TO_QUARTIC @ laws.reshape(len(laws), -1)
        return np.asarray(values["layer"] ** _LAYERS @ self._layer_terms).reshape(-1, *self._law.shape[1:])

    def _contact(self, spectra: Floats, values: dict[str, Floats], height: Floats, outside: Floats | float) -> Contact:
        blocks = self.blocks
        lead = len(self._lead)
        paths = np.empty((len(spectra), lead + blocks.knots))
        paths[:, lead:] = (height - blocks.compliance * outside)[..., : blocks.knots]
        if lead:
            paths[:, :lead] = self._lead_shares() * height[0]
        if "contact" in values:
            paths -= values["contact"]
        paths *= 1 / self._path_unit
        laws = self._laws(values)
        if blocks.unrecorded_ramp is None:
            return self._response(spectra, laws, paths, blocks.compliance / self._path_unit)
        rows = [
            self._response_for(values, row)(spectra[row, None], laws[row % len(laws), None], paths[row, None])
            for row in range(len(spectra))
        ]
        return Contact(*map(np.concatenate, zip(*rows, strict=True)))
