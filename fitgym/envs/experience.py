"""Transitions from a single or a vector env, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints

AnyEnv = gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]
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


@dataclass(frozen=True)
class Transitions:
    """N steps, in rows. Actions count from zero."""

    observations: Observations
    actions: Ints
    rewards: Floats
    following: Observations
    terminated: Bools

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Ints | Bools) -> Transitions:
        return Transitions(*(array[rows] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Transitions]) -> Transitions:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def of_steps(cls, steps: Sequence[tuple[Observations, Ints, Floats, Observations, Bools, Bools]]) -> Transitions:
        """From the fields of each step of all envs, followed by which envs were idle."""
        *fields, idle = map(np.concatenate, zip(*steps, strict=True))
        transitions = cls(*fields)[~idle]
        if not np.isfinite(transitions.rewards).all():
            raise ValueError("the env gave a reward that is NaN or infinite")
        return transitions


class SingleExperience:
    count = 1

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        self._flags = (np.array([False]), np.array([True]))

    def start(self, seed: int | None) -> Observations:
        return np.array([self._env.reset(seed=seed)[0]])

    def step(self, actions: Ints) -> Step:
        observation, reward, terminated, truncated, _ = self._env.step(actions.item())
        following = np.array([observation])
        ended = bool(terminated or truncated)
        flags = self._flags
        current = self.start(None) if ended else following
        return Step(np.array([float(reward)]), following, flags[bool(terminated)], flags[ended], flags[False], current)


class VectorExperience:
    def __init__(self, envs: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        self._envs = envs
        self.count = envs.num_envs
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._none = self._idle = np.zeros(self.count, dtype=bool)

    def start(self, seed: int | None) -> Observations:
        self._idle = self._none
        return _copied_rows(self._envs.reset(seed=seed)[0])

    def step(self, actions: Ints) -> Step:
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        following = current = _copied_rows(observations)
        idle = self._idle
        ended = terminated | truncated
        if self._mode is AutoresetMode.NEXT_STEP:
            self._idle = ended
        elif ended.any():
            following = following.copy()
            if self._mode is AutoresetMode.SAME_STEP:
                following[ended] = np.stack(info["final_obs"][ended])
            else:
                current = _copied_rows(self._envs.reset(options={"reset_mask": ended})[0])
        return Step(np.array(rewards, np.float64), following, terminated.copy(), ended, idle, current)


def as_rows(observations: Any) -> Any:
    """A vector env gives a Tuple space's observations as a tuple of arrays."""
    return np.column_stack(observations) if isinstance(observations, tuple) else observations


def _copied_rows(observations: Any) -> Observations:
    """An env may write its next observations over these."""
    return np.array(as_rows(observations))


Experience = SingleExperience | VectorExperience


def experience_of(env: AnyEnv) -> Experience:
    return SingleExperience(env) if isinstance(env, gym.Env) else VectorExperience(env)
