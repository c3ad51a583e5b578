"""Where runs are executed: in local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any

from fitgym.common.cluster import connected
from fitgym.common.garbage import collect_rarely
from fitgym.common.threads import usable_cores

_WORTH_SPREADING = 4.0  # Seconds of work that remain. New processes take about two to start.
_CHUNK = 0.25  # Seconds of work that are sent at once.
_AHEAD = 256  # Chunks that may be under way.
_TRIALS = 3  # Items whose least duration leaves out the time to compile and to import.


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
    collect_rarely()

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def executor_for(scheduler: str | None, workers: int | None) -> Iterator[Executor]:
    if scheduler is None:
        others = set(multiprocessing.active_children())
        local = _OwnProcesses(workers or usable_cores())
        try:
            yield local
        finally:
            local.shutdown(wait=False, cancel_futures=True)
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
        return
    with connected(scheduler) as client:
        yield client.get_executor(pure=False)


class Workers(ExitStack):
    """Maps jobs over items, in order: here at first, and in other processes once that pays, or else on a cluster."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        self._count = workers or usable_cores()
        self._scheduler = scheduler
        self._executor: Executor | None = None

    def map[Item, Result](self, job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        waiting = deque(items)
        durations: deque[float] = deque(maxlen=_TRIALS)
        while waiting and not self._should_spread(durations, len(waiting)):
            began = time.monotonic()
            result = job(waiting.popleft())
            durations.append(time.monotonic() - began)
            yield result
        if not waiting:
            return
        if self._executor is None:
            self._executor = self.enter_context(executor_for(self._scheduler, self._count))
        size = int(_CHUNK / max(min(durations, default=_CHUNK), 1e-3))
        pending: deque[tuple[list[Item], Future[list[Result]]]] = deque()
        while waiting or pending:
            while waiting and len(pending) < _AHEAD:
                # Chunks shrink toward the end, so that the workers finish together.
                chunk = [waiting.popleft() for _ in range(max(min(size, len(waiting) // (2 * self._count)), 1))]
                pending.append((chunk, self._executor.submit(_each, job, chunk)))
            chunk, future = pending.popleft()
            try:
                results = future.result()
            except Exception:  # A worker was lost, or the job raises, and then it will here too.
                results = _each(job, chunk)
            yield from results

    def _should_spread(self, durations: deque[float], remaining: int) -> bool:
        if self._scheduler is not None or self._executor is not None:
            return True
        return self._count > 1 and len(durations) == _TRIALS and min(durations) * remaining >= _WORTH_SPREADING


def _each[Item, Result](job: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [job(item) for item in items]
