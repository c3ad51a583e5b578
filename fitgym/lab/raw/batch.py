"""`fitgym fit` on raw curves: from the paths to the tables, the pictures and the report."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fitgym.common.executors import Workers
from fitgym.common.interpreting import interpreting
from fitgym.common.output import OutputFolder, output_folder
from fitgym.common.progress import progress_bar
from fitgym.lab.raw.files import MAP_COLUMNS, FileSettings, Part, Values, are_few, first_curves, fit_part, parts_of
from fitgym.lab.raw.inputs import find_inputs
from fitgym.lab.raw.journal import Journal
from fitgym.lab.raw.maps import maps_in
from fitgym.lab.raw.pictures import choose_pictures, draw_fit
from fitgym.lab.raw.report import REPORT, Contents, write_report
from fitgym.lab.results import RESULTS, SETTINGS, UNFINISHED, Run, as_text, keeps_every_row, published_run, write_table
from fitgym.lab.studies.design import Design
from fitgym.lab.studies.groups import USABLE, Study, compare_groups
from fitgym.lab.substrate import Floor, floors_under

_STUDY_TABLES = ("groups", "contrasts", "replicates")
_GROUPS_PICTURE = "groups.png"
_LONGEST_STEM = 50


@dataclass(frozen=True)
class Reporting:
    plots: int = 16
    use_poor_fits: bool = False


@dataclass(frozen=True)
class Batch:
    fits: pd.DataFrame
    study: Study | None
    passed_over: list[Path]


def fit_files(paths: Sequence[Path], settings: FileSettings, reporting: Reporting, run: Run) -> Batch:
    """Fit every curve that the folder does not hold already, and replace its results."""
    inputs = find_inputs(paths)
    job = repr(settings)
    continues = partial(keeps_every_row, job, inputs.files)
    with output_folder(run.out, "fit") as folder, Workers(run.workers, run.scheduler) as workers:
        folder.begin([RESULTS, UNFINISHED, REPORT, SETTINGS], run.overwrite, [job, run.version], continues)
        parts = [part for file in inputs.files for part in parts_of(file, settings.hints)]
        if run.scheduler is None and are_few(parts, settings.hints):
            workers.enter_context(interpreting(is_small_job=True))
            settings = replace(settings, kept={})
        settings = replace(settings, fitting=settings.fitting.at_one_time(first_curves(parts, settings.hints)))
        fits = _all_fits(parts, settings, folder, workers)
        assert inputs.design is not None
        fits, study = _with_study(fits, inputs.design, reporting.use_poor_fits)
        write_table(folder.staging / RESULTS, fits.drop(columns=list(MAP_COLUMNS)))
        contents = Contents(fits, settings.fitting.options, run.options, inputs.passed_over, reporting.use_poor_fits)
        if study is not None:
            contents.study = study
            contents.groups_picture = _write_study(folder, study, fits, reporting.use_poor_fits)
        contents.maps = _draw_maps(folder, fits, settings.fitting.options.model, workers)
        contents.pictures = _draw_fits(folder, fits, settings, reporting.plots, workers)
        write_report(folder.staging / REPORT, contents)
        run.write_settings(folder.staging)
        folder.publish(published_run(job, fits))
    return Batch(fits, study, inputs.passed_over)


def _all_fits(parts: list[Part], settings: FileSettings, folder: OutputFolder, workers: Workers) -> pd.DataFrame:
    """The maps that prove to be of a thin sample are fitted a second time."""
    t_ref = settings.fitting.options.reference_time
    assert t_ref is not None
    fitted = partial(_fitted, settings, Journal(folder.work / "rows.jsonl", t_ref), workers)
    shown = len(settings.columns) - len(MAP_COLUMNS)
    rows_of_parts = []
    with folder.growing_file(UNFINISHED).open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(settings.columns[:shown])
        for rows in fitted(parts, "Fitting curves"):
            writer.writerows(map(as_text, row[:shown]) for row in rows)
            file.flush()
            rows_of_parts.append(rows)
    fits = _table(rows_of_parts, settings)
    floors: dict[tuple[str, int], Floor] = {}
    for pixels in maps_in(fits, at_least=1).values():
        found = floors_under(pixels.to_dict("records"), settings.fitting.thickness_from_map)  # type: ignore[arg-type]
        if found is not None and pixels["thickness"].isna().all():
            floors |= dict(zip(zip(pixels["file"], pixels["curve"], strict=True), found, strict=True))
    again = {
        number: part._replace(floors=tuple(floors.get((row[0], row[1])) for row in rows))
        for number, (part, rows) in enumerate(zip(parts, rows_of_parts, strict=True))
        if any((row[0], row[1]) in floors for row in rows)
    }
    for number, rows in zip(again, fitted(list(again.values()), "Fitting on the substrate"), strict=True):
        rows_of_parts[number] = rows
    return _table(rows_of_parts, settings) if again else fits


def _fitted(
    settings: FileSettings, journal: Journal, workers: Workers, parts: list[Part], title: str
) -> Iterator[list[Values]]:
    """Each part's rows, from the journal where it has them. A part that failed whole is tried again."""
    keys = [journal.key(part) for part in parts]
    new = workers.map(
        partial(fit_part, settings), [part for part, key in zip(parts, keys, strict=True) if not journal.get(key)]
    )
    status = settings.columns.index("status")
    with progress_bar(title, len(parts), delay=1.0) as advance:
        for key in keys:
            rows = journal.get(key)
            if not rows:
                rows = next(new)
                if any(row[status] != "failed" for row in rows):
                    journal.add(key, rows)
            yield rows
            advance(1)


def _table(rows_of_parts: list[list[Values]], settings: FileSettings) -> pd.DataFrame:
    table = pd.DataFrame([row for rows in rows_of_parts for row in rows], columns=settings.columns, dtype=object)
    kinds = dict.fromkeys(settings.number_columns, "float64") | {"curve": "int64", "row": "Int64", "column": "Int64"}
    return table.astype(kinds)


def _with_study(fits: pd.DataFrame, design: Design, use_poor_fits: bool) -> tuple[pd.DataFrame, Study | None]:
    curves = zip(fits["file"], fits["curve"], fits["name"], fits["scan"], strict=True)
    members = pd.DataFrame([design.membership(*curve) for curve in curves], dtype=object)
    if not members["group"].any():
        return fits, None
    fits = pd.concat([fits, members], axis=1)
    return fits, compare_groups(fits, order=design.order, use_poor_fits=use_poor_fits)


def _write_study(folder: OutputFolder, study: Study, fits: pd.DataFrame, use_poor_fits: bool) -> Path | None:
    for name in _STUDY_TABLES:
        write_table(folder.staging / f"{name}.csv", getattr(study, name))
    if not study.groups["curves"].any():
        return None
    from fitgym.lab.studies.plots import plot_groups

    used = fits["status"] != "failed" if use_poor_fits else fits["status"].isin(USABLE)
    plot_groups(folder.staging / _GROUPS_PICTURE, study, fits[used])
    return folder.staging / _GROUPS_PICTURE


def _free_names(stems: list[str], suffix: str, is_taken: Callable[[str], bool]) -> list[str]:
    """Names that any file system takes, which differ from each other and from the user's own files."""
    stems = [re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", stem) for stem in stems]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    names: list[str] = []
    for stem in stems:
        while is_taken(stem + suffix) or stem + suffix in names:
            stem += "_"
        names.append(stem + suffix)
    return names


def _draw_fits(
    folder: OutputFolder, fits: pd.DataFrame, settings: FileSettings, plots: int, workers: Workers
) -> dict[str, list[tuple[dict[str, Any], Path]]]:
    """By the heading of their part of the report."""
    chosen = [(title, row) for title, rows in choose_pictures(fits, plots).items() for row in rows]
    several = set(fits["file"][fits["curve"] > 0])
    stems = [
        Path(row["file"]).stem[:_LONGEST_STEM] + (f"-{row['curve']}" if row["file"] in several else "")
        for _, row in chosen
    ]
    paths = [folder.staging / name for name in _free_names(stems, ".fit.png", folder.is_foreign)]
    drawings = workers.map(partial(draw_fit, settings), [(Path(row["file"]).absolute(), row) for _, row in chosen])
    pictures: dict[str, list[tuple[dict[str, Any], Path]]] = {}
    with progress_bar("Drawing fits", len(paths), delay=1.0) as advance:
        for (title, row), path, drawing in zip(chosen, paths, drawings, strict=True):
            path.write_bytes(drawing)
            pictures.setdefault(title, []).append((row, path))
            advance(1)
    return pictures


def _draw_maps(folder: OutputFolder, fits: pd.DataFrame, model: str, workers: Workers) -> list[tuple[str, Path]]:
    maps = {source: pixels for source, pixels in maps_in(fits, at_least=2).items() if pixels["E_ref"].notna().any()}
    if not maps:
        return []
    from fitgym.lab.image_files import PICTURE
    from fitgym.lab.raw.map_images import map_files

    def is_taken(name: str) -> bool:
        there = folder.path / name
        written = (
            f"{name}/{each.name}" for each in there.glob("*") if each.suffix in (".tif", ".nc") or each.stem == "images"
        )
        return (there.exists() and not there.is_dir()) or any(map(folder.is_foreign, written))

    names = _free_names([Path(source).resolve().stem[:_LONGEST_STEM] for source, _ in maps], ".map", is_taken)
    sources = [(source, pixels) for (source, _), pixels in maps.items()]
    with progress_bar("Drawing maps", len(names), delay=1.0) as advance:
        for name, files in zip(names, workers.map(partial(map_files, model), sources), strict=True):
            (folder.staging / name).mkdir()
            for file, content in files.items():
                (folder.staging / name / file).write_bytes(content)
            advance(1)
    return [(source, folder.staging / name / PICTURE) for (source, _), name in zip(sources, names, strict=True)]
