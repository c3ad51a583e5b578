"""Stable-Baselines3's VecEnv interface over a Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from fitgym.envs.shells import BatchEnv


class SB3VecEnv(VecEnv):
    """Lets Stable-Baselines3 train on a native vector env: `PPO("MlpPolicy", SB3VecEnv(envs))`.

    SB3 expects an env to reset in the step that ends its episode. One of fitgym's is switched to that mode.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError(f"SB3VecEnv needs an env from gymnasium.make_vec, got {envs!r}")
        if isinstance(envs, BatchEnv):
            envs.set_autoreset_mode(AutoresetMode.SAME_STEP)
        if envs.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP:
            raise ValueError(f"SB3 needs {envs} to be made with the autoreset mode SAME_STEP")
        self.envs = envs
        self._actions: NDArray[Any] = np.empty(0)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> NDArray[Any]:
        if any(options != self._options[0] for options in self._options if options is not self._options[0]):
            raise ValueError("a vector env takes the same reset options for all its envs")
        observations, info = self.envs.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = self._split(info)
        self._reset_seeds()
        self._reset_options()
        return np.asarray(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        infos, ended = self._split(info), terminated | truncated
        last = self._split(info["final_info"]) if ended.any() else []
        for row in np.flatnonzero(ended).tolist():
            self.reset_infos[row] = infos[row]
            ending = {"terminal_observation": info["final_obs"][row], "TimeLimit.truncated": not terminated[row]}
            infos[row] = last[row] | ending
        return observations, rewards.astype(np.float32), ended, infos

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """One dict for each env."""
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        for name, values in info.items():
            if isinstance(values, np.ndarray) and not name.startswith(("_", "final_")):
                for each, value, present in zip(infos, values, info[f"_{name}"].tolist(), strict=True):
                    if present:
                        each[name] = value
        return infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return [np.asarray(frame) for frame in self.envs.render() or ()]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self._whole(indices), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [getattr(self._whole(indices), method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _whole(self, indices: VecEnvIndices) -> VectorEnv[Any, Any, Any]:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError("the envs of a native vector env are one object, so they can only be changed together")
        return self.envs
