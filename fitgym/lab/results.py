"""The files that `fitgym fit` writes, and the columns of `fits.csv`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RESULTS = "fits.csv"
UNFINISHED = "unfinished-fits.csv"
SETTINGS = "settings.json"


def table_columns(names: Sequence[str]) -> list[str]:
    """For results with the variables `names`."""
    return ["file", "curve", "row", "column", *names, "format_version"]


def holds_only_failures(path: Path) -> bool:
    """Then a corrected run may replace it unasked."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return {row.get("status") for row in csv.DictReader(file)} == {"failed"}


def as_text(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
