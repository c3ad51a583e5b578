"""A picture of one fit."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from fitgym.estimation.raw.rows import CurveResult, Row

_TIME = "time from contact (s)"
_CHOSEN_STYLE: dict[str, Any] = {"color": "C3", "linewidth": 1.4, "zorder": 4}
_STYLES: dict[str, dict[str, Any]] = {
    "power law": {"color": "C0", "linewidth": 1.0, "linestyle": "--"},
    "elastic": {"color": "C2", "linewidth": 1.0, "linestyle": ":"},
    "fractional Zener": {"color": "C4", "linewidth": 1.2, "linestyle": "-.", "zorder": 5},
}


def plot_fit(path: Path, row: Row, result: CurveResult) -> None:
    """The force without its background, each model's fit and its residuals, against time and against depth."""
    chosen = next(iter(result.fits.values()))
    plate = chosen.measurement.probe.bonded
    depth = chosen.depth
    knots = slice(len(depth))
    time = chosen.blocks.time[knots] - row["contact_time"]
    shown = (depth > -1.5 * row["max_depth"]) & (chosen.blocks.fitted & chosen.blocks.legible)[knots]
    views = [(time, shown, _TIME, "linear")]
    if chosen.blocks.kind == "relaxation":
        views.append((time, shown & (depth > 0.02 * row["max_depth"]) & (time > 0), _TIME, "log"))
    else:
        views.append((depth, shown, "strain" if plate else "depth (m)", "linear"))
    figure, panels = _blank(views[1][2:], "stress (Pa)" if plate else "force (N)")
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
    panels[0, 1].legend(frameon=False, fontsize=9, loc="upper left")
    pascals = EngFormatter("Pa", places=1)
    modulus = f"E({row['t_ref']:.3g} s) = {pascals(row['E_ref'])}"
    summary = f"{row['test']}: {modulus}, alpha_ref = {row['alpha_ref']:.3f}, {row['status']}"
    name = Path(row["file"]).name[-90:].encode(errors="replace").decode()
    figure.suptitle(f"{name}, curve {row['curve']}\n{summary}", parse_math=False, fontsize=11)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A file's name may be in any script.
        figure.savefig(path, format="png", dpi=100, pil_kwargs={"compress_level": 3})


@cache  # Building axes takes longer than drawing them.
def _blank(right: tuple[str, str], quantity: str) -> tuple[Figure, Any]:
    """`right` is the label and the scale of the second column."""
    figure = Figure(figsize=(10, 5.2))
    margins = {"left": 0.085, "right": 0.985, "bottom": 0.1, "top": 0.88, "hspace": 0.08, "wspace": 0.04}
    panels = figure.subplots(2, 2, sharex="col", sharey="row", height_ratios=(2.4, 1), gridspec_kw=margins)
    for axes, (label, scale) in zip(panels[1], [(_TIME, "linear"), right], strict=True):
        axes.set(xlabel=label, xscale=scale)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(EngFormatter() if label == "depth (m)" else "{x:g}")
    for axes, label in zip(panels[:, 0], (quantity, "residual"), strict=True):
        axes.set_ylabel(label)
        axes.yaxis.set(major_formatter=EngFormatter(), major_locator=MaxNLocator(4))
    for axes in panels.flat:
        axes.set_title("", y=1)  # Or each drawing would measure every label to place it.
    return figure, panels
