"""Instruments' files and tables, as raw curves. Each reader is imported when a file needs it."""

import gzip
import re
from pathlib import Path

import charset_normalizer

from fitgym.common.storage import PathLike
from fitgym.lab.readers.curves import MAX_BYTES, Calibration, Recording, check_size, reading
from fitgym.lab.readers.jpk_text import is_jpk_text, read_jpk_text
from fitgym.lab.readers.optics11 import is_optics11, read_optics11
from fitgym.lab.readers.tables import EXPORT_ROUTE, parse_table

MAP_SUFFIXES = (".jpk-force-map", ".jpk-qi-data")
_JPK = (".jpk-force", ".jpk-qi-series", *MAP_SUFFIXES)
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".gz")
_UNREAD = {
    ".spm": "Bruker NanoScope",
    ".pfc": "Bruker PeakForce",
    ".ardf": "Asylum ARDF",
    ".mdt": "NT-MDT",
    ".nid": "Nanosurf",
    ".nhf": "Nanosurf",
    ".h5-jpk": "JPK HDF5",
    ".jpk-nt-force": "JPK NanoTracker",
    ".xls": "Excel 97",
    ".ods": "OpenDocument",
}
_OWN_COLUMNS = "an instrument's file names its own columns, so it takes none"
SUFFIXES = (*_JPK, ".ibw", ".xlsx", *_TEXT, *_UNREAD)
"""What counts as a measurement in a folder. A format that is not read counts, so that it is not passed over."""


def read(
    path: PathLike,
    *,
    columns: str | None = None,
    spring_constant: float | None = None,
    sensitivity: float | None = None,
) -> Recording:
    """The raw curves of a JPK, Asylum or Optics11 file, or of a CSV, TSV or xlsx table, in SI units.

    Args:
        columns: A table's columns in order, with units, in place of its header: "time (s),stress (Pa),strain".
        spring_constant: In N/m, in place of the file's.
        sensitivity: In m/V, in place of the file's.

    Raises:
        ValueError: With the cause, for a file that is damaged, of another format, or could be read in two ways.
    """
    path, calibration = Path(path), Calibration(spring_constant, sensitivity)
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with reading():
        recording = _open(path, columns, calibration)
    if not recording:
        raise ValueError("the file holds no curve")
    return recording


def _open(path: Path, columns: str | None, calibration: Calibration) -> Recording:
    suffix = ".spm" if re.fullmatch(r"\.\d{3}", path.suffix) else path.suffix.lower()
    if suffix in _UNREAD:
        route = "save it as .xlsx or CSV" if suffix in (".xls", ".ods") else EXPORT_ROUTE
        raise ValueError(f"fitgym does not read {_UNREAD[suffix]} files; {route}")
    if columns is not None and suffix in (*_JPK, ".ibw"):
        raise ValueError(_OWN_COLUMNS)
    if suffix in _JPK:
        from fitgym.lab.readers.jpk import read_jpk

        return read_jpk(path, calibration)
    if suffix == ".ibw":
        from fitgym.lab.readers.asylum import read_asylum

        return read_asylum(path, calibration)
    if suffix == ".xlsx":
        from fitgym.lab.readers.spreadsheets import read_workbook

        return read_workbook(path, columns, calibration)
    text = _text(path)
    if columns is not None and (is_jpk_text(text) or is_optics11(text)):
        raise ValueError(_OWN_COLUMNS)
    if is_jpk_text(text):
        return read_jpk_text(text, calibration)
    if is_optics11(text):
        return read_optics11(text, calibration)
    return Recording(1, lambda _: parse_table(text.splitlines(), columns, calibration))


def _text(path: Path) -> str:
    check_size(path.stat().st_size)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    check_size(len(content))
    decoded = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"]).best()
    if decoded is None:
        raise ValueError(f"the file is not text, nor of a format that fitgym reads; {EXPORT_ROUTE}")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
