"""Eight numbers as one value in a kernel, which the processor works on at once.

Over 25 samples, a loop that the compiler vectorises by itself spends most of its time on starting and ending.
Arithmetic works on `Lanes`, alone or with a float. Offsets count the elements of a C-contiguous array, unchecked.
Numba's cache does not notice a change here: touch the files that import this one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fitgym.common.interpreting import set_python_form

WIDTH = 8
Lanes = Any
"""For annotations. An interpreted kernel holds an array."""
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_FUSED = ("contract",)  # A product and a sum may round once.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("fitgym.Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(builder: Any, value: Any) -> Any:
    """`value` in every lane, unless it has lanes already."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, _INDEX(0)), empty, ir.VectorType(_INDEX, WIDTH)(None)
    )


def _call(builder: Any, name: str, result: Any, *operands: Any, **options: Any) -> Any:
    """One of LLVM's own functions."""
    declared = builder.module.globals.get(name)
    if declared is None:
        declared = ir.Function(builder.module, ir.FunctionType(result, [each.type for each in operands]), name)
    return builder.call(declared, operands, **options)


def _on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, builder, __, operands: emit(builder, *(_spread(builder, each) for each in operands))


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(symbol)(lambda _: lambda left, right: _LANES if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(symbol, *pair)(_on_lanes(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(symbol, a, b), _FLOATS)


_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
# Comparisons give 1 or 0 in each lane.
_define_operator(operator.lt, _comparison("<"))
_define_operator(operator.le, _comparison("<="))
_define_operator(operator.eq, _comparison("=="))


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, value: (_LANES(value), _on_lanes(emit)))


def _builtin(name: str) -> Any:
    return _unary(lambda builder, value: _call(builder, f"llvm.{name}.v{WIDTH}f64", _FLOATS, value))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2**52 leaves a small whole number in the lowest bits.
    biased = builder.fadd(exponent, _FLOATS(2.0**_MANTISSA_BITS + _EXPONENT_BIAS), flags=_FUSED)
    return builder.bitcast(builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS(_MANTISSA_BITS)), _FLOATS)


def _binary_exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, _INTEGERS(_EXPONENT_BIAS)), _FLOATS)


def _choice(symbol: str) -> Any:
    def emit(_: Any, builder: Any, __: Any, operands: Any) -> Any:
        first, second = operands
        return builder.select(builder.fcmp_ordered(symbol, second, first), second, first)

    return intrinsic(lambda _, first, second: (types.float64(types.float64, types.float64), emit))


# For two floats. Numba compiles `max` and `min` anew for each kind of kernel, which shows in the time of a first fit.
larger = _choice(">")
smaller = _choice("<")
spread = _unary(lambda _, value: value)
"""A float in every lane."""
sqrt = _builtin("sqrt")
absolute = _builtin("fabs")
floor = _builtin("floor")
power_of_two = _unary(_power_of_two)
"""For whole numbers from -1022 to 1023."""
binary_exponent = _unary(_binary_exponent)
"""`floor(log2(value))` of positive, normal numbers."""


@intrinsic  # type: ignore[untyped-decorator]
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_unordered("!=", condition, _FLOATS(0.0)), chosen, otherwise)

    return _LANES(condition, chosen, otherwise), _on_lanes(emit)


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, value: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        return _call(builder, name, ir.DoubleType(), ir.DoubleType()(-0.0), value, fastmath=("reassoc",))

    return types.float64(value), _on_lanes(emit)


def _is_flat(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype == types.float64)


def _address(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, operands[0]).data
    return builder.bitcast(builder.gep(start, [operands[1]]), _FLOATS.as_pointer())


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), _spread(builder, count))


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(_address(context, builder, signature, operands), align=8)

    return (_LANES(array, types.int64), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.store(_spread(builder, operands[2]), _address(context, builder, signature, operands), align=8)

    return (types.void(array, types.int64, value), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Reads no more than `count` elements. The other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address = _address(context, builder, signature, operands)
        wanted = _first_lanes(builder, operands[2])
        return _call(builder, f"llvm.masked.load.v{WIDTH}f64.p0", _FLOATS, address, _INDEX(8), wanted, _FLOATS(0.0))

    return (_LANES(array, types.int64, types.int64), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store_first(_: Any, array: Any, offset: Any, count: Any, value: Any) -> Any:
    """Writes no more than `count` elements."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        address = _address(context, builder, signature, operands)
        wanted = _first_lanes(builder, operands[2])
        _call(builder, f"llvm.masked.store.v{WIDTH}f64.p0", ir.VoidType(), operands[3], address, _INDEX(8), wanted)

    return (types.void(array, types.int64, types.int64, _LANES), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def aligned_offset(_: Any, array: Any) -> Any:
    """The first offset at which lanes do not straddle two lines of the cache. It is below `WIDTH`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        whole = ir.IntType(64)
        address = builder.ptrtoint(_address(context, builder, signature, [operands[0], whole(0)]), whole)
        return builder.and_(builder.neg(builder.udiv(address, whole(8))), whole(WIDTH - 1))

    return types.int64(array), emit


@intrinsic  # type: ignore[untyped-decorator]
def keep_loops_plain(_: Any) -> Any:
    """Stops the compiler from unrolling and vectorising the calling kernel's loops, which only slows short ones."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit


def _load_first(array: Any, offset: int, count: int) -> Lanes:
    values = np.zeros(WIDTH)
    values[:count] = array.ravel()[offset : offset + min(count, WIDTH)]
    return values


# For interpreted kernels. These are all that Levenberg-Marquardt needs.
set_python_form(larger, max)
set_python_form(smaller, min)
set_python_form(spread, lambda value: np.full(WIDTH, value))
set_python_form(total, np.add.reduce)
set_python_form(load, lambda array, offset: array.ravel()[offset : offset + WIDTH].copy())
set_python_form(
    store, lambda array, offset, value: operator.setitem(array.ravel(), slice(offset, offset + WIDTH), value)
)
set_python_form(load_first, _load_first)
set_python_form(aligned_offset, lambda _: 0)
set_python_form(keep_loops_plain, lambda: None)
