"""Keeping BLAS on one thread, where matrices are thin or the caller has threads of its own."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # Loads SciPy's own BLAS, so that the controller finds it too.
from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    """The cores that this process may run on. Under `taskset` or a job scheduler, those are not all the machine's."""
    return os.process_cpu_count() or 1


@cache
def _controller() -> Any:
    return ThreadpoolController()  # Finding the libraries takes milliseconds, so it is done once.


def one_blas_thread() -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit


def in_threads[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """`job` on each block of curves, by default with a thread for each core, and with progress if it takes a while."""
    if len(items) <= 1:
        return list(map(job, items))
    from fitgym.common.progress import progress_bar

    results = []
    with (
        one_blas_thread(),
        ThreadPoolExecutor(threads or usable_cores()) as pool,
        progress_bar("Fitting curves", len(items), delay=2.0) as advance,
    ):
        for result in map(job, items) if threads == 1 else pool.map(job, items):
            results.append(result)
            advance(1)
    return results
