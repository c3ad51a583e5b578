"""Keeping BLAS on one thread, where matrices are thin or the caller has threads of its own."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # Loads SciPy's own BLAS, so that the controller finds it too.
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> Any:
    return ThreadpoolController()  # Finding the libraries takes milliseconds, so it is done once.


def one_blas_thread() -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit
