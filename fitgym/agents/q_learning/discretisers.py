"""From observations to the rows of a Q-table."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.interface import AnyEnv, spaces_of
from fitgym.common.arrays import Floats, Ints, finite_floats
from fitgym.common.jit import kernel
from fitgym.envs.measures import declared

_MOST_EXACT_CELLS = 2_000_000
_MOST_BINS = 50  # Along one continuous axis.
_MOST_VALUES = 200  # An axis with more distinct values is continuous.
_REPEATS = 10  # So is one whose values do not come up this many times each, on average.
_SURVEY = 50_000


class Bins:
    """Even bins along each axis of an observation, for `QLearning`. The outer bins have no end.

    Args:
        low: Where the bins begin, in the observation's units: one value for all axes, or one for each.
        high: Where they end.
        counts: How many bins there are along each axis.
        are_exact: Whether each cell holds one state. Q-learning then keeps its last table, and not its best-scoring.
    """

    def __init__(self, low: ArrayLike, high: ArrayLike, counts: ArrayLike, are_exact: bool = False) -> None:
        self.are_exact = are_exact
        given = finite_floats("low", low), finite_floats("high", high), finite_floats("counts", counts)
        self.low, self.high, sizes = (axis.ravel().copy() for axis in np.broadcast_arrays(*given))
        if (self.low >= self.high).any() or (sizes < 1).any() or (sizes % 1).any():
            raise ValueError("bins need low below high, and whole counts of at least 1")
        self.counts: Ints = np.minimum(sizes, 2**62).astype(np.int64)
        self.size = math.prod(self.counts.tolist())
        self._density = self.counts / (self.high - self.low)

    def rows(self, observations: NDArray[Any], learning: bool) -> Ints:
        """The number of each observation's cell.

        Args:
            observations: One in each row.
            learning: Not used, since these cells are fixed.
        """
        rows = _bin_numbers(
            observations.reshape(len(observations), len(self.low)), self.low, self._density, self.counts
        )
        return _checked(rows)

    def spec(self) -> dict[str, Any]:
        """The bins as JSON data."""
        arrays = {"low": self.low, "high": self.high, "counts": self.counts}
        return {name: array.tolist() for name, array in arrays.items()} | {"are_exact": self.are_exact}


def _checked(rows: Ints) -> Ints:
    if len(rows) and rows[0] < 0:
        raise ValueError("the env gave an observation that holds NaN")
    return rows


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


class Edges:
    """Bins of any widths, given by the edges between them along each axis."""

    def __init__(self, edges: Sequence[ArrayLike], are_exact: bool = False) -> None:
        self._edges = [np.asarray(each, np.float64) for each in edges]
        self.are_exact = are_exact
        self.size = math.prod(len(each) + 1 for each in self._edges)
        self._joined = np.concatenate(self._edges)
        self._ends = np.cumsum([0, *map(len, self._edges)])

    @classmethod
    def placed_by(cls, cells: int, *visited: NDArray[Any]) -> Edges:
        """About that many `cells`, or one for each state if the visited states are discrete.

        Edges lie halfway between even ones and quantiles. Quantiles alone would leave the rare states, where episodes
        are won and lost, in a few wide bins.
        """
        rows = np.concatenate([each[:: -(-len(each) // _SURVEY)].reshape(-1, each[0].size) for each in visited])
        axes = np.sort(rows.T.astype(np.float64), axis=1)
        values = [np.unique(axis) for axis in axes]
        is_discrete = [len(each) <= min(_MOST_VALUES, max(len(rows) / _REPEATS, 2)) for each in values]
        if all(is_discrete) and math.prod(map(len, values)) <= _MOST_EXACT_CELLS:
            return cls([(each[1:] + each[:-1]) / 2 for each in values], are_exact=True)
        edges: dict[int, Floats] = {}
        cells_left = float(cells)
        for axis in sorted(range(len(axes)), key=lambda axis: len(values[axis])):
            bins = int(np.clip(round(cells_left ** (1 / (len(axes) - len(edges)))), 2, _MOST_BINS))
            if len(values[axis]) <= bins:
                edges[axis] = (values[axis][1:] + values[axis][:-1]) / 2
            else:
                shares = np.arange(1, bins) / bins
                low, *quantiles, high = axes[axis, (np.r_[0.001, shares, 0.999] * len(rows)).astype(np.int64)]
                edges[axis] = (quantiles + low + shares * (high - low)) / 2
            cells_left /= len(edges[axis]) + 1
        return cls([edges[axis] for axis in range(len(axes))])

    def rows(self, observations: NDArray[Any], learning: bool) -> Ints:
        return _checked(_edge_numbers(observations.reshape(len(observations), -1), self._joined, self._ends))

    def spec(self) -> dict[str, Any]:
        return {"edges": [each.tolist() for each in self._edges], "are_exact": self.are_exact}


@kernel
def _edge_numbers(observations: NDArray[Any], edges: Floats, ends: Ints) -> Ints:
    rows = np.zeros(len(observations), np.int64)
    for n in range(len(observations)):
        for axis in range(len(ends) - 1):
            value = float(observations[n, axis])
            if np.isnan(value):
                return rows * 0 - 1
            below = 0
            for edge in range(ends[axis], ends[axis + 1]):
                below += edges[edge] <= value
            rows[n] = rows[n] * (ends[axis + 1] - ends[axis] + 1) + below
    return rows


class Keys:
    """A row for each key that a user's function gives while learning. Row 0 stands for all others."""

    are_exact = False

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


Cells = Bins | Edges | Keys


def cells_from_spec(spec: dict[str, Any], function: Callable[[Any], Any] | None) -> Cells:
    if "keys" in spec:
        assert function is not None
        return Keys(function, spec["keys"])
    return Edges(**spec) if "edges" in spec else Bins(**spec)


def natural_bins(env: AnyEnv) -> Bins | None:
    """Those of a discrete space, or those that the env declares. None if the visited states must decide."""
    space, _ = spaces_of(env, "QLearning")
    if isinstance(space, gym.spaces.Tuple) and all(isinstance(part, gym.spaces.Discrete) for part in space):
        starts, counts = np.array([(part.start, part.n) for part in space]).T
        return Bins(starts - 0.5, starts + counts - 0.5, counts, are_exact=True)
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        return Bins(space.start - 0.5, space.start + counts - 0.5, counts, are_exact=True)
    if isinstance(space, gym.spaces.MultiBinary):
        return Bins(-0.5, 1.5, np.full(space.shape, 2), are_exact=True)
    episodes = declared(env, "episodes", None)
    if hasattr(episodes, "table_bins") and episodes.observation_space == space:
        return Bins(**episodes.table_bins())
    return None


def _hashable(key: Any) -> Hashable:
    """The key in plain Python values, which survive being saved as JSON."""
    plain = key.tolist() if isinstance(key, np.ndarray | np.generic) else key
    if isinstance(plain, list | tuple):
        return tuple(map(_hashable, plain))
    if not isinstance(plain, int | float | str) or plain != plain:
        raise ValueError(f"a discretiser must return numbers, strings or tuples of them, got {key!r}")
    return plain
