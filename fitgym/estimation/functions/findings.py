"""The status and the message of a `Model`'s fit, which are a number until they are needed as text."""

import enum

import numpy as np

from fitgym.common.arrays import Bools, Ints
from fitgym.solvers.fitting.faults import describe_fault

UNIDENTIFIED = "-unidentified"


class ModelFinding(enum.IntFlag):
    """Above these come a flag for each parameter that is open, and then one for each that is held back by a bound."""

    UNDEFINED = enum.auto()
    WRONG_SHAPE = enum.auto()
    BEYOND_SIGMA = enum.auto()
    FEW_DRAWS = enum.auto()
    ONE_OF_MANY = enum.auto()
    FAINT_EDGE = enum.auto()


_POOR_FITS = {
    ModelFinding.WRONG_SHAPE: "the residuals have a shape that noise does not explain",
    ModelFinding.BEYOND_SIGMA: "the residuals are larger than sigma allows",
}
_NOTES = {
    ModelFinding.FEW_DRAWS: "the posterior was hard to sample, so the intervals are wider",
    ModelFinding.ONE_OF_MANY: "other parameters give the same curve",
    ModelFinding.FAINT_EDGE: "the pooled pixels differ, so the intervals are wider",
}


def as_flags(found: dict[ModelFinding, Bools], is_open: Bools, held_back: Bools) -> Ints:
    """For N fits. `is_open` and `held_back` are (N, k)."""
    columns = [found.get(finding, np.zeros(len(is_open), bool)) for finding in ModelFinding]
    bits = np.column_stack([*columns, is_open, held_back])
    return np.asarray(bits @ (1 << np.arange(bits.shape[1], dtype=np.int64)))


def describe(flags: int, names: tuple[str, ...]) -> tuple[str, str]:
    """The status and the message for flags, or for minus a fault."""
    if flags < 0:
        return "failed", describe_fault(-flags)
    if flags & ModelFinding.UNDEFINED:
        return "failed", "the function is not defined wherever the search tried it"
    by_parameter = flags >> len(ModelFinding)
    open_names = [name for bit, name in enumerate(names) if by_parameter >> bit & 1]
    held_back = [name for bit, name in enumerate(names, len(names)) if by_parameter >> bit & 1]
    status = "ok"
    notes = [cause for finding, cause in _POOR_FITS.items() if flags & finding]
    if held_back:
        notes.append(f"the curve asks for {', '.join(held_back)} beyond the bounds")
    if notes:
        status = "poor-fit"
    elif open_names:
        status = "-".join(open_names) + UNIDENTIFIED
        notes.append(f"the curve leaves {', '.join(open_names)} open")
        if determined := [name for name in names if name not in open_names]:
            notes.append(f"rely on {', '.join(determined)}")
    return status, "; ".join(notes + [note for finding, note in _NOTES.items() if flags & finding])


def allows(status: str, name: str) -> bool:
    """Whether a fit with this status has determined the parameter `name`."""
    return status == "ok" or (status.endswith(UNIDENTIFIED) and name not in status.split("-")[:-1])
