"""Stable-Baselines3's VecEnv interface over a Gymnasium vector env."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from fitgym.common.arrays import Bools
from fitgym.envs.shells import BatchEnv, Info


class SB3VecEnv(VecEnv):
    """Lets Stable-Baselines3 train on a Gymnasium vector env: `PPO("MlpPolicy", SB3VecEnv(envs))`.

    It acts as a `DummyVecEnv` of `Monitor`s does, and training gives the same weights.

    Args:
        envs: An env from `gymnasium.make_vec`. SB3 expects an env to reset in the step that ends its episode, so one of
            fitgym's is switched to that mode. One that cannot reset singly, such as Gymnasium's own vector CartPole, is
            made again as a loop over single envs.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError(f"SB3VecEnv needs an env from gymnasium.make_vec, got {envs!r}")
        if isinstance(envs, BatchEnv):
            envs.set_autoreset_mode(AutoresetMode.SAME_STEP)
        self._resets_itself = envs.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP
        self._takes_masks = isinstance(envs.unwrapped, BatchEnv | SyncVectorEnv | AsyncVectorEnv)
        if not (self._resets_itself or self._takes_masks):
            envs = _as_loop(envs)
            self._takes_masks = True
        self.envs = envs
        self._actions: NDArray[Any] = np.empty(0)
        self._returns = np.zeros(envs.num_envs)
        self._lengths = np.zeros(envs.num_envs, np.int64)
        self._start_time = time.time()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> VecEnvObs:
        # `set_options` gives every env one dict, or each its own.
        shared = all(options is self._options[0] or not (options or self._options[0]) for options in self._options)
        observations, info = self.envs.reset(seed=self._seeds[0], options=(shared and self._options[0]) or None)
        self.reset_infos = _split(info, self.num_envs)
        if not shared:
            if not self._takes_masks:
                raise ValueError(f"{self.envs} takes the same reset options for all its envs")
            for row, options in enumerate(self._options):
                observations = self._reset_some(np.arange(self.num_envs) == row, self._seeds[0], options)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return observations  # type: ignore[no-any-return]

    def _reset_some(self, mask: Bools, seed: int | None = None, options: Info | None = None) -> Any:
        observations, info = self.envs.reset(seed=seed, options=(options or {}) | {"reset_mask": mask.copy()})
        infos = _split(info, self.num_envs)
        for row in np.flatnonzero(mask):
            self.reset_infos[row] = infos[row]
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        ended = terminated | truncated
        infos = _split(info, self.num_envs)
        rows = np.flatnonzero(ended).tolist()
        if rows and self._resets_itself:
            last_observations = info["final_obs"]
            last_infos = _split(info["final_info"], self.num_envs)
            for row in rows:
                self.reset_infos[row] = infos[row]
                infos[row] = last_infos[row]
        elif rows:
            last_observations = copy.deepcopy(list(iterate(self.envs.observation_space, observations)))
            observations = self._reset_some(ended)
        for each in infos:
            each["TimeLimit.truncated"] = False
        for row in rows:
            infos[row]["TimeLimit.truncated"] = not terminated[row]
            infos[row]["terminal_observation"] = last_observations[row]
            infos[row]["episode"] = self._end_episode(row)
        return observations, rewards.astype(np.float32), ended, infos

    def _end_episode(self, row: int) -> Info:
        """What `Monitor` reports."""
        seconds = time.time() - self._start_time
        episode = {"r": round(self._returns.item(row), 6), "l": self._lengths.item(row), "t": round(seconds, 6)}
        self._returns[row] = self._lengths[row] = 0
        return episode

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return [np.asarray(frame) for frame in self.envs.render() or ()]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if isinstance(loop := self.envs.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            values = loop.get_attr(attr_name)
            return [values[row] for row in self._get_indices(indices)]
        return [getattr(self.envs.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = self._whole(indices)
        if isinstance(envs, SyncVectorEnv | AsyncVectorEnv):
            envs.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(envs, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        envs = self._whole(indices)
        if isinstance(envs, SyncVectorEnv | AsyncVectorEnv):
            return list(envs.call(method_name, *args, **kwargs))
        return [getattr(envs, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _whole(self, indices: VecEnvIndices) -> VectorEnv[Any, Any, Any]:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError("the envs of a vector env are one object, so they can only be changed together")
        return self.envs.unwrapped


def _split(info: Info, count: int) -> list[Info]:
    """One dict for each env, from a vector env's dict of arrays and masks."""
    infos: list[Info] = [{} for _ in range(count)]
    for name, values in info.items():
        if name in ("final_obs", "final_info") or (name[:1] == "_" and name[1:] in info):
            continue
        if isinstance(values, dict):
            values = _split(values, count)
        present = info[f"_{name}"].tolist() if f"_{name}" in info else [True] * count
        for each, value, has_it in zip(infos, values, present, strict=True):
            if has_it:
                each[name] = value
    return infos


def _as_loop(envs: VectorEnv[Any, Any, Any]) -> SyncVectorEnv:
    """The same env, with any of its constants that were changed, as a loop over single envs."""
    if envs is not envs.unwrapped or envs.spec is None or envs.spec.entry_point is None:
        raise ValueError(f"SB3 needs {envs} to be made with vectorization_mode='sync', or the autoreset mode SAME_STEP")
    loop: Any = gym.make_vec(replace(envs.spec, kwargs=envs.spec.kwargs | {"vectorization_mode": "sync"}))
    for single in loop.envs:
        constants = vars(single.unwrapped)
        constants |= {name: value for name, value in vars(envs).items() if name in constants and np.isscalar(value)}
    return loop  # type: ignore[no-any-return]
