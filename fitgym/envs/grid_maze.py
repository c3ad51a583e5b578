"""`GridMaze-v0`."""

from fitgym.envs.control.maze import Maze
from fitgym.envs.grid_world import GridWorldEnv, GridWorldVectorEnv


class GridMazeEnv(GridWorldEnv):
    """Find the quickest way to the goal of a slippery maze. Neither the reward nor the straight line shows it.

    ## Actions
    `Discrete(4)`: north, east, south, west. The move succeeds with chance 0.95, and otherwise goes
    one of the other three ways.

    ## Observations
    float32 `[row, column, goal's row, goal's column]`, each scaled from 0 to 1.

    ## Reward
    -1 for every step.

    ## Start and end
    Episodes start at a random free cell. They terminate at the goal, and are truncated after 1,000 steps.

    ## Measure
    `info["return"]`, which is minus the number of steps.

    ## Arguments
    - `size`: the side in cells, 21 by default and at most 201.
    - `layout_seed`: chooses the walls and the goal. They stay the same in every episode.
    - `kind`: "maze" for corridors one cell wide, or "rooms" for rooms of 4 by 4 with doors between some.
    - `goal`: `(row, column)`, "random" or "moving", as in `GridWorld-v0`.
    - `success`: as above.
    - `observation_noise`: the standard deviation of Gaussian noise on the observation.

    `reset(options=...)` takes a `start` and, unless it is fixed, a `goal`.
    """

    grid_kind = Maze


class GridMazeVectorEnv(GridWorldVectorEnv):
    """Many `GridMazeEnv`s, stepped as arrays."""

    single = GridMazeEnv
