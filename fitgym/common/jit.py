"""The one way that loops are compiled."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from fitgym.common.interpreting import interpret, may_interpret, set_python_form

_FAST = {"reassoc", "contract"}  # Reordered sums let loops vectorise; NaN and infinity keep their meaning.


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with numba, cached on disk.

    The cache misses changes in other files, so kernels that call each other share a file.
    """
    return _compiled(function, nogil=True, fastmath=_FAST)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only kernels call. It needs no way in from Python, which halves the time to compile it."""
    return cast(Function, register_jitable(error_model="numpy", fastmath=_FAST)(function))


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, for one that makes no array and counts no references. It compiles in half the time."""
    return _compiled(function, nogil=True, fastmath=_FAST, no_cfunc_wrapper=True, _nrt=False)


def lean_inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only lean kernels call. It is inlined into them."""
    return cast(Function, register_jitable(error_model="numpy", fastmath=_FAST, forceinline=True, _nrt=False)(function))


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, but inlined into callers, which spares them counting references to arrays."""
    return _compiled(function, fastmath=_FAST, forceinline=True)


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inlined_kernel`, but rounding as Python does."""
    return _compiled(function, forceinline=True)


def borrowing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `exact_kernel`, for one that makes no array. It counts no references, which can cost more than its work."""
    return _compiled(function, forceinline=True, _nrt=False)


side_by_side = numba.prange
"""`range`, for a loop whose passes are independent. An interpreted kernel makes one pass, on a slice."""


@lean_inner_kernel
def summed(term: Any) -> Any:
    """Marks what such a loop adds to a sum."""
    return term


set_python_form(side_by_side, lambda count: (slice(count),))
set_python_form(summed, np.add.reduce)


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _ForgivingCache(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    dispatcher._compile_for_args = partial(_code_for, dispatcher, dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def _code_for(dispatcher: Any, compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """Numba calls what this returns, whenever it holds no code for arguments of these types."""
    cache = dispatcher._cache
    if may_interpret(dispatcher, arguments) and not (isinstance(cache, _ForgivingCache) and cache.holds_code):
        return partial(interpret, dispatcher)
    return compile_for(*arguments)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and looking among them for garbage takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """With numba's own, a damaged entry or a full disk stops the program."""

    @cached_property
    def holds_code(self) -> bool:
        with suppress(Exception):
            return bool(self._cache_file._load_index())
        return False

    def load_overload(self, *arguments: Any) -> Any:
        try:
            loaded = super().load_overload(*arguments)
        except Exception:
            loaded = None
            with suppress(OSError):
                self.flush()
        if loaded is None:
            _announce()
        return loaded

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


@cache
def _announce() -> None:
    print("fitgym is compiling for first use, which takes some seconds...", file=sys.stderr, flush=True)
