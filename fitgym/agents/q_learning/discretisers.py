"""From observations to the rows of a Q-table."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Floats, Ints, finite_floats
from fitgym.common.jit import kernel


class Bins:
    """`counts` even bins from `low` to `high` along each axis of an observation. The outer bins have no end."""

    def __init__(self, low: ArrayLike, high: ArrayLike, counts: ArrayLike) -> None:
        given = finite_floats("low", low), finite_floats("high", high), finite_floats("counts", counts)
        self.low, self.high, sizes = (axis.ravel().copy() for axis in np.broadcast_arrays(*given))
        if (self.low >= self.high).any() or (sizes < 1).any() or (sizes % 1).any():
            raise ValueError("bins need low below high, and whole counts of at least 1")
        self.counts: Ints = np.minimum(sizes, 2**62).astype(np.int64)
        self.size = math.prod(self.counts.tolist())
        self._density = self.counts / (self.high - self.low)

    def rows(self, observations: NDArray[Any], learning: bool) -> Ints:
        rows = _bin_numbers(
            observations.reshape(len(observations), len(self.low)), self.low, self._density, self.counts
        )
        if len(rows) and rows[0] < 0:
            raise ValueError("the env gave an observation that holds NaN")
        return rows

    def spec(self) -> dict[str, Any]:
        return {"low": self.low.tolist(), "high": self.high.tolist(), "counts": self.counts.tolist()}


@kernel
def _bin_numbers(observations: NDArray[Any], low: Floats, density: Floats, counts: Ints) -> Ints:
    rows = np.zeros(len(observations), np.int64)
    for n in range(len(observations)):
        for axis in range(len(counts)):
            place = (observations[n, axis] - low[axis]) * density[axis]
            if np.isnan(place):
                return rows * 0 - 1
            rows[n] = rows[n] * counts[axis] + int(min(max(place, 0.0), counts[axis] - 1.0))
    return rows


class Keys:
    """A row for each key that a user's function gives while learning. Row 0 stands for all others."""

    def __init__(self, function: Callable[[Any], Any], keys: list[Any]) -> None:
        self._function = function
        self._rows = {_hashable(key): row for row, key in enumerate(keys, 1)}

    @property
    def size(self) -> int:
        return len(self._rows) + 1

    def rows(self, observations: NDArray[Any], learning: bool) -> Ints:
        keys = [_hashable(self._function(observation)) for observation in observations]
        for key in keys if learning else ():
            self._rows.setdefault(key, self.size)
        return np.array([self._rows.get(key, 0) for key in keys], dtype=np.int64)

    def spec(self) -> dict[str, Any]:
        return {"keys": list(self._rows)}


def _hashable(key: Any) -> Hashable:
    """The key in plain Python values, which survive being saved as JSON."""
    plain = key.tolist() if isinstance(key, np.ndarray | np.generic) else key
    if isinstance(plain, list | tuple):
        return tuple(map(_hashable, plain))
    if not isinstance(plain, int | float | str) or plain != plain:
        raise ValueError(f"a discretiser must return numbers, strings or tuples of them, got {key!r}")
    return plain
