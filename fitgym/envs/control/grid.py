"""A grid's layout and rules, which are also its model for planners."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from fitgym.common.arrays import Bools, Floats, Ints, check_between, check_choice, check_count, check_within
from fitgym.envs.control import kernels
from fitgym.envs.control.kernels import ANY_CELL, DIRECTIONS
from fitgym.solvers.bellman.dynamics import Outcomes
from fitgym.solvers.bellman.exact import optimise
from fitgym.solvers.bellman.mdp import FiniteMDP

MAX_SIDE = 2000
Position = Sequence[int]
_WALK_MEMORY = 20_000_000  # Cached distances.
_STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # North, east, south, west.


class Grid:
    """A state is a row [agent's cell, goal's cell], where cells number the free positions in reading order."""

    actions = DIRECTIONS
    counts_steps = False
    """Whether every step earns -1, in place of the AQP paper's rewards."""

    def __init__(
        self,
        size: int | Position | None = None,
        layout: Sequence[str] | str | None = None,
        goal: Position | str | None = None,
        success: float = 0.95,
        goal_reward: float = 100.0,
    ) -> None:
        check_within("success", success, 0, 1)
        check_between("goal_reward", goal_reward, -np.inf)
        self.success = float(success)
        self.goal_reward = float(goal_reward)
        marks = _marks(size, layout)
        self.shape: tuple[int, int] = marks.shape
        if goal is None:
            goal = _only(marks, "G") if layout is not None else (self.shape[0] - 1, self.shape[1] - 1)
            if goal is None:
                raise ValueError("the layout has no G; mark the goal, or pass goal=(row, column), 'random' or 'moving'")
        if isinstance(goal, str):
            check_choice("goal", goal, ("random", "moving"))
        self.goal_kind = goal if isinstance(goal, str) else "fixed"
        start = _only(marks, "S")
        self.free = marks != "#"
        self.free = _connected(self.free, start if isinstance(goal, str) else self._checked("goal", goal))
        if start is not None and not self.free[start]:
            raise ValueError("walls cut the start off from the goal")
        self.positions: Ints = np.argwhere(self.free)
        if len(self.positions) < 2:
            raise ValueError("a grid needs at least two connected free cells")
        self._numbers = np.full(self.shape, ANY_CELL)
        self._numbers[self.free] = np.arange(len(self.positions))
        self.cells = self._neighbours()
        self.start = ANY_CELL if start is None else self.cell("start", start)
        self.goal = ANY_CELL if isinstance(goal, str) else self.cell("goal", goal)
        if self.start == self.goal != ANY_CELL:
            raise ValueError("the start and the goal are the same cell")
        self._walks: dict[int, Ints] = {}
        self.extent = np.maximum(np.array(self.shape) - 1.0, 1)

    def rules(self, **changes: float) -> Floats:
        """The settings as the kernels take them."""
        rules = kernels.GridRules(
            success=self.success,
            noise=0,
            discount=self.gamma,
            first_weight=1,
            goal_reward=self.goal_reward,
            counts_steps=self.counts_steps,
            goal_moves=self.goal_kind == "moving",
            row_scale=1 / self.extent[0],
            column_scale=1 / self.extent[1],
            start=self.start,
            goal=self.goal,
        )
        return np.array(rules._replace(**changes), np.float64)

    def _checked(self, name: str, position: Position) -> tuple[int, int]:
        if np.shape(position) != (2,):
            raise ValueError(f"{name} must be (row, column), got {position!r}")
        for axis, index, length in zip(("row", "column"), position, self.shape, strict=True):
            check_count(f"the {name}'s {axis}", index, 0, length - 1)
        if not self.free[position[0], position[1]]:
            raise ValueError(f"the {name} ({position[0]}, {position[1]}) is a wall, or is walled off")
        return position[0], position[1]

    def cell(self, name: str, position: Position) -> int:
        return int(self._numbers[self._checked(name, position)])

    def _neighbours(self) -> kernels.Cells:
        padded = np.pad(self._numbers, 1, constant_values=ANY_CELL)
        own = np.arange(len(self.positions))
        beside = [padded[tuple((self.positions + 1 + step).T)] for step in _STEPS]
        return np.column_stack([*(np.where(c == ANY_CELL, own, c) for c in beside), self.positions]).astype(np.uint32)

    @cached_property
    def gamma(self) -> float:
        """The usual discount: the paper's, unless there are walls, where a detour pays too late for it."""
        return 0.9 if self.free.all() else 0.99

    @property
    def slips(self) -> Floats:
        """The chance (action, direction) of each true move."""
        return np.where(np.eye(DIRECTIONS), self.success, (1 - self.success) / 3)

    def sample_states(self, count: int, rng: np.random.Generator) -> Ints:
        cells = len(self.cells)
        goals = rng.integers(cells, size=count) if self.goal == ANY_CELL else np.full(count, self.goal)
        return np.column_stack([(goals + rng.integers(1, cells, size=count)) % cells, goals])

    def outcomes(self, states: Ints) -> Outcomes:
        after, rewards = kernels.grid_outcomes(self.cells, self.rules(), states)
        flights = after.shape[2]
        after = after.reshape(len(states), -1, 2)
        probabilities = np.repeat(self.slips, flights, axis=1) / flights
        arrived = after[..., 0] == after[..., 1]
        return Outcomes(after, probabilities, rewards @ self.slips.T, arrived, rewards.repeat(flights, axis=1))

    def states_of(self, observations: Floats) -> Ints:
        """The nearest free cells, which matters under observation noise."""
        positions = np.rint(np.clip(observations.reshape(-1, 2), 0, 1) * (np.array(self.shape) - 1)).astype(np.int64)
        states: Ints = self._nearest[tuple(positions.T)].reshape(-1, 2)
        if self.goal != ANY_CELL:
            states[:, 1] = self.goal
        return states

    def observations_of(self, states: Ints) -> Floats:
        observations: Floats = (self.positions[states] / self.extent).reshape(-1, 4)
        return observations

    @cached_property
    def _nearest(self) -> Ints:
        indices = ndimage.distance_transform_edt(~self.free, return_distances=False, return_indices=True)
        nearest: Ints = self._numbers[tuple(indices)]
        return nearest

    def states(self, goal: Position | None = None) -> Ints:
        """The states of `mdp(goal)` in order: every cell but the goal."""
        if self.goal_kind == "moving" or (goal is None and self.goal == ANY_CELL):
            raise ValueError("only a grid whose goal stands still, at a given cell, lists its states")
        cell = self.goal if goal is None else self.cell("goal", goal)
        others = np.delete(np.arange(len(self.cells)), cell)
        return np.column_stack([others, np.full_like(others, cell)])

    def mdp(self, goal: Position | None = None) -> FiniteMDP:
        states = self.states(goal)
        outcomes = self.outcomes(states)
        cells = outcomes.states[..., 0]
        return FiniteMDP.from_outcomes(outcomes, cells - (cells > states[0, 1]))

    def mean_over_starts(self, values: Floats, goal: Position | None = None) -> float:
        """From the values of the states of `mdp(goal)`, that of an episode."""
        if self.start == ANY_CELL:
            return float(values.mean())
        return float(values[self.states(goal)[:, 0] == self.start][0])

    def optimal_value(self, goal: Position | None = None) -> float:
        """The highest discounted return that an episode can expect."""
        return self.mean_over_starts(optimise(self.mdp(goal), self.gamma).values, goal)

    @cached_property
    def graph(self) -> sparse.csr_array:
        """Which cells are neighbours."""
        own = np.arange(len(self.cells)).repeat(DIRECTIONS)
        return sparse.csr_array((np.ones(len(own)), (own, self.cells[:, :DIRECTIONS].ravel())))

    def distances(self, states: Ints) -> Floats:
        """How far (N, 2) the goal is in a straight line, and on foot."""
        down, across = np.abs(self.positions[states[:, 0]] - self.positions[states[:, 1]]).T
        on_foot = down + across
        if not self.free.all():
            order = np.argsort(states[:, 1], kind="stable")
            goals, firsts = np.unique(states[order, 1], return_index=True)
            for goal, rows in zip(goals.tolist(), np.split(order, firsts[1:]), strict=False):
                on_foot[rows] = self._walks_to(goal)[states[rows, 0]]
        return np.column_stack([np.hypot(down, across), on_foot])

    def _walks_to(self, goal: int) -> Ints:
        if goal not in self._walks:
            if len(self._walks) * len(self.cells) > _WALK_MEMORY:
                self._walks.clear()
            self._walks[goal] = dijkstra(self.graph, indices=[goal], unweighted=True)[0].astype(np.int64)
        return self._walks[goal]

    def spec(self) -> dict[str, Any]:
        marks = np.where(self.free, ".", "#")
        if self.start != ANY_CELL:
            marks[tuple(self.positions[self.start])] = "S"
        goal = self.goal_kind if self.goal == ANY_CELL else self.positions[self.goal].tolist()
        layout = ["".join(row) for row in marks.tolist()]
        return {"layout": layout, "goal": goal, "success": self.success, "goal_reward": self.goal_reward}


def _marks(size: int | Position | None, layout: Sequence[str] | str | None) -> np.ndarray[tuple[int, int], Any]:
    if layout is None:
        sides = np.array(10 if size is None else size, dtype=object).ravel().tolist()
        if len(sides) not in (1, 2):
            raise ValueError(f"size must be a number or (rows, columns), got {size!r}")
        for side in sides:
            check_count("size", side, 1, MAX_SIDE)
        return np.full((sides[0], sides[-1]), ".")
    if size is not None:
        raise ValueError("give a size or a layout, not both")
    lines = layout.splitlines() if isinstance(layout, str) else layout
    if not isinstance(lines, Sequence | np.ndarray) or not all(isinstance(line, str) for line in lines):
        raise ValueError(f"a layout must be rows of text, such as ['S..#', '.#.G'], got {layout!r}")
    rows = [line.strip().upper() for line in lines if line.strip()]
    check_count("the layout's height", len(rows), 1, MAX_SIDE)
    check_count("the layout's width", len(rows[0]), 1, MAX_SIDE)
    for number, row in enumerate(rows):
        if strays := sorted(set(row) - set(".#SG")):
            raise ValueError(f"row {number} of the layout has {strays[0]!r}; use . for free, # for wall, S and G")
        if len(row) != len(rows[0]):
            raise ValueError(f"the layout is ragged: row {number} has {len(row)} cells, and row 0 has {len(rows[0])}")
    return np.array(rows).view("U1").reshape(len(rows), len(rows[0]))


def _only(marks: np.ndarray[tuple[int, int], Any], mark: str) -> tuple[int, int] | None:
    found = np.argwhere(marks == mark).tolist()
    if len(found) > 1:
        raise ValueError(f"the layout has {len(found)} cells marked {mark}; it may have one")
    return (found[0][0], found[0][1]) if found else None


def _connected(free: Bools, member: tuple[int, int] | None) -> Bools:
    """The region around `member`, or the largest. Cells that are walled off count as walls."""
    regions, _ = ndimage.label(free)
    chosen = regions[member] if member else np.bincount(regions[free], minlength=1).argmax()
    region: Bools = free & (regions == chosen)
    return region
