"""The tabular Q-learning agent."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.interface import (
    AnyEnv,
    Callback,
    check_same_spaces,
    observation_rows,
    observation_shape,
    own_generator,
    read_agent,
    reporting,
    spaces_of,
    write_agent,
)
from fitgym.agents.judging import warn_unless_better
from fitgym.agents.q_learning import kernels
from fitgym.agents.q_learning.discretisers import Bins, Cells, Edges, Keys, cells_from_spec, natural_bins
from fitgym.agents.q_learning.replay import Replay
from fitgym.agents.q_learning.rounds import RoundPlan, play_round
from fitgym.agents.q_learning.standings import Candidate, Standings
from fitgym.common.arrays import Floats, Ints, check_between, check_count, check_within
from fitgym.common.storage import PathLike
from fitgym.envs.experience import Observations, Transitions, experience_of
from fitgym.envs.measures import LONGEST_EPISODE, declared, measure_of
from fitgym.envs.registration import tuned_settings
from fitgym.envs.reward_differences import rewards_states
from fitgym.envs.vector_forms import any_vector_form

if TYPE_CHECKING:
    from fitgym.agents.aqp.agent import AQP

MAX_ENTRIES = 50_000_000
MAX_BOX_AXES = 8
_CELLS = 16_000  # About as many as a million steps can fill.
_ENVS = 32  # Of a single env's vector form.
_GAMMA = 0.99
_EPSILON = 0.15
_STEPS_PER_ENTRY = 400
_DEFAULT_STEPS = (1_000_000, 3_000_000)  # The most that `learn()` takes, for a small table and for a large one.
_FEWEST_STEPS = 100_000  # Before the policy can count as standing.
_FIRST_ROUND = 1000
_ROUND_GROWTH = 0.3  # Of the steps so far, up to the next share of the budget.
_LONGEST_ROUND = 1 / 24
_MOST_KEPT = 3_000_000  # Transitions, after which the bins stay where they are.
_MUCH_SEEKING = 0.8  # The share of episodes that seek novelty, until coarse cells have a policy that beats random.
_LITTLE_SEEKING = 0.2
_JUDGING = 1 / 3  # The share of a round in which judging episodes begin.
_ROUNDS_PER_JUDGING = 4  # For fixed cells, whose last table is nearly always their best.
_NOVELTY_GAMMA = 0.97  # Low enough to head for new states before a time limit.
_SHORTEST_HORIZON = 200
_FEWEST_EPISODES = 8  # That each env's share of the budget should hold.
_START_SAMPLES = (150_000, 2_000_000)  # The range for the states at which AQP's values are read, at ten a cell.
_FINALS = 0.75  # The share of the budget after which the leaders are judged again.
_STANDING_ROUNDS = 3
_START_VISITS = 20  # What AQP's values, or a loaded table's, count for against new experience.
_SURVEYED = 100_000  # Transitions that carry the values over to moved bins.
_ROUGH = 3e-4  # The precision of a round's values, over the largest reward.
_FINE = 1e-7


@dataclass(frozen=True)
class QLearningSettings:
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
    """Q-learning on a table, which holds one value for each action in each cell of observations.

    It learns in rounds. After each it places its bins by the states that it has visited, and replays all its
    transitions until the table settles. It ends with the policy that did best in real episodes. On fitgym's envs, a
    setting that is left out takes the value that was tuned for the env.

    Args:
        env: A single or vector env with discrete actions. A single env's vector form is used if it has one, and if the
            env was neither wrapped nor changed.
        gamma: The discount for each step. By default that of `start`, that of the env's measure, or 0.99.
        seed: Seeds exploration, and the env's first reset.
        discretiser: `Bins`, or a function from one observation to a number, a string or a tuple of them. By default
            each discrete observation has its own cell, and a Box of up to 8 values gets bins that the agent places.
        epsilon: The probability of a random action in the episodes that follow the table, by default 0.15.
        learning_rate: A constant for the updates between replays. By default it falls as `visits**-0.6`.
        start: An `AQP` agent, whose values fill the table to begin with, and count as 20 visits.
        cells: About how many cells its own bins make, by default 16,000.
    """

    name = "Q-learning"

    def __init__(
        self,
        env: AnyEnv,
        gamma: float | None = None,
        seed: int | None = None,
        discretiser: Bins | Callable[[Any], Any] | None = None,
        epsilon: float | None = None,
        learning_rate: float | None = None,
        start: "AQP | None" = None,
        cells: int | None = None,
    ) -> None:
        space, actions = spaces_of(env, "QLearning")
        tuned = {} if start else tuned_settings(declared(env, "spec", None), "QLearning")
        self.is_tuned = bool(tuned)
        discount = measure_of(env).discount
        if gamma is None and start is not None:
            gamma = start.gamma
        elif gamma is None:
            gamma = discount if discount < 1 else tuned.get("gamma", _GAMMA)
        self.settings = QLearningSettings(
            gamma,
            tuned.get("epsilon", _EPSILON) if epsilon is None else epsilon,
            tuned.get("learning_rate") if learning_rate is None else learning_rate,
            learns_from_gains=rewards_states(env),
            observation_shape=observation_shape(space, "QLearning"),
            first_action=int(actions.start),
        )
        size = int(np.prod(self.settings.observation_shape))
        self._cell_count = tuned.get("cells", _CELLS) if cells is None else cells
        check_count("cells", self._cell_count, 2, MAX_ENTRIES)
        if discretiser is None:
            fixed: Cells | None = natural_bins(env)
        else:
            fixed = discretiser if isinstance(discretiser, Bins) else Keys(discretiser, [])
        if isinstance(fixed, Bins) and len(fixed.low) != size:
            raise ValueError(
                f"the bins have {len(fixed.low)} axes, but observations have shape {self.settings.observation_shape}"
            )
        if fixed is None:
            self._check_few_axes(space)
        self._begin(env, seed, fixed or Edges([np.empty(0)] * size), int(actions.n), bins_move=fixed is None)
        if start is not None:
            self._start_from(start)

    def _check_few_axes(self, space: Any) -> None:
        if np.prod(self.settings.observation_shape) > MAX_BOX_AXES:
            kind = "an image" if len(self.settings.observation_shape) > 1 else space
            raise ValueError(
                f"QLearning needs discrete observations, or a Box of up to {MAX_BOX_AXES} values; "
                f"for {kind}, pass a discretiser"
            )

    def _begin(self, env: AnyEnv | None, seed: int | None, cells: Cells, actions: int, bins_move: bool) -> None:
        _check_size(cells.size, actions)
        self.env = env
        self.num_timesteps = 0
        self._rng = own_generator(seed)
        self._env_seed = None if seed is None else int(self._rng.integers(2**31))
        self._cells = cells
        self._replay = Replay.empty(cells.size, actions)
        self._kept: list[Transitions] | None = [] if bins_move else None
        """Every transition, for as long as the bins move."""
        self._earlier_visits = np.zeros((0, actions), np.int64)
        """What the visits differ by from the replay's weights."""
        shape = (cells.size, actions)
        self._chosen = self._latest = Candidate(cells, np.zeros(shape), np.zeros(shape, np.int64))
        self._standings = Standings()
        self._horizon = 0

    @property
    def table(self) -> Floats:
        """Q, with one row for each cell."""
        return self._chosen.table

    @property
    def visits(self) -> Ints:
        return self._chosen.visits

    def _believe(self, cells: Cells, table: Floats, visits: Ints) -> None:
        weights = np.minimum(visits, _START_VISITS)
        self._cells = cells
        self._kept = None
        self._replay = Replay.believing(table, weights)
        self._earlier_visits = visits - weights
        self._chosen = self._latest = Candidate(cells, table, visits)

    def _start_from(self, planner: "AQP") -> None:
        """Give each cell the mean of the planner's values in it, and the lowest of them where it has none."""
        if planner.gamma != self.settings.gamma:
            raise ValueError(f"the AQP agent's values are for gamma {planner.gamma}, not {self.settings.gamma}")
        observations = planner.sample_observations(int(np.clip(10 * self._cells.size, *_START_SAMPLES)))
        if observations.shape[1:] != self.settings.observation_shape or planner.model.actions != self.table.shape[1]:
            raise ValueError("the AQP agent planned for an env with other observations or actions")
        cells = self._cells if self._kept is None else Edges.placed_by(self._cell_count, observations)
        q = planner.action_values(observations)
        rows = cells.rows(observations, learning=True)
        if self.settings.learns_from_gains:
            q = (1 - planner.gamma) * (q - q.mean(axis=1, keepdims=True))
        counts = np.bincount(rows, minlength=cells.size)[:, None]
        sums = np.zeros((cells.size, q.shape[1]))
        np.add.at(sums, rows, q)
        table = np.where(counts, sums / np.maximum(counts, 1), q.min())
        self._believe(cells, table, np.broadcast_to(_START_VISITS * (counts > 0), table.shape).copy())

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        """Learn from more env steps. It warns if it ends no better than random actions.

        Args:
            total_timesteps: The env steps to take, those that judge policies included. By default it stops once its
                policy no longer changes, and otherwise after a million steps, or up to 3 million for a large table.
            callback: Called now and then as `callback(done, total)`, in place of a progress bar.
        """
        if self.env is None:
            raise RuntimeError("a loaded agent has no env; pass one as load(path, env=...) to learn more")
        budget = total_timesteps
        if budget is None:
            fixed_entries = self.table.size if self._kept is None else 0
            budget = int(np.clip(_STEPS_PER_ENTRY * fixed_entries, *_DEFAULT_STEPS))
        check_count("total_timesteps", budget, 0)
        experience = experience_of(any_vector_form(self.env, _ENVS))
        rates = kernels.Rates(float(self.settings.gamma), _NOVELTY_GAMMA, float(self.settings.learning_rate or 0))
        # Many envs share the budget, so their judged episodes must be short. All are alike, so that they compare.
        longest = int(np.clip(budget / (_FEWEST_EPISODES * experience.count), _SHORTEST_HORIZON, LONGEST_EPISODE))
        self._horizon = self._horizon or longest
        done = standing = 0
        recent: list[list[float]] = []
        with reporting(self.name, budget, callback) as report:
            while done < budget:
                judged = self._next_to_judge(done / budget, len(recent))
                self._tables = kernels.Tables(
                    self._latest.table.copy(), self._replay.novelty(rates.novelty_gamma), self._latest.visits.copy()
                )
                plan = self._plan(judged, done, budget)
                if self._kept is None and len(recent) % _ROUNDS_PER_JUDGING:
                    plan = replace(plan, judging=0)
                transitions, returns = play_round(
                    experience, self._env_seed, self._rows, lambda: self._tables, rates, plan, self._rng
                )
                self._env_seed = None
                self._standings.record(judged, returns)
                recent.append([] if judged is None else returns)
                done += len(transitions)
                self.num_timesteps += len(transitions)
                previous = self._latest
                self._absorb(
                    transitions, self._tables.values, _FINE if done >= budget and self._cells.are_exact else _ROUGH
                )
                stands = self._standings.policy_stands(previous, self._latest, transitions.observations, recent[-1])
                standing = standing + 1 if stands else 0
                report(done)
                if total_timesteps is None and standing >= _STANDING_ROUNDS and done >= _FEWEST_STEPS:
                    break
        if self._chosen is self._latest:  # It is unjudged, so the tables before it stand in.
            returns = [value for each in recent[len(recent) // 2 :] for value in each]
        else:
            returns = self._chosen.returns
        warn_unless_better(self.name, returns, self._standings.random_returns)
        return self

    def _rows(self, observations: Observations) -> Ints:
        rows = self._cells.rows(observations, learning=True)
        if (missing := self._cells.size - len(self._tables.values)) > 0:
            _check_size(self._cells.size, self.table.shape[1])
            grown = ((0, max(missing, len(self._tables.values))), (0, 0))
            values, novelty, visits = self._tables
            self._tables = kernels.Tables(
                np.pad(values, grown), np.pad(novelty, grown, "maximum"), np.pad(visits, grown)
            )
        return rows

    def _next_to_judge(self, progress: float, rounds: int) -> Candidate | None:
        """Random actions first, and then the latest table. Toward the end, the leaders get every other round."""
        if self.num_timesteps == 0 or (rounds == 0 and not self._standings.random_returns):
            return None
        if self._standings.leaders and self._kept is not None and progress > _FINALS and rounds % 2:
            return min(self._standings.leaders, key=lambda leader: len(leader.returns))
        return self._latest

    def _plan(self, judged: Candidate | None, done: int, budget: int) -> RoundPlan:
        assert self.env is not None

        def at_random(observations: Observations) -> Ints:
            return self._rng.integers(self.table.shape[1], size=len(observations))

        return RoundPlan(
            steps=int(max(min(_ROUND_GROWTH * self.num_timesteps, _LONGEST_ROUND * budget), _FIRST_ROUND)),
            most_steps=budget - done,
            judged=at_random if judged is None else judged.act,
            horizon=self._horizon,
            discount=measure_of(self.env).discount,
            seeking=_MUCH_SEEKING if self._cells.are_exact or not self._standings.beat_random else _LITTLE_SEEKING,
            judging=_JUDGING,
            epsilon=float(self.settings.epsilon),
            first_action=self.settings.first_action,
            reward_differences=self.settings.learns_from_gains,
        )

    def remember(self, transitions: Transitions) -> None:
        """Learn from transitions that were made elsewhere.

        Args:
            transitions: The steps. If the discretiser is a function, it must have met their cells already.
        """
        self._absorb(transitions, self._latest.table, _FINE)

    def _absorb(self, transitions: Transitions, guess: Floats, precision: float) -> None:
        """Move the bins if they are free to, and replay everything."""
        actions = self.table.shape[1]
        guess = guess[: self._cells.size]
        if self._kept is not None:
            transitions = Transitions.joined([*self._kept, transitions])
            self._kept = [transitions] if len(transitions) < _MOST_KEPT else None
            self._cells = Edges.placed_by(self._cell_count, transitions.following, transitions.observations)
            _check_size(self._cells.size, actions)
            self._replay = Replay.empty(self._cells.size, actions)
            some = transitions.observations[:: -(-len(transitions) // _SURVEYED)]
            moved = np.zeros((self._cells.size, actions))
            moved[self._cells.rows(some, learning=False)] = guess[self._latest.rows(some)]
            guess = moved
        rows = self._cells.rows(transitions.observations, learning=False)
        following = self._cells.rows(transitions.following, learning=False)
        self._replay.add(
            self._cells.size, rows, transitions.actions, transitions.rewards, following, transitions.terminated
        )
        table = self._replay.values(self.settings.gamma, precision, guess, wary=self._cells.are_exact)
        visits = self._replay.weights.reshape(table.shape).astype(np.int64)
        visits[: len(self._earlier_visits)] += self._earlier_visits
        self._latest = Candidate(self._cells, table, visits)
        self._chosen = self._standings.best(self._latest)

    def action_values(self, observation: ArrayLike) -> Floats:
        """The table's value of each action, along the last axis. It is zero in a cell that was never visited.

        Args:
            observation: One observation, or a batch with one in each row.
        """
        _, shape = observation_rows(observation, self.settings.observation_shape)
        rows = self._chosen.rows(np.reshape(observation, (-1, *self.settings.observation_shape)))
        q: Floats = self.table[rows] * self.visits[rows].any(axis=1, keepdims=True)
        return q.reshape(*shape, self.table.shape[1])

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        """Choose the action with the highest value.

        Args:
            observation: One observation, or a batch with one in each row.
            state: Returned as it is. It is there for Stable-Baselines3's tools.
            episode_start: Not used, for the same reason.
            deterministic: If false, it takes a random action with the probability `epsilon`.

        Returns:
            The action or the array of actions, and `state`.
        """
        q = self.action_values(observation)
        rows = q.reshape(-1, q.shape[-1])
        actions = rows.argmax(axis=1)
        if not deterministic:
            roles = np.full(len(rows), kernels.EXPLOITING)
            draws = self._rng.random(len(rows))
            actions = kernels.explore(rows, rows, np.arange(len(rows)), roles, float(self.settings.epsilon), draws)
        return (actions + self.settings.first_action).reshape(q.shape[:-1]), state

    def save(self, path: PathLike) -> None:
        """Write the settings and the table, without the transitions.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """
        cells = self._chosen.cells
        grown = ((0, max(cells.size - len(self.table), 0)), (0, 0))
        data = {"settings": asdict(self.settings), "cells": cells.spec(), "num_timesteps": self.num_timesteps}
        write_agent(path, "QLearning", data, {"table": np.pad(self.table, grown), "visits": np.pad(self.visits, grown)})

    @classmethod
    def load(cls, path: PathLike, env: AnyEnv | None = None, discretiser: Callable[[Any], Any] | None = None) -> Self:
        """Read a saved agent. If it learns on, its bins no longer move, and its values count as up to 20 visits.

        Args:
            path: The file that `save` wrote.
            env: An env with the same spaces, to go on learning in.
            discretiser: Your own function again, since a file holds no code.
        """
        data, arrays = read_agent(path, "QLearning")
        agent = cls.__new__(cls)
        agent.is_tuned = False
        shape = tuple(data["settings"]["observation_shape"])
        agent.settings = QLearningSettings(**data["settings"] | {"observation_shape": shape})
        if "keys" in data["cells"] and discretiser is None:
            raise ValueError(f"{path} uses your own discretiser; pass it again as load(path, discretiser=...)")
        cells = cells_from_spec(data["cells"], discretiser)
        table, visits = (arrays[name][: cells.size].copy() for name in ("table", "visits"))
        if env is not None:
            check_same_spaces(path, env, shape, table.shape[1], agent.settings.first_action)
        agent._begin(env, None, cells, table.shape[1], bins_move=False)
        agent._believe(cells, table, visits)
        agent.num_timesteps = data["num_timesteps"]
        return agent


def _check_size(cells: int, actions: int) -> None:
    if cells * actions > MAX_ENTRIES:
        raise ValueError(
            f"a Q-table of {cells:,} states by {actions} actions is past the limit of {MAX_ENTRIES:,} entries; "
            "pass a coarser discretiser, or use AQP"
        )
