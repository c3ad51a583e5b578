"""Every transition so far, summed by cell, and the tables that replaying them all leads to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitgym.agents.q_learning import kernels
from fitgym.common.arrays import Bools, Floats, Ints

_NOVELTY_TOLERANCE = 1e-4
_DOUBT = 0.3
_WELL_TRIED = 20


@dataclass
class Replay:
    """Indexed by the pair `row * actions + action`."""

    actions: int
    weights: Floats
    """How many transitions each pair has."""
    rewards: Floats
    """Their sum."""
    successors: Any
    """How many led to each cell without terminating, as compressed sparse rows."""
    lowest_reward: float = 0.0

    @classmethod
    def empty(cls, cells: int, actions: int) -> Replay:
        pairs = cells * actions
        return cls(actions, np.zeros(pairs), np.zeros(pairs), sparse.csr_array((pairs, cells)))

    @classmethod
    def believing(cls, table: Floats, weights: Floats) -> Replay:
        """One in which each value of `table` counts as that many transitions."""
        replay = cls.empty(*table.shape)
        replay.weights += weights.ravel()
        replay.rewards += (weights * table).ravel()
        return replay

    def add(self, cells: int, rows: Ints, actions: Ints, rewards: Floats, following: Ints, terminated: Bools) -> None:
        size = cells * self.actions
        pairs = rows * self.actions + actions
        grown = (0, size - len(self.weights))
        self.weights = np.pad(self.weights, grown) + np.bincount(pairs, minlength=size)
        self.rewards = np.pad(self.rewards, grown) + np.bincount(pairs, rewards, size)
        going = ~terminated
        self.successors.resize((size, cells))
        self.successors += sparse.csr_array((np.ones(going.sum()), (pairs[going], following[going])), (size, cells))
        self.lowest_reward = float(rewards.min(initial=self.lowest_reward))

    def floor(self, gamma: float) -> float:
        """The least that an action can be worth."""
        return min(self.lowest_reward / (1 - gamma), float((self.rewards / np.maximum(self.weights, 1)).min()))

    def wary(self, gamma: float) -> tuple[Floats, Floats]:
        """The rewards and weights, with a little of the worst outcome added to each pair that was seldom tried.

        Among many such pairs one looks good by luck. Where no pair has ever led to two cells, there is no luck.
        """
        doubt = _DOUBT * np.maximum(1 - self.weights / _WELL_TRIED, 0) * (self.weights > 0)
        doubt *= bool(np.diff(self.successors.indptr).max(initial=0) > 1)
        return self.rewards + doubt * self.floor(gamma), self.weights + doubt

    def values(self, gamma: float, precision: float, guess: Floats, wary: bool) -> Floats:
        """The table at which Q-learning on these transitions settles. What was never tried counts as the worst."""
        table = np.where(self.weights.reshape(guess.shape) > 0, guess, self.floor(gamma))
        rewards, weights = self.wary(gamma) if wary else (self.rewards, self.weights)
        largest = float(np.abs(self.rewards / np.maximum(self.weights, 1)).max())
        self._sweep(table, rewards, weights, gamma, precision * largest)
        return table

    def novelty(self, gamma: float) -> Floats:
        """The values of a reward that falls with each pair's visits. What was never tried counts as the best."""
        untried = self.weights.reshape(-1, self.actions) == 0
        table: Floats = untried / (1 - gamma)
        self._sweep(table, self.weights / (1 + self.weights), self.weights, gamma, _NOVELTY_TOLERANCE)
        return table

    def _sweep(self, table: Floats, rewards: Floats, weights: Floats, gamma: float, tolerance: float) -> None:
        starts, successors = (each.astype(np.int32) for each in (self.successors.indptr, self.successors.indices))
        kernels.sweep(table, rewards, weights, starts, successors, self.successors.data, gamma, tolerance)
