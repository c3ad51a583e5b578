"""Kernels run as plain Python, for a job that is over sooner than they would be compiled.

Compiling all that one raw curve needs takes about 15 s, and fitting it without takes about 1 s. The two ways differ
by rounding only.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

_LARGEST_CALL = 200_000  # Numbers in its arguments.
# Seconds of interpreting in one process. Past them the jobs were not so small, or are many, and compiling pays.
_MOST_FOR_A_KERNEL = 2.5
_MOST_IN_ALL = 6.0
_is_small_job = ContextVar("is_small_job", default=False)
_seconds: defaultdict[Any, float] = defaultdict(float)
_python_forms: dict[Any, Callable[..., Any]] = {}


@contextmanager
def interpreting(is_small_job: bool) -> Iterator[None]:
    """In a small job, this thread avoids compiling. What has been compiled before is used as ever."""
    with _is_small_job.set(is_small_job):
        yield


def may_interpret(kernel: Any, arguments: tuple[Any, ...]) -> bool:
    return (
        _is_small_job.get()
        and _seconds[kernel] < _MOST_FOR_A_KERNEL
        and sum(spent for spent in _seconds.values() if spent < _MOST_FOR_A_KERNEL) < _MOST_IN_ALL
        and sum(array.size for array in _arrays_in(arguments)) <= _LARGEST_CALL
    )


def set_python_form(compiled_only: Any, form: Callable[..., Any]) -> None:
    """What an interpreted kernel calls in place of an intrinsic."""
    _python_forms[compiled_only] = form


def interpret(kernel: Any, *arguments: Any) -> Any:
    """Where Python raises and compiled code would give infinity or NaN, the call is undone, and compiled."""
    arrays = [array for array in _arrays_in(arguments) if array.flags.writeable]
    before = [array.copy() for array in arrays]
    began = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            return _as_python(kernel)(*arguments)
    except Exception:
        for array, values in zip(arrays, before, strict=True):
            array[...] = values
    finally:
        _seconds[kernel] += time.perf_counter() - began
    with interpreting(False):
        return kernel(*arguments)


def _arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for part in value:
            yield from _arrays_in(part)
    elif isinstance(value, np.ndarray):
        yield value


@cache
def _as_python(called: Any) -> Any:
    """The same code, calling the Python forms of the kernels and intrinsics that it calls."""
    if called in _python_forms:
        return _python_forms[called]
    function = getattr(called, "py_func", called)
    if not isinstance(function, FunctionType):
        return called
    names = function.__globals__
    callees = {name: _as_python(names[name]) for name in function.__code__.co_names if callable(names.get(name))}
    return FunctionType(function.__code__, names | callees, closure=function.__closure__)
