"""A finite Markov decision process as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitgym.common.arrays import Floats, Ints, check_count, finite_floats
from fitgym.solvers.bellman.dynamics import Outcomes

_ROUNDING = 1e-6  # Allows chances that were stored as float32.
Table = Mapping[int, Mapping[int, Sequence[tuple[float, int, float, bool]]]]


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """A Markov decision process as a table: S states, numbered from 0, and A actions. Build one with `from_arrays`.

    Attributes:
        transitions: Row `s * A + a` holds the probability of each next state. What it lacks of 1 ends the episode.
        rewards: The expected reward, (S, A).
        listed_rewards: From a toy-text table, all that each pair can pay: (S, A, any number), filled up with NaN.
    """

    transitions: sparse.csr_array
    rewards: Floats
    listed_rewards: Floats | None = None

    @classmethod
    def from_arrays(cls, transitions: Any, rewards: Any, terminal: Sequence[int] = ()) -> FiniteMDP:
        """Build one from the probabilities of transitions, P, and the rewards, R.

        Args:
            transitions: P as an array (S, A, S), a list of A sparse matrices (S, S), or one matrix (S * A, S),
                dense or sparse, whose row `s * A + a` is for state s and action a.
            rewards: R as (S, A), or in a form of P for a reward on each transition.
            terminal: States that end the episode when entered, and are worth nothing.
        """
        probabilities = _stacked("P", transitions)
        pairs, count = probabilities.shape
        if count == 0 or pairs == 0 or pairs % count:
            raise ValueError(f"P must have shape (S, A, S) or (S * A, S), got {probabilities.shape} as (pairs, states)")
        actions = pairs // count
        each = _stacked("R", rewards)
        going = np.ones(count)
        for state in terminal:
            check_count("a terminal state", state, 0, count - 1)
            going[state] = 0
        probabilities = _normalised(probabilities, actions, going.repeat(actions))
        if each.shape not in ((count, actions), probabilities.shape):
            raise ValueError(f"R must have shape ({count}, {actions}) or that of P, got {each.shape}")
        expected = each.toarray() if each.shape == (count, actions) else probabilities.multiply(each).sum(axis=1)
        return cls(sparse.csr_array(probabilities * going), expected.reshape(count, actions) * going[:, None])

    @classmethod
    def from_table(cls, table: Table, first_state: int = 0, first_action: int = 0) -> FiniteMDP:
        """Build one from a toy-text env's table.

        Args:
            table: `P[state][action]`, a list of (probability, next state, reward, terminated).
            first_state: The number that its states count from.
            first_action: The number that its actions count from.
        """
        count = len(table)
        actions = len(table[first_state])
        entries = [
            (state * actions + action, *entry)
            for state in range(count)
            for action in range(actions)
            for entry in table[first_state + state][first_action + action]
        ]
        pairs, probabilities, after, rewards, terminated = finite_floats("P", entries).T
        places = (pairs.astype(np.int64), after.astype(np.int64) - first_state)
        shape = (count * actions, count)
        _normalised(sparse.csr_array((probabilities, places), shape), actions, np.ones(shape[0]))
        expected = np.bincount(places[0], probabilities * rewards, shape[0]).reshape(count, actions)
        place_in_list = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
        listed = np.full((count * actions, place_in_list.max() + 1), np.nan)
        listed[places[0], place_in_list] = rewards
        transitions = sparse.csr_array((probabilities * (terminated == 0), places), shape)
        return cls(transitions, expected.astype(np.float64), listed.reshape(count, actions, -1))

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes, numbers: Ints) -> FiniteMDP:
        """Build one from another model.

        Args:
            outcomes: Those of every state.
            numbers: The number (S, K) of each next state.
        """
        count, actions = outcomes.rewards.shape
        probabilities = outcomes.probabilities * ~outcomes.terminated[:, None]
        columns = np.broadcast_to(np.where(outcomes.terminated, 0, numbers)[:, None], probabilities.shape)
        starts = np.arange(0, probabilities.size + 1, probabilities.shape[2])
        transitions = sparse.csr_array((probabilities.ravel(), columns.ravel(), starts), (count * actions, count))
        return cls(transitions, outcomes.rewards)

    @property
    def count(self) -> int:
        return len(self.rewards)

    @property
    def actions(self) -> int:
        return int(self.rewards.shape[1])

    def action_values(self, values: Floats, gamma: float) -> Floats:
        """The value (S, A) of each action, one step ahead.

        Args:
            values: Those of the states, (S,).
            gamma: The discount for each step.
        """
        q: Floats = self.rewards + gamma * (self.transitions @ values).reshape(self.rewards.shape)
        return q

    def sample_states(self, count: int, rng: np.random.Generator) -> Ints:
        return rng.integers(self.count, size=(count, 1))

    def outcomes(self, states: Ints) -> Outcomes:
        rows = self.transitions[(states * self.actions + np.arange(self.actions)).ravel()]
        lengths = np.diff(rows.indptr)
        filled = np.arange(lengths.max(initial=0) + 1) < lengths[:, None]  # The last branch ends the episode.
        after = np.zeros(filled.shape, np.int64)
        probabilities = np.zeros(filled.shape)
        after[filled] = rows.indices
        probabilities[filled] = rows.data
        probabilities[:, -1] = np.maximum(1 - probabilities.sum(axis=1), 0)
        own = probabilities.reshape(len(states), 1, self.actions, -1) * np.eye(self.actions)[..., None]
        return Outcomes(
            after.reshape(len(states), -1, 1),
            own.reshape(len(states), self.actions, -1),
            self.rewards[states[:, 0]],
            ~filled.reshape(len(states), -1),
            None if self.listed_rewards is None else self.listed_rewards[states[:, 0]].repeat(filled.shape[1], axis=1),
        )

    def states_of(self, observations: Floats) -> Ints:
        states = observations.astype(np.int64)
        strays = observations[(states != observations) | (states < 0) | (states >= self.count)]
        if strays.size:
            raise ValueError(f"a state must be a whole number from 0 to {self.count - 1}, got {strays[0]:g}")
        return states


def _stacked(name: str, given: Any) -> sparse.csr_array:
    """Any accepted form as a matrix, with the rows of a 3-D form ordered by state and then by action."""
    if isinstance(given, list | tuple) and given and all(map(sparse.issparse, given)):
        if {matrix.shape for matrix in given} != {(given[0].shape[0],) * 2}:
            raise ValueError(f"the matrices in {name} must all have one shape (S, S)")
        given = sparse.hstack(given, format="coo").reshape((-1, given[0].shape[0]))
    if not sparse.issparse(given):
        given = finite_floats(name, given)
    if given.ndim not in (2, 3) or (given.ndim == 3 and given.shape[0] != given.shape[2]):
        raise ValueError(f"{name} has shape {given.shape}; P is (S, A, S) or (S * A, S), and R is (S, A) or like P")
    matrix = sparse.csr_array(given.reshape((-1, given.shape[-1])), dtype=np.float64)
    finite_floats(name, matrix.data)
    return matrix


def _normalised(probabilities: sparse.csr_array, actions: int, used: Floats) -> sparse.csr_array:
    """`probabilities` with the `used` rows summing to 1 exactly, and the others empty."""
    if probabilities.data.min(initial=0) < 0:
        raise ValueError(f"P holds a negative chance, {probabilities.data.min():g}")
    sums = probabilities.sum(axis=1)
    is_wrong = (np.abs(sums - 1) > _ROUNDING) & (used > 0)
    if is_wrong.any():
        row = is_wrong.argmax()
        raise ValueError(f"P sums to {sums[row]:.7g}, not 1, for state {row // actions} and action {row % actions}")
    return sparse.csr_array(probabilities * (used / np.maximum(sums, 0.5))[:, None])
