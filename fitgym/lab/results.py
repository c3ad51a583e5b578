"""The names in a result, and `fits.csv`."""

import csv
from pathlib import Path
from typing import Any

from fitgym.kvfd.open_model import QUANTITIES
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT

FORMAT_VERSION = 1
METHODS = ("bayes", "least-squares", "dqmp", "q-learning")
GLOBAL_WEIGHTS = {"dqmp": GLOBAL_WEIGHT, "q-learning": 0.0}
ENDS = ("", "_low", "_high")
VALUES = (*(f"{name}{end}" for name in QUANTITIES for end in ENDS), "r2")
NUMBERS = (*VALUES[:-1], "t_ref", "r2")
RESULTS, UNFINISHED, SETTINGS = "fits.csv", "unfinished-fits.csv", "settings.json"
COLUMNS = ("file", "curve", "row", "column", *NUMBERS, "status", "message", "format_version")
CURVE_COLUMNS = (
    *COLUMNS[:-1],
    "test",
    *(f"contact_time{end}" for end in ENDS),
    "contact_position",
    "max_depth",
    "E_elastic",
    "r2_elastic",
    "E_ref_power_law",
    "alpha_power_law",
    "r2_power_law",
    COLUMNS[-1],
)
"""Those of raw curves."""
ZENER_NAMES = ("E0_zener", "E1_zener", "alpha_zener", "tau_zener")
ZENER_COLUMNS = (*(f"{name}{end}" for name in ZENER_NAMES for end in ENDS), "r2_zener", "better_model")
Row = dict[str, Any]


def unit_of(name: str) -> str:
    return "Pa" if name.startswith("E") else "s" if name.startswith("t") else "1"


def holds_only_failures(path: Path) -> bool:
    """Then a corrected run may replace it unasked."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return {row.get("status") for row in csv.DictReader(file)} == {"failed"}


def as_text(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
