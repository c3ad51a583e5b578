"""Fitting files, and writing what `fitgym fit` leaves in its output folder."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fitgym import kvfd
from fitgym.common.arrays import check_between, check_choice
from fitgym.common.storage import prepare_folder, replacing
from fitgym.lab.estimation import METHODS
from fitgym.lab.fitting import FORMAT_VERSION, NUMBERS, fit
from fitgym.lab.plots import plot_fit
from fitgym.lab.reduction import reduced
from fitgym.lab.tables import read_table

RESULTS = "fits.csv"
COLUMNS = ("file", "curve", "row", "column", *NUMBERS, "status", "message", "format_version")
_SUFFIXES = (".csv", ".tsv", ".txt")
Row = dict[str, Any]


def fit_files(
    paths: Sequence[Path],
    out: Path,
    probe: kvfd.Probe,
    method: str = "bayes",
    reference_time: float | None = None,
    overwrite: bool = False,
) -> Iterator[Row]:
    """Fit each file, or each table in a folder, and yield its row once that and its plot are in `out`.

    A file that cannot be fitted gets the status "failed", and the rest go on.
    """
    check_choice("method", method, METHODS)
    if reference_time is not None:
        check_between("the reference time (s)", reference_time, 0)
    files = _files(paths, out / RESULTS)
    prepare_folder(out, [RESULTS], overwrite or _holds_only_failures(out / RESULTS))
    rows = []
    for file, plot in zip(files, _plot_names(files), strict=True):
        row: Row = {"file": str(file), "curve": 0, "format_version": FORMAT_VERSION}
        try:
            test, curve = _measurement(file, probe)
            result = fit(test, curve, method, reference_time=reference_time)
        except (ValueError, OSError) as error:
            row |= {"status": "failed", "message": str(error)}
        else:
            row |= {str(name): values.item() for name, values in result.items()}
            plot_fit(out / plot, file.name, test, curve, row)
        rows.append(row)
        _write(out / RESULTS, rows)  # After each file, so that an interrupted run keeps what it finished.
        yield row


def _measurement(file: Path, probe: kvfd.Probe) -> tuple[kvfd.Test, Any]:
    recording = reduced(read_table(file))
    if recording.is_stress_strain != isinstance(probe, kvfd.Plate):
        raise ValueError("a plate needs columns of strain and stress, and any other probe depth and force")
    return kvfd.Measured(probe, recording.time, recording.depth), recording.force


def _files(paths: Sequence[Path], results: Path) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            tables = [f for f in path.iterdir() if f.suffix.lower() in _SUFFIXES and not f.name.startswith(".")]
            tables = sorted(table for table in tables if table.name != RESULTS)
            if not tables:
                raise ValueError(f"{path} holds no {', '.join(_SUFFIXES)} file")
            files += tables
        elif not path.exists():
            raise ValueError(f"there is no file or folder {path}")
        elif path.resolve() == results.resolve():
            raise ValueError(f"the results would replace the input {path}; choose another --out")
        else:
            files.append(path)
    return files


def _holds_only_failures(results: Path) -> bool:
    """Then a corrected run may replace it unasked."""
    if not results.is_file():
        return False
    with results.open(encoding="utf-8", errors="replace", newline="") as file:
        return {row.get("status") for row in csv.DictReader(file)} == {"failed"}


def _plot_names(files: list[Path]) -> list[str]:
    stems = [file.stem[:60] for file in files]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return [f"{stem}.fit.png" for stem in stems]


def _write(path: Path, rows: list[Row]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows({name: as_text(value) for name, value in row.items()} for row in rows)


def as_text(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
