"""The model interface for planners: sample states, and give each action's outcomes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_count, finite_floats

States = NDArray[Any]
"""One state in each row."""


@dataclass(frozen=True)
class Outcomes:
    """The K branches that can follow each of N states, shared between its A actions.

    Attributes:
        states: Where each branch leads, (N, K, d).
        probabilities: That each action takes each branch, (N, A, K), or (A, K) if the same for every state.
        rewards: The expected reward, (N, A).
        terminated: Whether a branch ends the episode, (N, K).
        branch_rewards: (N, K), if a reward depends on the branch. Where one branch can pay several, (N, K, rewards).
    """

    states: States
    probabilities: Floats
    rewards: Floats
    terminated: Bools
    branch_rewards: Floats | None = None

    def possible_rewards(self, actions: Ints, branches: Bools) -> Floats:
        """What can be paid, as (N, any number), filled up with NaN.

        Args:
            actions: The one taken in each state, (N,).
            branches: Which branches count, (N, K).
        """
        if self.branch_rewards is None:
            return self.rewards[np.arange(len(actions)), actions][:, None]
        rewards = self.branch_rewards.reshape(*branches.shape, -1)
        return np.where(branches[..., None], rewards, np.nan).reshape(len(actions), -1)

    def expected(self, function: Callable[[States], Floats]) -> Floats:
        """A function's mean (N, A, m) after each action, with zero after termination.

        Args:
            function: From states (any number, d) to values (that number, m).
        """
        count, branches, size = self.states.shape
        values = function(self.states.reshape(-1, size)).reshape(count, branches, -1)
        return (self.probabilities * ~self.terminated[:, None]) @ values


@runtime_checkable
class Dynamics(Protocol):
    """What `AQP` needs of a model. `actions` is how many actions there are."""

    @property
    def actions(self) -> int: ...

    def sample_states(self, count: int, rng: np.random.Generator) -> States:
        """States that cover where a policy may go, one in each row.

        Args:
            count: How many.
            rng: The source of chance.
        """

    def outcomes(self, states: States) -> Outcomes:
        """What each action can lead to.

        Args:
            states: One in each row.
        """

    def states_of(self, observations: Floats) -> States:
        """The states behind observations.

        Args:
            observations: One in each row.
        """


def spread_points(count: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Points (count, dimensions) that fill the unit cube more evenly than random ones: a shifted Kronecker sequence."""
    ratio = np.abs(np.roots([1, *[0] * (dimensions - 1), -1, -1])).max()
    points: Floats = (rng.random(dimensions) + np.outer(np.arange(count), ratio ** -np.arange(1.0, dimensions + 1))) % 1
    return points


class Simulator:
    """Your own simulator as a model for `AQP`. Its states are also its observations.

    Args:
        step: A function `step(state, action)` that returns `(next_state, reward, terminated)`.
        low: The lower corner of the box that states are sampled from, in the state's own units.
        high: The upper corner.
        actions: How many actions there are. They count from 0.
        batched: Whether `step` takes an array of states (N, d) and one action, which is far faster.
        draws: How many calls to average for each state and action. Raise it if `step` is random.
    """

    def __init__(
        self,
        step: Callable[[Floats, int], tuple[ArrayLike, ArrayLike, ArrayLike]],
        low: ArrayLike,
        high: ArrayLike,
        actions: int,
        batched: bool = False,
        draws: int = 1,
    ) -> None:
        check_count("actions", actions)
        check_count("draws", draws)
        self.low, self.high = np.atleast_1d(finite_floats("low", low), finite_floats("high", high))
        if self.low.ndim != 1 or self.low.shape != self.high.shape or (self.low >= self.high).any():
            raise ValueError(
                f"low and high must be vectors of one length with low below high, got {low!r} and {high!r}"
            )
        self.actions = actions
        self._step = step
        self._batched = batched
        self._draws = draws

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        points: Floats = self.low + spread_points(count, len(self.low), rng) * (self.high - self.low)
        return points

    def outcomes(self, states: Floats) -> Outcomes:
        results = [self._run(states, action) for action in range(self.actions) for _ in range(self._draws)]
        after, rewards, terminated = (np.stack(parts, axis=1) for parts in zip(*results, strict=True))
        probabilities = np.eye(self.actions).repeat(self._draws, axis=1) / self._draws
        return Outcomes(after, probabilities, rewards @ probabilities.T, terminated != 0)

    def _run(self, states: Floats, action: int) -> tuple[Floats, Floats, Floats]:
        states = states.copy()  # A simulator may work in place.
        parts: Any = (
            self._step(states, action) if self._batched else zip(*(self._step(s, action) for s in states), strict=True)
        )
        arrays = [finite_floats("the simulator's result", part) for part in parts]
        if len(arrays) != 3 or arrays[0].size != states.size or any(a.size not in (1, len(states)) for a in arrays[1:]):
            raise ValueError(f"the simulator must return (next_state of {states.shape[1]} values, reward, terminated)")
        return arrays[0].reshape(states.shape), np.resize(arrays[1], len(states)), np.resize(arrays[2], len(states))

    def states_of(self, observations: Floats) -> Floats:
        return observations


def simulate(
    dynamics: Dynamics,
    action_values: Callable[[Outcomes], Floats],
    starts: States,
    gamma: float,
    seed: int,
    horizon: int | None = None,
) -> tuple[float, States, int]:
    """The greedy policy's mean discounted return from `starts`, the states that it looked at, and the model calls.

    One seed gives all policies the same luck. By default episodes last until the discount leaves a twentieth.
    """
    rng = np.random.default_rng(seed)
    states = starts
    alive = np.arange(len(starts))
    total = 0.0
    seen = [starts]
    calls = 0
    for step in range(horizon or min(math.ceil(3 / (1 - gamma)), 1000)):
        outcomes = dynamics.outcomes(states)
        rows = np.arange(len(states))
        actions = action_values(outcomes).argmax(axis=1)
        calls = calls + outcomes.rewards.size
        total += gamma**step * outcomes.rewards[rows, actions].sum()
        probabilities = (
            outcomes.probabilities[actions]
            if outcomes.probabilities.ndim == 2
            else outcomes.probabilities[rows, actions]
        )
        branches = (probabilities.cumsum(axis=1)[:, :-1] < rng.random(len(starts))[alive, None]).sum(axis=1)
        going = ~outcomes.terminated[rows, branches]
        states = outcomes.states[rows, branches][going]
        alive = alive[going]
        seen.append(outcomes.states[~outcomes.terminated])
        if not going.any():
            break
    return total / len(starts), np.concatenate(seen), calls
