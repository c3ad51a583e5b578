"""The files that `fitgym fit` writes, and how values and names appear in them."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fitgym.common.version import SETTINGS_VERSION, __version__
from fitgym.estimation.dataset import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

RESULTS = "fits.csv"
UNFINISHED = "unfinished-fits.csv"
SETTINGS = "settings.json"
MODULUS_NAMES = {"young": "Young's modulus", "shear": "shear modulus", "unstated": "stress over strain"}


@dataclass(frozen=True)
class Run:
    """Where and how one fit of files is run."""

    out: Path
    options: dict[str, Any]
    """As the user gave them, for the report and for `SETTINGS`."""
    overwrite: bool = False
    workers: int | None = None
    scheduler: str | None = None
    version: str = __version__

    def write_settings(self, folder: Path) -> None:
        settings = {"format_version": SETTINGS_VERSION, "fitgym_version": self.version, "options": self.options}
        (folder / SETTINGS).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def keeps_every_row(job: str, inputs: Sequence[Path], earlier: Any) -> bool:
    """Whether a run will give again every row that an `earlier` one, as `published_run` describes it, had fitted."""
    if not earlier:
        return False
    files = {str(file.absolute()) for file in inputs}
    return not earlier["files"] or (earlier["job"] == job and files >= set(earlier["files"]))


def published_run(job: str, fits: "pd.DataFrame") -> dict[str, Any]:
    fitted = fits["file"][fits["status"] != "failed"].unique()
    return {"job": job, "files": [str(Path(file).absolute()) for file in fitted]}


def table_columns(names: Sequence[str]) -> list[str]:
    """For results with the variables `names`."""
    return ["file", "curve", "row", "column", *names]


def as_text(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_table(path: Path, table: "pd.DataFrame") -> None:
    texts = {str(name): table[name].map(as_text) for name in table if table[name].dtype.kind not in "fiub"}
    table.assign(**texts, format_version=FORMAT_VERSION).to_csv(path, index=False, errors="replace")


def printable(text: str) -> str:
    """A file's name or header must not steer a terminal, and may be no valid Unicode."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def saved(figure: "Figure", path: Path | IO[bytes]) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name may be in any script.
        figure.savefig(path, format="png", dpi=100, pil_kwargs={"compress_level": 3})
