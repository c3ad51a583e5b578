"""What else a curve may have been measured under: a thin layer, a deep bead, a later contact, a pull."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from fitgym import kvfd
from fitgym.estimation.raw.joint import Fit, descend, refit, settle
from fitgym.estimation.raw.measurement import Nuisance
from fitgym.estimation.status import is_hertzian
from fitgym.kvfd.probes import Indenter

DEEP_BEAD = 0.21
"""In radii. From about here Hertz's force is over 2% too high for a bead."""
REJECTED = 9.0
"""A rise in chi-square that rules an alternative out."""
_CLEAR_GAIN = 4.2  # In chi-square. Noise alone gives more in 2% of curves, for a parameter that is bounded at zero.
_AGAINST_A_TABLE = 3.5  # Times that gain.
_CLEAR_RATIO = 1.5  # Of two misfits. Smooth residuals are too few independent ones for the test above.
_LIKELY_GAIN = 1.0  # Noise alone gives more in 16% of curves.
_ROUGH_TOLERANCE = 0.25  # In chi-square.
_THINNEST_LAYER = 1.2  # The half-space fit's contact width over the thickness. The published series reach about 1.
_DISTINCT_LAYER = 0.4  # The same ratio.
_EARLIER_CONTACT = 0.12  # Of the depth, under that layer.
_SOFT_CANTILEVER = 0.25  # Its deflection, as a share of the travel.
_PULL = Nuisance(0.0, 0.5, start=0.04)  # Of the peak force.
_DISTINCT_PULL = 0.07
_CONTACT_BEFORE_A_PULL = 0.05  # Of the travel.
_LATEST_CONTACT = 0.5  # Of a table's depth.


class Evidence(NamedTuple):
    """A fit under other conditions. A clear one is reported, and a likely one only widens the intervals."""

    clear: Fit | None = None
    likely: Fit | None = None
    tried: Fit | None = None
    """Whatever the evidence."""


def _evidence(other: Fit, fit: Fit) -> Evidence:
    if _clearly_better(other, fit):
        settled = settle(other)
        return Evidence(clear=settled, tried=settled)
    if fit.blocks.contact_time is None and other.chi_square < fit.chi_square - _LIKELY_GAIN:
        return Evidence(likely=other, tried=other)
    return Evidence(tried=other)


def _clearly_better(other: Fit, fit: Fit) -> bool:
    # A table that counts from contact says otherwise, and with the contact known little can hide.
    margin = 1.0 if fit.blocks.contact_time is None else _AGAINST_A_TABLE
    gain = fit.chi_square - other.chi_square
    if not fit.noise.misfits:
        return gain > margin * _CLEAR_GAIN
    # The weights are then too small by as much as the other fit leaves less in contact.
    left = other.noise.whiten(other.residuals)[fit.blocks.tested]
    ratio = 1 + gain / (left @ left + 1e-300)
    return bool(gain > 0 and (gain * ratio > margin * _CLEAR_GAIN or ratio > _CLEAR_RATIO))


def thin_layer(fit: Fit) -> Evidence:
    """For a layer of any thickness."""
    probe = fit.measurement.probe
    if not isinstance(probe, Indenter) or isinstance(probe, kvfd.FlatPunch) or probe.thickness is not None:
        return Evidence()  # A punch's contact does not grow, so its curve cannot show a layer.
    depth = fit.depth.max()
    if depth <= 0:
        return Evidence()
    # The layer is measured at the whole travel, and can be no thinner than the depth.
    thinnest = max(probe.contact_width(depth) / _THINNEST_LAYER, depth)
    width = probe.contact_width(fit.blocks.length)
    measurement = fit.measurement.changed(layer=Nuisance(0.0, width / thinnest))
    # A faint layer looks much like a later contact, so a second search begins from a distinct one.
    thickness = max(probe.contact_width(depth) / _DISTINCT_LAYER, thinnest)
    params = fit.params.copy()
    params[0] /= probe.layer_factor(np.array(depth), 1 / thickness) * (1 + _EARLIER_CONTACT) ** 2
    distinct = np.append(fit.point, width / thickness)
    distinct[: len(params)] = measurement.material.to_search(measurement.material.prior.clip(params))
    if "contact" in fit.values:
        distinct[len(params)] -= _EARLIER_CONTACT * depth / fit.blocks.length
    starts = np.array([distinct] if fit.noise.misfits else [distinct, np.append(fit.point, 0.0)])
    layered = descend(measurement, fit.noise, starts, _ROUGH_TOLERANCE)
    return _evidence(layered, fit)


def thickness_of(layered: Fit) -> float:
    probe = layered.measurement.probe
    assert isinstance(probe, Indenter)
    return probe.contact_width(layered.blocks.length) / max(layered.values["layer"], 1e-9)


def as_bead(probe: kvfd.Probe, depth: float) -> kvfd.Bead | None:
    """Sneddon's law in place of Hertz's, if it would matter."""
    if not (isinstance(probe, kvfd.Sphere) and is_hertzian(probe) and depth > DEEP_BEAD * probe.radius):
        return None
    return kvfd.Bead(**{field.name: getattr(probe, field.name) for field in fields(probe)})


def deep_bead(fit: Fit) -> Fit | None:
    """The fit by Sneddon's law, unless the curve rules it out, as that of a sharp tip's rounded apex does."""
    bead = as_bead(fit.measurement.probe, fit.depth.max())
    if bead is None:
        return None
    exact = refit(fit, fit.measurement.changed(probe=bead), _ROUGH_TOLERANCE)
    if exact.chi_square > fit.chi_square + REJECTED:
        return None
    return settle(exact) if _clearly_better(exact, fit) else exact


def late_contact(fit: Fit) -> Fit | None:
    """For an indenter's table that seems to count from contact: the fit with a short baseline, if it has one."""
    blocks = fit.blocks
    if fit.measurement.probe.bonded or fit.measurement.nuisances:
        return None
    offset = replace(fit.noise, background=np.full((1, len(blocks.time)), blocks.peak))
    measurement = fit.measurement.changed(contact=Nuisance(0.0, _LATEST_CONTACT))
    later = refit(replace(fit, noise=offset), measurement)
    return settle(later) if _clearly_better(later, fit) else None


def hidden_pull(fit: Fit) -> Evidence:
    """For a pull at contact that left no dip, because a soft cantilever jumped in."""
    if not _may_hide_a_pull(fit):
        return Evidence()
    return _evidence(refit(fit, fit.measurement.changed(hidden_pull=_PULL), _ROUGH_TOLERANCE), fit)


def _may_hide_a_pull(fit: Fit) -> bool:
    blocks = fit.blocks
    return "drag" in fit.values and blocks.pull is None and blocks.compliance * blocks.peak >= _SOFT_CANTILEVER


def with_every_cause(fit: Fit) -> list[Fit]:
    """Fits that allow at once for the causes that hide each other: a layer, a pull, and a deep bead's law."""
    bead = as_bead(fit.measurement.probe, fit.depth.max()) if "layer" in fit.values else None
    measurement = fit.measurement.changed(probe=bead)
    if not _may_hide_a_pull(fit):
        return [fit if bead is None else refit(fit, measurement, _ROUGH_TOLERANCE)]
    measurement = measurement.changed(hidden_pull=_PULL)
    # A pull with an earlier contact is another optimum, which a search from no pull seldom finds.
    values = fit.values | {"hidden_pull": _DISTINCT_PULL, "contact": fit.values["contact"] - _CONTACT_BEFORE_A_PULL}
    k = len(measurement.material.prior)
    start = np.append(fit.point[:k], [values[name] for name in measurement.nuisances])
    return [fit, descend(measurement, fit.noise, start, _ROUGH_TOLERANCE)]
