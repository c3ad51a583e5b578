"""The files to fit, from the paths that the user gave."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fitgym.common.output import RECORDS, own_files
from fitgym.lab.readers import is_measurement
from fitgym.lab.readers.optics11 import SUMMARY
from fitgym.lab.results import RESULTS, UNFINISHED
from fitgym.lab.studies.design import Design, DesignRow, read_design

_HIDDEN = (".", "~$", "__MACOSX")


@dataclass
class Inputs:
    files: list[Path] = field(default_factory=list)
    """With those that are missing or cannot be opened, so that each gets a row."""
    passed_over: list[Path] = field(default_factory=list)
    """What lies in the folders and is no measurement, such as pictures."""
    design: Design | None = None


def find_inputs(paths: Sequence[Path]) -> Inputs:
    """Files as they are given, the measurements in folders and below them, and the files of a study's table."""
    inputs = Inputs()
    rows: list[DesignRow] = []
    for path in paths:
        if not os.path.lexists(path):
            raise ValueError(f"there is no file or folder {path}")
        for file in _below(path, inputs.passed_over) if path.is_dir() else [path]:
            table = read_design(file) if path in (file, file.parent) else None
            if table is None:
                inputs.files.append(file)
            else:
                rows += table
        if not inputs.files and not rows and len(paths) == 1:
            raise ValueError(f"{path} holds no .csv file, nor any other that fitgym reads")
    known = {file.absolute() for file in inputs.files}
    for listed in dict.fromkeys(row.path for row in rows):
        for file in _below(listed, []) if listed.is_dir() else [listed]:
            if file.absolute() not in known:
                known.add(file.absolute())
                inputs.files.append(file)
    if not inputs.files:
        raise ValueError("the folders hold no .csv file, nor any other that fitgym reads")
    inputs.design = Design(rows, paths)
    return inputs


def _below(folder: Path, passed_over: list[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, unless they lead back up. Earlier results are no input."""
    if folder.resolve() in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    ours = {RESULTS, UNFINISHED}
    if any(entry.name in (RECORDS, RESULTS) for entry in entries):
        ours |= {name.partition("/")[0] for name in own_files(folder, "fit")}
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(_HIDDEN) or entry.name in ours:
            continue
        if entry.is_dir():
            yield from _below(path, passed_over, (*above, folder.resolve()))
        elif (is_measurement(path) and not SUMMARY.fullmatch(entry.name)) or not path.exists():
            yield path
        else:
            passed_over.append(path)
