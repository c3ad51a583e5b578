"""Any policy's episodes, played as Stable-Baselines3 plays them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.envs.experience import as_rows
from fitgym.envs.measures import RETURN, measure_of

FIRST_SEEDS = {"test": 1_000_000, "validation": 2_000_000}
"""Episode i of a split is that of `env.reset(seed=FIRST_SEEDS[split] + i)`."""
VectorEnv = gym.vector.VectorEnv[Any, Any, Any]


class Policy(Protocol):
    def predict(self, observation: Any) -> Any: ...


@dataclass(frozen=True)
class Played:
    """One episode in each env of a vector env."""

    returns: Floats
    discounted_returns: Floats
    measures: Floats
    """The env's own measure, at each episode's end."""
    last_info: dict[str, Any]
    choices: list[tuple[Any, Ints]]
    """The observations and the actions of a few steps."""
    first_actions: list[int]
    """Those of the first env's episode."""
    has_state: bool
    """Whether the policy carried a state from step to step."""


class Predictor:
    """Calls a policy's `predict` with those of SB3's keywords that it takes, and checks its actions."""

    def __init__(self, policy: Policy, actions: gym.Space[Any]) -> None:
        assert isinstance(actions, gym.spaces.Discrete)
        self.name = type(policy).__name__
        if not callable(getattr(policy, "predict", None)):
            raise ValueError(f"the agent {self.name} has no method predict(observation)")
        self._predict: Callable[..., Any] = policy.predict
        self._actions = actions
        parameters = inspect.signature(policy.predict).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self._keywords = [
            name for name in ("state", "episode_start", "deterministic") if takes_any or name in parameters
        ]

    def _ask(self, observation: Any, state: Any, episode_start: Bools) -> tuple[NDArray[Any], Any]:
        given = {"state": state, "episode_start": episode_start, "deterministic": True}
        result = self._predict(observation, **{name: given[name] for name in self._keywords})
        chosen, state = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        return np.asarray(chosen).ravel(), state

    def __call__(self, observation: Any, state: Any, episode_start: Bools) -> tuple[Ints, Any]:
        """One action for each entry of `episode_start`, and the policy's next state."""
        actions, state = self._ask(observation, state, episode_start)
        if actions.size != len(episode_start):
            raise ValueError(f"the agent {self.name} gave {actions.size} actions for {len(episode_start)} observations")
        low = int(self._actions.start)
        high = low + int(self._actions.n) - 1
        strays = actions[(actions < low) | (actions > high)] if actions.dtype.kind in "iub" else actions
        if strays.size:
            stray = strays.tolist()[0]
            raise ValueError(
                f"the agent {self.name} gave the action {stray!r}, not a whole number from {low} to {high}"
            )
        return actions.astype(np.int64), state

    def takes_batches(self, observations: Any) -> bool:
        """Whether it gives an action for each row. `observations` is any batch."""
        first = observations
        while isinstance(first, dict):
            first = next(iter(first.values()))
        # With more rows than one observation has values, a policy that mistakes the batch for one gives too few.
        rows = np.zeros(np.size(first[0]) + 1, np.int64)
        try:
            actions, _ = self._ask(_select(observations, rows), None, np.ones(len(rows), dtype=bool))
        except Exception:  # Any real fault shows again when it plays one episode at a time.
            return False
        return actions.size == len(rows)


def _select(observations: Any, rows: Ints) -> Any:
    if isinstance(observations, dict):
        return {name: _select(part, rows) for name, part in observations.items()}
    return observations[rows]


def play(
    envs: VectorEnv, policy: Policy, gamma: float = 1.0, seed: int = FIRST_SEEDS["test"], batched: bool = True
) -> Played:
    """Play each env's first episode. Unless `batched`, there is one env, and the policy sees single observations."""
    return play_from(envs.reset(seed=seed)[0], envs, policy, gamma, batched)


def play_from(observations: Any, envs: VectorEnv, policy: Policy, gamma: float = 1.0, batched: bool = True) -> Played:
    """As `play`, for envs whose reset has just given these `observations`."""
    predict = Predictor(policy, envs.single_action_space)
    measure = measure_of(envs)
    going = np.ones(envs.num_envs, dtype=bool)
    starting = np.ones(envs.num_envs, dtype=bool)
    returns, discounted, measures = np.zeros((3, envs.num_envs))
    choices = []
    first_actions = []
    state = None
    step = 0
    while going.any():
        seen = as_rows(observations) if batched else next(iter(iterate(envs.observation_space, observations)))
        actions, state = predict(seen, state, starting)
        if batched and step.bit_count() == 1:  # Steps 1, 2, 4 and so on.
            choices.append((_select(seen, np.flatnonzero(going)), actions[going]))
        if going[0]:
            first_actions.append(int(actions[0]))
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns += going * rewards
        discounted += going * rewards * gamma**step
        ending = going & (terminated | truncated)
        if ending.any():
            measures[ending] = (returns if measure == RETURN else info[measure.name])[ending]
        going = going & ~ending
        starting = ~going  # An env whose episode is over plays on, and none of that counts.
        step += 1
    return Played(returns, discounted, measures, info, choices, first_actions, state is not None)
