"""The one rule for a fit's status and message, which are a number until they are needed as text."""

import enum

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.estimate import Misfit, Summary
from fitgym.solvers.fitting.faults import describe_fault

STATUSES = ("ok", "tau-unidentified", "poor-fit", "failed")
MEASURED_MODEL_ERROR = 0.035
"""No real contact is exactly its law's, so a misfit must be this share of the curve to make a poor fit."""
NOMINAL_MODEL_ERROR = 1e-4
"""Under a history that was not measured, any misfit may mean that the history is wrong. Only rounding is allowed."""
_TAU_RATIO = 1000.0
_WEAKEST_RESPONSE = 25.0  # Variances of one sample.
# Of the ends of E_ref's interval.
_USELESS_MODULUS_RATIO = 100.0
_LOOSE_MODULUS_RATIO = 10.0
_DETERMINED_MODULUS_RATIO = 2.0
_DETERMINED_ALPHA_WIDTH = 0.2
_DEEPEST_SPHERE = 0.5  # Of the radius. Hertz's force is then 5% too high for a bead.
_LARGEST_STRAIN = 0.2


class Finding(enum.IntFlag):
    NO_RESPONSE = enum.auto()
    WRONG_SHAPE = enum.auto()
    OTHER_MATERIAL = enum.auto()
    BLUNTER_PROBE = enum.auto()
    NO_MODULUS = enum.auto()
    UNCONVERGED = enum.auto()
    NO_BASELINE = enum.auto()
    THROUGH_THE_LAYER = enum.auto()
    NO_LOWER_TAU = enum.auto()
    NO_UPPER_TAU = enum.auto()
    LOOSE_TAU = enum.auto()
    LOOSE_MODULUS = enum.auto()
    MODULUS_AT_BOUND = enum.auto()
    ALPHA_AT_BOUND = enum.auto()
    KNOWN_E_REF = enum.auto()
    KNOWN_ALPHA_REF = enum.auto()
    KNOWN_ALPHA = enum.auto()
    THIN_LAYER = enum.auto()
    REACHES_BEAD = enum.auto()
    DEEP_SPHERE = enum.auto()
    LARGE_STRAIN = enum.auto()
    LATE_CONTACT = enum.auto()
    UNRECORDED_RAMP = enum.auto()
    PULL = enum.auto()
    RINGING = enum.auto()
    FAINT_EDGE = enum.auto()
    FAILED = enum.auto()


_POOR_FITS = {
    Finding.NO_RESPONSE: "the fit explains no more than noise would",
    Finding.WRONG_SHAPE: "the residuals have a shape that noise does not explain",
    Finding.OTHER_MATERIAL: "another material fits far better and has other values, so try another model",
    Finding.BLUNTER_PROBE: "the force rises as under a blunter probe, so check its shape and the radius of its apex",
    Finding.NO_MODULUS: f"the curve leaves E_ref open by a factor of over {_USELESS_MODULUS_RATIO:g}",
    Finding.UNCONVERGED: "the search did not converge",
    Finding.NO_BASELINE: "there is no baseline before contact, so the curve may start in contact",
    Finding.THROUGH_THE_LAYER: "the depth is greater than the thickness",
}
_DETERMINED = {Finding.KNOWN_E_REF: "E_ref", Finding.KNOWN_ALPHA_REF: "alpha_ref", Finding.KNOWN_ALPHA: "alpha"}
_NOTES = {
    Finding.ALPHA_AT_BOUND: "alpha is at the prior's bound",
    Finding.THIN_LAYER: "the curve stiffens with depth like a thin layer, so the intervals reach that layer's values",
    Finding.REACHES_BEAD: "the intervals reach the values under Sneddon's law for a bead",
    Finding.DEEP_SPHERE: "the depth is over half the radius, too large for Hertz's law on a bead",
    Finding.LARGE_STRAIN: f"a strain of over {_LARGEST_STRAIN:.0%} is too large for a linear model",
    Finding.LATE_CONTACT: "the table's zeros are not at contact, so the contact point and an offset were fitted",
    Finding.UNRECORDED_RAMP: "the ramp was not recorded, so its time was fitted",
    Finding.PULL: "a pull at contact was fitted with the baseline",
    Finding.RINGING: "samples that ring at start-up weigh less",
    Finding.FAINT_EDGE: "the pooled pixels differ, so the intervals are wider",
}


def fit_findings(summary: Summary, misfit: Misfit, allowed_error: float) -> Ints:
    """`Finding` flags for how each fit went. A misfit of up to the share `allowed_error` of the curve is borne."""
    _, low, high = summary["E_ref"]
    return _flags(
        {
            Finding.NO_RESPONSE: ~(misfit.explained > _WEAKEST_RESPONSE),
            Finding.WRONG_SHAPE: (misfit.stands_out & (misfit.size > allowed_error)) | misfit.worse_than_constant,
            Finding.NO_MODULUS: ~(high / _USELESS_MODULUS_RATIO < low),
            Finding.UNCONVERGED: ~misfit.converged,
            Finding.MODULUS_AT_BOUND: summary.at_bound[0],
            Finding.ALPHA_AT_BOUND: summary.at_bound[1],
        }
    )


def determined_findings(summary: Summary) -> Ints:
    """Flags for what the final intervals determine, and what they leave open."""
    found = {
        Finding.NO_LOWER_TAU: summary.ridge_open[0],
        Finding.NO_UPPER_TAU: summary.ridge_open[1],
        Finding.LOOSE_TAU: ~(summary.tau_ratio <= _TAU_RATIO),
        Finding.LOOSE_MODULUS: ~(summary["E_ref"][2] / _LOOSE_MODULUS_RATIO < summary["E_ref"][1]),
        Finding.KNOWN_E_REF: summary["E_ref"][2] / _DETERMINED_MODULUS_RATIO < summary["E_ref"][1],
        Finding.KNOWN_ALPHA_REF: summary["alpha_ref"][2] - summary["alpha_ref"][1] < _DETERMINED_ALPHA_WIDTH,
    }
    if "alpha" in summary.material.parameters:
        found[Finding.KNOWN_ALPHA] = summary["alpha"][2] - summary["alpha"][1] < _DETERMINED_ALPHA_WIDTH
    return _flags(found)


def depth_findings(probe: kvfd.Probe, depth: Floats) -> Ints:
    """Flags for greatest depths that the probe's law does not hold for."""
    found = {Finding.THROUGH_THE_LAYER: depth > (getattr(probe, "thickness", None) or np.inf)}
    if is_hertzian(probe):
        found[Finding.DEEP_SPHERE] = depth > _DEEPEST_SPHERE * getattr(probe, "radius")  # noqa: B009
    if isinstance(probe, kvfd.Plate):
        found[Finding.LARGE_STRAIN] = depth > _LARGEST_STRAIN
    if isinstance(probe, kvfd.Platen):
        found[Finding.LARGE_STRAIN] = depth > _LARGEST_STRAIN * probe.length
    return _flags(found)


def is_hertzian(probe: kvfd.Probe) -> bool:
    """Whether it is a real sphere under Hertz's law. The paper's convention is that law by definition."""
    return type(probe) is kvfd.Sphere and probe.convention == "young"


def _flags(found: dict[Finding, Bools]) -> Ints:
    return np.asarray(np.array(list(found), np.int64) @ np.array(list(found.values())))


def describe(flags: int, modulus_name: str) -> tuple[str, str]:
    """The status and the message for `Finding` flags, or for minus a fault."""
    if flags < 0:
        return "failed", describe_fault(-flags)
    found = Finding(flags)
    if Finding.FAILED in found:
        return "failed", "the curve does not follow its history"
    status = "ok"
    notes = [cause for flag, cause in _POOR_FITS.items() if flag in found]
    if notes:
        status = "poor-fit"
    elif found & (Finding.NO_LOWER_TAU | Finding.NO_UPPER_TAU | Finding.LOOSE_TAU | Finding.LOOSE_MODULUS):
        status = "tau-unidentified"
        notes.append(_what_is_open(found))
        if determined := [name for flag, name in _DETERMINED.items() if flag in found]:
            notes.append(f"rely on {', '.join(determined)}")
    if Finding.MODULUS_AT_BOUND in found:
        notes.append(f"{modulus_name} is at the prior's bound")
    return status, "; ".join(notes + [note for flag, note in _NOTES.items() if flag in found])


def _what_is_open(found: Finding) -> str:
    if Finding.NO_LOWER_TAU in found:
        return "the curve bounds tau " + ("on neither side" if Finding.NO_UPPER_TAU in found else "from above only")
    if Finding.NO_UPPER_TAU in found:
        return "the curve bounds tau from below only"
    if Finding.LOOSE_TAU in found:
        return f"the curve leaves tau open by a factor of over {_TAU_RATIO:,g}"
    return f"the curve leaves E_ref open by a factor of over {_LOOSE_MODULUS_RATIO:g}"
