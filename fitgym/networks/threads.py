"""Keeping small networks on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fitgym.common.threads import one_blas_thread


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, and lose a lot when other processes share the cores.

    One thread also makes a seed's result the same whatever the number of cores.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(threads)
