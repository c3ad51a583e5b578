"""The status and the message of a fit, as one number until they are needed as text."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Floats, Ints
from fitgym.solvers.fitting.faults import describe_fault
from fitgym.solvers.fitting.separable.solver import Optima

STATUSES = ("ok", "tau-unidentified", "poor-fit", "failed")
TAU_SPAN = 1000.0
_SMOOTHEST_NOISE = 0.93  # Residuals with a higher correlation between neighbours are a shape, and no noise.
_SHAPE_EXCESS = 10.0  # Noise gives about 1, and slow drift a few times that.
_LEAST_MISFIT = 1e-4  # Of the curve's deviation. No measurement is that good, so below it the cause is rounding.


class Finding(enum.IntFlag):
    FIRST_AT_BOUND = 1
    ALPHA_AT_BOUND = 2
    NO_LOWER_TAU = 4
    NO_UPPER_TAU = 8
    LOOSE_TAU = 16
    WRONG_SHAPE = 32
    UNCONVERGED = 64
    NO_BASELINE = 128


_ADVICE = "rely on alpha and E_ref, not on E0 or tau"
_POOR_FITS = {
    Finding.WRONG_SHAPE: "the residuals have a shape that noise does not explain",
    Finding.UNCONVERGED: "the search did not converge",
    Finding.NO_BASELINE: "there is no baseline before contact, so the curve may start in contact",
}


def findings(optima: Optima, profile: Floats, log_tau_span: Floats, at_first_bound: NDArray[np.bool_]) -> Ints:
    """What is worth saying of each best fit, as `Finding` flags."""
    residuals = optima.residuals
    stands_out = optima.shape_excess > _SHAPE_EXCESS
    wrong = (stands_out | (residuals.correlation > _SMOOTHEST_NOISE)) & (
        residuals.misfit > _LEAST_MISFIT**2 * optima.variation
    )
    flags: Ints = (
        Finding.FIRST_AT_BOUND * at_first_bound
        + Finding.ALPHA_AT_BOUND * (np.abs(optima.points[:, 1] - 0.5) == 0.5)
        + Finding.NO_LOWER_TAU * (profile[:, 0, 2] == 0)
        + Finding.NO_UPPER_TAU * (profile[:, 1, 2] == 1)
        + Finding.LOOSE_TAU * ~(log_tau_span <= np.log(TAU_SPAN))
        + Finding.WRONG_SHAPE * wrong
    )
    return flags


def describe(flags: int, first_name: str) -> tuple[str, str]:
    """The status and the message for `Finding` flags, or for minus a fault."""
    if flags < 0:
        return "failed", describe_fault(-flags)
    found = Finding(flags)
    status, notes = "ok", []
    if causes := [cause for flag, cause in _POOR_FITS.items() if flag in found]:
        status, notes = "poor-fit", causes
    elif open_ends := found & (Finding.NO_LOWER_TAU | Finding.NO_UPPER_TAU):
        side = {Finding.NO_LOWER_TAU: "from above only", Finding.NO_UPPER_TAU: "from below only"}.get(
            open_ends, "on neither side"
        )
        status, notes = "tau-unidentified", [f"the curve bounds tau {side}", _ADVICE]
    elif Finding.LOOSE_TAU in found:
        status, notes = "tau-unidentified", [f"the curve leaves tau open by a factor of over {TAU_SPAN:,g}", _ADVICE]
    bounded = [
        name
        for name, flag in ((first_name, Finding.FIRST_AT_BOUND), ("alpha", Finding.ALPHA_AT_BOUND))
        if flag in found
    ]
    return status, "; ".join(notes + [f"{name} is at the prior's bound" for name in bounded])


def as_text(flags: NDArray[Any], first_name: str, part: int) -> NDArray[np.object_]:
    """The statuses (part 0) or the messages (part 1) of an array of flags."""
    whole = flags.astype(np.int64)
    distinct, places = np.unique(whole, return_inverse=True)
    texts = np.array([describe(each, first_name)[part] for each in distinct.tolist()], dtype=object)
    return texts[places.ravel()].reshape(flags.shape)
