"""Excel workbooks. Each sheet that holds a table is read as one."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl

from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Entry, Hints, Recording, check_size
from fitgym.lab.readers.tables import entries_in
from fitgym.lab.readers.tables.layout import NUMBER, cells_of

_LITERAL = re.compile(r'"[^"]*"|\\.')  # In a number format, where a percent sign scales nothing.


def read_workbook(path: Path, hints: Hints) -> Recording:
    sheets = sheets_of(path)
    entries = []
    notes = []
    for name, lines in sheets.items():
        try:
            tests = entries_in(lines, hints)
        except ValueError as error:
            if not holds_numbers(lines) and len(sheets) > 1:
                notes.append(f"the sheet {name!r} holds no table")
                continue
            tests = [Entry("", partial(_refuse, error))]
        entries += [Entry(f"{name} {test.name}".strip(), test.load) for test in tests]
    return Recording.of([Entry(name, partial(_with_notes, load, notes)) for name, load in entries])


def sheets_of(path: Path) -> dict[str, list[str]]:
    """Each sheet that is not empty, as lines of comma-separated text."""
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which hold no data.
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some programs state a size that is wrong, or huge.
            text = io.StringIO()
            writer = csv.writer(text)
            for row in sheet.iter_rows():
                writer.writerow(map(_as_shown, row))
                check_size(text.tell())
            if text.getvalue().strip(',"\r\n'):
                sheets[sheet.title] = text.getvalue().splitlines()
    return sheets


def _as_shown(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return " ".join(cell.value.split())
    if isinstance(cell.value, int | float) and "%" in _LITERAL.sub("", cell.number_format):
        return f"{100 * cell.value:.15e}%"
    return cell.value


def holds_numbers(lines: list[str]) -> bool:
    rows = (sum(bool(NUMBER.fullmatch(cell)) for cell in cells_of(line, ",")) for line in lines)
    return sum(numbers > 1 for numbers in rows) > 1


def _refuse(error: ValueError) -> Curve:
    raise error


def _with_notes(load: Callable[[], Curve], notes: list[str]) -> Curve:
    curve = load()
    return replace(curve, notes=(*curve.notes, *notes))
