"""Transitions from a single or a vector env, in one form."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fitgym.agents.interface import AnyEnv
from fitgym.common.arrays import Bools, Floats, Ints

Observations = NDArray[Any]


class Step(NamedTuple):
    rewards: Floats
    following: Observations
    """Where the actions led."""
    terminated: Bools
    ended: Bools
    """Terminated or truncated."""
    idle: Bools
    """Envs that only reset in this step, and so made no transition."""
    current: Observations
    """What to act on next. It is `following` itself unless an env has just reset."""


class SingleExperience:
    count = 1

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        self._flags = (np.array([False]), np.array([True]))

    def start(self, seed: int | None) -> Observations:
        return np.array([self._env.reset(seed=seed)[0]])

    def step(self, actions: Ints) -> Step:
        observation, reward, terminated, truncated, _ = self._env.step(actions.item())
        following, ended, flags = np.array([observation]), bool(terminated or truncated), self._flags
        current = self.start(None) if ended else following
        return Step(np.array([float(reward)]), following, flags[bool(terminated)], flags[ended], flags[False], current)


class VectorExperience:
    def __init__(self, envs: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        self._envs, self.count = envs, envs.num_envs
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._none = self._idle = np.zeros(self.count, dtype=bool)

    def start(self, seed: int | None) -> Observations:
        self._idle = self._none
        return _as_rows(self._envs.reset(seed=seed)[0])

    def step(self, actions: Ints) -> Step:
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        following = current = _as_rows(observations)
        idle, ended = self._idle, terminated | truncated
        if self._mode is AutoresetMode.NEXT_STEP:
            self._idle = ended
        elif ended.any():
            following = following.copy()
            if self._mode is AutoresetMode.SAME_STEP:
                following[ended] = np.stack(info["final_obs"][ended])
            else:
                current = _as_rows(self._envs.reset(options={"reset_mask": ended})[0])
        return Step(np.asarray(rewards, np.float64), following, terminated, ended, idle, current)


def _as_rows(observations: Any) -> Observations:
    return np.column_stack(observations) if isinstance(observations, tuple) else observations


def experience_of(env: AnyEnv) -> SingleExperience | VectorExperience:
    return SingleExperience(env) if isinstance(env, gym.Env) else VectorExperience(env)
