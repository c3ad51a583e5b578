"""`fitgym reproduce dqmp`: Figures 5 and 6, Tables II and III, and the statistics of 10,000 curves."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fitgym import kvfd
from fitgym.common.arrays import Floats, check_count
from fitgym.common.output import output_folder
from fitgym.common.storage import PathLike
from fitgym.experiments.dqmp_paper import measurements
from fitgym.experiments.dqmp_paper.measurements import EXAMPLE, METHODS, NOISES, TESTS

FILES = ("figure_5.png", "figure_6.png", "table_3.csv", "table_2.csv", "statistics.csv")
_LABELS = ("E0 (Pa)", "alpha", "tau (s)")


def reproduce(out: PathLike, seed: int = 0, overwrite: bool = False) -> Iterator[tuple[str, pd.DataFrame]]:
    """Write `FILES` to `out`, yielding each table's name and rows."""
    check_count("seed", seed, 0)
    rng = np.random.default_rng(seed)
    with output_folder(out, "reproduce") as folder:
        folder.begin(FILES, overwrite)
        images = measurements.phantom_images(rng)
        _figure_5(rng).savefig(folder.staging / "figure_5.png")
        _figure_6(images).savefig(folder.staging / "figure_6.png")
        tables = {
            "table_3": measurements.table_3(images),
            "table_2": measurements.table_2(rng),
            "statistics": measurements.statistics(rng),
        }
        for name, rows in tables.items():
            table = pd.DataFrame(rows)
            table.to_csv(folder.staging / f"{name}.csv", index=False)
            yield name, table
        folder.publish()


def _figure_5(rng: np.random.Generator) -> Figure:
    figure = Figure(figsize=(14, 13), layout="constrained")
    figure.suptitle("Fits to E0 = 20000 Pa, alpha = 0.2, tau = 50 s. The curves agree, though the parameters do not.")
    for panels, (kind, noise) in zip(figure.subplots(len(NOISES), len(TESTS)), NOISES.items(), strict=True):
        for axes, name in zip(panels, TESTS, strict=True):
            test, curve = kvfd.paper_test(name), measurements.noisy(name, EXAMPLE, noise, rng)
            axes.plot(test.times, curve, ".", color="0.7", markersize=3)
            for method in METHODS:
                result = measurements.fitted(name, curve, method)
                theta = measurements.theta_of(result)
                axes.plot(
                    test.times,
                    _fitted_curve(test, result),
                    linewidth=1,
                    label="{}: {:.0f}, {:.3f}, {:.0f}".format(method, *theta),
                )
            axes.set(title=f"{name}, noise: {kind}", xlabel="time (s)", ylabel=test.quantity)
            axes.legend(fontsize=7, frameon=False, loc="lower center" if name == "load-unload" else "lower right")
    return figure


def _figure_6(images: dict[str, Floats]) -> Figure:
    figure = Figure(figsize=(15, 7), layout="constrained")
    for index, panels in enumerate(figure.subplots(3, len(images))):
        for axes, (method, image) in zip(panels, images.items(), strict=True):
            shown = axes.imshow(image[..., index], vmin=0, vmax=kvfd.PAPER_PRIOR.high[index])
            axes.set(title=method if index == 0 else "", xticks=[], yticks=[])
        figure.colorbar(shown, ax=list(panels), label=_LABELS[index])
    return figure


def _fitted_curve(test: kvfd.Test, row: Mapping[Any, Any]) -> Floats:
    """The curve of one result. E_ref stands in for tau, which may be infinite, or a mean beside the best fits."""
    modulus, alpha, e_ref, t_ref = (float(row[name]) for name in ("E0", "alpha", "E_ref", "t_ref"))
    strength = max(e_ref - modulus, 0) * math.gamma(1 - alpha) * t_ref**alpha
    curve: Floats = test.solver(np.array([[modulus, alpha, strength]]), by_strength=True)[0]
    return curve
