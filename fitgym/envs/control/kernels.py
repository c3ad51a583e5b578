"""The compiled steps of GridWorld and CartPoleTrack, and the random streams that they draw from.

Each env's rules are one scalar function, which the single env, the vector env and the planners' model all call.
They share a file because numba's cache misses changes to a kernel in another.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import exact_kernel

Streams = NDArray[np.uint64]
"""One row for each env: the high and low halves of a PCG64 state, then of its increment."""
Cells = NDArray[np.int32]
"""One row for each free cell: the cell that each direction leads to, then its row and its column."""
Observations = NDArray[np.float32]

DIRECTIONS = 4
ANY_CELL = -1
FALLEN_ANGLE = 12 * 2 * math.pi / 360
TYPICAL_SPEED = 2.5  # Of the cart in m/s, and of the pole in rad/s.

_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_HALF, _HALF_MASK = np.uint64(32), np.uint64(0xFFFFFFFF)


@exact_kernel
def uniform(streams: Streams, row: int) -> float:
    """The next `Generator.random()` of one env. Numba cannot switch quickly between a thousand Generators."""
    high, low = streams[row, 0], streams[row, 1]
    middle = (low >> _HALF) * (_MULTIPLIER_LOW & _HALF_MASK) + (
        (low & _HALF_MASK) * (_MULTIPLIER_LOW & _HALF_MASK) >> _HALF
    )
    crossed = (low & _HALF_MASK) * (_MULTIPLIER_LOW >> _HALF) + (middle & _HALF_MASK)
    carried = (low >> _HALF) * (_MULTIPLIER_LOW >> _HALF) + (middle >> _HALF) + (crossed >> _HALF)
    high = high * _MULTIPLIER_LOW + low * _MULTIPLIER_HIGH + carried + streams[row, 2]
    low = low * _MULTIPLIER_LOW + streams[row, 3]
    high += np.uint64(low < streams[row, 3])
    streams[row, 0], streams[row, 1] = high, low
    mixed, turn = high ^ low, high >> np.uint64(58)
    bits = (mixed >> turn) | (mixed << ((np.uint64(64) - turn) & np.uint64(63)))
    return float(bits >> np.uint64(11)) / 2.0**53


@exact_kernel
def _noise(streams: Streams, row: int, deviation: float) -> float:
    radius = math.sqrt(-2 * math.log(1 - uniform(streams, row)))
    return deviation * radius * math.cos(2 * math.pi * uniform(streams, row))


@exact_kernel
def _grid_move(cells: Cells, cell: int, goal: int, direction: int, goal_reward: float) -> tuple[int, float]:
    after = cells[cell, direction]
    if after == goal:
        return after, goal_reward
    if after == cell:
        return after, -1.0
    return after, 1 / math.sqrt(
        float(cells[after, 4] - cells[goal, 4]) ** 2 + float(cells[after, 5] - cells[goal, 5]) ** 2
    )


@exact_kernel
def _goal_move(cells: Cells, cell: int, goal: int, direction: int) -> int:
    after: int = cells[goal, direction]
    return goal if after == cell else after


@exact_kernel
def _grid_observe(cells: Cells, rules: Floats, states: Ints, streams: Streams, seen: Observations, row: int) -> None:
    noise = rules[3]
    for i in range(4):
        value = cells[states[row, i // 2], 4 + i % 2] / rules[4 + i % 2]
        seen[row, i] = min(max(value + _noise(streams, row, noise), 0.0), 1.0) if noise else value


@exact_kernel
def grid_step_one(
    cells: Cells, rules: Floats, states: Ints, streams: Streams, seen: Observations, row: int, action: int
) -> tuple[float, bool]:
    """`rules` is [success, goal reward, whether the goal moves, noise, last row, last column, start, goal]."""
    success, draw = rules[0], uniform(streams, row)
    if draw >= success:
        action = (action + 1 + int(3 * (draw - success) / (1 - success))) % DIRECTIONS
    goal = states[row, 1]
    cell, reward = _grid_move(cells, states[row, 0], goal, action, rules[1])
    states[row, 0] = cell
    if rules[2] and cell != goal:
        states[row, 1] = _goal_move(cells, cell, goal, int(DIRECTIONS * uniform(streams, row)))
    _grid_observe(cells, rules, states, streams, seen, row)
    return reward, cell == goal


@exact_kernel
def _other_cell(streams: Streams, row: int, count: int, taken: int) -> int:
    if taken == ANY_CELL:
        return int(count * uniform(streams, row))
    return (taken + 1 + int((count - 1) * uniform(streams, row))) % count


@exact_kernel
def _grid_reset_one(cells: Cells, rules: Floats, states: Ints, streams: Streams, seen: Observations, row: int) -> None:
    start, goal = int(rules[6]), int(rules[7])
    goal = _other_cell(streams, row, len(cells), start) if goal == ANY_CELL else goal
    states[row, 0] = _other_cell(streams, row, len(cells), goal) if start == ANY_CELL else start
    states[row, 1] = goal
    _grid_observe(cells, rules, states, streams, seen, row)


@exact_kernel
def grid_reset(cells: Cells, rules: Floats, states: Ints, streams: Streams, seen: Observations, rows: Ints) -> None:
    for row in rows:
        _grid_reset_one(cells, rules, states, streams, seen, row)


@exact_kernel
def grid_step(
    cells: Cells, rules: Floats, states: Ints, streams: Streams, seen: Observations, actions: Ints, restart: Bools
) -> tuple[Floats, Bools]:
    rewards, terminated = np.zeros(len(states)), np.zeros(len(states), np.bool_)
    for row in range(len(states)):
        if restart[row]:
            _grid_reset_one(cells, rules, states, streams, seen, row)
        else:
            rewards[row], terminated[row] = grid_step_one(cells, rules, states, streams, seen, row, actions[row])
    return rewards, terminated


@exact_kernel
def grid_outcomes(cells: Cells, states: Ints, goal_reward: float, goal_moves: bool) -> tuple[Ints, Floats]:
    """The states (N, direction, goal's direction, 2) and the rewards (N, direction) after each true move."""
    after = np.empty((len(states), DIRECTIONS, DIRECTIONS if goal_moves else 1, 2), np.int64)
    rewards = np.empty((len(states), DIRECTIONS))
    for n in range(len(states)):
        goal = states[n, 1]
        for direction in range(DIRECTIONS):
            cell, rewards[n, direction] = _grid_move(cells, states[n, 0], goal, direction, goal_reward)
            for flight in range(after.shape[2]):
                after[n, direction, flight, 0] = cell
                after[n, direction, flight, 1] = (
                    _goal_move(cells, cell, goal, flight) if goal_moves and cell != goal else goal
                )
    return after, rewards


@exact_kernel
def _cart_move(rules: Floats, states: NDArray[Any], row: int, direction: int) -> tuple[float, bool]:
    """One Euler step in place, in the order of operations of Gymnasium's CartPole-v1."""
    x, speed, angle, spin = states[row, 0], states[row, 1], states[row, 2], states[row, 3]
    pole_mass, total_mass, half_length, interval = 0.1, 0.1 + 1.0, 0.5, 0.02
    moment, cosine, sine = pole_mass * half_length, math.cos(angle), math.sin(angle)
    push = (20.0 * direction - 10.0 + moment * (spin * spin) * sine) / total_mass
    twist = (9.8 * sine - cosine * push) / (half_length * (4.0 / 3.0 - pole_mass * (cosine * cosine) / total_mass))
    x, angle = x + interval * speed, angle + interval * spin
    states[row, 0], states[row, 1] = x, speed + interval * (push - moment * twist * cosine / total_mass)
    states[row, 2], states[row, 3] = angle, spin + interval * twist
    track, classic = rules[1], rules[2]
    fallen = (abs(x) > track) | (abs(angle) > FALLEN_ANGLE)
    return 1.0 if classic else -1.0 if fallen else x / track, fallen


@exact_kernel
def _cart_observe(rules: Floats, states: Floats, streams: Streams, seen: Observations, row: int) -> None:
    for i in range(4):
        seen[row, i] = states[row, i]
    if rules[3]:
        for i, scale in enumerate((rules[1], TYPICAL_SPEED, FALLEN_ANGLE, TYPICAL_SPEED)):
            noisy = states[row, i] + _noise(streams, row, rules[3] * scale)
            seen[row, i] = noisy if i % 2 else min(max(noisy, -2 * scale), 2 * scale)


@exact_kernel
def cart_step_one(
    rules: Floats, states: Floats, streams: Streams, seen: Observations, row: int, action: int
) -> tuple[float, bool]:
    """`rules` is [success, track, whether rewards are CartPole-v1's, noise]."""
    if rules[0] < 1 and uniform(streams, row) >= rules[0]:
        action = 1 - action
    outcome = _cart_move(rules, states, row, action)
    _cart_observe(rules, states, streams, seen, row)
    return outcome


@exact_kernel
def _cart_reset_one(rules: Floats, states: Floats, streams: Streams, seen: Observations, row: int) -> None:
    for i in range(4):
        states[row, i] = -0.05 + 0.1 * uniform(streams, row)
    _cart_observe(rules, states, streams, seen, row)


@exact_kernel
def cart_reset(rules: Floats, states: Floats, streams: Streams, seen: Observations, rows: Ints, given: Floats) -> None:
    """Start at the state `given` (4,), or at random if that is empty."""
    for row in rows:
        if len(given):
            states[row] = given
            _cart_observe(rules, states, streams, seen, row)
        else:
            _cart_reset_one(rules, states, streams, seen, row)


@exact_kernel
def cart_step(
    rules: Floats, states: Floats, streams: Streams, seen: Observations, actions: Ints, restart: Bools
) -> tuple[Floats, Bools]:
    rewards, terminated = np.zeros(len(states)), np.zeros(len(states), np.bool_)
    for row in range(len(states)):
        if restart[row]:
            _cart_reset_one(rules, states, streams, seen, row)
        else:
            rewards[row], terminated[row] = cart_step_one(rules, states, streams, seen, row, actions[row])
    return rewards, terminated


@exact_kernel
def cart_outcomes(rules: Floats, states: Floats) -> tuple[Floats, Floats, Bools]:
    """The states (N, 2, 4), rewards (N, 2) and falls (N, 2) after a true push to the left and to the right."""
    after = np.empty((2 * len(states), 4))
    rewards, fallen = np.empty(len(after)), np.empty(len(after), np.bool_)
    for row in range(len(after)):
        after[row] = states[row // 2]
        rewards[row], fallen[row] = _cart_move(rules, after, row, row % 2)
    return after.reshape(-1, 2, 4), rewards.reshape(-1, 2), fallen.reshape(-1, 2)
