"""The compiled steps of the grids and the cart, and the random streams that they draw from.

Each env's rules are one scalar function, which the single env, the vector env and the planners' model all call.
They share a file because numba's cache misses changes to a kernel in another.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import borrowing_kernel, exact_kernel

Streams = NDArray[np.uintp]
"""For each env, the address of its generator's `bitgen_t`, which is NumPy's C interface to it."""
Cells = NDArray[np.uint32]
"""One row for each free cell: the cell that each direction leads to, then its row and its column."""
Observations = NDArray[np.float32]

DIRECTIONS = 4
ANY_CELL = -1
FALLEN_ANGLE = 12 * 2 * math.pi / 360
TYPICAL_SPEED = 2.5  # Of the cart in m/s, and of the pole in rad/s.


class GridRules(NamedTuple):
    """Kernels that Python calls take these as one array, which numba reads far faster than a tuple."""

    success: float
    noise: float
    discount: float
    first_weight: float
    goal_reward: float
    counts_steps: float
    goal_moves: float
    row_scale: float
    column_scale: float
    start: float
    goal: float


class CartRules(NamedTuple):
    """Taken as `GridRules` are."""

    success: float
    noise: float
    discount: float
    first_weight: float
    track: float
    classic: float
    gravity: float
    masscart: float
    masspole: float
    length: float
    force_mag: float
    tau: float


# The two rows of `tally`: each episode's measure so far, and the weight of its next reward.
TOTAL, _WEIGHT = range(2)
_ROW = DIRECTIONS  # This and the next are columns of `Cells`.
_COLUMN = DIRECTIONS + 1


@intrinsic  # type: ignore[untyped-decorator]
def _uniform(typing_context: Any, stream: Any) -> Any:
    """The next `Generator.random()` of one env. Numba cannot itself switch quickly between a thousand Generators."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # A bitgen_t holds the pointers state, next_uint64, next_uint32 and next_double, in that order.
        pointer = ir.IntType(8).as_pointer()
        next_double = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        layout = ir.LiteralStructType([pointer, pointer, pointer, next_double])
        fields = builder.load(builder.inttoptr(arguments[0], layout.as_pointer()))
        return builder.call(builder.extract_value(fields, 3), [builder.extract_value(fields, 0)])

    return types.float64(stream), emit


@borrowing_kernel
def _normal_pair(stream: int) -> tuple[float, float]:
    """Marsaglia's polar method."""
    while True:
        x = 2 * _uniform(stream) - 1
        y = 2 * _uniform(stream) - 1
        square = x * x + y * y
        if 0 < square < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            return x * scale, y * scale


@borrowing_kernel
def _unsigned(index: int) -> Any:
    """Numba checks a signed index for counting from the end, which takes a tenth of a step's time."""
    return np.uint32(index)


@borrowing_kernel
def _grid_rules(r: Floats) -> GridRules:
    return GridRules(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9], r[10])


@borrowing_kernel
def _cart_rules(r: Floats) -> CartRules:
    return CartRules(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9], r[10], r[11])


@borrowing_kernel
def _begin_tally(rules: GridRules | CartRules, tally: Floats, row: int) -> None:
    tally[TOTAL, row] = 0.0
    tally[_WEIGHT, row] = rules.first_weight


@borrowing_kernel
def _add_to_tally(tally: Floats, row: int, reward: float, discount: float) -> float:
    total: float = tally[TOTAL, row] + tally[_WEIGHT, row] * reward
    tally[TOTAL, row] = total
    weight = tally[_WEIGHT, row] * discount
    tally[_WEIGHT, row] = weight if abs(weight) > 1e-200 else 0.0  # Subnormal numbers are slow.
    return total


@borrowing_kernel
def _tally_steps(rules: GridRules | CartRules, tally: Floats, rewards: Floats, restart: Bools) -> None:
    for row in range(len(rewards)):
        _add_to_tally(tally, row, rewards[row], 1.0 if restart[row] else rules.discount)


@borrowing_kernel
def _grid_move(cells: Cells, rules: GridRules, cell: int, goal: int, direction: int) -> tuple[int, float]:
    after = cells[cell, direction]
    if rules.counts_steps:
        return after, -1.0
    down = float(cells[after, _ROW]) - float(cells[goal, _ROW])
    across = float(cells[after, _COLUMN]) - float(cells[goal, _COLUMN])
    nearness = 1 / math.sqrt(down**2 + across**2)
    reward = -1.0 if after == cell else nearness
    return after, rules.goal_reward if after == goal else reward


@borrowing_kernel
def _goal_move(cells: Cells, cell: int, goal: int, direction: int) -> int:
    after: int = cells[goal, direction]
    return goal if after == cell else after


@borrowing_kernel
def _grid_show(cells: Cells, rules: GridRules, cell: int, stream: int, seen: Observations, row: int, at: int) -> None:
    """Write a cell's position to the observation, from index `at`."""
    down = cells[cell, _ROW] * rules.row_scale
    across = cells[cell, _COLUMN] * rules.column_scale
    if rules.noise:
        first, second = _normal_pair(stream)
        down = min(max(down + rules.noise * first, 0.0), 1.0)
        across = min(max(across + rules.noise * second, 0.0), 1.0)
    seen[row, at] = down
    seen[row, at + 1] = across


@borrowing_kernel
def _grid_step(
    cells: Cells, rules: GridRules, states: Ints, stream: int, seen: Observations, row: int, action: int
) -> tuple[float, bool]:
    """The reward, and whether the episode terminated."""
    draw = _uniform(stream)
    if draw >= rules.success:
        action = (action + 1 + int(3 * (draw - rules.success) / (1 - rules.success))) % DIRECTIONS
    goal = _unsigned(states[row, 1])
    cell, reward = _grid_move(cells, rules, _unsigned(states[row, 0]), goal, _unsigned(action))
    states[row, 0] = cell
    if rules.goal_moves and cell != goal:
        states[row, 1] = _goal_move(cells, cell, goal, int(DIRECTIONS * _uniform(stream)))
    _grid_show(cells, rules, cell, stream, seen, row, 0)
    if rules.goal_moves or rules.noise:
        _grid_show(cells, rules, states[row, 1], stream, seen, row, 2)
    return reward, cell == goal


@borrowing_kernel
def grid_step_one(
    cells: Cells, packed: Floats, states: Ints, tally: Floats, stream: int, seen: Observations, action: int
) -> tuple[float, bool, float]:
    """The reward, whether the episode terminated, and its measure so far."""
    rules = _grid_rules(packed)
    reward, terminated = _grid_step(cells, rules, states, stream, seen, 0, action)
    return reward, terminated, _add_to_tally(tally, 0, reward, rules.discount)


@borrowing_kernel
def _other_cell(stream: int, count: int, taken: int) -> int:
    if taken == ANY_CELL:
        return int(count * _uniform(stream))
    return (taken + 1 + int((count - 1) * _uniform(stream))) % count


@borrowing_kernel
def _grid_reset_one(
    cells: Cells, rules: GridRules, states: Ints, tally: Floats, stream: int, seen: Observations, row: int
) -> None:
    start = int(rules.start)
    goal = int(rules.goal)
    if goal == ANY_CELL:
        goal = _other_cell(stream, len(cells), start)
    states[row, 0] = _other_cell(stream, len(cells), goal) if start == ANY_CELL else start
    states[row, 1] = goal
    _begin_tally(rules, tally, row)
    _grid_show(cells, rules, states[row, 0], stream, seen, row, 0)
    _grid_show(cells, rules, goal, stream, seen, row, 2)


@borrowing_kernel
def grid_reset(
    cells: Cells, packed: Floats, states: Ints, tally: Floats, streams: Streams, seen: Observations, rows: Ints
) -> None:
    rules = _grid_rules(packed)
    for row in rows:
        _grid_reset_one(cells, rules, states, tally, streams[row], seen, row)


@exact_kernel
def grid_step(
    cells: Cells,
    packed: Floats,
    states: Ints,
    tally: Floats,
    streams: Streams,
    seen: Observations,
    actions: Ints,
    restart: Bools,
) -> tuple[Floats, Bools]:
    rules = _grid_rules(packed)
    rewards = np.zeros(len(states))
    terminated = np.zeros(len(states), np.bool_)
    for row in range(len(states)):
        if restart[row]:
            _grid_reset_one(cells, rules, states, tally, streams[row], seen, row)
        else:
            rewards[row], terminated[row] = _grid_step(cells, rules, states, streams[row], seen, row, actions[row])
    _tally_steps(rules, tally, rewards, restart)
    return rewards, terminated


@exact_kernel
def grid_outcomes(cells: Cells, packed: Floats, states: Ints) -> tuple[Ints, Floats]:
    """The states (N, direction, goal's direction, 2) and the rewards (N, direction) after each true move."""
    rules = _grid_rules(packed)
    goal_moves = rules.goal_moves > 0
    after = np.empty((len(states), DIRECTIONS, DIRECTIONS if goal_moves else 1, 2), np.int64)
    rewards = np.empty((len(states), DIRECTIONS))
    for n in range(len(states)):
        goal = states[n, 1]
        for direction in range(DIRECTIONS):
            cell, rewards[n, direction] = _grid_move(cells, rules, states[n, 0], goal, direction)
            for flight in range(after.shape[2]):
                after[n, direction, flight, 0] = cell
                after[n, direction, flight, 1] = (
                    _goal_move(cells, cell, goal, flight) if goal_moves and cell != goal else goal
                )
    return after, rewards


@borrowing_kernel
def _sine_and_cosine(rules: CartRules, angle: float) -> tuple[float, float]:
    """Before a fall, Taylor's series is exact to rounding and far quicker. CartPole-v1's last digit needs libm."""
    if rules.classic or abs(angle) > FALLEN_ANGLE:
        return math.sin(angle), math.cos(angle)
    square = angle * angle
    sine = cosine = 1.0
    for order in (10, 8, 6, 4, 2):
        sine = 1 - sine * square * (1 / (order * (order + 1)))
        cosine = 1 - cosine * square * (1 / (order * (order - 1)))
    return angle * sine, cosine


@borrowing_kernel
def _cart_move(rules: CartRules, states: NDArray[Any], row: int, direction: int) -> tuple[float, bool]:
    """One Euler step in place, in the order of operations of Gymnasium's CartPole-v1."""
    x = states[row, 0]
    speed = states[row, 1]
    angle = states[row, 2]
    spin = states[row, 3]
    total_mass = rules.masspole + rules.masscart
    moment = rules.masspole * rules.length
    force = rules.force_mag * (2 * direction - 1)
    sine, cosine = _sine_and_cosine(rules, angle)
    push = (force + moment * (spin * spin) * sine) / total_mass
    inertia = rules.length * (4.0 / 3.0 - rules.masspole * (cosine * cosine) / total_mass)
    twist = (rules.gravity * sine - cosine * push) / inertia
    interval = rules.tau
    x += interval * speed
    angle += interval * spin
    states[row, 0] = x
    states[row, 1] = speed + interval * (push - moment * twist * cosine / total_mass)
    states[row, 2] = angle
    states[row, 3] = spin + interval * twist
    fallen = (abs(x) > rules.track) | (abs(angle) > FALLEN_ANGLE)
    if rules.classic:
        return 1.0, fallen
    return -1.0 if fallen else x / rules.track, fallen


@borrowing_kernel
def _cart_observe(rules: CartRules, states: Floats, stream: int, seen: Observations, row: int) -> None:
    for column, limit in ((0, rules.track), (2, FALLEN_ANGLE)):  # The cart, then the pole.
        place = states[row, column]
        speed = states[row, column + 1]
        if rules.noise:
            first, second = _normal_pair(stream)
            place += rules.noise * limit * first
            speed += rules.noise * TYPICAL_SPEED * second
        seen[row, column] = min(max(place, -2 * limit), 2 * limit)
        seen[row, column + 1] = speed


@borrowing_kernel
def _cart_step(
    rules: CartRules, states: Floats, stream: int, seen: Observations, row: int, action: int
) -> tuple[float, bool]:
    """The reward, and whether the episode terminated."""
    if rules.success < 1:  # CartPole-v1 draws nothing.
        action ^= _uniform(stream) >= rules.success
    outcome = _cart_move(rules, states, row, action)
    _cart_observe(rules, states, stream, seen, row)
    return outcome


@borrowing_kernel
def cart_step_one(
    packed: Floats, states: Floats, tally: Floats, stream: int, seen: Observations, action: int
) -> tuple[float, bool, float]:
    """The reward, whether the episode terminated, and its measure so far."""
    rules = _cart_rules(packed)
    reward, fallen = _cart_step(rules, states, stream, seen, 0, action)
    return reward, fallen, _add_to_tally(tally, 0, reward, rules.discount)


@borrowing_kernel
def _cart_begin(rules: CartRules, states: Floats, tally: Floats, stream: int, seen: Observations, row: int) -> None:
    _begin_tally(rules, tally, row)
    _cart_observe(rules, states, stream, seen, row)


@borrowing_kernel
def _cart_draw(states: Floats, stream: int, row: int) -> None:
    for i in range(4):
        states[row, i] = -0.05 + 0.1 * _uniform(stream)


@borrowing_kernel
def cart_reset(
    packed: Floats, states: Floats, tally: Floats, streams: Streams, seen: Observations, rows: Ints, at_random: bool
) -> None:
    """Begin episodes at random states, or else at those in `states`."""
    rules = _cart_rules(packed)
    for row in rows:
        if at_random:
            _cart_draw(states, streams[row], row)
        _cart_begin(rules, states, tally, streams[row], seen, row)


@exact_kernel
def cart_step(
    packed: Floats, states: Floats, tally: Floats, streams: Streams, seen: Observations, actions: Ints, restart: Bools
) -> tuple[Floats, Bools]:
    rules = _cart_rules(packed)
    rewards = np.zeros(len(states))
    terminated = np.zeros(len(states), np.bool_)
    for row in range(len(states)):
        if restart[row]:
            _cart_draw(states, streams[row], row)
            _cart_begin(rules, states, tally, streams[row], seen, row)
        else:
            rewards[row], terminated[row] = _cart_step(rules, states, streams[row], seen, row, actions[row])
    _tally_steps(rules, tally, rewards, restart)
    return rewards, terminated


@exact_kernel
def cart_outcomes(packed: Floats, states: Floats) -> tuple[Floats, Floats, Bools]:
    """The states (N, 2, 4), rewards (N, 2) and falls (N, 2) after a true push to the left and to the right."""
    rules = _cart_rules(packed)
    after = np.empty((2 * len(states), 4))
    rewards = np.empty(len(after))
    fallen = np.empty(len(after), np.bool_)
    for row in range(len(after)):
        after[row] = states[row // 2]
        rewards[row], fallen[row] = _cart_move(rules, after, row, row % 2)
    return after.reshape(-1, 2, 4), rewards.reshape(-1, 2), fallen.reshape(-1, 2)
