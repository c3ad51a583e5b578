"""The numbers in a table's chosen columns."""

import re
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.lab.readers.tables.columns import Column
from fitgym.lab.readers.tables.layout import COMMENT, MISSING, NUMBER, Table, cells_of
from fitgym.lab.readers.tables.numerals import parse_numbers

_GLIMPSE = 40  # Lines that are read cell by cell, to see how numbers are written.
_CHUNK = 20_000  # Lines. One odd cell makes only its own chunk slow.
_SUMMARY = re.compile(r"(total|sum|mean|average|median|min|max|s\.?d\.?|std|stdev)\w*:?", re.IGNORECASE)


class Values(NamedTuple):
    numbers: Floats
    """(rows, columns), in SI units."""
    lines: Ints
    """Each row's line, from 1."""
    left_out: int
    """Rows with a missing value."""


class _Cells(NamedTuple):
    rows: list[list[str]]
    lines: list[int]
    left_out: int


def read_values(lines: list[str], table: Table, columns: list[Column]) -> Values:
    factors = np.array([column.factor for column in columns])
    stop = _before_the_footer(lines, table, columns)
    top = range(table.first_line, min(table.first_line + _GLIMPSE, stop))
    parts = _in_chunks(lines, table, columns, top, stop) if top.stop < stop else None
    if parts is None:
        parts = [_parsed(_cells(lines, table, columns, range(table.first_line, stop)), table, columns)]
    numbers = np.concatenate([part.numbers for part in parts])
    left_out = sum(part.left_out for part in parts)
    if len(numbers) <= left_out:
        raise ValueError("half of the table's rows or more lack a value" if left_out else "the table has no rows")
    return Values(numbers * factors, np.concatenate([part.lines for part in parts]), left_out)


def _before_the_footer(lines: list[str], table: Table, columns: list[Column]) -> int:
    """Words after the last row, such as a mean or the next table's title, are no data."""
    for stop in range(table.stop_line, table.first_line, -1):
        cells = cells_of(lines[stop - 1], table.separator)
        is_full = len(cells) > max(column.index for column in columns) or table.stop_line == len(lines)
        is_summary = _SUMMARY.fullmatch(cells[0]) if cells else False
        if is_full and not is_summary and columns[0].index < len(cells) and NUMBER.match(cells[columns[0].index]):
            return stop
    return table.stop_line


def _cells(lines: list[str], table: Table, columns: list[Column], span: range) -> _Cells:
    rows = []
    numbers = []
    left_out = 0
    width = len(table.titles)
    for number in span:
        cells = [] if COMMENT.match(lines[number]) else cells_of(lines[number], table.separator)
        if any(cells[width:]):
            raise ValueError(f"line {number + 1} has {len(cells)} values, but the header has {width} columns")
        if not any(cells):
            continue
        row = [cells[column.index] if column.index < len(cells) else "" for column in columns]
        # Between spaces, nothing says which value is the missing one.
        if not MISSING.isdisjoint(map(str.lower, row)) or (table.separator == " " and len(cells) < width):
            left_out += 1
        else:
            rows.append(row)
            numbers.append(number + 1)
    if table.separator == " " and left_out > len(rows) and len(cells_of(lines[span[-1]], " ")) < width:
        raise ValueError(f"the rows have fewer values than the header's {width} words; give the columns with --columns")
    return _Cells(rows, numbers, left_out)


def _parsed(cells: _Cells, table: Table, columns: list[Column], context: _Cells | None = None) -> Values:
    """Rows of the `context` help to tell the decimal mark, and are not returned."""
    context = context or _Cells([], [], 0)
    names = [column.kind for column in columns]
    numbers = parse_numbers(context.rows + cells.rows, context.lines + cells.lines, names, table.separator == ",")
    numbers = numbers[len(context.rows) :]
    for index, column in enumerate(columns):
        in_percent = np.array([row[index].endswith("%") for row in cells.rows], dtype=bool)
        if in_percent.any():
            if column.kind != "strain":
                raise ValueError(f"the column {column.title!r} holds percentages, but only a strain can")
            numbers[in_percent, index] *= 0.01 / column.factor
    return Values(numbers, np.array(cells.lines, dtype=np.int64), cells.left_out)


def _in_chunks(lines: list[str], table: Table, columns: list[Column], top: range, stop: int) -> list[Values] | None:
    """By NumPy, which is ten times as fast. None if the top of the table does not show how numbers are written."""
    try:
        context = _cells(lines, table, columns, top)
        first = _parsed(context, table, columns)
    except ValueError:
        return None
    text = "".join(map("".join, context.rows))
    if "." in text and "," in text:
        return None
    decimal_comma = "," in text
    if not decimal_comma and "." not in text and table.separator != ",":
        later = "".join(lines[top.stop : stop])
        if "." in later or "," in later:
            return None
    parts = [first]
    for start in range(top.stop, stop, _CHUNK):
        span = range(start, min(start + _CHUNK, stop))
        numbers = _bare_numbers(lines[span.start : span.stop], table, columns, decimal_comma)
        if numbers is None:
            parts.append(_parsed(_cells(lines, table, columns, span), table, columns, context))
        else:
            parts.append(Values(numbers, np.arange(span.start, span.stop) + 1, 0))
    return parts


def _bare_numbers(body: list[str], table: Table, columns: list[Column], decimal_comma: bool) -> Floats | None:
    """None unless every line is a whole row of plain numbers."""
    text = "\n".join(body)
    spaced = table.separator == " "
    width = len(table.titles)
    if not text.strip() or (decimal_comma and ("." in text or table.separator == ",")):
        return None
    if not spaced and text.count(table.separator) != len(body) * (width - 1):
        return None
    if decimal_comma:
        body = text.replace(",", ".").split("\n")
    indices = [column.index for column in columns]
    try:
        if spaced:
            whole = np.loadtxt(body, comments=None, ndmin=2)
            numbers = whole[:, indices] if whole.shape[1] == width else whole[:0]
        else:
            numbers = np.loadtxt(
                body, delimiter=table.separator, comments=None, usecols=indices, quotechar='"', ndmin=2
            )
    except ValueError:
        return None
    return numbers if len(numbers) == len(body) and np.isfinite(numbers).all() else None
