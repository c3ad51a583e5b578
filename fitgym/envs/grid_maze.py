"""`GridMaze-v0`."""

from typing import Literal

from gymnasium.vector import AutoresetMode

from fitgym.envs.control.grid import Position
from fitgym.envs.control.maze import Maze
from fitgym.envs.grid_world import GridEnv, GridEpisodes
from fitgym.envs.shells import BatchEnv


class GridMazeEnv(GridEnv):
    """`GridMaze-v0`: find the quickest way to the goal of a slippery maze.

    Neither the reward nor the straight line shows the way, so an agent must plan or explore. The actions, the
    observation and the options of `reset` are those of `GridWorld-v0`.

    | | |
    | --- | --- |
    | Reward | -1 for every step |
    | Start | A random free cell |
    | End | Terminated at the goal. Truncated after 1,000 steps. |
    | Judged by | `info["return"]`, which is minus the number of steps |

    Args:
        render_mode: "rgb_array" for `render()` to return a picture.
        size: The side in cells, at most 201.
        layout_seed: Chooses the walls and the goal, which stay the same in every episode.
        kind: "maze" for corridors one cell wide, with a few loops. "rooms" for rooms of 4 by 4 cells, with doors
            between some.
        goal: `(row, column)`, "random" or "moving", as in `GridWorld-v0`. By default `layout_seed` chooses it.
        success: The probability that a move goes the way asked.
        observation_noise: The standard deviation of Gaussian noise on the observation, whose values run from 0 to 1.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        size: int = 21,
        layout_seed: int = 0,
        kind: Literal["maze", "rooms"] = "maze",
        goal: Position | str | None = None,
        success: float = 0.95,
        observation_noise: float = 0.0,
    ) -> None:
        maze = Maze(size, layout_seed, kind, goal, success)
        super().__init__(GridEpisodes(1, maze, observation_noise), render_mode)


class GridMazeVectorEnv(BatchEnv[GridEpisodes]):
    """Many `GridMazeEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        size, layout_seed, kind, goal, success, observation_noise: As in `GridMazeEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        size: int = 21,
        layout_seed: int = 0,
        kind: Literal["maze", "rooms"] = "maze",
        goal: Position | str | None = None,
        success: float = 0.95,
        observation_noise: float = 0.0,
    ) -> None:
        maze = Maze(size, layout_seed, kind, goal, success)
        super().__init__(
            GridEpisodes(num_envs, maze, observation_noise), render_mode, max_episode_steps, autoreset_mode
        )
