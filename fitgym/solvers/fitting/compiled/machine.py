"""The kernel that runs a compiled function.

Each register holds a tile: a few hundred samples, of one curve or of several. An instruction takes as long to
dispatch as a few samples take to compute, so this is about as fast as machine code made for the function, and is
compiled once for all functions.

A derivative of NaN counts as zero. Where the value is a number, it comes of zero times infinity: in the flat tail of a
logistic, say, or in a branch that is not taken.
"""

import math

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import lean_inner_kernel, lean_kernel
from fitgym.solvers.fitting import lanes
from fitgym.solvers.fitting.lanes import WIDTH, Lanes, load, load_first, store, store_first, where

MULTIPLY, ADD, SUBTRACT, DIVIDE, ADD_SLOPES, EXP, EXPM1, LOG, SIN, COS, SQRT, ABS, FLOOR = range(13)
LESS, LESS_EQUAL, EQUAL, WHERE = range(13, 17)
POWER, LOG1P, ARCTAN2, ERF, ERFC = range(17, 22)  # The C library computes these, one sample at a time.
TILE = 192  # Samples. The registers of a usual function then stay in the fastest cache.
REGISTER = TILE + WIDTH  # Stores may run over the tile's end.

_TERMS = 12  # Of each series, which leaves errors of about one rounding.
_EXP_SERIES = tuple(1 / math.factorial(n + 1) for n in reversed(range(_TERMS)))
_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(_TERMS)))
_ARTANH_SERIES = tuple(2 / (2 * n + 1) for n in reversed(range(_TERMS)))
# In two parts, the first so short that its product with a whole number is exact.
_LN2_HEAD = 2977044471 / 2**32
_LN2_TAIL = 1.9082149292705877e-10
_PI_HEAD = 6746518852 / 2**31
_PI_TAIL = 1.2154201013012384e-10
_EXP_RANGE = 750.0  # Beyond it the result is zero or infinite.
_LARGEST_ANGLE = 1e15  # Beyond it rounding has left no phase.
_TINY = 2.0**-500


@lean_kernel
def run(
    instructions: Ints,
    outputs: Ints,
    scalars: Floats,
    arrays: Floats,
    params: Floats,
    rows: Ints,
    data: Floats,
    weights: Floats,
    residuals: Floats,
    jacobian: Floats,
    residual_ss: Floats,
    registers: Floats,
) -> None:
    """Evaluate a function at `params` (N, k), against the `rows` (N,) of `data` and `weights`.

    Args:
        instructions: Rows of an operation, the register for its result, and those of three operands.
        outputs: The registers that end with the function's value, and with any derivatives.
        scalars, arrays: The constants (s,) and (a, samples). The first registers hold the parameters, and then these.
        data, weights: (curves, samples). A single row serves for all.
        residuals, jacobian, residual_ss: Are filled in, weighted: (N, samples), (N, k, samples) and (N,). The first
            may be empty, and the second is left alone unless there are derivatives.
        registers: Scratch space.
    """
    lanes.keep_loops_plain()
    count, k = params.shape
    samples = data.shape[1]
    base = lanes.aligned_offset(registers)
    data_stride = samples if data.shape[0] > 1 else 0
    weights_stride = samples if weights.shape[0] > 1 else 0
    first_sample = 0
    while first_sample < samples:
        width = samples - first_sample if samples - first_sample < TILE else TILE
        together = TILE // width if TILE // width < count else count
        for number in range(scalars.shape[0]):
            _fill(registers, base + (k + number) * REGISTER, together * width, scalars[number])
        for number in range(arrays.shape[0]):
            for place in range(together):
                i = 0
                while i < width:
                    values = load_first(arrays, number * samples + first_sample + i, width - i)
                    store(registers, base + (k + scalars.shape[0] + number) * REGISTER + place * width + i, values)
                    i += WIDTH
        first = 0
        while first < count:
            points = together if together < count - first else count - first
            for place in range(points):
                for j in range(k):
                    _fill(registers, base + j * REGISTER + place * width, width, params[first + place, j])
            _execute(instructions, registers, base, points * width)
            for place in range(points):
                n = first + place
                sums = lanes.spread(0.0)
                i = 0
                while i < width:
                    left = width - i
                    sample = first_sample + i
                    tile = base + place * width + i
                    weight = load_first(weights, rows[n] * weights_stride + sample, left)
                    value = load_first(registers, tile + outputs[0] * REGISTER, left)
                    residual = (load_first(data, rows[n] * data_stride + sample, left) - value) * weight
                    sums = sums + residual * residual
                    if residuals.shape[0] > 0:
                        store_first(residuals, n * samples + sample, left, residual)
                    for j in range(outputs.shape[0] - 1):
                        slope = load(registers, tile + outputs[j + 1] * REGISTER)
                        slope = where(slope == slope, slope * weight, 0.0)
                        store_first(jacobian, (n * k + j) * samples + sample, left, slope)
                    i += WIDTH
                residual_ss[n] = lanes.total(sums) + (residual_ss[n] if first_sample > 0 else 0.0)
            first += together
        first_sample += TILE


@lean_inner_kernel
def _fill(registers: Floats, start: int, length: int, value: float) -> None:
    lanes.keep_loops_plain()
    end = start + length
    while start < end:
        store(registers, start, value)
        start += WIDTH


@lean_inner_kernel
def _execute(instructions: Ints, registers: Floats, base: int, length: int) -> None:
    lanes.keep_loops_plain()
    for number in range(instructions.shape[0]):
        operation = instructions[number, 0]
        target = base + instructions[number, 1] * REGISTER
        first = base + instructions[number, 2] * REGISTER
        second = base + instructions[number, 3] * REGISTER
        third = base + instructions[number, 4] * REGISTER
        i = 0
        if operation == MULTIPLY:
            while i < length:
                store(registers, target + i, load(registers, first + i) * load(registers, second + i))
                i += WIDTH
        elif operation <= SUBTRACT:
            sign = 1.0 if operation == ADD else -1.0
            while i < length:
                store(registers, target + i, load(registers, first + i) + sign * load(registers, second + i))
                i += WIDTH
        elif operation < POWER:
            while i < length:
                a = load(registers, first + i)
                store(
                    registers, target + i, _apply(operation, a, load(registers, second + i), load(registers, third + i))
                )
                i += WIDTH
        else:
            for i in range(length):
                registers[target + i] = _from_library(operation, registers[first + i], registers[second + i])


@lean_inner_kernel
def _apply(operation: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if operation == DIVIDE:
        return a / b
    if operation == ADD_SLOPES:
        return where(a == a, a, 0.0) + where(b == b, b, 0.0)
    if operation <= EXPM1:
        clipped = where(lanes.absolute(a) <= _EXP_RANGE, a, where(a < 0.0, -_EXP_RANGE, where(a == a, _EXP_RANGE, a)))
        doublings = lanes.floor(clipped * (1 / math.log(2.0)) + 0.5)
        rest = clipped - doublings * _LN2_HEAD - doublings * _LN2_TAIL
        excess = rest * _series(rest, _EXP_SERIES)
        half = lanes.floor(doublings * 0.5)  # Two factors reach the very large and the very small.
        whole = (excess + 1.0) * lanes.power_of_two(half) * lanes.power_of_two(doublings - half)
        return whole if operation == EXP else where(doublings == 0.0, excess, whole - 1.0)
    if operation == LOG:
        shift = where(a < _TINY, 500.0, where(a < 1 / _TINY, 0.0, -500.0))
        scaled = a * lanes.power_of_two(shift)
        doublings = lanes.binary_exponent(scaled * math.sqrt(2.0))
        mantissa = scaled * lanes.power_of_two(0.0 - doublings)
        ratio = (mantissa - 1.0) / (mantissa + 1.0)
        doublings = doublings - shift
        logarithm = ratio * _series(ratio * ratio, _ARTANH_SERIES) + doublings * _LN2_TAIL + doublings * _LN2_HEAD
        return where(a <= 0.0, where(a == 0.0, -math.inf, math.nan), where(a < math.inf, logarithm, a))
    if operation <= COS:
        lead = 0.0 if operation == SIN else 0.5  # In half turns.
        half_turns = lanes.floor(a * (1 / math.pi) + (0.5 + lead))
        rest = a - (half_turns - lead) * _PI_HEAD - (half_turns - lead) * _PI_TAIL
        sign = 1.0 - 2.0 * (half_turns - 2.0 * lanes.floor(half_turns * 0.5))
        return where(lanes.absolute(a) < _LARGEST_ANGLE, sign * rest * _series(rest * rest, _SIN_SERIES), math.nan)
    if operation == SQRT:
        return lanes.sqrt(a)
    if operation == ABS:
        return lanes.absolute(a)
    if operation == FLOOR:
        return lanes.floor(a)
    if operation == LESS:
        return a < b
    if operation == LESS_EQUAL:
        return a <= b
    return a == b if operation == EQUAL else where(a, b, c)


@lean_inner_kernel
def _series(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """A polynomial, from its highest term. Even and odd terms are summed apart, so that neither waits for the other."""
    square = x * x
    odd = lanes.spread(coefficients[0])
    even = lanes.spread(coefficients[1])
    for term in range(1, _TERMS // 2):
        odd = odd * square + coefficients[2 * term]
        even = even * square + coefficients[2 * term + 1]
    return odd * x + even


@lean_inner_kernel
def _from_library(operation: int, a: float, b: float) -> float:
    if operation == POWER:
        return math.pow(a, b)
    if operation == LOG1P:
        return math.log1p(a)
    if operation == ARCTAN2:
        return math.atan2(a, b)
    return math.erf(a) if operation == ERF else math.erfc(a)
