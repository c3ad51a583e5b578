"""A model of discrete states, which is the counts of what followed each state and action."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fitgym.agents.q_learning.agent import QLearning
from fitgym.agents.q_learning.discretisers import Cells
from fitgym.agents.q_learning.replay import Replay
from fitgym.common.arrays import Floats, Ints
from fitgym.solvers.bellman import FiniteMDP, Outcomes


@dataclass(frozen=True, eq=False)
class CountedModel:
    """Its states are the cells that were visited, in order, and then one for all the others."""

    cells: Cells
    visited: Ints
    mdp: FiniteMDP

    @classmethod
    def of(cls, cells: Cells, replay: Replay, gamma: float) -> CountedModel:
        """An action that was never tried ends the episode, and pays the least that any can be worth."""
        visited = np.flatnonzero(replay.weights.reshape(-1, replay.actions).any(axis=1))
        state_of = np.full(cells.size, len(visited))
        state_of[visited] = np.arange(len(visited))
        pairs = (visited[:, None] * replay.actions + np.arange(replay.actions)).ravel()
        totals, weights = (each[pairs] for each in replay.wary(gamma))
        shape = ((len(visited) + 1) * replay.actions, len(visited) + 1)
        rewards = np.full(shape[0], replay.floor(gamma))
        np.divide(totals, weights, out=rewards[: len(pairs)], where=weights > 0)
        counts = replay.successors[pairs].tocoo()
        probabilities = sparse.csr_array((counts.data / weights[counts.row], (counts.row, state_of[counts.col])), shape)
        return cls(cells, visited, FiniteMDP(probabilities, rewards.reshape(-1, replay.actions)))

    @property
    def actions(self) -> int:
        return self.mdp.actions

    def sample_states(self, count: int, rng: np.random.Generator) -> Ints:
        return self.mdp.sample_states(count, rng)

    def outcomes(self, states: Ints) -> Outcomes:
        return self.mdp.outcomes(states)

    def states_of(self, observations: Floats) -> Ints:
        rows = self.cells.rows(observations, learning=False)
        states = np.searchsorted(self.visited, rows)
        is_known = np.append(self.visited, -1)[states] == rows
        return np.where(is_known, states, len(self.visited))[:, None]


class Explorer(QLearning):
    """Gathers the counts. Q-learning's rounds do just that, with optimism about what is untried."""

    name = "AQP"

    def model(self) -> CountedModel:
        return CountedModel.of(self._cells, self._replay, self.settings.gamma)
