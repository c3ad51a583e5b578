"""The force that a depth history meets: one function of the material, the probe, the path and the contact point."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.interpreting import interpreting
from fitgym.kvfd import hereditary
from fitgym.kvfd.hereditary import Contact

# A retreat by a share d of the peak depth changes the force by about d**2 if the contact is taken as bonded.
_NEGLIGIBLE_RETREAT = 0.01
_CUBIC_NODES = np.arange(4) / 3
_TO_CUBIC = np.linalg.inv(np.vander(_CUBIC_NODES, increasing=True)).T
MODE_MARGIN = 200.0
"""How far the rates reach beyond the slowest and the fastest change, for an error of about 1e-5."""
BONDED_PLATE = np.empty((1, 0, 4))
"""The law of a plate."""


class Unloading(NamedTuple):
    kind: Literal["none", "steady", "reloading"]
    """Ting's solution holds for a steady one, and rings serve for any other."""
    turn: int
    """The knot at which the retreat begins, or the last."""


def unloading_of(times: Floats, depth: Floats, slowest: float) -> Unloading:
    """`depth` peaks at 1. A retreat is steady while it keeps the share `slowest` of its top speed."""
    retreat = np.maximum.accumulate(depth) - depth
    if retreat.max() <= _NEGLIGIBLE_RETREAT:
        return Unloading("none", len(depth) - 1)
    beyond = np.argmax(retreat > _NEGLIGIBLE_RETREAT)
    turn = int(np.flatnonzero(np.diff(depth[: beyond + 1]) >= 0).max(initial=0)) + 1
    reloads = (depth[turn:] - np.minimum.accumulate(depth[turn:])).max() > _NEGLIGIBLE_RETREAT
    steady = not reloads and keeps_its_speed(times[turn:], depth[turn:], slowest)
    return Unloading("steady" if steady else "reloading", turn)


def keeps_its_speed(times: Floats, depth: Floats, slowest: float, marks: int = 12) -> bool:
    """Whether a retreat never slows so much that the recovering sample catches the probe up."""
    touching = max(2, int(np.count_nonzero(np.minimum.accumulate(depth) > 0)))
    moments = np.linspace(times[0], times[min(touching, len(times)) - 1], marks)
    drops = -np.diff(np.interp(moments, times, depth))
    return bool((drops >= slowest * np.maximum.accumulate(drops)).all())


def law_depths(pieces: int) -> Floats:
    """The depths (pieces, 4), from 0 to 1, at which `tabulate_law` needs the force."""
    return ((np.arange(pieces)[:, None] + _CUBIC_NODES) / pieces) ** 2


def tabulate_law(forces: Floats) -> Floats:
    """Laws (N, pieces, 4) from elastic forces at `law_depths`, for one probe or several."""
    return (forces @ _TO_CUBIC).reshape(-1, *forces.shape[-2:])


def mode_rates(duration: float, shortest: float, spacing: float, margin: float = MODE_MARGIN) -> Floats:
    """0, and then geometric rates that reach `margin` times beyond a history's length and its shortest interval."""
    slowest = 1 / (min(margin, 1e6) * duration)
    return np.append(0, slowest * np.exp(np.arange(0, np.log(margin / shortest / slowest) + spacing, spacing)))


class DepthResponse:
    """Forces at the knots `times`, for materials given as spectra at `rates`, and paths that start out of contact.

    A path is in units of the law's depth, and counts from the contact point. Without a cantilever it is the depth.
    """

    def __init__(self, times: Floats, rates: Floats, unloading: Unloading) -> None:
        self.rates = rates
        self.unloading = unloading
        self._steps = hereditary.steps_of(times, rates)

    def __call__(self, spectra: Floats, laws: Floats, paths: Floats, compliance: float = 0.0) -> Contact:
        """For rows of `spectra` and `paths`, with one law or one for each. `compliance` is in path units a newton."""
        if self.unloading.kind == "reloading":
            return hereditary.ring_forces(spectra, laws, paths, compliance, self._steps)
        return hereditary.contact_forces(spectra, laws, paths, compliance, self._steps, self.unloading.turn)

    def on_fixed_depth(self, laws: Floats, depth: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """For one depth, exactly: each mode's force (modes, knots) until the turn, and what gives those after it."""
        states = hereditary.exact_load_states(self._steps, depth, laws[0])
        return states.T, partial(self._released, laws, depth, states)

    @interpreting(is_small_job=False)  # A fit asks for thousands of materials.
    def _released(self, laws: Floats, depth: Floats, states: Floats, spectra: Floats) -> Floats:
        if self.unloading.kind == "reloading":
            return self(spectra, laws, np.tile(depth, (len(spectra), 1))).force
        return hereditary.released_forces(spectra, laws[0], depth, self._steps, self.unloading.turn, states)

    def depth_sensitivity(self, spectrum: Floats, stiffness: Floats) -> Floats:
        """The matrix d force / d depth, for a contact that has this `Contact.stiffness`."""
        return hereditary.depth_sensitivity(spectrum, stiffness, self._steps)
