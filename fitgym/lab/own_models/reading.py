"""A table of curves for a user's `Model`: in columns after x, or in rows below it."""

import re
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
            f"the table has no x: head its first column {model.x_name!r}, with a curve in each further one, "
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
    if labels < 0 or _numbers(top) != model.samples or _numbers(top[labels:]) != model.samples:
        return None
    values = _parsed(lines, range(labels, len(top)), separator)
    if len(values) < 2 or not model.has_x(values[0]):
        return None
    names = [" ".join(line.cells[:labels]).strip() or f"line {line.number}" for line in lines[1:]]
    return Curves(names, model.x, values[1:])


def _in_columns(above: list[_Line], lines: list[_Line], model: Model, separator: str) -> Curves | None:
    """If the first columns are the model's x, or the first is headed by the name that its function gives to x."""
    names_x = re.compile(rf"#?\s*{re.escape(model.x_name)}\s*([(\[/,_].*)?", re.IGNORECASE)
    if names_x.fullmatch(next(filter(None, lines[0].cells))):  # The curves are named by numbers.
        above = [*above, lines[0]]
        lines = lines[1:]
    while above and _LOOKS_NUMERIC.match(above[-1].cells[0]):  # Early rows in which every curve is missing.
        lines = [above.pop(), *lines]
    width = max((len(line.cells) for line in lines), default=0)
    values = _parsed(lines, range(width), separator)
    filled = np.flatnonzero(~np.isnan(values).all(axis=0))
    if filled.size < 2:
        return None
    headers = [line.cells[line.cells[0] == "#" :] for line in above[::-1]]
    headers = [cells + [""] * width for cells in headers if len(cells) > filled[1] and cells[filled[0]]]
    titles = next((cells for cells in headers if names_x.fullmatch(cells[filled[0]])), None)
    own = np.asarray(model.x).T if hasattr(model.x, "columns") else np.asarray(model.x)
    variables = len(own) if own.ndim == 2 else 1
    x = values[:, filled[:variables]].T.reshape(*own.shape[:-1], -1) if filled.size > variables else own[:0]
    if model.has_x(x.T if hasattr(model.x, "columns") else x):
        x = model.x
    elif titles is None or own.ndim != 1:
        return None
    elif np.isnan(x).any():
        raise ValueError(f"line {lines[np.isnan(x).argmax()].number} has no {model.x_name}")
    titles = titles or next(iter(headers), [""] * width)
    columns = filled[variables:]
    return Curves([titles[column] or f"column {column + 1}" for column in columns], x, values[:, columns].T.copy())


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
