"""Learning from the change in reward.

Where the reward says how good the state is, as in the fitting envs, its level varies between states far more than
between actions. Its differences have the same best policy under any discount, without that noise.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.envs.measures import declared


def rewards_states(env: Any) -> bool:
    """Whether the env declares that its reward scores the state, so that learners should take differences."""
    return bool(declared(env, "rewards_states", False))


class Differences:
    """Turns the rewards of several envs into their differences. An episode's first step earns nothing."""

    def __init__(self) -> None:
        self._previous: Floats | float = np.nan

    def __call__(self, rewards: Floats | float, starting_next: Bools | bool) -> Floats:
        differences = np.where(np.isnan(self._previous), 0.0, rewards - self._previous)
        self._previous = np.where(starting_next, np.nan, rewards)
        return differences


class RewardDifferences(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Pays a single env's reward less its reward one step before. An episode's first step earns nothing.

    Args:
        env: An env whose reward says how good the state is, such as `KVFDSearch-v0`.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._differences = Differences()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._differences = Differences()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, self._differences(float(reward), False).item(), terminated, truncated, info
