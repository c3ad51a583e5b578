"""Which fits the report shows."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitgym.lab.raw.files import FileSettings, open_recording

_WORST_SHARE = 3  # One picture in so many.
Record = dict[str, Any]


def choose_pictures(fits: pd.DataFrame, count: int) -> dict[str, list[Record]]:
    """By heading: all the fits if there are few, and else typical ones from each group, and the worst."""
    fitted = fits[fits["status"] != "failed"]
    if len(fitted) <= count:
        return {"Fits and residuals": _records(fitted)}
    worst_first = fitted.assign(is_fair=fitted["status"] != "poor-fit").sort_values(["is_fair", "r2"], kind="stable")
    worst = worst_first[: count // _WORST_SHARE]
    others = fitted.drop(worst.index)
    others = others.sort_values(["group", "r2"] if "group" in others else "r2", kind="stable")
    wanted = count - len(worst)
    typical = others.iloc[((np.arange(wanted) + 0.5) * len(others) / max(wanted, 1)).astype(int)]
    return {"Typical fits": _records(typical), "The worst fits": _records(fitted.loc[worst.index])}


def _records(rows: pd.DataFrame) -> list[Record]:
    return [{str(name): value for name, value in row.items()} for row in rows.to_dict("records")]


def draw_fit(settings: FileSettings, chosen: tuple[Path, Record]) -> bytes:
    """A PNG. Unless it was kept, the curve is fitted again, which is quicker than keeping every fit."""
    from fitgym.lab.raw.plots import plot_fit

    path, row = chosen
    if settings.kept and (kept := settings.kept.get((path, row["curve"]))):
        return plot_fit(row, kept)
    is_measured = settings.fitting.thickness_from_map and not math.isnan(row["thickness"])
    curve = open_recording(path, settings.hints)[row["curve"]]
    return plot_fit(row, settings.fitting.fit(curve, row["thickness"] if is_measured else None))
