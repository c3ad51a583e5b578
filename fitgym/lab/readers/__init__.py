"""Instruments' files and tables, as raw curves. Each reader is imported when a file needs it."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

from fitgym.common.storage import PathLike
from fitgym.lab.readers.bruker import is_nanoscope, read_bruker
from fitgym.lab.readers.curves import MAX_BYTES, Calibration, Hints, Recording, check_size, reading
from fitgym.lab.readers.jpk_text import is_jpk_text, read_jpk_text
from fitgym.lab.readers.mach1 import is_mach1, read_mach1
from fitgym.lab.readers.optics11 import is_optics11, read_optics11
from fitgym.lab.readers.tables import entries_in

_JPK_MAPS = (".jpk-force-map", ".jpk-qi-data")
_JPK = (".jpk-force", ".jpk-qi-series", *_JPK_MAPS)
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".tra", ".gz")
_EXPORT_A_CURVE = (
    "export the curve as text with time, height and force, the retract below the approach, head the columns like "
    "'time (s),height (nm),force (nN)', and give --spring-constant"
)
_EXPORT_A_TEST = "export the test as text or .xlsx, with time, stress and strain, or time, force and displacement"
_SAVE_A_SHEET = "save it as .xlsx or CSV"
_UNREAD = {
    ".pfc": ("Bruker PeakForce", _EXPORT_A_CURVE),
    ".ardf": ("Asylum ARDF", "save the map's curves as .ibw files"),
    ".mdt": ("NT-MDT", _EXPORT_A_CURVE),
    ".nid": ("Nanosurf", _EXPORT_A_CURVE),
    ".nhf": ("Nanosurf", _EXPORT_A_CURVE),
    ".mi": ("Keysight", _EXPORT_A_CURVE),
    ".ps-ppt": ("Park PinPoint", _EXPORT_A_CURVE),
    ".h5-jpk": ("JPK HDF5", _EXPORT_A_CURVE),
    ".jpk-nt-force": ("JPK NanoTracker", _EXPORT_A_CURVE),
    ".hys": ("Hysitron", _EXPORT_A_TEST),
    ".tri": ("TA Instruments TRIOS", _EXPORT_A_TEST),
    ".rwd": ("HAAKE RheoWin", _EXPORT_A_TEST),
    ".rdf": ("Kinexus rSpace", _EXPORT_A_TEST),
    ".orx": ("Anton Paar Rheoplus", _EXPORT_A_TEST),
    ".rhprj": ("Anton Paar RheoCompass", _EXPORT_A_TEST),
    ".is_comp": ("Instron Bluehill", _EXPORT_A_TEST),
    ".is_tens": ("Instron Bluehill", _EXPORT_A_TEST),
    ".zs2": ("ZwickRoell testXpert", _EXPORT_A_TEST),
    ".mat": ("MATLAB", _EXPORT_A_TEST),
    ".xls": ("Excel 97", _SAVE_A_SHEET),
    ".ods": ("OpenDocument", _SAVE_A_SHEET),
    ".zip": ("zip", "unpack it first"),
}
_BRUKER = re.compile(r"\.(spm|\d{3})", re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile("[\x01-\x08\x0e-\x19]")


def is_measurement(path: Path) -> bool:
    """By its suffix. A format that is not read counts, so that it is refused by name."""
    return path.suffix.lower() in (*_JPK, ".ibw", ".xlsx", *_TEXT, *_UNREAD) or bool(_BRUKER.fullmatch(path.suffix))


def may_be_a_map(path: Path) -> bool:
    """Whether it may hold thousands of curves, and opens without reading them."""
    return path.suffix.lower() in _JPK_MAPS or bool(_BRUKER.fullmatch(path.suffix))


def read(
    path: PathLike,
    *,
    columns: str | None = None,
    units: str | Sequence[str] = (),
    spring_constant: float | None = None,
    sensitivity: float | None = None,
) -> Recording:
    """The raw curves of a JPK, Bruker, Asylum, Optics11 or Mach-1 file, or of a table, in SI units.

    Args:
        path: The file. A table may be text or .xlsx, from an indenter, a rheometer or a test frame.
        columns: A table's columns in order, with units, in place of its header: "time (s),stress (Pa),strain".
        units: For a table's columns that have none, such as "s,Pa". Each column takes the one of its quantity.
        spring_constant: Of the cantilever, in N/m, in place of the file's.
        sensitivity: Of the deflection, in m/V, in place of the file's.

    Returns:
        A sequence of `fitgym.Curve`, each of which is read when it is indexed.

    Raises:
        ValueError: With the cause, for a file that is damaged, of another format, or could be read in two ways.
    """
    return read_with(Path(path), Hints.of(columns, units, Calibration(spring_constant, sensitivity)))


def read_with(path: Path, hints: Hints) -> Recording:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with reading():
        recording = _open(path, hints)
    if not recording:
        raise ValueError("the file holds no curve")
    return recording


def _open(path: Path, hints: Hints) -> Recording:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        name, route = _UNREAD[suffix]
        raise ValueError(f"fitgym does not read {name} files; {route}")
    if suffix in _JPK:
        from fitgym.lab.readers.jpk import read_jpk

        return read_jpk(path, hints.for_an_instrument().calibration)
    if suffix == ".ibw":
        from fitgym.lab.readers.asylum import read_asylum

        return read_asylum(path, hints.for_an_instrument().calibration)
    if suffix == ".xlsx":
        from fitgym.lab.readers.spreadsheets import read_workbook

        return read_workbook(path, hints)
    if _BRUKER.fullmatch(suffix) and is_nanoscope(path):
        return read_bruker(path, hints.for_an_instrument().calibration)
    text = read_text(path)
    if is_jpk_text(text):
        return read_jpk_text(text, hints.for_an_instrument().calibration)
    if is_optics11(text):
        return read_optics11(text, hints.for_an_instrument())
    if is_mach1(text):
        return read_mach1(text, hints.for_an_instrument())
    return Recording.of(entries_in(text.splitlines(), hints))


def read_text(path: Path) -> str:
    """With plain line ends and spaces."""
    from bs4.dammit import UnicodeDammit

    check_size(path.stat().st_size)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    check_size(len(content))
    if not content:
        raise ValueError("the file is empty")
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    if _CONTROL_CHARACTERS.search(text[:1000]):
        raise ValueError(f"the file is not text, nor of a format that fitgym reads; {_EXPORT_A_CURVE}")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
