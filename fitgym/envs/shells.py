"""Gymnasium's single and vector interfaces, as thin shells over one batch of episodes."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_count
from fitgym.common.jit import kernel

MAX_ENVS = 1_000_000
Info = dict[str, Any]
Observation = NDArray[Any]


class Episodes(Protocol):
    """`count` independent episodes that step together."""

    count: int

    @property
    def action_space(self) -> gym.spaces.Discrete[np.int64]: ...

    @property
    def observation_space(self) -> gym.spaces.Space[Any]: ...

    def seed(self, rows: Ints, generators: Sequence[np.random.Generator]) -> None:
        """Give each of `rows` its own random stream."""

    def reset(self, rows: Ints, options: Info | None) -> None:
        """Begin new episodes in the ascending `rows`."""

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        """New arrays of the rewards, and of which episodes terminated. Rows in `restart` reset instead."""

    def step_one(self, action: int) -> tuple[Observation, float, bool, Info]:
        """`step` for a batch of one, without the cost of its arrays."""

    def observe(self) -> Observation:
        """A new array of observations."""

    def info(self) -> dict[str, NDArray[Any]]:
        """New arrays, with one row for each episode."""

    def render(self, row: int) -> NDArray[np.uint8]: ...


Batch = TypeVar("Batch", bound=Episodes)
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 30}
_FIRST_ROW = np.zeros(1, dtype=np.int64)
_NOT_STARTED = "call reset before step or render"


class SingleEnv(gym.Env[Observation, Any], Generic[Batch]):
    metadata = _METADATA

    def __init__(self, episodes: Batch, render_mode: str | None) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        self.episodes, self.render_mode = episodes, render_mode
        self.action_space, self.observation_space = episodes.action_space, episodes.observation_space
        self._action_count = int(episodes.action_space.n)
        self._seeded_by: np.random.Generator | None = None
        self._started = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        if self.np_random is not self._seeded_by:
            self._seeded_by = self.np_random
            self.episodes.seed(_FIRST_ROW, [self.np_random])
        self.episodes.reset(_FIRST_ROW, options)
        self._started = True
        return self.episodes.observe()[0], {name: values[0] for name, values in self.episodes.info().items()}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        observation, reward, terminated, info = self.episodes.step_one(checked_action(action, self._action_count))
        return observation, reward, terminated, False, info

    def render(self) -> Any:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return self.episodes.render(0) if self.render_mode else None


def keywords_of(taker: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(taker).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.POSITIONAL_ONLY]


def check_settings(owner: str, settings: Info, taker: Callable[..., Any], others: Sequence[str] = ()) -> None:
    """Require `settings` to be keywords of `taker`, and list the valid ones if not."""
    known = [*others, *keywords_of(taker)]
    for name in sorted(settings.keys() - set(known)):
        raise TypeError(f"{owner} has no setting {name!r}; it takes {', '.join(known)}")


def checked_action(action: Any, count: int) -> int:
    try:
        index = operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise ValueError(f"an action must be a whole number from 0 to {count - 1}, got {action!r}")
    return index


class BatchEnv(VectorEnv[Observation, Any, NDArray[Any]], Generic[Batch]):
    """Env i of `reset(seed=s)` runs the episodes that a single env runs after `reset(seed=s + i)`."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self, episodes: Batch, render_mode: str | None, max_episode_steps: int, autoreset_mode: AutoresetMode | str
    ) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        check_count("max_episode_steps", max_episode_steps)
        self.episodes, self.render_mode, self.max_episode_steps = episodes, render_mode, max_episode_steps
        self.set_autoreset_mode(autoreset_mode)
        self.num_envs = episodes.count
        self.single_action_space, self.single_observation_space = (episodes.action_space, episodes.observation_space)
        self.action_space = batch_space(episodes.action_space, self.num_envs)
        self.observation_space = batch_space(episodes.observation_space, self.num_envs)
        self._action_count = int(episodes.action_space.n)
        self._seeded = self._started = False
        self._ages = np.zeros(self.num_envs, dtype=np.int64)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def set_autoreset_mode(self, mode: AutoresetMode | str) -> None:
        self.autoreset_mode = AutoresetMode(mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        options = dict(options or {})
        rows = self._masked_rows(options.pop("reset_mask", None))
        seeds = self._seeds(seed)
        fresh = rows[[seeds[row] is not None or not self._seeded for row in rows]]
        super().reset(seed=seeds[0])
        self.episodes.seed(fresh, [seeding.np_random(seeds[row])[0] for row in fresh])
        self._seeded = True
        self._restart(rows, options)
        self._started = True
        return self.episodes.observe(), self._info()

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Bools, Bools, Info]:
        checked = self._checked_actions(actions)
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gym.error.ResetNeeded("autoreset is disabled, so reset ended envs with options={'reset_mask': ...}")
        rewards, terminated = self.episodes.step(checked, self._ended)
        truncated = _count_step(self._ages, self._ended, terminated, self.max_episode_steps)
        final = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            final = self._final_info()
            self._restart(np.flatnonzero(self._ended), None)
        return self.episodes.observe(), rewards, terminated, truncated, self._info() | final

    def render(self) -> Any:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return tuple(map(self.episodes.render, range(self.num_envs))) if self.render_mode else None

    def _restart(self, rows: Ints, options: Info | None) -> None:
        self.episodes.reset(rows, options)
        self._ages[rows], self._ended[rows] = 0, False

    def _info(self, mask: Bools | None = None) -> Info:
        info: Info = self.episodes.info()
        return info | {f"_{name}": np.ones(self.num_envs, bool) if mask is None else mask.copy() for name in info}

    def _final_info(self) -> Info:
        observations, last = self.episodes.observe(), np.full(self.num_envs, None)
        for row in np.flatnonzero(self._ended):
            last[row] = observations[row]
        masks = {"_final_obs": self._ended.copy(), "_final_info": self._ended.copy()}
        return {"final_obs": last, "final_info": self._info(self._ended)} | masks

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            return range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"got {len(seed)} seeds for {self.num_envs} envs")
        return seed

    def _masked_rows(self, mask: ArrayLike | None) -> Ints:
        if mask is None:
            return np.arange(self.num_envs)
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, at least one of them true")
        if not (self._started or mask.all()):
            raise gym.error.ResetNeeded("the first reset must reset every env")
        return np.flatnonzero(mask)

    def _checked_actions(self, actions: ArrayLike) -> Ints:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        array, count = np.asarray(actions), self._action_count
        if array.shape != (self.num_envs,) or array.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_envs} whole numbers, got {array.dtype} of shape {array.shape}")
        checked = array.astype(np.int64, copy=False)
        if (stray := _first_outside(checked, count)) >= 0:
            checked_action(int(checked[stray]), count)
        return checked


@kernel
def _first_outside(actions: Ints, count: int) -> int:
    for row in range(len(actions)):
        if not 0 <= actions[row] < count:
            return row
    return -1


@kernel
def _count_step(ages: Ints, ended: Bools, terminated: Bools, limit: int) -> Bools:
    """Update `ages` and `ended`, and return which episodes are truncated. Those that had ended just restarted."""
    truncated = np.empty_like(ended)
    for row in range(len(ages)):
        ages[row] = 0 if ended[row] else ages[row] + 1
        truncated[row] = ages[row] >= limit
        ended[row] = terminated[row] | truncated[row]
    return truncated
