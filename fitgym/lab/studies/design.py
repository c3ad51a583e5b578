"""Which group and replicate each curve belongs to: by a table that says so, or by the folders that hold it."""

import csv
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fitgym.lab.readers import read_text

_TITLES = {
    "file": ("file", "files", "filename", "file name", "path"),
    "group": ("group", "condition", "treatment"),
    "replicate": ("replicate", "cell", "sample", "specimen"),
    "curve": ("curve", "sheet"),
}
_LARGEST_TABLE = 20_000_000  # Bytes.
_LARGEST_WORKBOOK = 300_000
_HEADER_LINES = 10
_GLIMPSE = 2000  # Bytes.
_NAMES_A_FILE = re.compile(rb"file|path", re.IGNORECASE)
_LINE_FOLDER = re.compile(r"Line\d+")


class Membership(NamedTuple):
    group: str
    replicate: str


NO_GROUP = Membership("", "")


class DesignRow(NamedTuple):
    path: Path
    """A file or a folder."""
    curve: str
    """The number or the name of one of the file's curves, or "" for all."""
    membership: Membership


def read_design(path: Path) -> list[DesignRow] | None:
    """None if the file is no table with columns for the file and the group. Its paths count from its own folder."""
    lines = _lines(path)
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for separator in ",;\t|":
            titles = [title.strip().lower() for title in next(csv.reader([line[:_GLIMPSE]], delimiter=separator), [])]
            places = {
                role: next((titles.index(name) for name in names if name in titles), None)
                for role, names in _TITLES.items()
            }
            if places["file"] is not None and places["group"] is not None and "format_version" not in titles:
                return _rows(path, list(csv.reader(lines[number + 1 :], delimiter=separator)), places)
    return None


def _lines(path: Path) -> list[str]:
    """None for a file that cannot be such a table, which is the usual case and must be quick."""
    try:
        if path.suffix.lower() == ".xlsx" and path.stat().st_size < _LARGEST_WORKBOOK:
            from fitgym.lab.readers.spreadsheets import sheets_of

            return next(iter(sheets_of(path).values()))
        if path.suffix.lower() in (".csv", ".tsv", ".txt") and path.stat().st_size < _LARGEST_TABLE:
            with path.open("rb") as file:
                if _NAMES_A_FILE.search(file.read(_GLIMPSE).replace(b"\0", b"")):
                    return read_text(path).splitlines()
    except Exception:  # As a measurement, it gets a row with the cause.
        pass
    return []


def _rows(table: Path, rows: list[list[str]], places: dict[str, int | None]) -> list[DesignRow]:
    found: dict[tuple[Path, str], Membership] = {}
    spellings: dict[str, str] = {}
    for cells in rows:
        row = {
            role: cells[place].strip() if place is not None and place < len(cells) else ""
            for role, place in places.items()
        }
        if not any(row.values()) or row["file"].startswith("# "):
            continue
        if not row["file"] or not row["group"]:
            raise ValueError(f"{table} has a row that lacks its file or its group: {', '.join(cells)[:100]}")
        group = spellings.setdefault(row["group"].casefold(), row["group"])
        replicate = spellings.setdefault(f"{group}/{row['replicate'].casefold()}", row["replicate"])
        for path in _paths(table, row["file"].replace("\\", "/")):
            membership = Membership(group, replicate or " ".join(filter(None, [_short(path, table), row["curve"]])))
            if found.setdefault((path, row["curve"]), membership) != membership:
                raise ValueError(f"{table} puts {path} in two groups or replicates")
    if not found:
        raise ValueError(f"{table} names no files")
    return [DesignRow(path, curve, membership) for (path, curve), membership in found.items()]


def _short(path: Path, table: Path) -> str:
    return Path(os.path.relpath(path, table.parent)).as_posix()


def _paths(table: Path, name: str) -> list[Path]:
    """A name may be a pattern, or leave out the folders or the suffix."""
    if (table.parent / name).exists():
        return [table.parent / name]
    for pattern in (name, f"**/{name}", f"**/{glob.escape(name)}.*"):
        matches = sorted(glob.glob(pattern, root_dir=table.parent, recursive=True))  # noqa: PTH207 - it takes absolute ones.
        paths = [table.parent / match for match in matches if table.parent / match != table]
        if len(paths) > 1 and not glob.has_magic(name):
            raise ValueError(f"{table} names {name}, which could be {paths[0]} or {paths[1]}; add its folder")
        if paths:
            return paths
    return [table.parent / name]


class Design:
    """`rows` are a table's. Without any, the folders below `roots`, the inputs that the user gave, decide."""

    def __init__(self, rows: Sequence[DesignRow], roots: Sequence[Path]) -> None:
        self._listed = {(_absolute(row.path), row.curve): row.membership for row in rows}
        folders = [_absolute(root) if root.is_dir() else _absolute(root).parent for root in roots]
        self._root = Path(os.path.commonpath(folders))
        self.order = list(dict.fromkeys(row.membership.group for row in rows))
        """Of the table's groups."""

    def membership(self, file: str, curve: int, name: str, scan: str | None) -> Membership:
        """`scan` tells apart the maps in one folder, if the file is a pixel of one."""
        path = _absolute(Path(file))
        if self._listed:
            keys = [(path, name), (path, str(curve)), *((each, "") for each in (path, *path.parents))]
            return next((self._listed[key] for key in keys if key in self._listed), NO_GROUP)
        folders = [part for part in path.parent.relative_to(self._root).parts if not _LINE_FOLDER.fullmatch(part)]
        if not folders:
            return NO_GROUP
        if len(folders) > 1:
            return Membership(folders[0], folders[1])
        return Membership(folders[0], path.name if scan is None else f"scan {scan}".strip())


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link counts where it lies, and not where it points.
