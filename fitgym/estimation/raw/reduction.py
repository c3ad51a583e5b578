"""How the samples of a test are divided into blocks, and what each block weighs."""

from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.raw.phases import HOLDS, Phases
from fitgym.estimation.raw.signals import block_sizes, even_starts

_RAMP_BLOCKS = 56
_HOLD_BLOCKS = 48
_UNLOADING_BLOCKS = 32
_SPLIT_AFTER_TURN = 8  # Blocks that are halved.
_CYCLE_BLOCKS = 600
_STEPS_AT_FULL_EFFORT = 4
_HOLD_WEIGHT = 76  # In blocks of the ramp.
_AROUND_CORNERS = np.array([-6, -3, -1, 0, 1, 2, 4, 7])
_FIRST_HOLD_BLOCK = 0.05  # Of the ramp's time. Blocks grow geometrically from about this lag.


class Division(NamedTuple):
    starts: Ints
    shares: Floats
    """Each block's weight against errors of the model. In a hold, all moments count alike."""
    held: Bools


def divide_test(time: Floats, height: Floats, first: int, phases: Phases, corners: list[int]) -> Division:
    """Blocks from the sample `first` to the end. They shrink toward the top and `corners`, which a mean would cut."""
    if not phases.steps:
        return _divide(time, height, first, phases, corners, 1.0)
    effort = min(_STEPS_AT_FULL_EFFORT / len(phases.steps), 1.0)
    firsts = [first, *(step.touch for step in phases.steps[1:])]
    divisions = [
        _divide(time, height, start, step, [*corners, step.touch, step.end], effort)
        for start, step in zip(firsts, phases.steps, strict=True)
    ]
    return Division(*map(np.concatenate, zip(*divisions, strict=True)))


def _divide(time: Floats, height: Floats, first: int, phases: Phases, corners: list[int], effort: float) -> Division:
    even = _even_effort(time, height, first, phases, effort)
    starts = np.union1d(even, np.array([phases.top + 1, *corners])[:, None] + _AROUND_CORNERS)
    if phases.kind == "load-unload":  # The depth behind a cantilever bends sharply after the turn.
        half_block = (phases.end - phases.top) // (2 * _UNLOADING_BLOCKS)
        starts = np.union1d(starts, even[even > phases.top][:_SPLIT_AFTER_TURN] + half_block)
    starts = starts[(starts >= first) & (starts < phases.end)]
    shares = block_sizes(starts, phases.end) / block_sizes(even, phases.end)[even.searchsorted(starts, "right") - 1]
    held = (starts > phases.top) & (phases.kind in HOLDS)
    if held.any():
        lengths = np.diff(time[np.append(starts[held], phases.end) - 1])
        shares[held] = lengths / lengths.sum() * min(_HOLD_WEIGHT, phases.end - phases.top)
    return Division(starts, shares, held)


def _even_effort(time: Floats, height: Floats, first: int, phases: Phases, effort: float) -> Ints:
    """As many blocks on a brief ramp as on a long hold."""
    end = phases.end
    top = max(min(phases.top, end - 1), first)
    if phases.kind == "cyclic":
        return even_starts(first, end, _CYCLE_BLOCKS)
    moved = height[first : top + 1] if height[top] >= height[first] else -height[first : top + 1]
    ramp = first + _spaced(int(effort * _RAMP_BLOCKS), time[first : top + 1], np.maximum.accumulate(moved))
    if phases.kind not in HOLDS:
        return np.append(ramp, even_starts(top + 1, end, _UNLOADING_BLOCKS))
    # The force changes fastest just after the ramp, and only short blocks follow that.
    since = time[top + 1 : end] - time[top]
    soon = np.log(since + _FIRST_HOLD_BLOCK * (time[top] - time[phases.touch]))
    return np.append(ramp, top + 1 + _spaced(int(effort * _HOLD_BLOCKS), since, soon, soon))


def _spaced(blocks: int, *measures: Floats) -> Ints:
    """Starts of blocks that share out each of the rising `measures` alike."""
    if len(measures[0]) <= blocks:
        return np.arange(len(measures[0]))
    stride = 1 + len(measures[0]) // 20_000
    progress = sum((each[::stride] - each[0]) / (each[-1] - each[0] + 1e-300) for each in measures)
    return stride * np.unique(np.searchsorted(progress, np.linspace(0, np.max(progress), blocks, endpoint=False)))
