"""A picture of a study's groups."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from fitgym.common.arrays import Floats
from fitgym.lab.results import MODULUS_NAMES, printable, saved
from fitgym.lab.studies.groups import Study

_MOST_GROUPS = 60
_MOST_CURVES = 400  # Of a group. More would only darken it.
_WIDTH = 0.44  # Of the cloud of points, in distances between groups.
_WIDE_RANGE = 8.0  # Of the moduli, above which their axis has logarithmic ticks.


def plot_groups(path: Path, study: Study, curves: pd.DataFrame) -> None:
    """Each usable curve in grey, each replicate in colour, and each group's mean with its interval."""
    groups = study.groups[:_MOST_GROUPS]
    figure = Figure(figsize=(min(7 + 1.1 * len(groups), 18), 4.6), layout="constrained")
    modulus, slope = figure.subplots(1, 2)
    for axes, name in ((modulus, "E_ref"), (slope, "alpha_ref")):
        for place, group in enumerate(groups.to_dict("records")):
            own = curves[name][curves["group"] == group["group"]].to_numpy(float)
            replicates = study.replicates[name][study.replicates["group"] == group["group"]].dropna().to_numpy(float)
            _draw_group(axes, place, own[:: 1 + len(own) // _MOST_CURVES], replicates)
            mean, low, high = (group[name + end] for end in ("", "_low", "_high"))
            axes.plot([place + 0.36] * 2, [low, high], color="k", linewidth=1.5)
            axes.plot(place + 0.36, mean, "D", color="k", markersize=6, label="mean and 95% interval")
        labels = [
            f"{printable(group)[:24]}\nn = {count}" for group, count in groups[["group", "replicates"]].to_numpy()
        ]
        axes.set_xticks(range(len(groups)), labels, rotation=90 if len(groups) > 6 else 0, parse_math=False)
        axes.set_xlim(-0.5, len(groups) - 0.35)
        axes.spines[["top", "right"]].set_visible(False)
    kinds = set(groups["modulus_kind"]) - {""}
    t_ref = groups["t_ref"].max()
    kind = MODULUS_NAMES.get(kinds.pop() if len(kinds) == 1 else "", "modulus")
    modulus.set(yscale="log", ylabel=f"E_ref: {kind} at {t_ref:.3g} s (Pa)")
    low, high = modulus.get_ylim()
    ticks = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)) if high > _WIDE_RANGE * low else MaxNLocator(6)
    modulus.yaxis.set(major_locator=ticks, major_formatter=EngFormatter(), minor_formatter=NullFormatter())
    slope.set_ylabel(f"alpha_ref: fluidity at {t_ref:.3g} s")
    handles, labels = slope.get_legend_handles_labels()
    figure.legend(handles[:3], labels[:3], loc="outside upper center", ncols=3, frameon=False)
    saved(figure, path)


def _draw_group(axes: Axes, place: int, curves: Floats, replicates: Floats) -> None:
    axes.plot(place + _jitter(len(curves)), curves, ".", color="0.78", markersize=3, label="curve")
    points = (place + _jitter(len(replicates)), replicates)
    axes.plot(*points, "o", color=f"C{place % 10}", markeredgecolor="white", markersize=8, label="replicate")


def _jitter(count: int) -> Floats:
    """By the golden ratio, so that neighbours lie apart."""
    return np.asarray(_WIDTH * ((0.5 + 0.618034 * np.arange(count)) % 1 - 0.5))
