"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba, cached on disk.

    The cache misses changes in other files, so kernels that call each other share a file.
    """
    # Reordered sums let loops vectorise; NaN and infinity keep their meaning.
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
    return cast(Function, compile_(function))


def inlined_kernel(function: Function) -> Function:
    """As `kernel`, but inlined into callers, which spares them counting references to arrays."""
    compile_ = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"}, forceinline=True)
    return cast(Function, compile_(function))


def exact_kernel(function: Function) -> Function:
    """As `inlined_kernel`, but rounding as Python does."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", forceinline=True)(function))
