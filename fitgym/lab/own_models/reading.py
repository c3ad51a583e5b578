"""A table of curves for a user's `Model`: in columns after x, or in rows below it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.estimation.functions.model import Model
from fitgym.lab.readers import read_text
from fitgym.lab.readers.curves import reading
from fitgym.lab.readers.tables.layout import COMMENT, MISSING, NUMBER, SEPARATORS, cells_of
from fitgym.lab.readers.tables.numerals import parse_numbers

_GLIMPSE = 200  # Lines at the end, from which the separator is told.
_LOOKS_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")


class Curves(NamedTuple):
    names: list[str]
    x: Any
    """The model's own, unless the table has another."""
    values: Floats
    """(curves, samples), with NaN for an empty cell."""


class _Line(NamedTuple):
    number: int
    cells: list[str]


def read_curves(path: Path, model: Model) -> list[Curves]:
    """One for a text file, or one for each of a workbook's sheets that holds numbers."""
    with reading():
        if path.suffix.lower() != ".xlsx":
            return [_curves_in(read_text(path).splitlines(), model)]
        from fitgym.lab.readers.spreadsheets import holds_numbers, sheets_of

        sheets = {name: _curves_in(lines, model) for name, lines in sheets_of(path).items() if holds_numbers(lines)}
    if not sheets:
        raise ValueError("no sheet holds a table of numbers")
    if len(sheets) == 1:
        return list(sheets.values())
    return [each._replace(names=[f"{sheet} {name}" for name in each.names]) for sheet, each in sheets.items()]


def _curves_in(texts: list[str], model: Model) -> Curves:
    separator = max(SEPARATORS, key=lambda each: sum(_numbers(cells_of(text, each)) for text in texts[-_GLIMPSE:]))
    split = (_Line(number, cells_of(text, separator)) for number, text in enumerate(texts, 1))
    lines = [line for line in split if any(line.cells)]
    rows = [line for line in lines if not COMMENT.match(texts[line.number - 1])]
    first = next((place for place, line in enumerate(rows) if _numbers(line.cells) > 1), None)
    if first is None:
        raise ValueError("no line holds two numbers or more")
    width = max(len(line.cells) for line in rows[first:])
    if separator == " " and any(len(line.cells) < width for line in rows[first:]):
        raise ValueError("some lines lack a value, and between spaces nothing says which; write NaN in its place")
    above = [line for line in lines if line.number < rows[first].number]
    found = _in_rows(rows[first:], model, separator) or _in_columns(above, rows[first:], model, separator)
    if found is None:
        raise ValueError(
            f"the table has no x: head a column {model.x_name!r}, with a curve in each other one, "
            "or give the model's own x as the first column or the first row"
        )
    return found


def _numbers(cells: list[str]) -> int:
    """How many cells are numbers, if more than one is."""
    count = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
    return count if count > 1 else 0


def _in_rows(lines: list[_Line], model: Model, separator: str) -> Curves | None:
    """If the top row ends in the model's x. Any cells before that name the curves."""
    top = lines[0].cells[: max(place for place, cell in enumerate(lines[0].cells) if cell) + 1]
    labels = len(top) - model.samples
    if labels >= 0 and _numbers(top) == _numbers(top[labels:]) == model.samples:
        values = _parsed(lines, range(labels, len(top)), separator)
        if len(values) > 1 and model.has_x(values[0]):
            names = [" ".join(line.cells[:labels]).strip() or f"line {line.number}" for line in lines[1:]]
            return Curves(names, model.x, values[1:])
    if all(line.cells[0] and not _LOOKS_NUMERIC.match(line.cells[0]) for line in lines):
        raise ValueError(
            f"each row has a name, so line {lines[0].number} must hold the model's {model.samples} values of "
            f"{model.x_name}, and it does not"
        )
    return None


def _in_columns(above: list[_Line], lines: list[_Line], model: Model, separator: str) -> Curves | None:
    """If a column is headed by the name that the function gives to x, or the first columns are the model's x."""
    is_x = re.compile(rf"#?\s*{re.escape(model.x_name)}\s*([(\[/,].*)?", re.IGNORECASE).fullmatch
    if any(map(is_x, lines[0].cells)):  # The curves are named by numbers.
        above = [*above, lines[0]]
        lines = lines[1:]
    while above and _LOOKS_NUMERIC.match(above[-1].cells[0]):  # Early rows in which every curve is missing.
        lines = [above.pop(), *lines]
    width = max((len(line.cells) for line in lines), default=0)
    values = _parsed(lines, range(width), separator)
    titles = _titles(above, is_x, width)
    columns = [column for column in range(width) if titles[column] or not np.isnan(values[:, column]).all()]
    named = next((column for column in columns if is_x(titles[column])), None)
    columns.sort(key=lambda column: column != named)

    is_frame = hasattr(model.x, "columns")
    shape = np.shape(model.x)[::-1] if is_frame else np.shape(model.x)
    variables = shape[0] if len(shape) == 2 else 1
    if len(columns) <= variables:
        return None
    x = values[:, columns[:variables]].T.reshape(*shape[:-1], -1)
    if model.has_x(x.T if is_frame else x):
        x = model.x
    elif named is None or len(shape) != 1:
        return None
    elif np.isnan(x).any():
        raise ValueError(f"line {lines[np.isnan(x).argmax()].number} has no {model.x_name}")
    names = [titles[column] or f"column {column + 1}" for column in columns[variables:]]
    return Curves(names, x, values[:, columns[variables:]].T.copy())


def _titles(above: list[_Line], is_x: Callable[[str], object], width: int) -> list[str]:
    """From the nearest line above the numbers that names x, or else the nearest with several words."""
    headers = [line.cells[1:] if line.cells[0] == "#" else line.cells for line in reversed(above)]
    headers = [cells for cells in headers if sum(map(bool, cells)) > 1]
    headers.sort(key=lambda cells: not any(map(is_x, cells)))
    return [*next(iter(headers), []), *[""] * width][:width]


def _parsed(lines: list[_Line], columns: range, separator: str) -> Floats:
    cells = [[line.cells[column] if column < len(line.cells) else "" for column in columns] for line in lines]
    for line in lines:
        if any(line.cells[columns.stop :]):
            raise ValueError(f"line {line.number} has more values than the top row")
        if any(cell.endswith("%") for cell in line.cells[columns.start :]):
            raise ValueError(f"line {line.number} holds a percentage; write it as a plain number")
    missing = np.array([[cell.lower() in MISSING for cell in row] for row in cells], bool).reshape(-1, len(columns))
    cells = [["0" if cell.lower() in MISSING else cell for cell in row] for row in cells]
    names = [f"column {column + 1}" for column in columns]
    numbers = parse_numbers(cells, [line.number for line in lines], names, separator == ",")
    return np.where(missing, np.nan, numbers)
