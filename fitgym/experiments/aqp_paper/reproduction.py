"""`fitgym reproduce aqp`: a CSV file of every seed's numbers for each figure, and a picture of their medians."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitgym.common.arrays import check_count
from fitgym.common.output import output_folder
from fitgym.common.progress import progress_bar
from fitgym.common.storage import PathLike
from fitgym.experiments.aqp_paper import measurements
from fitgym.networks.threads import one_thread

_LEGEND: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.17),
    "ncols": 3,
    "fontsize": 8,
    "frameon": False,
}
_SCENARIOS = {"grid": "grid size", "cart": "track length"}
# For each part: the columns that identify a row, and the panels as (scenario, x, y, one line for each).
_PARTS: dict[str, tuple[list[str], list[tuple[str | None, str, str, str | None]]]] = {
    "figure_1": (
        ["scenario", "size", "method"],
        [(s, "size", y, "method") for s in _SCENARIOS for y in ("reward", "seconds")],
    ),
    "figure_2": (["method"], [(None, "method", y, None) for y in ("seconds", "msbe", "msbe_on_fresh_states")]),
    "figure_3": (["scenario", "size", "nodes"], [(s, "nodes", "bellman_error", "size") for s in _SCENARIOS]),
    "figure_4": (["scenario", "size", "iteration"], [(s, "iteration", "bellman_error", "size") for s in _SCENARIOS]),
    "figure_5": (["C", "noise_percent"], [(None, "noise_percent", "deviation", "C")]),
    "table_1": (["start", "goal"], []),
}


def reproduce(
    out: PathLike, seeds: int = 3, first_seed: int = 0, overwrite: bool = False
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Write each figure and the table to `out`, yielding its name and its medians over the seeds."""
    check_count("seeds", seeds)
    check_count("first_seed", first_seed, 0)
    with output_folder(out, "reproduce") as folder:
        folder.begin([f"{name}.{kind}" for name in _PARTS for kind in ("csv", "png")], overwrite)
        for name in _PARTS:
            yield name, _part(folder.staging, name, range(first_seed, first_seed + seeds))
        folder.publish()


def _part(folder: Path, name: str, seeds: range) -> pd.DataFrame:
    keys, panels = _PARTS[name]
    rows = []
    with one_thread(), progress_bar(name.replace("_", " ").capitalize(), len(seeds)) as advance:
        for seed in seeds:
            rows += [{"seed": seed} | row for row in getattr(measurements, name)(seed)]
            advance(1)
    table = pd.DataFrame(rows)
    table.to_csv(folder / f"{name}.csv", index=False)
    medians = table.drop(columns="seed").groupby(keys, sort=False).median().reset_index()
    if panels:
        figure = Figure(figsize=(4.6 * len(panels) + 1, 4.8), layout="constrained")
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            _draw(axes, medians, *panel)
        figure.savefig(folder / f"{name}.png")
    return medians


def _draw(axes: Axes, table: pd.DataFrame, scenario: str | None, x: str, y: str, line: str | None) -> None:
    if scenario is not None:
        table = table[table["scenario"] == scenario]
        axes.set_title(scenario)
    if line is None:
        axes.bar(table[x], table[y])
        axes.tick_params(axis="x", labelrotation=30)
    else:
        for label, own in table.groupby(line, sort=False):
            if not (y == "seconds" and label == "no planning"):
                color = f"C{list(table[line].unique()).index(label)}"
                axes.plot(
                    own[x],
                    own[y],
                    "o-",
                    markersize=3,
                    color=color,
                    label=f"{label:g}" if isinstance(label, float) else label,
                )
        axes.legend(title=_SCENARIOS[scenario] if scenario and line == "size" else line, **_LEGEND)
    axes.set_xlabel(_SCENARIOS[scenario] if scenario and x == "size" else x.replace("_", " "))
    axes.set(ylabel=y.replace("_", " "), yscale="linear" if line is None or y in ("reward", "deviation") else "log")
