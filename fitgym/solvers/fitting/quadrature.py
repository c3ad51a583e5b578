"""Posteriors as weighted nodes."""

from functools import cache

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel

CHI_SQUARE_95 = 3.841459
_TAIL = 0.025


@cache
def lattice(nodes: int, generators: tuple[int, ...]) -> Floats:
    """A rank-1 lattice (dimensions, nodes) in the unit cube, in rising order of its first dimension."""
    return (np.outer(generators, np.arange(nodes)) % nodes + 0.5) / nodes


def central_interval(values: Floats, weights: Floats) -> Floats:
    """The 2.5% and 97.5% quantiles (2, N) of each row of weighted `values`."""
    values = np.ascontiguousarray(values)
    return _tail_quantiles(values, weights, values.argsort(axis=1))


@kernel
def _tail_quantiles(values: Floats, weights: Floats, order: Ints) -> Floats:
    ends = np.empty((2, len(values)))
    last = values.shape[1] - 1
    for n in range(len(values)):
        for side in range(2):
            # Each value sits at the middle of its weight.
            passed = level = 0.0
            value = values[n, order[n, side * last]]
            for rank in range(last + 1):
                index = order[n, last - rank if side else rank]
                previous, before = value, level
                value = values[n, index]
                level = passed + weights[n, index] / 2
                passed += weights[n, index]
                if level >= _TAIL:
                    break
            between = previous + (value - previous) * (_TAIL - before) / (level - before)
            ends[side, n] = between if np.isfinite(between) else previous
    return ends
