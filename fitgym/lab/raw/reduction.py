"""How the samples of a test are divided into blocks, and what each block weighs."""

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.lab.raw.phases import Phases, even_starts
from fitgym.lab.readers.curves import Curve

_RAMP, _HOLD, _UNLOADING, _CYCLES = 110, 130, 60, 800  # Blocks.
_HOLD_WEIGHT = 150  # In blocks of the ramp.
_AROUND_CORNERS = np.array([-6, -2, 0, 2, 6])
_SMOOTHER = np.linalg.pinv(np.vander(np.arange(-8, 9), 3))[-1]


def starts_in_test(curve: Curve, depth: Floats, first: int, phases: Phases) -> Ints:
    """Blocks from the sample `first` to the end. They shrink toward each corner, which a mean would cut."""
    corners = np.array([phases.top + 1, *(start for _, start in curve.segments)])
    starts = np.union1d(_even_effort(curve.time, depth, first, phases), corners[:, None] + _AROUND_CORNERS)
    return starts[(starts >= first) & (starts < phases.end)]


def _even_effort(time: Floats, depth: Floats, first: int, phases: Phases) -> Ints:
    """As many blocks on a brief ramp as on a long hold."""
    top, end = max(min(phases.top, phases.end - 1), first), phases.end
    if phases.kind == "cyclic":
        return even_starts(first, end, _CYCLES)
    reached = np.maximum.accumulate(depth[first : top + 1])
    ramp = first + _spaced(_RAMP, time[first : top + 1], reached)
    if phases.kind not in ("relaxation", "creep"):
        return np.append(ramp, even_starts(top + 1, end, _UNLOADING))
    # The force changes fastest just after the ramp, and only short blocks follow that.
    since = time[top + 1 : end] - time[top]
    soon = np.log(since + 0.05 * (time[top] - time[phases.touch]))
    return np.append(ramp, top + 1 + _spaced(_HOLD, since, soon))


def _spaced(blocks: int, *measures: Floats) -> Ints:
    """Starts of blocks that share out each of the rising `measures` alike."""
    if len(measures[0]) <= blocks:
        return np.arange(len(measures[0]))
    progress = sum((each - each[0]) / (each[-1] - each[0] + 1e-300) for each in measures)
    return np.unique(np.searchsorted(progress, np.linspace(0, np.max(progress), blocks, endpoint=False)))


def block_shares(time: Floats, starts: Ints, phases: Phases, blocks: int) -> tuple[Floats, Bools]:
    """Each block's weight against errors of the model, and which are in a hold, all of whose moments count alike."""
    shares, held = np.ones(blocks), np.zeros(blocks, dtype=bool)
    counts = np.diff(starts, append=phases.end)
    shares[: len(starts)] = np.minimum(counts / np.maximum(np.roll(counts, 3), np.roll(counts, -3)) * 2, 1)
    shares[: np.searchsorted(starts, phases.touch) + 4] = 1
    if phases.kind in ("relaxation", "creep"):
        held[: len(starts)] = starts > phases.top
        lengths = np.diff(time[np.append(starts[starts > phases.top], phases.end) - 1])
        shares[held] = lengths / lengths.sum() * min(_HOLD_WEIGHT, phases.end - phases.top)
    return shares, held


def jitter_of(force: Floats, noise: Floats) -> Floats:
    """What a local parabola leaves of each block, as far as `noise` could cause it. A true corner stays."""
    jitter, half = np.zeros(len(force)), len(_SMOOTHER) // 2
    if len(force) > len(_SMOOTHER):
        jitter[half:-half] = force[half:-half] - np.convolve(force, _SMOOTHER, "valid")
    return np.asarray(jitter.clip(-3 * noise, 3 * noise))
