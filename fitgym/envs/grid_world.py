"""`GridWorld-v0`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_within
from fitgym.envs.control import kernels
from fitgym.envs.control.grid import Grid, Position
from fitgym.envs.control.streams import CompiledEpisodes
from fitgym.envs.measures import Measure
from fitgym.envs.shells import BatchEnv, Info, SingleEnv, row_for_each

_WALL = (60, 64, 72)
_FLOOR = (244, 244, 240)
_GOAL = (44, 160, 44)
_AGENT = (214, 39, 40)
_PICTURE_SIDE = 400
_MOST_SOLVED_CELLS = 10_000  # The optimum then takes up to a tenth of a second.


class GridEpisodes(CompiledEpisodes):
    def __init__(self, count: int, grid: Grid, observation_noise: float) -> None:
        super().__init__(count)
        check_within("observation_noise", observation_noise, 0, 1)
        self.noise = observation_noise
        self.grid = self.dynamics = grid
        self.action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(grid.actions)
        self.observation_space = gym.spaces.Box(0, 1, (4,))
        self.states: Ints = np.zeros((count, 2), dtype=np.int64)

    @property
    def has_share(self) -> bool:
        """Whether a policy's discounted value can be found exactly, and is what it is judged by."""
        return self.grid.goal_kind != "moving" and not self.grid.counts_steps

    @cached_property
    def _optimum(self) -> float | None:
        """The best discounted return, where it is quick to find and a share of it has a meaning."""
        if self.grid.goal_kind != "fixed" or len(self.grid.cells) > _MOST_SOLVED_CELLS:
            return None
        optimum = self.grid.optimal_value()
        return optimum if optimum > 0 else None

    @cached_property
    def measure(self) -> Measure:
        if self.grid.counts_steps:
            return Measure("return", ceiling="optimal policy" if self.grid.goal_kind == "fixed" else None)
        if self._optimum is None:
            return Measure("discounted_return", discount=self.grid.gamma)
        return Measure("share_of_optimum", discount=self.grid.gamma, ceiling="optimal policy")

    def remove_noise(self) -> None:
        self.noise = 0.0
        vars(self).pop("_rules", None)

    def table_bins(self) -> dict[str, Any]:
        """The keywords of `Bins` that give a table one row for each state."""
        goal_sides = (1, 1) if self.grid.goal_kind == "fixed" else self.grid.shape
        half = 0.5 / np.tile(self.grid.extent, 2)
        return {"low": -half, "high": 1 + half, "counts": [*self.grid.shape, *goal_sides], "are_exact": not self.noise}

    def _rules_with(self, **ends: int) -> Floats:
        if self.grid.counts_steps:
            return self.grid.rules(noise=self.noise, discount=1, **ends)
        return self.grid.rules(noise=self.noise, first_weight=1 / (self._optimum or 1), **ends)

    @cached_property
    def _rules(self) -> Floats:
        return self._rules_with()

    def reset(self, rows: Ints, options: Info | None) -> None:
        if not options:
            self._reset(self._rules, rows)
            return
        given = {}
        for name, positions in options.items():
            check_choice("reset option", name, ["start", "goal"])
            given[name] = row_for_each(name, np.array(positions, object, ndmin=2), rows, self.count)
        # Every row is checked before any is reset.
        rules = [self._rules_from({name: each[i] for name, each in given.items()}) for i in range(len(rows))]
        for i, own in enumerate(rules):
            self._reset(own, rows[i : i + 1])

    def _reset(self, rules: Floats, rows: Ints) -> None:
        kernels.grid_reset(self.grid.cells, rules, self.states, self.tally, self.streams, self.seen, rows)

    def _rules_from(self, positions: Info) -> Floats:
        ends = {"start": self.grid.start, "goal": self.grid.goal}
        ends |= {name: self.grid.cell(name, position.tolist()) for name, position in positions.items()}
        if self.grid.goal not in (ends["goal"], kernels.ANY_CELL):
            raise ValueError("this env's goal is fixed; make it with goal='random' to choose one for each episode")
        if ends["start"] == ends["goal"]:
            raise ValueError("the start and the goal are the same cell")
        return self._rules_with(**ends)

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        return kernels.grid_step(
            self.grid.cells, self._rules, self.states, self.tally, self.streams, self.seen, actions, restart
        )

    def step_one(self, action: int) -> tuple[kernels.Observations, float, bool, bool, Info]:
        reward, done, total = kernels.grid_step_one(
            self.grid.cells, self._rules, self.states, self.tally, self.first_stream, self.seen, action
        )
        return self.first_seen.copy(), reward, done, False, {self.measure.name: total}

    def render(self, row: int) -> NDArray[np.uint8]:
        picture = np.where(self.grid.free[..., None], _FLOOR, _WALL).astype(np.uint8)
        agent, goal = map(tuple, self.grid.positions[self.states[row]])
        picture[goal] = _GOAL
        picture[agent] = _AGENT
        zoom = max(1, _PICTURE_SIDE // max(self.grid.shape))
        picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
        if zoom >= 8:  # Room for lines between the cells.
            picture[::zoom] = picture[:, ::zoom] = (200, 200, 200)
        return picture


class GridEnv(SingleEnv[GridEpisodes]):
    """What the single forms of `GridWorld-v0` and `GridMaze-v0` share."""

    @property
    def position(self) -> tuple[int, ...]:
        """The agent's true (row, column)."""
        return tuple(self.episodes.grid.positions[self.episodes.states[0, 0]].tolist())

    @property
    def goal(self) -> tuple[int, ...]:
        """The goal's true (row, column)."""
        return tuple(self.episodes.grid.positions[self.episodes.states[0, 1]].tolist())


class GridWorldEnv(GridEnv):
    """`GridWorld-v0`: walk to the goal on a slippery grid.

    This is the grid of the AQP paper, with walls and changing goals added. Without walls it needs no planning, because
    the reward grows toward the goal.

    | | |
    | --- | --- |
    | Actions | `Discrete(4)`: north, east, south, west |
    | Observation | float32 `[row, column, goal's row, goal's column]`, each scaled from 0 to 1 |
    | Reward | `1 / d`, where d is the straight distance in cells to the goal. -1 for walking into a wall or the edge. |
    | Start | The layout's `S`, or a random free cell |
    | End | Terminated at the goal, which pays `goal_reward`. Truncated after 1,000 steps. |
    | Judged by | `info["share_of_optimum"]`: the discounted return, over the best policy's mean one |

    The plain return would favour an agent that hovers beside the goal, which is why it is discounted: at 0.9 on an open
    grid, and at 0.99 with walls. If the goal changes, or there are over 10,000 cells, the optimum is not computed, and
    episodes are judged by `info["discounted_return"]`.

    To choose the start, call `reset(options={"start": (row, column)})`. A goal that is not fixed can be chosen in the
    same way. `env.unwrapped.position` and `env.unwrapped.goal` give the true cells.

    Args:
        render_mode: "rgb_array" for `render()` to return a picture.
        size: The side of an open grid in cells, or `(rows, columns)`. By default 10, and at most 2,000.
        layout: Rows of text in place of `size`, as in `["S..#", ".#.G"]`: `.` is free, `#` a wall, `S` the start and
            `G` the goal. Cells that are cut off from the goal count as walls.
        goal: `(row, column)`, "random" for a new goal in each episode, or "moving". A moving goal tries a random
            direction after each of the agent's steps, and stays if a wall or the agent is there. The default is the
            layout's `G`, or the last cell of an open grid.
        success: The probability that a move goes the way asked. Otherwise it goes one of the other three ways.
        goal_reward: What entering the goal pays. It beats hovering if it is at least `1 / (1 - gamma)`.
        observation_noise: The standard deviation of Gaussian noise on the observation, which is then clipped to 0 to 1.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        size: int | Position | None = None,
        layout: Sequence[str] | str | None = None,
        goal: Position | str | None = None,
        success: float = 0.95,
        goal_reward: float = 100.0,
        observation_noise: float = 0.0,
    ) -> None:
        grid = Grid(size, layout, goal, success, goal_reward)
        super().__init__(GridEpisodes(1, grid, observation_noise), render_mode)


class GridWorldVectorEnv(BatchEnv[GridEpisodes]):
    """Many `GridWorldEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        size, layout, goal, success, goal_reward, observation_noise: As in `GridWorldEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        size: int | Position | None = None,
        layout: Sequence[str] | str | None = None,
        goal: Position | str | None = None,
        success: float = 0.95,
        goal_reward: float = 100.0,
        observation_noise: float = 0.0,
    ) -> None:
        grid = Grid(size, layout, goal, success, goal_reward)
        super().__init__(
            GridEpisodes(num_envs, grid, observation_noise), render_mode, max_episode_steps, autoreset_mode
        )
