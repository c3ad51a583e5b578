"""Fitting a stack a slab of rows at a time. Each is kept on disk, so that an interrupted run goes on from there."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fitgym.common.executors import Workers
from fitgym.common.progress import progress_bar
from fitgym.common.storage import read_archive, write_archive
from fitgym.estimation.fitting import fit
from fitgym.estimation.pooling import reach
from fitgym.lab.results import Run
from fitgym.lab.stacks.reading import Stack

_SLABS = 50
_MOST_SAMPLES = 16_000_000  # Of a slab, which is in memory.
# Enough for a slab to keep the cores busy.
_FEWEST_TABULATED_SAMPLES = 2_000_000
_FEWEST_PIXELS = 512
_ROWS_FOR_EACH_SHARED = 8  # The rows that pooling needs from the next slab are fitted twice.
_KIND = "slab"
_DIMS = ("row", "column")


def fit_in_slabs(test: Any, stack: Stack, fitting: dict[str, Any], folder: Path, run: Run) -> xr.Dataset:
    rows = stack.shape[0]
    height = _slab_height(stack, fitting)
    slabs: dict[range, xr.Dataset | None] = {
        range(top, min(top + height, rows)): None for top in range(0, rows, height)
    }
    paths = {slab: folder / f"rows-{slab.start}-{slab.stop}" for slab in slabs}
    for slab, path in paths.items():
        with suppress(ValueError, OSError):
            slabs[slab] = _read(path)
    missing = [slab for slab, result in slabs.items() if result is None]
    job = partial(_fit_slab, test, stack, fitting | {"threads": 1 if run.scheduler else run.workers})
    with Workers(1, run.scheduler) as workers, progress_bar("Fitting curves", len(missing), delay=2.0) as advance:
        for slab, result in zip(missing, workers.map(job, missing), strict=True):
            slabs[slab] = result
            _write(paths[slab], result)
            advance(1)
    return xr.concat([result for result in slabs.values() if result is not None], "row")


def _slab_height(stack: Stack, fitting: dict[str, Any]) -> int:
    rows, columns, frames = stack.shape
    is_quick = fitting.get("model") == "kvfd" and fitting["method"] in ("bayes", "least-squares")
    fewest = _FEWEST_TABULATED_SAMPLES // frames if is_quick else _FEWEST_PIXELS
    pixels = min(max(rows * columns // _SLABS, fewest), _MOST_SAMPLES // frames)
    return int(max(pixels // columns, _ROWS_FOR_EACH_SHARED * reach(fitting["pool"]), 1))


def _fit_slab(test: Any, stack: Stack, fitting: dict[str, Any], slab: range) -> xr.Dataset:
    margin = reach(fitting["pool"])
    top = max(slab.start - margin, 0)
    result = fit(test, stack[top : slab.stop + margin], **fitting)
    return result.isel(row=slice(slab.start - top, slab.stop - top))


def _write(path: Path, result: xr.Dataset) -> None:
    arrays = {}
    variables = {}
    for name, variable in result.items():
        values = variable.to_numpy()
        texts = None
        if values.dtype == object:
            codes, distinct = pd.factorize(values.ravel())
            values = codes.astype(np.int32).reshape(values.shape)
            texts = list(distinct)
        arrays[str(name)] = values
        variables[name] = {"attrs": variable.attrs, "texts": texts}
    write_archive(path, _KIND, 1, {"variables": variables, "attrs": result.attrs}, arrays)


def _read(path: Path) -> xr.Dataset:
    metadata, arrays = read_archive(path, _KIND, 1)
    variables = {}
    for name, about in metadata["variables"].items():
        values = arrays[name] if about["texts"] is None else np.array(about["texts"], dtype=object)[arrays[name]]
        variables[name] = (_DIMS, values, about["attrs"])
    return xr.Dataset(variables, attrs=metadata["attrs"])
