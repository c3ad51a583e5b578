"""The compiled inner steps of Q-learning."""

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import kernel

_RATE_DECAY = 0.6  # Between 1/2 and 1, where Q-learning converges; the lower, the faster it forgets early targets.


@kernel
def explore(table: Floats, rows: Ints, epsilon: float, draws: Floats) -> Ints:
    """Epsilon-greedy actions, with ties broken evenly. Each takes one uniform number from `draws`."""
    count = table.shape[1]
    actions = np.empty(len(rows), np.int64)
    for n in range(len(rows)):
        if draws[n] < epsilon:
            actions[n] = int(draws[n] / epsilon * count)
            continue
        best, ties = _best(table, rows[n]), 0
        for action in range(count):
            ties += table[rows[n], action] == best
        skip = int((draws[n] - epsilon) / (1 - epsilon) * ties)
        for action in range(count):
            if table[rows[n], action] == best:
                actions[n] = action
                if skip == 0:
                    break
                skip -= 1
    return actions


@kernel
def _best(table: Floats, row: int) -> float:
    best: float = table[row, 0]
    for action in range(1, table.shape[1]):
        best = max(best, table[row, action])
    return best


@kernel
def update(
    table: Floats,
    visits: Ints,
    rows: Ints,
    actions: Ints,
    rewards: Floats,
    following: Ints,
    terminated: Bools,
    idle: Bools,
    gamma: float,
    rate: float,
) -> int:
    """Watkins's update for each transition in turn. Returns how many there were, or -1 for a reward of NaN.

    A `rate` of 0 means one that falls with each pair's visits.
    """
    made = 0
    for n in range(len(rows)):
        if idle[n]:
            continue
        if not np.isfinite(rewards[n]):
            return -1
        row, action = rows[n], actions[n]
        visits[row, action] += 1
        # A time limit is no part of the task, so only termination stops the bootstrap.
        target = rewards[n] if terminated[n] else rewards[n] + gamma * _best(table, following[n])
        table[row, action] += (rate or visits[row, action] ** -_RATE_DECAY) * (target - table[row, action])
        made += 1
    return made
