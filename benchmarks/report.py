"""Timing, and printing Markdown tables."""

import time
from collections.abc import Callable, Iterable


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figures(label: str, values: Iterable[float], style: str = ".3f") -> None:
    row(label, *(format(value, style) for value in values))
