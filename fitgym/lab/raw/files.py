"""The curves of a file, fitted. A curve or a file that cannot be gets a `failed` row, and the rest go on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.rows import TEXT_NAMES, CurveResult, Row
from fitgym.lab.curve_fits import FEW_CURVES, Fitting, failure, spread_over
from fitgym.lab.readers import may_be_a_map, read_with
from fitgym.lab.readers.curves import Hints, Recording
from fitgym.lab.readers.tables.layout import given_columns
from fitgym.lab.results import table_columns
from fitgym.lab.substrate import RIGID_AT, Floor

MAP_COLUMNS = ("map", "scan", "grid", RIGID_AT)
"""What a row holds for the sake of its map, and does not show."""
_PART = 25  # Curves.
_SMALL_MAP = 500_000  # Bytes. A smaller one is not worth opening twice to split it.
Values = list[Any]
"""A row, in the order of `FileSettings.columns`."""


@dataclass(frozen=True)
class FileSettings:
    """How to read files, and how to fit their curves."""

    fitting: Fitting = field(default_factory=Fitting)
    hints: Hints = field(default_factory=Hints)
    kept: dict[tuple[Path, int], CurveResult | None] | None = field(default=None, repr=False)
    """In a run of a few curves: the latest fit of each, for its picture."""

    def __post_init__(self) -> None:
        if self.hints.columns is not None:
            given_columns(self.hints.columns, self.hints.units)

    @cached_property
    def columns(self) -> list[str]:
        return [*table_columns(self.fitting.options.names), "name", *MAP_COLUMNS]

    @property
    def number_columns(self) -> list[str]:
        return [*(name for name in self.fitting.options.names if name not in TEXT_NAMES), RIGID_AT]


class Part(NamedTuple):
    """Some of a file's curves."""

    file: str
    """As the user gave it."""
    path: Path
    """Absolute, for a worker in another folder."""
    first: int = 0
    stop: int | None = None
    floors: tuple[Floor | None, ...] = ()
    """For each curve, once the substrate under its map is known."""


def parts_of(file: Path, hints: Hints) -> list[Part]:
    whole = Part(str(file), file.absolute())
    with suppress(ValueError, OSError):  # The part reports it.
        if may_be_a_map(file) and file.stat().st_size > _SMALL_MAP:
            firsts = range(0, len(open_recording(whole.path, hints)), _PART)
            return [whole._replace(first=first, stop=first + _PART) for first in firsts]
    return [whole]


def are_few(parts: Sequence[Part], hints: Hints) -> bool:
    """Whether they hold no more than `FEW_CURVES`."""
    if len(parts) > FEW_CURVES:
        return False
    curves = 0
    for part in parts:
        with suppress(ValueError, OSError):
            curves += len(open_recording(part.path, hints))
    return curves <= FEW_CURVES


def first_curves(parts: Sequence[Part], hints: Hints) -> Iterator[Curve]:
    """Some from each part that can be read, in an order that soon covers them all evenly."""
    for part in map(parts.__getitem__, spread_over(len(parts))):
        with suppress(ValueError, OSError):
            recording = open_recording(part.path, hints)
            indices = range(len(recording))[part.first : part.stop]
            for index in spread_over(len(indices)) if len(parts) == 1 else [0]:
                with suppress(ValueError):
                    yield recording[indices[index]]


def fit_part(settings: FileSettings, part: Part) -> list[Values]:
    return [[row.get(name) for name in settings.columns] for row in _rows(settings, part)]


def _rows(settings: FileSettings, part: Part) -> Iterator[Row]:
    try:
        recording = open_recording(part.path, settings.hints)
    except (ValueError, OSError) as error:
        yield {"file": part.file, "curve": part.first} | failure(error)
        return
    for number, index in enumerate(range(len(recording))[part.first : part.stop]):
        row, result = settings.fitting.row_and_result(recording, index, part.floors[number] if part.floors else None)
        if settings.kept is not None:
            settings.kept[part.path, index] = result
        row |= {"file": part.file, "curve": index, "name": recording.names[index] if recording.names else None}
        if "row" in row and recording.grid is not None:
            row |= {"map": part.file, "grid": [*recording.grid.shape, *recording.grid.pixel_size]}
        elif "row" in row:  # Optics11 saves a map as a folder of files, and Asylum as a folder for each line.
            folder = Path(part.file).parent
            row |= {"map": str(folder.parent if re.fullmatch(r"Line\d+", folder.name) else folder)}
            row |= {"scan": recording.scan}
        yield row


def open_recording(path: Path, hints: Hints) -> Recording:
    if path.is_dir():
        raise ValueError("the folder cannot be opened; check its permissions")
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    stamp = path.stat()
    return _opened(path, stamp.st_mtime_ns, stamp.st_size, hints)


@lru_cache(maxsize=1)  # A large map takes longer to open than a part of it does to fit.
def _opened(path: Path, changed: int, size: int, hints: Hints) -> Recording:
    return read_with(path, hints)
