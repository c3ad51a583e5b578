"""The curves of a file, fitted. A curve or a file that cannot be gets a `failed` row, and the rest go on."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from fitgym.common.arrays import check_between, check_choice
from fitgym.common.threads import one_blas_thread
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.raw.analysis import Analysis, analyse
from fitgym.lab.raw.preparation import prepare
from fitgym.lab.readers import MAP_SUFFIXES, SUFFIXES, read
from fitgym.lab.readers.curves import Calibration, Curve, Grid, Recording
from fitgym.lab.readers.tables import check_columns
from fitgym.lab.results import FORMAT_VERSION, METHODS, RESULTS, UNFINISHED, Row

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """In SI units."""

    probe: ProbeChoice = field(default_factory=ProbeChoice)
    method: str = "bayes"
    reference_time: float | None = None
    columns: str | None = None
    start: float | None = None
    end: float | None = None
    calibration: Calibration = field(default_factory=Calibration)
    zener: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.reference_time is not None:
            check_between("the reference time (s)", self.reference_time, 0)
        if self.start is not None and self.end is not None and self.end <= self.start:
            raise ValueError("--end must come after --start")
        if self.columns is not None:
            check_columns(self.columns)


@dataclass(frozen=True)
class Outcome:
    row: Row
    share: float = 1.0
    """Of its file's curves."""
    map: Path | None = None
    """The file or folder whose image the curve belongs to."""
    grid: Grid | None = None


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Files as they are given, and the measurements in folders and below them."""
    files = []
    for path in paths:
        if path.is_dir():
            found = sorted(
                file for file in path.rglob("*") if _is_measurement(file.relative_to(path)) and file.is_file()
            )
            if not found:
                raise ValueError(f"{path} holds no .csv file, nor any other that fitgym reads")
            files += found
        elif not path.exists():
            raise ValueError(f"there is no file or folder {path}")
        else:
            files.append(path)
    return files


def _is_measurement(name: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)
    numbered = bool(re.fullmatch(r"\.\d{3}", name.suffix))  # Bruker's older files.
    return (name.suffix.lower() in SUFFIXES or numbered) and not hidden and name.name not in (RESULTS, UNFINISHED)


def fit_part(file: Path, first: int, stop: int | None, settings: Settings, t_ref: float | None) -> list[Outcome]:
    """The curves `first` to `stop` of a file. Those of a map take `t_ref`, or else that of the first that is fitted."""
    label: Row = {"file": str(file), "curve": first, "format_version": FORMAT_VERSION}
    try:
        recording = open_recording(file, settings)
    except (ValueError, OSError) as error:
        return [Outcome(label | _failure(error))]
    outcomes = []
    for index in range(len(recording))[first:stop]:
        row, place = label | {"curve": index}, None
        try:
            if place := recording.place(index):
                row |= vars(place)
            with one_blas_thread():
                row |= analysed(recording[index], settings, t_ref if place else None).row
            t_ref = t_ref or row["t_ref"]
        except Exception as error:  # Whatever one curve does, it must not cost the others.
            row |= _failure(error)
        outcomes.append(Outcome(row, 1 / len(recording), map_of(file) if place else None, recording.grid))
    return outcomes


def map_of(file: Path) -> Path:
    """JPK saves a map as one file, Asylum as a folder for each line, and Optics11 as a folder of files."""
    if file.suffix.lower() in MAP_SUFFIXES:
        return file
    return file.parent.parent if re.fullmatch(r"Line\d+", file.parent.name) else file.parent


def open_recording(file: Path, settings: Settings) -> Recording:
    return _opened(file, file.stat().st_mtime_ns, file.stat().st_size, settings.columns, settings.calibration)


@lru_cache(maxsize=1)  # A large map takes longer to open than a part of it does to fit.
def _opened(file: Path, changed: int, size: int, columns: str | None, calibration: Calibration) -> Recording:
    return read(file, columns=columns, **vars(calibration))


def analysed(curve: Curve, settings: Settings, t_ref: float | None) -> Analysis:
    probe, t_ref = settings.probe.resolve(curve.probe), settings.reference_time or t_ref
    with np.errstate(all="ignore"):
        analysis = analyse(
            prepare(curve, probe, settings.start, settings.end), probe, settings.method, t_ref, settings.zener
        )
    analysis.row["message"] = "; ".join(filter(None, [analysis.row["message"], *curve.notes]))
    return analysis


def _failure(error: Exception) -> Row:
    expected = isinstance(error, ValueError | OSError) and not isinstance(error, np.linalg.LinAlgError)
    if not expected:
        _log.debug("A fit broke down.", exc_info=error)
    cause = str(error) if expected else f"the fit broke down on this curve ({type(error).__name__}: {error})"
    return {"status": "failed", "message": cause}
