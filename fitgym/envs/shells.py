"""Gymnasium's single and vector interfaces, as thin shells over one batch of episodes."""

import operator
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_count

Info = dict[str, Any]
Observation = NDArray[Any]


class Episodes(Protocol):
    """`count` independent episodes that step together."""

    count: int

    @property
    def action_space(self) -> gym.spaces.Discrete[np.int64]: ...

    @property
    def observation_space(self) -> gym.spaces.Space[Any]: ...

    def reset(self, rows: Ints, generators: Sequence[np.random.Generator], options: Info | None) -> None:
        """Begin new episodes in the ascending `rows`, each drawn from its own generator."""

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """The rewards, and which episodes terminated."""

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
        self._actions = np.arange(episodes.action_space.n, dtype=np.int64)[:, None]
        self._started = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self.episodes.reset(_FIRST_ROW, [self.np_random], options)
        self._started = True
        return self.episodes.observe()[0], self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        rewards, terminated = self.episodes.step(self._actions[checked_action(action, len(self._actions))])
        return self.episodes.observe()[0], float(rewards[0]), bool(terminated[0]), False, self._info()

    def render(self) -> Any:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return self.episodes.render(0) if self.render_mode else None

    def _info(self) -> Info:
        return {name: values[0] for name, values in self.episodes.info().items()}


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
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = episodes.count
        self.single_action_space, self.single_observation_space = (episodes.action_space, episodes.observation_space)
        self.action_space = batch_space(episodes.action_space, self.num_envs)
        self.observation_space = batch_space(episodes.observation_space, self.num_envs)
        self._generators: list[np.random.Generator] = []
        self._ages = np.zeros(self.num_envs, dtype=np.int64)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        options = dict(options or {})
        rows = self._masked_rows(options.pop("reset_mask", None))
        seeds = self._seeds(seed)
        generators = self._generators.copy() or [seeding.np_random(each)[0] for each in seeds]
        for row in rows if self._generators else ():
            if seeds[row] is not None:
                generators[row] = seeding.np_random(seeds[row])[0]
        super().reset(seed=seeds[0])
        self.episodes.reset(rows, [generators[row] for row in rows], options)
        self._generators = generators
        self._ages[rows], self._ended[rows] = 0, False
        return self.episodes.observe(), self._info()

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Bools, Bools, Info]:
        checked = self._checked_actions(actions)
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gym.error.ResetNeeded("autoreset is disabled, so reset ended envs with options={'reset_mask': ...}")
        rewards, terminated = self.episodes.step(checked)
        self._ages += 1
        if self._ended.any():  # This step only resets them.
            rewards, terminated = rewards * ~self._ended, terminated & ~self._ended
            self._restart_ended()
        truncated = self._ages >= self.max_episode_steps
        self._ended = terminated | truncated
        final = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            final = self._final_info()
            self._restart_ended()
        return self.episodes.observe(), rewards, terminated.copy(), truncated, self._info() | final

    def render(self) -> Any:
        if not self._generators:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return tuple(map(self.episodes.render, range(self.num_envs))) if self.render_mode else None

    def _restart_ended(self) -> None:
        rows = np.flatnonzero(self._ended)
        self.episodes.reset(rows, [self._generators[row] for row in rows], None)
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
        if not (self._generators or mask.all()):
            raise gym.error.ResetNeeded("the first reset must reset every env")
        return np.flatnonzero(mask)

    def _checked_actions(self, actions: ArrayLike) -> Ints:
        if not self._generators:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        array, count = np.asarray(actions), int(self.episodes.action_space.n)
        if array.shape != (self.num_envs,) or array.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_envs} whole numbers, got {array.dtype} of shape {array.shape}")
        checked = array.astype(np.int64, copy=False)
        if checked.view(np.uint64).max() >= count:  # Negative numbers look huge too.
            checked_action(int(checked[(checked < 0) | (checked >= count)][0]), count)
        return checked
