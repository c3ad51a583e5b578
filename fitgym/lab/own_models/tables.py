"""From tables of curves to `fits.csv` and a picture, for a user's `Model`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fitgym.common.arrays import Floats, check_choice
from fitgym.common.output import output_folder
from fitgym.estimation.dataset import TEXTS
from fitgym.estimation.estimate import METHODS
from fitgym.estimation.fitting import fit
from fitgym.estimation.functions.model import Model
from fitgym.lab.own_models.loading import OwnModel, restricted
from fitgym.lab.own_models.reading import Curves, read_curves
from fitgym.lab.raw.inputs import find_inputs
from fitgym.lab.results import RESULTS, SETTINGS, Run, keeps_every_row, printable, published_run, saved, write_table

PICTURE = "fits.png"
_LABELS = ("file", "curve", "name")
_MOST_PANELS = 64
_PANELS_ACROSS = 4


class _Panel(NamedTuple):
    title: str
    x: Any
    measured: Floats
    fitted: Floats


def fit_tables(paths: Sequence[Path], own: OwnModel, method: str, plots: int, run: Run) -> pd.DataFrame:
    """A row for each curve, and for each file that cannot be read. The first `plots` curves are drawn."""
    model = own.model
    check_choice("method", method, METHODS)
    if run.scheduler is not None:
        raise ValueError("--scheduler is for a stack or for instruments' files; tables for your own model fit here")
    if clashes := set(_LABELS) & set(model.prior.names):
        raise ValueError(f"{clashes.pop()!r} names both a parameter and a column of {RESULTS}; rename the parameter")
    files = find_inputs(paths).files
    job = repr((own, method))
    with output_folder(run.out, "fit") as folder:
        if owned := next(filter(folder.owns, files), None):
            raise ValueError(f"the results would replace the input {owned}; choose another --out")
        folder.begin([SETTINGS, RESULTS, PICTURE], run.overwrite, job, partial(keeps_every_row, job, files))
        rows = []
        panels: list[_Panel] = []
        for file in files:
            try:
                tables = [(curves, _fitted(model, curves, method, run)) for curves in read_curves(file, model)]
            except (ValueError, OSError) as error:
                tables = [(Curves([""], None, np.empty((1, 0))), _failures(model, 1, error))]
            for curves, fits in tables:
                room = min(plots, _MOST_PANELS) - len(panels)
                panels += _panels(model, curves, fits[fits["status"] != "failed"][:room], file)
            fitted = pd.concat([fits.assign(name=curves.names) for curves, fits in tables], ignore_index=True)
            rows.append(fitted.assign(file=str(file), curve=fitted.index))
        table = pd.concat(rows, ignore_index=True)[[*_LABELS, *model.number_names, *TEXTS]]
        write_table(folder.staging / RESULTS, table)
        if panels:
            saved(_figure(panels, model.x_name), folder.staging / PICTURE)
        run.write_settings(folder.staging)
        folder.publish(published_run(job, table))
    return table


def _fitted(model: Model, curves: Curves, method: str, run: Run) -> pd.DataFrame:
    """Curves that lack the same samples are fitted together."""
    patterns, kinds = np.unique(~np.isnan(curves.values), axis=0, return_inverse=True)
    parts = []
    for kind, present in enumerate(patterns):
        rows = np.flatnonzero(kinds == kind)
        try:
            result = fit(restricted(model, curves.x, present), curves.values[rows], method, threads=run.workers)
            parts.append(result.to_dataframe().set_index(rows))
        except ValueError as error:
            parts.append(_failures(model, len(rows), error).set_index(rows))
    return pd.concat(parts).sort_index()


def _failures(model: Model, count: int, error: Exception) -> pd.DataFrame:
    return pd.DataFrame(np.nan, range(count), list(model.number_names)).assign(status="failed", message=str(error))


def _panels(model: Model, curves: Curves, fits: pd.DataFrame, file: Path) -> Iterator[_Panel]:
    for row, params, status in zip(fits.index, fits[list(model.prior.names)].to_numpy(), fits["status"], strict=True):
        fitted = np.broadcast_to(model.f(curves.x, *params), curves.values[row].shape).copy()
        yield _Panel(f"{file.name}, {curves.names[row]}\n{status}", curves.x, curves.values[row], fitted)


def _figure(panels: list[_Panel], x_name: str) -> Figure:
    across = min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(3.6 * across, 2.8 * down), layout="constrained")
    for number, panel in enumerate(panels, 1):
        is_line = isinstance(panel.x, np.ndarray) and panel.x.shape == panel.measured.shape
        x = panel.x if is_line else np.arange(len(panel.measured))
        order = np.argsort(x, kind="stable")
        axes = figure.add_subplot(down, across, number)
        axes.plot(x, panel.measured, ".", color="0.55", label="measured")
        axes.plot(x[order], panel.fitted[order], color="C3", label="fitted")
        axes.set_title("\n".join(map(printable, panel.title.rsplit("\n", 1))), fontsize="small", parse_math=False)
        axes.set_xlabel(x_name if is_line else "sample")
    figure.axes[0].legend()
    return figure
