"""What every reader gives: raw curves in SI units, and their places in a map."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints, check_between
from fitgym.estimation.raw.curve import Curve

MAX_BYTES = 200_000_000
MAX_GRID = 4096
_BARE_MESSAGES = ("could not convert", "invalid literal", "buffer size", "cannot reshape")  # Python's and NumPy's.
_OUTSIDE_THE_FILE = (errno.ENOENT, errno.EACCES, errno.ENOSPC)


@dataclass(frozen=True)
class Place:
    """A curve's pixel. Rows count up the slow axis and columns along the fast one, both from 0."""

    row: int
    column: int

    def __post_init__(self) -> None:
        if not (0 <= self.row < MAX_GRID and 0 <= self.column < MAX_GRID):
            raise ValueError(f"row {self.row}, column {self.column} is outside the limit of {MAX_GRID:,} pixels a side")


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    pixel_size: tuple[float, float]
    """In metres, from row to row and from column to column."""

    def __post_init__(self) -> None:
        rows, columns = self.shape
        if not (1 <= rows <= MAX_GRID and 1 <= columns <= MAX_GRID):
            raise ValueError(f"a map of {rows:,} by {columns:,} is outside the limit of {MAX_GRID:,} pixels a side")


class Entry(NamedTuple):
    """One of a file's curves, before it is read."""

    name: str
    load: Callable[[], Curve]


@dataclass(frozen=True)
class Recording:
    """The curves of one file. Each is read when it is indexed, and a damaged one raises ValueError then."""

    count: int
    load: Callable[[int], Curve]
    place: Callable[[int], Place | None] = lambda _: None
    grid: Grid | None = None
    names: Sequence[str] = ()
    """Of the curves, where the file names them: their sheets or tests."""
    scan: str = ""
    """Tells apart the maps whose curves are files in one folder."""

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Recording:
        load = lru_cache(maxsize=1)(lambda index: entries[index].load())
        return cls(len(entries), load, names=[entry.name for entry in entries])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Curve:
        index = range(self.count)[index]
        with reading():
            return self.load(index)

    def __iter__(self) -> Iterator[Curve]:
        return map(self.__getitem__, range(self.count))


@contextmanager
def reading() -> Iterator[None]:
    """Parsers meet a damaged file with errors of every kind; users get one."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        explained = isinstance(error, ValueError) and not str(error).startswith(_BARE_MESSAGES)
        if explained or getattr(error, "errno", None) in _OUTSIDE_THE_FILE:
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise ValueError(f"the file is damaged or incomplete: {cause[:200]}") from error


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"the data are past the limit of {MAX_BYTES // 10**6} MB, unpacked")


@dataclass(frozen=True)
class Calibration:
    """A cantilever's spring constant in N/m, and its deflection in metres for each volt."""

    spring_constant: float | None = None
    sensitivity: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("spring constant", self.spring_constant), ("sensitivity", self.sensitivity)):
            if value is not None:
                check_between(f"the {name}", value, 0)

    @classmethod
    def stated(cls, spring_constant: str | None, sensitivity: str | None = None) -> Calibration:
        """From a file's header, where zero or NaN stands for a step that was never done."""
        values = [float((text or "0").replace(",", ".")) for text in (spring_constant, sensitivity)]
        return cls(*(value if 0 < value < np.inf else None for value in values))

    def force(self, signal: Floats, quantity: str, stated: Calibration) -> tuple[Floats, float | None]:
        """The force and the spring constant. `signal` is a "voltage", "length" or "force" under `stated` values."""
        spring, sensitivity = self.spring_constant or stated.spring_constant, self.sensitivity or stated.sensitivity
        if quantity == "voltage":
            if sensitivity is None:
                raise ValueError("the deflection is in volts and not calibrated; give --sensitivity, such as 50nm/V")
            signal = signal * sensitivity
        elif self.sensitivity is not None:
            if stated.sensitivity is None:
                raise ValueError("--sensitivity cannot be applied: the file does not say which one it was saved with")
            signal = signal * (self.sensitivity / stated.sensitivity)
        if quantity == "force":
            return signal * (spring / stated.spring_constant if spring and stated.spring_constant else 1), spring
        if spring is None:
            raise ValueError("the curve is not calibrated: it has no spring constant; give --spring-constant")
        return signal * spring, spring


@dataclass(frozen=True)
class Hints:
    """What the user says of files, in place of what they leave out or have wrong."""

    columns: str | None = None
    units: tuple[str, ...] = ()
    calibration: Calibration = Calibration()

    @classmethod
    def of(cls, columns: str | None, units: str | Sequence[str], calibration: Calibration) -> Hints:
        return cls(columns, tuple(units.replace(",", " ").split() if isinstance(units, str) else units), calibration)

    def for_an_instrument(self) -> Hints:
        if self.columns is not None or self.units:
            raise ValueError("an instrument's file names its own columns and units, so it takes none")
        return self


def segment_starts(kinds: list[str], sizes: Ints | list[int]) -> tuple[tuple[str, int], ...]:
    return tuple(zip(kinds, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
