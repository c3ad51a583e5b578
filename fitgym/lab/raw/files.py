"""Every curve of some files, fitted. A curve or a file that cannot be gets a `failed` row, and the rest go on."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fitgym.common.arrays import check_between, check_choice
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.raw.analysis import Analysis, analyse
from fitgym.lab.raw.preparation import prepare
from fitgym.lab.readers import SUFFIXES, read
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
    analysis: Analysis | None = None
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


def fit_curves(files: Sequence[Path], settings: Settings) -> Iterator[Outcome]:
    reference_times: dict[Path, float] = {}  # One for each map, so that its pixels can be compared.
    for file in files:
        label: Row = {"file": str(file), "curve": 0, "format_version": FORMAT_VERSION}
        try:
            recording = read(file, columns=settings.columns, **vars(settings.calibration))
        except (ValueError, OSError) as error:
            yield Outcome(label | _failure(error))
            continue
        for index in range(len(recording)):
            yield _outcome(file, recording, index, label | {"curve": index}, settings, reference_times)


def _outcome(
    file: Path, recording: Recording, index: int, row: Row, settings: Settings, reference_times: dict[Path, float]
) -> Outcome:
    group, analysis = None, None
    try:
        if place := recording.place(index):
            # Asylum saves a map as a folder for each line, and Optics11 as a folder of files.
            folder = file.parent.parent if re.fullmatch(r"Line\d+", file.parent.name) else file.parent
            group, row = file if recording.grid else folder, row | vars(place)
        analysis = _analysed(recording[index], settings, settings.reference_time or reference_times.get(group or file))
        reference_times.setdefault(group or file, analysis.row["t_ref"])
        row |= analysis.row
    except Exception as error:  # Whatever one curve does, it must not cost the others.
        row |= _failure(error)
    return Outcome(row, 1 / len(recording), analysis, group, recording.grid)


def _analysed(curve: Curve, settings: Settings, t_ref: float | None) -> Analysis:
    probe = settings.probe.resolve(curve.probe)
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
