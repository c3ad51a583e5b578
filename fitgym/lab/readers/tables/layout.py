"""Where a text's tables are, and how their lines split into cells."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fitgym.common.units import is_usual_unit
from fitgym.lab.readers.tables.columns import Column, choose, forms_among, lacking, named_columns, with_units

NUMBER = re.compile("[-+\N{MINUS SIGN}]?[.,]?\\d[\\d.,]*([eE][-+\N{MINUS SIGN}]?\\d+)?( ?%)?")
MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "none", "-"])
COMMENT = re.compile(r"\s*#(\s|$)")  # With the space, since a spreadsheet's #N/A is a missing value.
_HEADER_LINES = 500
_LONGEST_HEADER = 10_000  # Characters.
SEPARATORS = "\t;|, "  # A comma may be the decimal mark, so it comes after the others.
_BEGINS_WITH_A_NUMBER = re.compile('[\\s",;|]*[-+\N{MINUS SIGN}]?[.,]?\\d')
_NAMES_A_TIME = re.compile(r"time|(?<![a-z])t(?![a-z])", re.IGNORECASE)
_NEW_TEST = re.compile(r'"?test:"?[\s,;"]*([^\t,;"]*)', re.IGNORECASE)
_NEW_STEP = re.compile(r'"?(\[step\]|interval\b|result:|test:)', re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """One header, and the lines below it."""

    titles: list[str]
    columns: list[Column]
    separator: str
    first_line: int
    stop_line: int
    test: str | None = None
    """Its name, if a line above begins a new test."""
    is_a_step: bool = False
    """Whether a line above calls it a step or an interval."""


def cells_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]{0,40}[)\]])?|\S+", line)
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(f"a line cannot be split into columns: {error}") from None


def given_columns(columns: str, units: Sequence[str] = ()) -> list[Column]:
    """From the user's list of titles."""
    found = with_units(named_columns(cells_of(columns, ";" if ";" in columns else ",")), [], units)
    forms = forms_among(found)
    if not forms:
        raise ValueError(
            f"the columns {columns!r} name no {lacking(found)}; list them in order, with - for any to pass over, "
            "as in 'time (s),-,depth (um),force (nN)'"
        )
    for column in choose(found, forms[0]):
        _ = column.factor  # It refuses a wrong unit.
    return found


def table_with(lines: list[str], columns: str, units: Sequence[str]) -> Table:
    """The table whose header the user gave."""
    found = given_columns(columns, units)
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for separator in SEPARATORS:
            cells = cells_of(line[:_LONGEST_HEADER], separator)
            if all(column.index < len(cells) and NUMBER.fullmatch(cells[column.index]) for column in found):
                return Table([""] * len(cells), found, separator, number, len(lines))
    raise ValueError(f"no line holds numbers in all the columns {columns!r}")


def find_tables(lines: list[str], units: Sequence[str], ignored: Collection[str]) -> list[Table]:
    """Instruments repeat the header for each step, and for each test."""
    texts = [number for number, line in enumerate(lines) if not line[:1].isdigit() and _is_text(line)]
    tables: list[Table] = []
    notice = Table([], [], "", 0, 0)
    for number in texts:
        line = lines[number]
        if number >= _HEADER_LINES and not tables:
            break
        table = _header(lines, number, ignored) if _NAMES_A_TIME.search(line) else None
        if table is None and not _NEW_STEP.match(line):
            continue
        if tables and tables[-1].stop_line > number:
            tables[-1] = replace(tables[-1], stop_line=number)
        if named := _NEW_TEST.match(line):
            notice = replace(notice, test=named[1].strip())
        elif _NEW_STEP.match(line):
            notice = replace(notice, is_a_step=True)
        if table is not None:
            # A title above may name the columns too, so a header without numbers is none.
            if tables and not _holds_numbers(lines, tables[-1]):
                notice = tables.pop()
            tables.append(replace(_with_units(lines, table, units), test=notice.test, is_a_step=notice.is_a_step))
            notice = Table([], [], "", 0, 0)
    if not tables:
        raise ValueError(_why_no_header(lines[:_HEADER_LINES], ignored))
    return tables


def _is_text(line: str) -> bool:
    return not _BEGINS_WITH_A_NUMBER.match(line)


def _holds_numbers(lines: list[str], table: Table) -> bool:
    rows = (cells_of(lines[number], table.separator) for number in range(table.first_line, table.stop_line))
    return any(sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > 1 for cells in rows)


def _header(lines: list[str], number: int, ignored: Collection[str]) -> Table | None:
    line = lines[number][:_LONGEST_HEADER].lstrip("#")
    for separator in SEPARATORS:
        titles = _titles(line, separator)
        columns = named_columns(titles, ignored)
        if forms_among(columns):
            return Table(titles, columns, separator, number + 1, len(lines))
    return None


def _titles(line: str, separator: str) -> list[str]:
    """A title may hold the separator itself, as in `Time, s` or `Tip position (um)`."""
    if separator == " " and re.fullmatch(r"(\s*[^()\[\]]+[(\[][^()\[\]]*[)\]])+\s*", line):
        bracketed = [title.strip() for title in re.findall(r"[^()\[\]]+[(\[][^()\[\]]*[)\]]", line)]
        if len(named_columns(bracketed)) >= len(named_columns(cells_of(line, separator))):
            return bracketed
    titles: list[str] = []
    for cell in cells_of(line, separator):
        is_unit = separator == "," and titles and len(cell) > (cell in "-1") and is_usual_unit(cell)
        if is_unit and f", {cell}" in line and not named_columns([cell]):
            titles[-1] += f", {cell}"
        else:
            titles.append(cell)
    return titles


def _with_units(lines: list[str], table: Table, units: Sequence[str]) -> Table:
    """Takes a row of units, if the header has one below it."""
    below: list[str] = []
    first_line = table.first_line
    for number in range(table.first_line, min(table.first_line + _HEADER_LINES, len(lines))):
        cells = cells_of(lines[number].lstrip("#"), table.separator)
        if table.separator == " ":  # A counter in the first column has no unit.
            cells = [""] * (len(table.titles) - len(lines[number].lstrip("#").split())) + lines[number].lstrip(
                "#"
            ).split()
        own = [cells[column.index].strip("()[] ") for column in table.columns if column.index < len(cells)]
        if not any(cells) or (COMMENT.match(lines[number]) and not any(map(is_usual_unit, filter(None, own)))):
            continue
        is_words = not any(NUMBER.fullmatch(cell) for cell in own if cell != "1")
        if is_words and not (MISSING | {"1"}).issuperset(map(str.lower, own)):
            below = cells
            first_line = number + 1
        break
    return replace(table, columns=with_units(table.columns, below, units), first_line=first_line)


def _why_no_header(lines: list[str], ignored: Collection[str]) -> str:
    tried = [cells_of(line[:_LONGEST_HEADER].lstrip("#"), separator) for line in lines for separator in SEPARATORS]
    closest = max((named_columns(titles, ignored) for titles in tried), key=len, default=[])
    kinds = {column.kind for column in closest}
    if {"time", "strain", "force"} <= kinds or {"time", "depth", "stress"} <= kinds:
        return "the table must hold depth with force, or strain with stress"
    if any(re.search(r"frequency|storage modulus", title, re.IGNORECASE) for titles in tried for title in titles[1:]):
        return "the table seems to hold an oscillatory test; export a relaxation, creep or ramp test against time"
    advice = "" if "time" in kinds else "; an export with no time, as NT-MDT's usual one, cannot be fitted"
    return (
        f"no header names a column of {lacking(closest)}; add one, or give it with --columns, "
        f"as in 'time (s),depth (um),force (nN)'{advice}"
    )
