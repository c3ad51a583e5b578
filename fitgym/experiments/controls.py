"""The trivial policies that stand beside every agent."""

from typing import Any, Self

import numpy as np

from fitgym.agents.interface import AnyEnv, Callback, greedy, own_generator, spaces_of
from fitgym.common.arrays import Ints
from fitgym.envs.models import model_of


class Random:
    """Takes every action with the same chance. Like `NoPlanning`, it predicts for batches only."""

    def __init__(self, env: AnyEnv, seed: int | None = None) -> None:
        self._observations, self._actions = spaces_of(env, "a control")
        self._rng = own_generator(seed)

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        return self

    def predict(self, observation: Any) -> tuple[Ints, None]:
        return self._actions.start + self._rng.integers(self._actions.n, size=len(observation)), None


class NoPlanning(Random):
    """Takes the action with the best immediate reward in the env's model, and breaks ties at random."""

    def __init__(self, env: AnyEnv, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._model = model_of(env)

    def predict(self, observation: Any) -> tuple[Ints, None]:
        rows = np.asarray(observation, np.float64).reshape(len(observation), -1) - getattr(
            self._observations, "start", 0
        )
        rewards = self._model.outcomes(self._model.states_of(rows)).rewards
        return self._actions.start + greedy(rewards, self._rng), None
