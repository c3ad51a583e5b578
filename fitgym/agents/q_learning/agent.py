"""The tabular Q-learning agent."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.interface import (
    AnyEnv,
    Callback,
    greedy,
    observation_rows,
    own_generator,
    read_agent,
    reporting,
    spaces_of,
    write_agent,
)
from fitgym.agents.q_learning import kernels
from fitgym.agents.q_learning.defaults import bins_for, defaults_for
from fitgym.agents.q_learning.discretisers import Bins, Keys
from fitgym.agents.q_learning.experience import experience_of
from fitgym.common.arrays import Floats, Ints, check_between, check_count, check_within
from fitgym.common.storage import PathLike
from fitgym.envs.measures import declared
from fitgym.envs.registration import tuned_settings
from fitgym.envs.reward_differences import Differences

if TYPE_CHECKING:
    from fitgym.agents.aqp.agent import AQP

MAX_ENTRIES = 50_000_000  # 800 MB with the visit counts.
_STEPS_PER_ENTRY, _FEWEST_STEPS, _MOST_STEPS = 400, 300_000, 3_000_000
_EPSILON = 0.3
_START_VISITS = 20  # What AQP's values count for against new experience.
_BLOCK = 1 << 14  # Env steps between draws of random numbers.


@dataclass(frozen=True)
class Settings:
    gamma: float
    epsilon: float
    learning_rate: float | None
    learns_from_gains: bool
    observation_shape: tuple[int, ...]
    first_action: int

    def __post_init__(self) -> None:
        check_between("gamma", self.gamma, 0, 1)
        check_within("epsilon", self.epsilon, 0, 1)
        if self.learning_rate is not None:
            check_within("learning_rate", self.learning_rate, 1e-12, 1)


class QLearning:
    """Watkins's Q-learning on a table, with epsilon-greedy exploration.

    Args:
        env: A single or vector env with Discrete actions.
        gamma: The discount; by default that of `start`, or one that suits the env.
        seed: Seeds exploration, and the env's first reset.
        discretiser: `Bins`, or a function from one observation to a number, a string or a tuple of them.
        epsilon: The chance of a random action while learning; by default 0.3, or one that suits the env.
        learning_rate: A constant; by default `visits**-0.6` for each state and action.
        start: An `AQP` agent, whose values fill the table to begin with.
    """

    def __init__(
        self,
        env: AnyEnv,
        gamma: float | None = None,
        seed: int | None = None,
        discretiser: Bins | Callable[[Any], Any] | None = None,
        epsilon: float | None = None,
        learning_rate: float | None = None,
        start: "AQP | None" = None,
    ) -> None:
        (observations, actions), defaults = spaces_of(env, "QLearning"), defaults_for(env)
        tuned = {} if start else tuned_settings(declared(env, "spec", None), "QLearning")
        self.is_tuned = bool(tuned)
        if gamma is None:
            gamma = start.gamma if start else tuned.get("gamma", defaults.gamma)
        if epsilon is None:
            epsilon = tuned.get("epsilon", _EPSILON)
        if learning_rate is None:
            learning_rate = tuned.get("learning_rate")
        shape = np.shape(observations.sample()) if observations.shape is None else observations.shape
        self.settings = Settings(gamma, epsilon, learning_rate, defaults.learns_from_gains, shape, int(actions.start))
        self.env: AnyEnv | None = env
        self._rng = own_generator(seed)
        self._env_seed = None if seed is None else int(self._rng.integers(2**31))
        discretiser = discretiser or defaults.bins or bins_for(env, self._rng)
        self._cells = discretiser if isinstance(discretiser, Bins) else Keys(discretiser, [])
        if isinstance(self._cells, Bins) and len(self._cells.low) != np.prod(shape):
            raise ValueError(f"the bins have {len(self._cells.low)} axes, but observations have shape {shape}")
        self.table: Floats = np.zeros((0, actions.n))
        self.visits: Ints = np.zeros((0, actions.n), dtype=np.int64)
        self.num_timesteps = 0
        self._make_room()
        if start is not None:
            self._start_from(start)

    def _make_room(self) -> None:
        needed, (rows, actions) = self._cells.size, self.table.shape
        if needed * actions > MAX_ENTRIES:
            raise ValueError(
                f"a Q-table of {needed:,} states by {actions} actions is past the limit of {MAX_ENTRIES:,} entries; "
                "pass a coarser discretiser, or use AQP"
            )
        if needed > rows:
            grown = ((0, max(needed, 2 * rows) - rows), (0, 0))
            self.table, self.visits = np.pad(self.table, grown), np.pad(self.visits, grown)

    def _rows(self, observations: NDArray[Any]) -> Ints:
        rows = self._cells.rows(observations, learning=True)
        if self._cells.size > len(self.table):
            self._make_room()
        return rows

    def _start_from(self, planner: "AQP") -> None:
        """Give each cell the mean of the planner's values in it, and the lowest of them where it has none."""
        if planner.gamma != self.settings.gamma:
            raise ValueError(f"the AQP agent's values are for gamma {planner.gamma}, not {self.settings.gamma}")
        observations = planner.sample_observations(int(np.clip(10 * self._cells.size, 20_000, 2_000_000)))
        if observations.shape[1:] != self.settings.observation_shape or planner.model.actions != self.table.shape[1]:
            raise ValueError("the AQP agent planned for an env with other observations or actions")
        q, rows = planner.action_values(observations), self._rows(observations)
        if self.settings.learns_from_gains:
            q = (1 - planner.gamma) * (q - q.mean(axis=1, keepdims=True))
        counts = np.bincount(rows, minlength=len(self.table))[:, None]
        np.add.at(self.table, rows, q)
        self.table = np.where(counts, self.table / np.maximum(counts, 1), q.min())
        self.visits += _START_VISITS * (counts > 0)

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        """Make `total_timesteps` more transitions, from new episodes. The default grows with the table."""
        if self.env is None:
            raise RuntimeError("a loaded agent has no env; pass one as load(path, env=...) to learn more")
        if total_timesteps is None:
            total_timesteps = int(np.clip(_STEPS_PER_ENTRY * self.table.size, _FEWEST_STEPS, _MOST_STEPS))
        check_count("total_timesteps", total_timesteps, 0)
        experience, settings = experience_of(self.env), self.settings
        rows, self._env_seed = self._rows(experience.start(self._env_seed)), None
        goal, differences = self.num_timesteps + total_timesteps, Differences()
        gamma, epsilon, rate = float(settings.gamma), float(settings.epsilon), float(settings.learning_rate or 0)
        with reporting("Q-learning", total_timesteps, callback) as report:
            while (left := goal - self.num_timesteps) > 0:
                for draws in self._rng.random((-(-min(left, _BLOCK) // experience.count), experience.count)):
                    actions = kernels.explore(self.table, rows, epsilon, draws)
                    step = experience.step(actions + settings.first_action if settings.first_action else actions)
                    rewards, following = step.rewards, self._rows(step.following)
                    if settings.learns_from_gains:
                        rewards = differences(rewards, step.ended | step.idle)
                    made = kernels.update(
                        self.table,
                        self.visits,
                        rows,
                        actions,
                        rewards,
                        following,
                        step.terminated,
                        step.idle,
                        gamma,
                        rate,
                    )
                    if made < 0:
                        raise ValueError("the env gave a reward that is NaN or infinite")
                    self.num_timesteps += made
                    rows = following if step.current is step.following else self._rows(step.current)
                report(total_timesteps - (goal - self.num_timesteps))
        return self

    def action_values(self, observation: ArrayLike) -> Floats:
        """Q for one observation, as (actions,), or for a batch."""
        _, shape = observation_rows(observation, self.settings.observation_shape)
        rows = self._cells.rows(np.reshape(observation, (-1, *self.settings.observation_shape)), learning=False)
        return self.table[rows].reshape(*shape, self.table.shape[1])

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        """The greedy action or, if not `deterministic`, the epsilon-greedy one."""
        q = self.action_values(observation)
        rows = q.reshape(-1, q.shape[-1])
        if deterministic:
            actions = greedy(rows, None)
        else:
            actions = kernels.explore(
                rows, np.arange(len(rows)), float(self.settings.epsilon), self._rng.random(len(rows))
            )
        return (actions + self.settings.first_action).reshape(q.shape[:-1]), state

    def save(self, path: PathLike) -> None:
        data = {"settings": asdict(self.settings), "cells": self._cells.spec(), "num_timesteps": self.num_timesteps}
        write_agent(path, "QLearning", data, {"table": self.table, "visits": self.visits})

    @classmethod
    def load(cls, path: PathLike, env: AnyEnv | None = None, discretiser: Callable[[Any], Any] | None = None) -> Self:
        """Pass an `env` to go on learning. A file holds no code, so pass again a `discretiser` function."""
        data, arrays = read_agent(path, "QLearning")
        agent = cls.__new__(cls)
        agent.settings = Settings(
            **data["settings"] | {"observation_shape": tuple(data["settings"]["observation_shape"])}
        )
        if "keys" not in data["cells"]:
            agent._cells = Bins(**data["cells"])
        elif discretiser is None:
            raise ValueError(f"{path} uses your own discretiser; pass it again as load(path, discretiser=...)")
        else:
            agent._cells = Keys(discretiser, data["cells"]["keys"])
        agent.table, agent.visits, agent.num_timesteps = (
            arrays["table"].copy(),
            arrays["visits"].copy(),
            data["num_timesteps"],
        )
        if env is not None and spaces_of(env, "QLearning")[1].n != agent.table.shape[1]:
            raise ValueError(f"{path} learned on an env with other actions than {env}")
        agent.env, agent._rng, agent._env_seed = env, own_generator(None), None
        return agent
