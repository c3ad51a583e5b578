"""`GridWorld-v0`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_within
from fitgym.envs.control import kernels
from fitgym.envs.control.grid import Grid
from fitgym.envs.control.streams import CompiledEpisodes
from fitgym.envs.shells import BatchEnv, Info, SingleEnv, check_settings

_WALL, _FLOOR, _GOAL, _AGENT = (60, 64, 72), (244, 244, 240), (44, 160, 44), (214, 39, 40)
_PICTURE_SIDE = 400


class GridEpisodes(CompiledEpisodes):
    def __init__(self, count: int, /, observation_noise: float = 0.0, **settings: Any) -> None:
        super().__init__(count)
        check_settings("GridWorld-v0", settings, Grid, ["observation_noise"])
        check_within("observation_noise", observation_noise, 0, 1)
        self.noise = observation_noise
        self.grid = grid = Grid(**settings)
        self.action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(grid.actions)
        self.observation_space = gym.spaces.Box(0, 1, (4,))
        self.states: Ints = np.zeros((count, 2), dtype=np.int64)
        moving = grid.goal_kind == "moving"
        self._rules = np.array(
            [grid.success, grid.goal_reward, moving, observation_noise, *grid.extent, grid.start, grid.goal]
        )

    def reset(self, rows: Ints, options: Info | None) -> None:
        rules = self._amended(options) if options else self._rules
        kernels.grid_reset(self.grid.cells, rules, self.states, self.streams, self.seen, rows)

    def _amended(self, options: Info) -> Floats:
        ends = {"start": self.grid.start, "goal": self.grid.goal}
        for name, position in options.items():
            check_choice("reset option", name, ends)
            ends[name] = self.grid.cell(name, position)
        if self.grid.goal not in (ends["goal"], kernels.ANY_CELL):
            raise ValueError("this env's goal is fixed; make it with goal='random' to choose one for each episode")
        if ends["start"] == ends["goal"]:
            raise ValueError("the start and the goal are the same cell")
        return np.array([*self._rules[:-2], *ends.values()])

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        return kernels.grid_step(self.grid.cells, self._rules, self.states, self.streams, self.seen, actions, restart)

    def step_one(self, action: int) -> tuple[kernels.Observations, float, bool, Info]:
        reward, done = kernels.grid_step_one(
            self.grid.cells, self._rules, self.states, self.streams, self.seen, 0, action
        )
        return self.seen.flatten(), reward, done, {}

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


class GridWorldEnv(SingleEnv[GridEpisodes]):
    """Walk to the goal on a slippery grid, as in the AQP paper.

    ## Actions
    `Discrete(4)`: north, east, south, west. The move succeeds with chance 0.95, and otherwise goes
    one of the other three ways.

    ## Observations
    float32 `[row, column, goal's row, goal's column]`, each scaled from 0 to 1.

    ## Reward
    `1 / d`, where d is the straight distance from the new cell to the goal; -1 for walking into a
    wall or the edge; and 100 for entering the goal, which beats hovering beside it up to gamma 0.99.

    ## Start and end
    Episodes start at the layout's S, or at a random free cell. They terminate at the goal, and are
    truncated after 1,000 steps.

    ## Arguments
    - `size`: the side of an open grid, 10 by default, or `(rows, columns)`.
    - `layout`: rows of text instead, with `.` free, `#` wall, `S` start and `G` goal.
    - `goal`: `(row, column)`; "random" for a new one each episode; or "moving" for one that also takes a
      random step after each of the agent's. By default the layout's G, or the last cell of an open grid.
    - `success`, `goal_reward`: as above.
    - `observation_noise`: the standard deviation of Gaussian noise on the observation.

    `reset(options=...)` takes a `start` and, unless it is fixed, a `goal`.
    """

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(GridEpisodes(1, **settings), render_mode)

    @property
    def position(self) -> tuple[int, ...]:
        """The agent's true (row, column)."""
        return tuple(self.episodes.grid.positions[self.episodes.states[0, 0]].tolist())

    @property
    def goal(self) -> tuple[int, ...]:
        return tuple(self.episodes.grid.positions[self.episodes.states[0, 1]].tolist())


class GridWorldVectorEnv(BatchEnv[GridEpisodes]):
    """Many `GridWorldEnv`s, stepped as arrays."""

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int = 1000,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        super().__init__(GridEpisodes(num_envs, **settings), render_mode, max_episode_steps, autoreset_mode)
