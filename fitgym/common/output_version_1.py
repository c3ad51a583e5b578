"""Which files fitgym wrote to an output folder of version 1, which has no list of them."""

import base64
from pathlib import Path
from typing import NamedTuple

_IMAGES = ("E0", "alpha", "tau", "E_ref")
_IMAGE_FILES = (
    *(f"{name}{end}.tif" for name in _IMAGES for end in ("", "_low", "_high")),
    *("r2.tif", "status.tif", "images.png", "fits.nc"),
)
_AQP_FILES = (*(f"figure_{n}.{kind}" for n in range(1, 6) for kind in ("csv", "png")), "table_1.csv")
_VERSIONED = b"format_version"
_GLIMPSE = 1_000_000  # Bytes.


class _Run(NamedTuple):
    """If the file `witness` holds the `mark`, then `command` wrote it, and its `others`."""

    command: str
    witness: str
    mark: bytes
    others: tuple[str, ...] = ()


_RUNS = (
    _Run("fit", "fits.csv", _VERSIONED),
    _Run("fit", "unfinished-fits.csv", _VERSIONED),
    _Run("fit", "settings.json", b"fitgym_version"),
    _Run("fit", "report.html", b"<title>fitgym report</title>"),
    _Run("fit", "fits.nc", b"fitgym_version", _IMAGE_FILES),
    _Run("fit", "regions.csv", b"parameter,pixels_1,pixels_2"),
    _Run(
        "train",
        "run.json",
        _VERSIONED,
        ("learning_curve.png", "episode.gif", "learning_curve.csv", "agent.safetensors"),
    ),
    _Run("compare", "runs.csv", _VERSIONED),
    _Run("compare", "summary.csv", _VERSIONED, ("summary.md", "comparison.png")),
    _Run("reproduce", "figure_1.csv", b"seed,scenario,size,method", _AQP_FILES),
    _Run("reproduce", "table_3.csv", b"paper's", ("figure_5.png", "figure_6.png", "table_2.csv", "statistics.csv")),
    _Run("demo", "demo.png", b"Matplotlib"),
)


def unlisted_files(folder: Path, command: str) -> list[str]:
    names = []
    for run in _RUNS:
        if run.command == command and (folder / run.witness).is_file():
            with (folder / run.witness).open("rb") as file:
                if run.mark in file.read(_GLIMPSE):
                    names += [run.witness, *run.others]
    if "report.html" in names:  # It holds a copy of each of its run's pictures.
        page = (folder / "report.html").read_bytes()
        for picture in (*folder.glob("*.fit.png"), *folder.glob("*.map/images.png")):
            if picture.stat().st_size and base64.b64encode(picture.read_bytes()) in page:
                is_map = picture.name == "images.png"
                names += [f"{picture.parent.name}/{name}" for name in _IMAGE_FILES] if is_map else [picture.name]
    return [name for name in names if (folder / name).is_file()]
