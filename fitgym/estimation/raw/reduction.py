"""How the samples of a test are divided into blocks, and what each block weighs."""

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.raw.phases import HOLDS, Phases
from fitgym.estimation.raw.signals import block_sizes, even_starts

_RAMP_BLOCKS = 56
_HOLD_BLOCKS = 48
_UNLOADING_BLOCKS = 32
_CYCLE_BLOCKS = 600
_HOLD_WEIGHT = 76  # In blocks of the ramp.
_AROUND_CORNERS = np.array([-6, -3, -1, 0, 1, 2, 4, 7])
_FIRST_HOLD_BLOCK = 0.05  # Of the ramp's time. Blocks grow geometrically from about this lag.


def starts_in_test(time: Floats, height: Floats, first: int, phases: Phases, corners: list[int]) -> Ints:
    """Blocks from the sample `first` to the end. They shrink toward the top and `corners`, which a mean would cut."""
    near_corners = np.array([phases.top + 1, *corners])[:, None] + _AROUND_CORNERS
    starts = np.union1d(_even_effort(time, height, first, phases), near_corners)
    return starts[(starts >= first) & (starts < phases.end)]


def _even_effort(time: Floats, height: Floats, first: int, phases: Phases) -> Ints:
    """As many blocks on a brief ramp as on a long hold."""
    end = phases.end
    top = max(min(phases.top, end - 1), first)
    if phases.kind == "cyclic":
        return even_starts(first, end, _CYCLE_BLOCKS)
    ramp = first + _spaced(_RAMP_BLOCKS, time[first : top + 1], np.maximum.accumulate(height[first : top + 1]))
    if phases.kind not in HOLDS:
        return np.append(ramp, even_starts(top + 1, end, _UNLOADING_BLOCKS))
    # The force changes fastest just after the ramp, and only short blocks follow that.
    since = time[top + 1 : end] - time[top]
    soon = np.log(since + _FIRST_HOLD_BLOCK * (time[top] - time[phases.touch]))
    return np.append(ramp, top + 1 + _spaced(_HOLD_BLOCKS, since, soon, soon))


def _spaced(blocks: int, *measures: Floats) -> Ints:
    """Starts of blocks that share out each of the rising `measures` alike."""
    if len(measures[0]) <= blocks:
        return np.arange(len(measures[0]))
    stride = 1 + len(measures[0]) // 20_000
    progress = sum((each[::stride] - each[0]) / (each[-1] - each[0] + 1e-300) for each in measures)
    return stride * np.unique(np.searchsorted(progress, np.linspace(0, np.max(progress), blocks, endpoint=False)))


def block_shares(time: Floats, starts: Ints, phases: Phases, blocks: int) -> tuple[Floats, Bools]:
    """Each block's weight against errors of the model, and which are in a hold, all of whose moments count alike."""
    shares = np.ones(blocks)
    held = np.zeros(blocks, dtype=bool)
    counts = block_sizes(starts, phases.end)
    shares[: len(starts)] = np.minimum(counts / np.maximum(np.roll(counts, 3), np.roll(counts, -3)) * 2, 1)
    shares[: np.searchsorted(starts, phases.touch) + 4] = 1
    if phases.kind in HOLDS:
        held[: len(starts)] = starts > phases.top
        lengths = np.diff(time[np.append(starts[starts > phases.top], phases.end) - 1])
        shares[held] = lengths / lengths.sum() * min(_HOLD_WEIGHT, phases.end - phases.top)
    return shares, held
