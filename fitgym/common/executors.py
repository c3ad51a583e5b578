"""Where runs are executed: in local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from fitgym.common.cluster import connected


class _OwnProcesses(ThreadPoolExecutor):
    """Each thread drives a process of its own, so that one that crashes fails only its own job."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._in_process, job, *args, **kwargs)

    def _in_process(self, job: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            self._pools[thread] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)
        try:
            return self._pools[thread].submit(job, *args, **kwargs).result()
        except BrokenProcessPool:
            del self._pools[thread]
            raise


def _follow_parent() -> None:
    """End quietly on Ctrl-C, and never outlive the parent."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def executor_for(scheduler: str | None, workers: int | None) -> Iterator[Executor]:
    if scheduler is None:
        others = set(multiprocessing.active_children())
        local = _OwnProcesses(workers or os.cpu_count() or 1)
        try:
            yield local
        finally:
            local.shutdown(wait=False, cancel_futures=True)
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
        return
    with connected(scheduler) as client:
        yield client.get_executor(pure=False)
