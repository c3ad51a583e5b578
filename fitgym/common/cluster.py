"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """A client of the scheduler at this address, which Dask uses until the block ends."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask; install fitgym's extra 'cluster'") from None
    with Client(scheduler, timeout=20) as client:
        yield client
