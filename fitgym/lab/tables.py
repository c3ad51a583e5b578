"""Reading a text table of time, depth and force, with units in its header."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from fitgym.common.arrays import Floats
from fitgym.lab.numerals import parse_numbers
from fitgym.lab.units import si_factor

MAX_BYTES = 200_000_000
_HEADER_LINES = 500
_SEPARATORS = ",;\t| "
_COMMENT = re.compile(r"\s*#(\s|$)")  # With the space, since a spreadsheet's #N/A is a missing value.
_ROLES = ("time", "depth", "force")
# What a column may be called: its role in the test, and what it measures.
_COLUMNS = {
    name: (role, quantity)
    for role, quantity, names in [
        ("time", "time", ["time", "t", "elapsed time"]),
        ("depth", "length", ["depth", "h", "indentation", "indentation depth", "penetration", "displacement"]),
        ("force", "force", ["force", "f", "load"]),
        ("depth", "strain", ["strain"]),
        ("force", "stress", ["stress"]),
    ]
    for name in names
}
_NAMES = "|".join(sorted(_COLUMNS, key=len, reverse=True)).replace(" ", r"[\s_]")
_TITLE = re.compile(
    rf"(?P<name>{_NAMES})(?:\s*[(\[](?P<bracketed>[^)\]]*)[)\]]|(?:\s*[_/,]\s*|\s+in\s+)(?P<suffix>[^\s_]+))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Recording:
    """One measured curve in SI units. Under a plate, depth is strain and force is stress."""

    time: Floats
    depth: Floats
    force: Floats
    is_stress_strain: bool


@dataclass(frozen=True)
class _Column:
    index: int
    title: str
    quantity: str
    unit: str | None


def read_table(path: Path) -> Recording:
    """Raises ValueError, with the cause, for a file that is not such a table or could be read in two ways."""
    lines = _text(path).splitlines()
    start, separator, width, columns = _find_header(lines)
    numbered = enumerate(lines[start:], start + 1)
    rows = [(n, _cells(line, separator)) for n, line in numbered if not _COMMENT.match(line)]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    for number, cells in rows:
        if any(cells[width:]):
            raise ValueError(f"line {number} has {len(cells)} values, but the header has {width} columns")
    numbers = [number for number, _ in rows]
    chosen = [[cells[c.index] if c.index < len(cells) else "" for c in columns] for _, cells in rows]
    below = [""] * len(columns)
    if chosen and not re.search(r"\d", "".join(chosen[0])):  # Units have a row of their own.
        below, numbers = [cell.strip("()[]") for cell in chosen.pop(0)], numbers[1:]
    factors = [_factor(column, unit) for column, unit in zip(columns, below, strict=True)]
    if not chosen:
        raise ValueError("the table has a header but no rows")
    time, depth, force = (parse_numbers(chosen, numbers, list(_ROLES), separator == ",") * factors).T
    for row in np.flatnonzero(np.diff(time) <= 0):
        raise ValueError(
            f"times must increase, but line {numbers[row + 1]} has {chosen[row + 1][0]} after {chosen[row][0]}"
        )
    if (columns[1].quantity == "strain") != (columns[2].quantity == "stress"):
        raise ValueError("the table must hold depth with force, or strain with stress")
    return Recording(time, depth, force, is_stress_strain=columns[1].quantity == "strain")


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is past the limit of {MAX_BYTES // 10**6} MB")
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"]).best()
    if decoded is None:
        raise ValueError("the file is not text; export it as a CSV of time, depth and force")
    return str(decoded)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?|\S+", line)
    try:
        cells = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if '"' in line
            else line.split(separator)
        )
    except csv.Error as error:
        raise ValueError(f"a line cannot be split into columns: {error}") from None
    return [cell.strip() for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str, int, list[_Column]]:
    """The header's line number, its separator, its width, and the columns of time, depth and force."""
    closest: dict[str, list[_Column]] = {}
    header = None
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        for separator in _SEPARATORS:
            titles = _cells(line.lstrip("#"), separator)
            found = _columns(titles)
            closest = max(closest, found, key=len)
            # A title above may name the columns too, so the last such line is the header.
            if len(found) == len(_ROLES):
                header = (number, separator, len(titles), found)
                break
        if header and re.match(r'[\s",;|]*[-+]?[.,]?\d', line):
            break
    if header is None:
        missing = " or ".join(role for role in _ROLES if role not in closest)
        raise ValueError(f"no header names a column of {missing}; it should read like: time (s),depth (um),force (nN)")
    for role, candidates in header[3].items():
        if len(candidates) > 1:
            raise ValueError(f"both {candidates[0].title!r} and {candidates[1].title!r} could be {role}; rename one")
    return *header[:3], [header[3][role][0] for role in _ROLES]


def _columns(titles: list[str]) -> dict[str, list[_Column]]:
    found: dict[str, list[_Column]] = {}
    for index, title in enumerate(titles):
        if match := _TITLE.fullmatch(title):
            role, quantity = _COLUMNS[re.sub(r"[\s_]", " ", match["name"].casefold())]
            found.setdefault(role, []).append(_Column(index, title, quantity, match["bracketed"] or match["suffix"]))
    return found


def _factor(column: _Column, unit_below: str) -> float:
    units = [unit for unit in (column.unit, unit_below) if unit and unit != "-"]
    if not units and column.quantity != "strain":
        raise ValueError(f"the column {column.title!r} has no unit; write it in brackets, as in 'force (nN)'")
    try:
        factors = {si_factor(unit, column.quantity) for unit in units or [""]}
    except ValueError as error:
        raise ValueError(f"in the column {column.title!r}, {error}") from None
    if len(factors) > 1:
        raise ValueError(f"the column {column.title!r} has another unit, {unit_below!r}, below its name")
    return factors.pop()
