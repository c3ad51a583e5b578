"""Many raw curves, in order: here at first, and in other processes or on a cluster once that pays."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from fitgym.common.executors import executor_for
from fitgym.lab.raw.files import FileSettings, Outcome, fit_part, map_of, open_recording
from fitgym.lab.readers import MAP_SUFFIXES

_PART = 25  # Curves.
_WORTH_SPREADING = 6.0  # Seconds of work that remain. A new process takes about two to start.
_AHEAD = 256  # Parts that may be under way.
Part = tuple[Path, int, int | None]


def fit_curves(
    files: Sequence[Path], settings: FileSettings, workers: int | None = None, scheduler: str | None = None
) -> Iterator[Outcome]:
    parts = deque(part for file in files for part in _parts(file, settings))
    reference_times: dict[Path, float] = {}  # One for each map, so that its pixels can be compared.

    def settled(part: Part, outcomes: list[Outcome]) -> list[Outcome]:
        for outcome in (each for each in outcomes if each.map and "t_ref" in each.row):
            if outcome.row["t_ref"] != reference_times.setdefault(map_of(part[0]), outcome.row["t_ref"]):
                return fit_part(*part, settings, reference_times[map_of(part[0])])
        return outcomes

    durations: deque[float] = deque(maxlen=3)
    alone = (workers or os.cpu_count()) == 1
    # The least of a few durations leaves out the time to compile and to import.
    while parts and not scheduler and (alone or len(durations) < 3 or min(durations) * len(parts) < _WORTH_SPREADING):
        part, began = parts.popleft(), time.monotonic()
        yield from settled(part, fit_part(*part, settings, reference_times.get(map_of(part[0]))))
        durations.append(time.monotonic() - began)
    if not parts:
        return
    with executor_for(scheduler, workers) as executor:
        pending: deque[tuple[Part, Future[list[Outcome]]]] = deque()
        while parts or pending:
            # A map's other parts wait for its first, which sets their reference time.
            while parts and len(pending) < _AHEAD and not (parts[0][1] and pending and pending[-1][0][1] == 0):
                part = parts.popleft()
                pending.append((part, executor.submit(fit_part, *part, settings, reference_times.get(map_of(part[0])))))
            part, future = pending.popleft()
            try:
                outcomes = future.result()
            except Exception:  # A worker was lost.
                outcomes = fit_part(*part, settings, reference_times.get(map_of(part[0])))
            yield from settled(part, outcomes)


def _parts(file: Path, settings: FileSettings) -> list[Part]:
    if file.suffix.lower() in MAP_SUFFIXES:
        with suppress(ValueError, OSError):  # The part reports it.
            return [(file, first, first + _PART) for first in range(0, len(open_recording(file, settings)), _PART)]
    return [(file, 0, None)]
