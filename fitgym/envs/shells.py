"""Gymnasium's single and vector interfaces, as thin shells over one batch of episodes."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_count
from fitgym.common.jit import kernel
from fitgym.envs.measures import Measure
from fitgym.envs.plain_settings import plain

MAX_ENVS = 1_000_000
NO_LIMIT = -1  # As Gymnasium's `max_episode_steps`.
Info = dict[str, Any]
Observation = NDArray[Any]


class Episodes(Protocol):
    """`count` independent episodes that step together."""

    count: int
    generators: list[Any]
    """Each episode's own `np.random.Generator`."""

    @property
    def measure(self) -> Measure: ...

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

    def step_one(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        """A single env's whole step, for a batch of one, without the cost of `step`'s arrays."""

    def info_one(self) -> Info:
        """`info` for a batch of one."""

    def observe(self) -> Observation:
        """A new array of observations."""

    def info(self) -> dict[str, NDArray[Any]]:
        """New arrays, with one row for each episode."""

    def render(self, row: int) -> NDArray[np.uint8]: ...


_METADATA = {"render_modes": ["rgb_array"], "render_fps": 30}
_FIRST_ROW = np.zeros(1, dtype=np.int64)
_NOT_STARTED = "call reset before step or render"


class _Shell[Batch: Episodes]:
    """What the single and the vector form share."""

    episodes: Batch
    _spec: EnvSpec | None = None

    @property
    def measure(self) -> Measure:
        """What episodes are judged by. `info[measure.name]` holds its value for the episode so far."""
        return self.episodes.measure

    @property
    def spec(self) -> EnvSpec | None:
        """As in Gymnasium, with the settings as JSON data."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = None if spec is None else replace(spec, kwargs=plain(spec.kwargs))


class SingleEnv[Batch: Episodes](_Shell[Batch], gym.Env[Observation, Any]):
    metadata = _METADATA

    def __init__(self, episodes: Batch, render_mode: str | None) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        self.episodes = episodes
        self.render_mode = render_mode
        self.action_space = episodes.action_space
        self.observation_space = episodes.observation_space
        self._action_count = int(episodes.action_space.n)
        self._started = False

    @property
    def np_random(self) -> np.random.Generator:
        """The source of all the env's chance. Setting it, or its state, takes effect at once."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator
        self._np_random_seed = -1
        self.episodes.seed(_FIRST_ROW, [generator])

    def changed_settings(self) -> Info:
        """The present values of those settings that can change after the env is made."""
        return {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        episodes = self.episodes
        if seed is not None or self._np_random is not episodes.generators[0] or not self._started:
            super().reset(seed=seed)
            episodes.seed(_FIRST_ROW, [self.np_random])
        episodes.reset(_FIRST_ROW, options)
        self._started = True
        return episodes.observe()[0], episodes.info_one()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        if type(action) is not int or not 0 <= action < self._action_count:
            action = checked_action(action, self._action_count)
        return self.episodes.step_one(action)

    def render(self) -> Any:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return self.episodes.render(0) if self.render_mode else None


def row_for_each(name: str, given: NDArray[Any], rows: Ints, count: int) -> NDArray[Any]:
    """From a reset option with one row for all envs or one for each, the row of each env in `rows`."""
    if len(given) not in (1, count):
        raise ValueError(f"the reset option {name} has {len(given)} rows; give one, or one for each of {count} envs")
    chosen: NDArray[Any] = given[rows % len(given)]
    return chosen


def checked_action(action: Any, count: int) -> int:
    try:
        index = operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise ValueError(f"an action must be a whole number from 0 to {count - 1}, got {action!r}")
    return index


class BatchEnv[Batch: Episodes](_Shell[Batch], VectorEnv[Observation, Any, NDArray[Any]]):
    """The vector form of every fitgym env: `gym.make_vec("fitgym:GridWorld-v0", num_envs=1024)`.

    It steps all envs at once as arrays, with the same code as the single env, and takes the same settings. After
    `reset(seed=s)`, env `i` plays the episodes that a single env plays after `reset(seed=s + i)`. `np_random` holds
    each env's generator.

    `reset(options={"reset_mask": mask})` resets only some envs. Any other option of `reset` has one value for all
    envs, or one row for each.

    `num_envs` may be up to a million. For a fitting env the limit is 200,000, or fewer if their curves together would
    pass 50 million samples.

    Args:
        episodes: The state of all envs. Each env builds this from `num_envs` and its own settings.
        render_mode: "rgb_array" for `render()` to return a picture of each env.
        max_episode_steps: The steps after which an episode is truncated, or -1 for no limit.
        autoreset_mode: When an env whose episode has ended is reset: in the next step, in the same step, or never.
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        episodes: Batch,
        render_mode: str | None,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        if max_episode_steps not in (None, NO_LIMIT):
            check_count("max_episode_steps", max_episode_steps)
        self.episodes = episodes
        self.render_mode = render_mode
        self.max_episode_steps = NO_LIMIT if max_episode_steps is None else max_episode_steps
        self.set_autoreset_mode(autoreset_mode)
        self.num_envs = episodes.count
        self.single_action_space = episodes.action_space
        self.single_observation_space = episodes.observation_space
        self.action_space = batch_space(episodes.action_space, self.num_envs)
        self.observation_space = batch_space(episodes.observation_space, self.num_envs)
        self._action_count = int(episodes.action_space.n)
        self._started = False
        self._everyone = np.ones(self.num_envs, dtype=bool)
        self._ages = np.zeros(self.num_envs, dtype=np.int64)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    @property  # type: ignore[override]
    def np_random(self) -> tuple[np.random.Generator, ...]:
        """Each env's own generator, as in Gymnasium's `SyncVectorEnv`."""
        self._seed(np.arange(self.num_envs), None)
        return tuple(self.episodes.generators)

    @np_random.setter  # type: ignore[override]
    def np_random(self, generators: Sequence[np.random.Generator]) -> None:
        if not isinstance(generators, Sequence) or len(generators) != self.num_envs:
            raise ValueError(f"np_random must be one generator for each of {self.num_envs} envs")
        self.episodes.seed(np.arange(self.num_envs), generators)

    def set_autoreset_mode(self, mode: AutoresetMode | str) -> None:
        self.autoreset_mode = AutoresetMode(mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        options = dict(options or {})
        rows = self._masked_rows(options.pop("reset_mask", None))
        self._seed(rows, seed)
        self._restart(rows, options)
        self._started = True
        return self.episodes.observe(), self._info(self._everyone)

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Bools, Bools, Info]:
        checked = self._checked_actions(actions)
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gym.error.ResetNeeded("autoreset is disabled, so reset ended envs with options={'reset_mask': ...}")
        rewards, terminated = self.episodes.step(checked, self._ended)
        truncated = _count_step(self._ages, self._ended, terminated, self.max_episode_steps)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            final = self._final_info()
            self._restart(np.flatnonzero(self._ended), None)
            return self.episodes.observe(), rewards, terminated, truncated, self._info(self._everyone) | final
        return self.episodes.observe(), rewards, terminated, truncated, self._info(self._everyone)

    def render(self) -> Any:
        if not self._started:
            raise gym.error.ResetNeeded(_NOT_STARTED)
        return tuple(map(self.episodes.render, range(self.num_envs))) if self.render_mode else None

    def _seed(self, rows: Ints, seed: int | Sequence[int | None] | None) -> None:
        """Give new generators to those of `rows` that have a seed, or no generator yet."""
        seeds = self._seeds(seed)
        fresh = [row for row in rows.tolist() if seeds[row] is not None or self.episodes.generators[row] is None]
        self.episodes.seed(np.array(fresh, np.int64), [seeding.np_random(seeds[row])[0] for row in fresh])
        if seeds[0] is not None:
            self._np_random_seed = seeds[0]

    def _restart(self, rows: Ints, options: Info | None) -> None:
        self.episodes.reset(rows, options)
        self._ages[rows] = 0
        self._ended[rows] = False

    def _info(self, present: Bools) -> Info:
        info: Info = self.episodes.info()
        for name in list(info):
            info["_" + name] = present.copy()
        return info

    def _final_info(self) -> Info:
        observations = self.episodes.observe()
        last = np.full(self.num_envs, None)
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
        array = np.asarray(actions)
        count = self._action_count
        if array.shape != (self.num_envs,) or array.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_envs} whole numbers, got {array.dtype} of shape {array.shape}")
        checked = array.astype(np.int64, copy=False)
        if not _all_below(checked, count):
            for action in checked.tolist():
                checked_action(action, count)
        return checked


@kernel
def _all_below(actions: Ints, count: int) -> bool:
    strays = 0
    for row in range(len(actions)):
        strays += (actions[row] < 0) | (actions[row] >= count)
    return strays == 0


@kernel
def _count_step(ages: Ints, ended: Bools, terminated: Bools, limit: int) -> Bools:
    """Update `ages` and `ended`, and return which episodes are truncated. Those that had ended just restarted."""
    truncated = np.empty_like(ended)
    for row in range(len(ages)):
        age = (ages[row] + 1) * (not ended[row])
        ages[row] = age
        truncated[row] = age == limit
        ended[row] = terminated[row] | (age == limit)
    return truncated
