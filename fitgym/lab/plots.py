"""Pictures of fits."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.common.storage import replacing


def fitted_curve(test: kvfd.Test, row: Mapping[Any, Any]) -> Floats:
    """The curve of one result. E_ref stands in for tau, which may be infinite, or a mean beside the best fits."""
    modulus, alpha, e_ref, t_ref = (float(row[name]) for name in ("E0", "alpha", "E_ref", "t_ref"))
    strength = max(e_ref - modulus, 0) * math.gamma(1 - alpha) * t_ref**alpha
    curve: Floats = test.solver(np.array([[modulus, alpha, strength]]), by_strength=True)[0]
    return curve


def plot_fit(path: Path, name: str, test: kvfd.Test, curve: Floats, row: Mapping[str, Any]) -> None:
    """A curve with its fit and its residuals, on a linear and on a logarithmic time axis."""
    fitted = fitted_curve(test, row)
    times = test.times - test.contact_time
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex="col", sharey="row", height_ratios=(3, 1))
    for (top, bottom), shown, scale in zip(
        panels.T, (np.full(len(times), True), times > 0), ("linear", "log"), strict=True
    ):
        top.plot(times[shown], curve[shown], ".", color="0.55", markersize=4, label="measured")
        top.plot(times[shown], fitted[shown], color="C3", linewidth=1.2, label="KVFD fit")
        bottom.axhline(0, color="C3", linewidth=0.8)
        bottom.plot(times[shown], (curve - fitted)[shown], ".", color="0.35", markersize=3)
        bottom.set(xlabel="time from contact (s)", xscale=scale)
    for axes, label in zip(panels[:, 0], (test.quantity, "residual"), strict=True):
        axes.set_ylabel(label)
        axes.yaxis.set_major_formatter(EngFormatter())
    panels[0, 0].legend(frameon=False)
    pascals = EngFormatter("Pa", places=1)
    summary = (
        f"E({row['t_ref']:.3g} s) = {pascals(row['E_ref'])}, alpha = {row['alpha']:.3f}, "
        f"E0 = {pascals(row['E0'])}, tau = {row['tau']:.3g} s, R² = {row['r2']:.4f}: {row['status']}"
    )
    figure.suptitle(f"{name}\n{summary}", parse_math=False, fontsize=11)
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A file's name may be in any script.
        figure.savefig(scratch, format="png", dpi=110)
