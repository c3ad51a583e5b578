"""A picture of one fit."""

import io
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from fitgym.common.arrays import Bools, Floats
from fitgym.estimation.raw.rows import CurveResult, Row
from fitgym.lab.results import printable, saved

_TIME = "time from contact (s)"
_DEPTH = "depth (m)"
_SHOWN_BASELINE = 1.5  # Depths.
_IN_CONTACT = 0.02  # Of the depth.
_CHOSEN_STYLE: dict[str, Any] = {"color": "C3", "linewidth": 1.4, "zorder": 4}
_STYLES: dict[str, dict[str, Any]] = {
    "power law": {"color": "C0", "linewidth": 1.0, "linestyle": "--"},
    "elastic": {"color": "C2", "linewidth": 1.0, "linestyle": ":"},
    "fractional Zener": {"color": "C4", "linewidth": 1.2, "linestyle": "-.", "zorder": 5},
}


class _View(NamedTuple):
    x: Floats
    shown: Bools
    label: str
    scale: str = "linear"


def plot_fit(row: Row, result: CurveResult) -> bytes:
    """The force without its background, each model's fit and its residuals, against time and against depth."""
    chosen = next(iter(result.fits.values()))
    plate = chosen.measurement.probe.bonded
    depth = chosen.depth
    knots = slice(len(depth))
    time = chosen.blocks.time[knots] - row["contact_time"]
    shown = (depth > -_SHOWN_BASELINE * depth.max()) & (chosen.blocks.fitted & chosen.blocks.legible)[knots]
    views = [_View(time, shown, _TIME), _View(depth, shown, "strain" if plate else _DEPTH)]
    if chosen.blocks.kind == "relaxation":
        views.insert(1, _View(time, shown & (depth > _IN_CONTACT * depth.max()) & (time > 0), _TIME, "log"))
    quantity = "stress (Pa)" if plate else "force (N)"
    if chosen.blocks.step_power is not None:
        views = [views[0], _View(time, shown, _TIME, "log")]
        quantity = "stress (Pa), for a strain of up to 1%"
    figure, panels = _blank(tuple((view.label, view.scale) for view in views), quantity)
    for axes in panels.flat:
        for line in list(axes.lines):
            line.remove()
        axes.relim()
    for (top, bottom), (x, seen, _, _) in zip(panels.T, views, strict=True):
        top.plot(x[seen], chosen.measured[knots][seen], ".", color="0.55", markersize=4, label="measured")
        for name, fit in result.fits.items():
            style = _CHOSEN_STYLE if fit is chosen else _STYLES[name]
            top.plot(x[seen], fit.curve[knots][seen], label=f"{name}, R² {fit.r2:.4f}", **style)
            bottom.plot(x[seen], fit.residuals[knots][seen], **style)
        bottom.axhline(0, color="0.7", linewidth=0.6)
    reach = 2 * np.abs(chosen.residuals[knots][shown]).max() + 1e-4 * np.abs(chosen.curve).max()
    panels[1, 0].set_ylim(-reach, reach)  # The elastic fit's residuals would hide the others.
    panels[0, -1].legend(frameon=False, fontsize=9, loc="upper left")
    symbol = {"shear": "G", "young": "E"}.get(row["modulus_kind"], "stress over strain, E")
    modulus = f"{symbol}({row['t_ref']:.3g} s) = {EngFormatter('Pa', places=1)(row['E_ref'])}"
    summary = f"{row['test']}: {modulus}, alpha_ref = {row['alpha_ref']:.3f}, {row['status']}"
    name = printable(f"{Path(row['file']).name[-70:]}, {row['name'] or 'curve ' + str(row['curve'])}")
    figure.suptitle(f"{name}\n{summary}", parse_math=False, fontsize=11)
    picture = io.BytesIO()
    saved(figure, picture)
    return picture.getvalue()


@cache  # Building axes takes longer than drawing them.
def _blank(columns: tuple[tuple[str, str], ...], quantity: str) -> tuple[Figure, Any]:
    """`columns` are the label and the scale of each."""
    figure = Figure(figsize=(11, 5))
    margins = {"left": 0.08, "right": 0.98, "bottom": 0.1, "top": 0.88, "hspace": 0.08, "wspace": 0.06}
    panels = figure.subplots(2, len(columns), sharex="col", sharey="row", height_ratios=(2.4, 1), gridspec_kw=margins)
    for axes, (label, scale) in zip(panels[1], columns, strict=True):
        axes.set(xlabel=label, xscale=scale)
        if scale == "linear":
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(EngFormatter() if label == _DEPTH else "{x:g}")
    for axes, label in zip(panels[:, 0], (quantity, "residual"), strict=True):
        axes.set_ylabel(label)
        axes.yaxis.set(major_formatter=EngFormatter(), major_locator=MaxNLocator(4))
    for axes in panels.flat:
        axes.set_title("", y=1)  # Or each drawing would measure every label to place it.
    return figure, panels
