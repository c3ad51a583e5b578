"""The compiled inner steps of Q-learning."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import borrowing_kernel, kernel

_RATE_DECAY = 0.6  # Between 1/2 and 1, where Q-learning converges; the lower, the faster it forgets early targets.
_NOVELTY_RATE = 0.3  # Novelty fades with every visit, so old targets must be forgotten quickly.
_MOST_SWEEPS = 5000

# What an env does in its present episode.
JUDGING, EXPLOITING, SEEKING = range(3)


class Tables(NamedTuple):
    """Each is (cells, actions)."""

    values: Floats
    novelty: Floats
    """The discounted novelty that lies ahead."""
    visits: Ints


class Rates(NamedTuple):
    gamma: float
    novelty_gamma: float
    learning_rate: float
    """0 means one that falls with each pair's visits."""


@borrowing_kernel
def _best(table: Floats, row: int) -> float:
    best: float = table[row, 0]
    for action in range(1, table.shape[1]):
        best = max(best, table[row, action])
    return best


@borrowing_kernel
def _epsilon_greedy(table: Floats, row: int, epsilon: float, draw: float) -> int:
    """Ties are broken evenly, by what is left of the uniform `draw`."""
    count = table.shape[1]
    if draw < epsilon:
        return int(draw / epsilon * count)
    best = _best(table, row)
    ties = 0
    for action in range(count):
        ties += table[row, action] == best
    skip = int((draw - epsilon) / (1 - epsilon) * ties)
    for action in range(count):
        if table[row, action] == best:
            if skip == 0:
                return action
            skip -= 1
    return 0


@kernel
def explore(values: Floats, novelty: Floats, rows: Ints, roles: Ints, epsilon: float, draws: Floats) -> Ints:
    """Each env's action: toward novelty if it is seeking, and otherwise epsilon-greedy."""
    actions = np.empty(len(rows), np.int64)
    for n in range(len(rows)):
        if roles[n] == SEEKING:
            actions[n] = _epsilon_greedy(novelty, rows[n], 0.0, draws[n])
        else:
            actions[n] = _epsilon_greedy(values, rows[n], epsilon, draws[n])
    return actions


@kernel
def update(
    tables: Tables,
    rates: Rates,
    rows: Ints,
    actions: Ints,
    rewards: Floats,
    following: Ints,
    terminated: Bools,
    idle: Bools,
) -> int:
    """Watkins's update of both tables, for each transition in turn. Returns how many there were."""
    values, novelty, visits = tables
    made = 0
    for n in range(len(rows)):
        if idle[n]:
            continue
        row = rows[n]
        action = actions[n]
        visits[row, action] += 1
        # A time limit is no part of the task, so only termination stops the bootstrap.
        going = 0.0 if terminated[n] else 1.0
        target = rewards[n] + going * rates.gamma * _best(values, following[n])
        rate = rates.learning_rate or visits[row, action] ** -_RATE_DECAY
        values[row, action] += rate * (target - values[row, action])
        target = 1 / (1 + visits[row, action]) + going * rates.novelty_gamma * _best(novelty, following[n])
        novelty[row, action] += _NOVELTY_RATE * (target - novelty[row, action])
        made += 1
    return made


@kernel
def sweep(
    table: Floats,
    rewards: Floats,
    weights: Floats,
    starts: NDArray[np.int32],
    successors: NDArray[np.int32],
    counts: Floats,
    gamma: float,
    tolerance: float,
) -> None:
    """Replay every transition, in place, until no value changes by more than `tolerance`.

    Pair `row * actions + action` has `weights[pair]` transitions, whose rewards sum to `rewards[pair]`. Where they led
    is in the compressed rows `starts`, `successors` and `counts`. A pair with no weight keeps its value.
    """
    cells, actions = table.shape
    best = np.array([_best(table, row) for row in range(cells)])
    tried = np.array([row for row in range(cells) if weights[row * actions : (row + 1) * actions].any()])
    for _ in range(_MOST_SWEEPS):
        change = 0.0
        tried = tried[::-1].copy()  # Values then spread in both directions.
        for row in tried:
            # Coarse cells lead mostly to themselves, so the value of staying with one action is solved for exactly.
            held = -math.inf
            for pair in range(row * actions, (row + 1) * actions):
                total = rewards[pair]
                staying = 0.0
                for entry in range(starts[pair], starts[pair + 1]):
                    if successors[entry] == row:
                        staying += counts[entry]
                    else:
                        total += gamma * counts[entry] * best[successors[entry]]
                if weights[pair] > 0:
                    held = max(held, total / (weights[pair] - gamma * staying))
                else:
                    held = max(held, table[row, pair - row * actions])
            change = max(change, abs(held - best[row]))
            best[row] = held
        if change <= tolerance:
            break
    for row in tried:
        for pair in range(row * actions, (row + 1) * actions):
            if weights[pair] > 0:
                total = rewards[pair]
                for entry in range(starts[pair], starts[pair + 1]):
                    total += gamma * counts[entry] * best[successors[entry]]
                table[row, pair - row * actions] = total / weights[pair]
