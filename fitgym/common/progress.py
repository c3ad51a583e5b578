"""Progress bars, on standard error so that they stay out of piped results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn

_under_way: ContextVar[str] = ContextVar("under_way", default="")


@contextmanager
def progress_bar(description: str, total: float, delay: float = 0.0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. Work that ends within `delay` seconds shows none."""
    outer = _under_way.get()
    if outer == description:  # This is a part of that work.
        yield lambda _: None
        return
    console = Console(stderr=True)
    bar = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console, redirect_stdout=False)
    task = bar.add_task(escape(description), total=total)
    due = time.monotonic() + delay

    def advance(amount: float) -> None:
        bar.advance(task, amount)
        if not bar.live.is_started and time.monotonic() >= due:
            if not (console.is_terminal or console.is_jupyter):
                console.print(f"{description}...", markup=False)  # A log shows the bar only at its end.
            bar.start()

    _under_way.set(description)
    try:
        advance(0)
        yield advance
    finally:
        _under_way.set(outer)
        if bar.live.is_started:
            bar.stop()


@contextmanager
def position_bar(description: str, delay: float = 0.0) -> Iterator[Callable[[int, int], None]]:
    """As `progress_bar`, for work that reports (done, total)."""
    with progress_bar(description, 1.0, delay) as advance:
        shown = 0.0

        def show(done: int, total: int) -> None:
            nonlocal shown
            share = min(done / max(total, 1), 1.0)
            advance(share - shown)
            shown = share

        yield show
        show(1, 1)
