"""A table of time, position and force, with units in its header or given by the user."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.units import quantity_of, si_factor
from fitgym.estimation.raw.curve import Curve, Measure
from fitgym.lab.readers.curves import Calibration
from fitgym.lab.readers.numerals import parse_numbers

EXPORT_ROUTE = (
    "export the curve as text with time, height and force, the retract below the approach, head the columns like "
    "'time (s),height (nm),force (nN)', and give --spring-constant"
)
_HEADER_LINES = 500
_GLIMPSE = 200  # Lines.
_SEPARATORS = ",;\t| "
_COMMENT = re.compile(r"\s*#(\s|$)")  # With the space, since a spreadsheet's #N/A is a missing value.
_MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "none", "-"])
_NUMBER = re.compile("[-+\N{MINUS SIGN}]?[.,]?\\d[\\d.,]*([eE][-+]?\\d+)?")
# For each role, what a column may hold, best first, with the quantities of its unit and the names that it goes by.
_ROLES: dict[str, dict[str, tuple[tuple[str, ...], list[str]]]] = {
    "time": {"time": (("time",), ["time", "t", "elapsed time", "series time"])},
    "depth": {
        "depth": (("length",), ["depth", "h", "indentation", "indentation depth", "penetration", "displacement"]),
        "strain": (("strain",), ["strain"]),
        "tip": (("length",), ["tip position", "position", "separation", "tip-sample separation"]),
        "height": (("length",), ["height", "measured height", "height sensor", "piezo", "z", "z sensor"]),
    },
    "force": {
        "force": (("force",), ["force", "f", "load"]),
        "stress": (("stress",), ["stress"]),
        "deflection": (("force", "length", "voltage"), ["deflection", "vertical deflection", "cantilever"]),
    },
}
_KINDS = {name: kind for kinds in _ROLES.values() for kind, (_, names) in kinds.items() for name in names}
_MEASURES: dict[str, Measure] = {"depth": "depth", "strain": "strain", "tip": "tip", "height": "height"}
_NAMES = "|".join(sorted(_KINDS, key=len, reverse=True)).replace(" ", r"[\s_]")
_TITLE = re.compile(
    rf"(?P<name>{_NAMES})(?:\s*[(\[](?P<bracketed>[^)\]]*)[)\]]|(?:\s*[_/,]\s*|\s+in\s+)(?P<suffix>[^\s_]+))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Column:
    index: int
    title: str
    kind: str
    unit: str | None


@dataclass(frozen=True)
class _Layout:
    first_line: int
    separator: str
    width: int
    columns: list[_Column]
    """One for each role."""


def holds_table(lines: list[str], columns: str | None) -> bool:
    try:
        _layout(lines, columns, ())
    except ValueError:
        return False
    return True


def check_columns(columns: str) -> None:
    _given_columns(columns)


def parse_table(
    lines: list[str],
    columns: str | None,
    calibration: Calibration,
    stated: Calibration | None = None,
    ignored: Collection[str] = (),
) -> Curve:
    """`columns` stands for the header, if given. `stated` is the file's own calibration."""
    layout = _layout(lines, columns, ignored)
    numbers, rows = _rows(lines[: layout.first_line + _GLIMPSE], layout)
    below = [""] * len(_ROLES)
    if rows and not re.search(r"\d", "".join(rows[0])) and not _MISSING.issuperset(map(str.lower, rows[0])):
        below, layout = [cell.strip("()[]") for cell in rows[0]], replace(layout, first_line=numbers[0])  # Units.
    quantities, factors = zip(*map(_scale, _ROLES, layout.columns, below), strict=True)
    values, notes = _plain_values(lines, layout) or _values(lines, layout)
    time, position, force = (values * factors).T.copy()
    if (quantities[1] == "strain") != (quantities[2] == "stress"):
        raise ValueError("the table must hold depth with force, or strain with stress")
    measure = _MEASURES[layout.columns[1].kind]
    if quantities[2] == "stress":
        if calibration != Calibration():
            raise ValueError("a table of strain and stress takes no spring constant or sensitivity")
        return Curve(time, position, force, measure, notes=notes)
    force, spring = calibration.force(force, quantities[2], stated or Calibration())
    if calibration.spring_constant is not None and measure == "depth":
        # A "displacement" is the sample's on a test frame, and the piezo's where there is a cantilever.
        if layout.columns[1].title.lower().startswith("displacement"):
            measure = "height"
        elif quantities[2] == "force":
            raise ValueError(
                f"the spring constant would change nothing, since {layout.columns[1].title!r} is a depth already; "
                "leave it out, or name that column height if the cantilever's deflection is still in it"
            )
    return Curve(time, position, force, measure, spring, notes=notes)


def _values(lines: list[str], layout: _Layout) -> tuple[Floats, tuple[str, ...]]:
    """The numbers (rows, roles), and a note of any rows that were left out."""
    numbers, rows = _rows(lines, layout)
    whole = [index for index, row in enumerate(rows) if _MISSING.isdisjoint(map(str.lower, row))]
    if len(whole) <= len(rows) / 2:
        raise ValueError("half of the table's rows or more lack a value" if rows else "the table has no rows")
    notes = (f"rows with a missing value were left out: {len(rows) - len(whole)}",) * (len(whole) < len(rows))
    numbers, rows = [numbers[index] for index in whole], [rows[index] for index in whole]
    values = parse_numbers(rows, numbers, list(_ROLES), layout.separator == ",")
    for row in np.flatnonzero(np.diff(values[:, 0]) <= 0):
        raise ValueError(
            f"times must increase, but line {numbers[row + 1]} has {rows[row + 1][0]} after {rows[row][0]}"
        )
    return values, notes


def _plain_values(lines: list[str], layout: _Layout) -> tuple[Floats, tuple[str, ...]] | None:
    """The same from NumPy, ten times as fast, for a long table of bare numbers whose top reads alike both ways."""
    body = lines[layout.first_line :]
    if len(body) <= _GLIMPSE:
        return None
    if layout.separator != "," and not any("." in line for line in body):
        body = [line.replace(",", ".") for line in body]
    try:
        top = _values(lines[: layout.first_line + _GLIMPSE], layout)[0]
        table = np.loadtxt(body, delimiter=layout.separator.strip(" ") or None, comments=None, ndmin=2)
        values = table[:, [column.index for column in layout.columns]]
    except (ValueError, IndexError):
        return None
    sound = table.shape[1] <= layout.width and np.isfinite(values).all() and (np.diff(values[:, 0]) > 0).all()
    return (values, ()) if sound and np.array_equal(values[: len(top)], top) else None


def _rows(lines: list[str], layout: _Layout) -> tuple[list[int], list[list[str]]]:
    """The numbers of the lines that hold anything, and their cells for each role."""
    numbers, rows = [], []
    for number, line in enumerate(lines[layout.first_line :], layout.first_line + 1):
        cells = [] if _COMMENT.match(line) else _cells(line, layout.separator)
        if any(cells[layout.width :]):
            raise ValueError(f"line {number} has {len(cells)} values, but the header has {layout.width} columns")
        if any(cells):
            numbers.append(number)
            rows.append([cells[column.index] if column.index < len(cells) else "" for column in layout.columns])
    return numbers, rows


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]{0,40}[)\]])?|\S+", line)
    try:
        cells = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if '"' in line
            else line.split(separator)
        )
    except csv.Error as error:
        raise ValueError(f"a line cannot be split into columns: {error}") from None
    return [cell.strip() for cell in cells]


def _layout(lines: list[str], columns: str | None, ignored: Collection[str]) -> _Layout:
    top = [line[:10_000] for line in lines[:_HEADER_LINES]]
    if columns is None:
        return _find_header(top, ignored)
    chosen = _given_columns(columns)
    for number, line in enumerate(top):
        for separator in ";\t|, ":  # A comma may be the decimal mark, so it comes after the others.
            cells = _cells(line, separator)
            if all(column.index < len(cells) and _NUMBER.fullmatch(cells[column.index]) for column in chosen):
                return _Layout(number, separator, len(cells), chosen)
    raise ValueError(f"no line holds numbers in all the columns {columns!r}")


def _given_columns(columns: str) -> list[_Column]:
    found = _columns(_cells(columns, ";" if ";" in columns else ","), ())
    if len(found) < len(_ROLES):
        raise ValueError(
            f"the columns {columns!r} name no {_lacking(found)}; list them in order, with - for any to pass over, "
            "as in 'time (s),-,depth (um),force (nN)'"
        )
    chosen = _one_for_each_role(found)
    for role, column in zip(_ROLES, chosen, strict=True):
        _scale(role, column, "")
    return chosen


def _find_header(lines: list[str], ignored: Collection[str]) -> _Layout:
    closest: dict[str, list[_Column]] = {}
    header = None
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            titles = _cells(line.lstrip("#"), separator)
            found = _columns(titles, ignored)
            closest = max(closest, found, key=len)
            # A title above may name the columns too, so the last such line is the header.
            if len(found) == len(_ROLES):
                header = (number, separator, len(titles), found)
                break
        if header and re.match(r'[\s",;|]*[-+]?[.,]?\d', line):
            break
    if header is None:
        advice = "; an export with no time, as NT-MDT's usual one, cannot be fitted" * ("time" not in closest)
        raise ValueError(
            f"no header names a column of {_lacking(closest)}; add one, or give it with --columns, "
            f"as in 'time (s),depth (um),force (nN)'{advice}"
        )
    return _Layout(*header[:3], _one_for_each_role(header[3]))


def _lacking(found: Collection[str]) -> str:
    return " or ".join(role for role in _ROLES if role not in found)


def _one_for_each_role(found: dict[str, list[_Column]]) -> list[_Column]:
    for role, candidates in found.items():
        if len(candidates) > 1:
            raise ValueError(f"both {candidates[0].title!r} and {candidates[1].title!r} could be {role}; rename one")
    return [found[role][0] for role in _ROLES]


def _columns(titles: list[str], ignored: Collection[str]) -> dict[str, list[_Column]]:
    """For each role, the columns of the best kind that there is."""
    by_kind: dict[str, list[_Column]] = {}
    for index, title in enumerate(titles):
        if (match := _TITLE.fullmatch(title)) and (kind := _KINDS.get(re.sub(r"[\s_]", " ", match["name"].lower()))):
            by_kind.setdefault(kind, []).append(_Column(index, title, kind, match["bracketed"] or match["suffix"]))
    found = {}
    for role, kinds in _ROLES.items():
        if present := [by_kind[kind] for kind in kinds if kind in by_kind and kind not in ignored]:
            # Depth and strain, or force and stress, are two tests, and no better and worse form of one.
            found[role] = [c for each in present for c in each if c.kind in (present[0][0].kind, "strain", "stress")]
    return found


def _scale(role: str, column: _Column, unit_below: str) -> tuple[str, float]:
    """What a column measures, and the factor to SI."""
    units = [unit for unit in (column.unit, unit_below) if unit and unit != "-"]
    if not units and column.kind != "strain":
        raise ValueError(f"the column {column.title!r} has no unit; write it in brackets, as in 'force (nN)'")
    try:
        quantity = quantity_of(units[0] if units else "", _ROLES[role][column.kind][0])
        factors = {si_factor(unit, quantity) for unit in units or [""]}
    except ValueError as error:
        raise ValueError(f"in the column {column.title!r}, {error}") from None
    if len(factors) > 1:
        raise ValueError(f"the column {column.title!r} has another unit, {unit_below!r}, below its name")
    return quantity, factors.pop()
