"""The envs that a Stable-Baselines3 algorithm learns and is evaluated on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.env_util import is_wrapped, unwrap_wrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fitgym.agents.interface import AnyEnv
from fitgym.agents.sb3.spaces import from_zero, zero_based
from fitgym.envs.copies import CopyError, copies_of
from fitgym.envs.reward_differences import Differences
from fitgym.envs.sb3 import SB3VecEnv
from fitgym.envs.vector_forms import native_vector_form


def vectorised(env: AnyEnv, count: int) -> VecEnv:
    """A vector env as it is, or `count` monitored copies of a single one."""
    if isinstance(env, gym.vector.VectorEnv):
        return SB3VecEnv(env)
    if native := native_vector_form(env, count):
        return SB3VecEnv(native)
    # The copies all add to a Monitor's record of episodes.
    monitor = unwrap_wrapper(env, Monitor)
    record = ("results_writer", "episode_returns", "episode_lengths", "episode_times")
    try:
        copies = copies_of(env, count, shared=[getattr(monitor, name, None) for name in record])
    except CopyError as error:
        if count > 1:
            raise ValueError(f"{error}; pass a vector env, or n_envs=1") from None
        copies = [env]
    return DummyVecEnv([partial(_monitored, each) for each in copies])


def _monitored(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    return env if is_wrapped(env, Monitor) else Monitor(env)


class ForLearning(VecEnvWrapper):
    """Counts discrete spaces from zero, as SB3 does, pays reward differences if asked, and reports each ending."""

    def __init__(self, envs: VecEnv, reward_differences: bool, on_ending: Callable[[dict[str, Any]], None]) -> None:
        super().__init__(envs, zero_based(envs.observation_space), zero_based(envs.action_space))
        self._first_action = getattr(envs.action_space, "start", 0)
        self._differences = Differences() if reward_differences else None
        self._on_ending = on_ending

    def reset(self) -> VecEnvObs:
        if self._differences is not None:
            self._differences = Differences()
        observations: VecEnvObs = from_zero(self.venv.observation_space, self.venv.reset())
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self.venv.step_async(actions + self._first_action)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, infos = self.venv.step_wait()
        space = self.venv.observation_space
        if self._differences is not None:
            rewards = self._differences(rewards.astype(np.float64), ended).astype(np.float32)
        for row in np.flatnonzero(ended):
            infos[row]["terminal_observation"] = from_zero(space, infos[row]["terminal_observation"])
            self._on_ending(infos[row])
        return from_zero(space, observations), rewards, ended, infos
