"""The curves of a file, fitted. A curve or a file that cannot be gets a `failed` row, and the rest go on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from fitgym import kvfd
from fitgym.estimation.dataset import FORMAT_VERSION
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.rows import CurveOptions, Row
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.readers import MAP_SUFFIXES, SUFFIXES, read
from fitgym.lab.readers.curves import Calibration, Grid, Recording
from fitgym.lab.readers.tables import check_columns
from fitgym.lab.recordings import failure, fitted_rows
from fitgym.lab.results import RESULTS, UNFINISHED


@dataclass(frozen=True)
class FileSettings:
    """How to read files, and how to fit their curves. In SI units."""

    probe: ProbeChoice = field(default_factory=ProbeChoice)
    options: CurveOptions = field(default_factory=CurveOptions)
    columns: str | None = None
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        if self.columns is not None:
            check_columns(self.columns)

    def probe_of(self, curve: Curve) -> kvfd.Probe:
        """Raises ValueError, with the option to give, if the curve lacks something."""
        if curve.measure == "height" and curve.spring_constant is None:
            raise ValueError("depth is height less the cantilever's deflection, so give --spring-constant")
        return self.probe.resolve(curve.probe)

    def options_at(self, t_ref: float | None) -> CurveOptions:
        """With that reference time, unless the user gave one."""
        return replace(self.options, reference_time=self.options.reference_time or t_ref)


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


def fit_part(file: Path, first: int, stop: int | None, settings: FileSettings, t_ref: float | None) -> list[Outcome]:
    """The curves `first` to `stop` of a file. They take `t_ref`, or else that of the first that is fitted."""
    label: Row = {"file": str(file), "curve": first, "format_version": FORMAT_VERSION}
    try:
        recording = open_recording(file, settings)
    except (ValueError, OSError) as error:
        return [Outcome(label | failure(error))]
    indices = range(len(recording))[first:stop]
    rows = fitted_rows(recording, indices, settings.probe_of, settings.options_at(t_ref))
    return [
        Outcome(
            label | {"curve": index} | row, 1 / len(recording), map_of(file) if "row" in row else None, recording.grid
        )
        for index, row in zip(indices, rows, strict=True)
    ]


def map_of(file: Path) -> Path:
    """JPK saves a map as one file, Asylum as a folder for each line, and Optics11 as a folder of files."""
    if file.suffix.lower() in MAP_SUFFIXES:
        return file
    return file.parent.parent if re.fullmatch(r"Line\d+", file.parent.name) else file.parent


def open_recording(file: Path, settings: FileSettings) -> Recording:
    return _opened(file, file.stat().st_mtime_ns, file.stat().st_size, settings.columns, settings.calibration)


@lru_cache(maxsize=1)  # A large map takes longer to open than a part of it does to fit.
def _opened(file: Path, changed: int, size: int, columns: str | None, calibration: Calibration) -> Recording:
    return read(file, columns=columns, **vars(calibration))
