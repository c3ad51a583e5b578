"""What `fitgym fit` leaves in its output folder for raw curves."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fitgym.common.progress import progress_bar
from fitgym.common.storage import prepare_folder, replacing
from fitgym.estimation.raw.rows import Row, fit_curve
from fitgym.lab.raw.files import FileSettings, Outcome, find_files, open_recording
from fitgym.lab.raw.report import REPORT, write_report
from fitgym.lab.raw.spreading import fit_curves
from fitgym.lab.results import RESULTS, SETTINGS, UNFINISHED, as_text, holds_only_failures, table_columns

_PLOT, _MAP = ".fit.png", ".map"


def fit_files(
    paths: Sequence[Path],
    out: Path,
    settings: FileSettings,
    options: dict[str, Any],
    overwrite: bool = False,
    plots: int = 16,
    report_row: Callable[[Row], None] = lambda _: None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[Row]:
    """Fit every curve, and write the table, up to `plots` pictures of fits, the maps and the report.

    `options` are shown in the report. Rows go to `UNFINISHED` as they come, which becomes `RESULTS` once it is whole.
    """
    files = find_files(paths)
    owned = [RESULTS, UNFINISHED, REPORT, SETTINGS]
    for file in (file for file in files if file.name in owned and file.parent.resolve() == out.resolve()):
        raise ValueError(f"the results would replace the input {file}; choose another --out")
    pictures = [path.name for pattern in (f"*{_PLOT}", f"*{_MAP}/") for path in out.glob(pattern)]
    prepare_folder(out, owned + pictures, overwrite or holds_only_failures(out / RESULTS))
    outcomes: list[Outcome] = []
    with (
        (out / UNFINISHED).open("w", encoding="utf-8", errors="replace", newline="", buffering=1) as table,
        progress_bar("Fitting curves", len(files), delay=1.0) as advance,
    ):
        writer = csv.DictWriter(table, table_columns(settings.options.names))
        writer.writeheader()
        for outcome in fit_curves(files, settings, workers, scheduler):
            writer.writerow({name: as_text(value) for name, value in outcome.row.items()})
            outcomes.append(outcome)
            report_row(outcome.row)
            advance(outcome.share)
    _clear(out)
    (out / UNFINISHED).replace(out / RESULTS)
    rows = [outcome.row for outcome in outcomes]
    model = settings.options.model
    write_report(
        out / REPORT, rows, options, model, _draw_maps(out, outcomes, model), _draw_fits(out, outcomes, settings, plots)
    )
    return rows


def _clear(out: Path) -> None:
    """Remove the pictures of an earlier run, which would pass for this one's."""
    for stale in (out / REPORT, *out.glob(f"*{_PLOT}")):
        stale.unlink(missing_ok=True)
    for folder in out.glob(f"*{_MAP}/"):
        from fitgym.lab.image_files import IMAGE_FILES

        for name in IMAGE_FILES:
            (folder / name).unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()


def _distinct(stems: list[str]) -> list[str]:
    stems = [re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", stem) for stem in stems]
    if len({stem.casefold() for stem in stems}) < len(stems):
        return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return stems


def _draw_fits(out: Path, outcomes: list[Outcome], settings: FileSettings, plots: int) -> list[tuple[Row, Path]]:
    """An even choice of the fitted curves. They are fitted again, which is quicker than keeping every fit."""
    fitted = [outcome for outcome in outcomes if outcome.row["status"] != "failed"]
    count = min(plots, len(fitted))
    if count <= 0:
        return []
    from fitgym.lab.raw.plots import plot_fit

    outcomes = [fitted[number * len(fitted) // count] for number in range(count)]
    rows = [outcome.row for outcome in outcomes]
    stems = [
        Path(row["file"]).stem[:50] + f"-{row['curve']}" * (each.share < 1)
        for row, each in zip(rows, outcomes, strict=True)
    ]
    paths = [out / f"{stem}{_PLOT}" for stem in _distinct(stems)]
    with progress_bar("Drawing fits", len(paths), delay=1.0) as advance:
        for row, path in zip(rows, paths, strict=True):
            curve = open_recording(Path(row["file"]), settings)[row["curve"]]
            with replacing(path) as scratch:
                plot_fit(scratch, row, fit_curve(curve, settings.probe_of(curve), settings.options_at(row["t_ref"])))
            advance(1)
    return list(zip(rows, paths, strict=True))


def _draw_maps(out: Path, outcomes: list[Outcome], model: str) -> list[tuple[str, Path]]:
    groups: dict[Path, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.map is not None:
            groups[outcome.map].append(outcome)
    maps = {source: pixels for source, pixels in groups.items() if _is_image(pixels)}
    if not maps:
        return []
    from fitgym.lab.raw.maps import write_map

    folders = [out / f"{stem}{_MAP}" for stem in _distinct([source.resolve().stem[:50] for source in maps])]
    return [
        (str(source), write_map(folder, str(source), [pixel.row for pixel in pixels], pixels[0].grid, model))
        for (source, pixels), folder in zip(maps.items(), folders, strict=True)
    ]


def _is_image(pixels: list[Outcome]) -> bool:
    """Repeats at one place, as in a folder of single indentations, are no map."""
    places = {(pixel.row["row"], pixel.row["column"]) for pixel in pixels}
    return 1 < len(places) == len(pixels) and any(pixel.row["status"] != "failed" for pixel in pixels)
