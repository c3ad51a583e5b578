"""`fitgym fit` on a stack: from the file to NetCDF, TIFFs and a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fitgym import kvfd
from fitgym.common.arrays import Bools, check_between
from fitgym.common.cluster import connected
from fitgym.common.storage import all_or_none, prepare_folder
from fitgym.estimation.dataset import FORMAT_VERSION
from fitgym.estimation.fitting import fit
from fitgym.lab.image_files import IMAGE_FILES, write_images
from fitgym.lab.regions import compare_regions
from fitgym.lab.results import RESULTS, SETTINGS, as_text, table_columns
from fitgym.lab.stacks.protocol import Protocol
from fitgym.lab.stacks.reading import Stack, open_stack, read_image

FILES = (SETTINGS, "regions.csv", RESULTS, *IMAGE_FILES)
MAX_TABLE_ROWS = 100_000
_CHUNK_SAMPLES = 8_000_000


@dataclass(frozen=True)
class Imaging:
    """How to read a stack, and what to make of it."""

    time_axis: str | None = None
    variable: str | None = None
    pixel_size: float | None = None
    pool: int = 0
    background: Path | None = None
    regions: Path | None = None
    scheduler: str | None = None


def fit_stack(
    path: Path, out: Path, probe: kvfd.Probe, protocol: Protocol, imaging: Imaging, overwrite: bool, **settings: Any
) -> xr.Dataset:
    """Fit every pixel, and write `FILES`. They appear in `out` only once all are whole. `settings` go to `fit`."""
    if imaging.pixel_size is not None:
        check_between("the pixel size (m)", imaging.pixel_size, 0)
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    targets = prepare_folder(out, FILES, overwrite)
    for given in filter(None, (path, imaging.background, imaging.regions)):
        if given.resolve() in map(Path.resolve, targets):
            raise ValueError(f"the results would replace the input {given}; choose another --out")
    with all_or_none(out, FILES) as scratch:
        with open_stack(path, scratch, imaging.time_axis, imaging.variable) as raw:
            test, stack = protocol.apply(raw, probe)
            background = read_image(imaging.background) if imaging.background else None
            masks = _two_regions(imaging.regions, stack) if imaging.regions else None
            result = _labelled(_fitted(test, stack, imaging, settings), stack, imaging.pixel_size).assign_attrs(
                file=str(path)
            )
        size = imaging.pixel_size
        write_images(scratch, result, (size, size) if size else None, background)
        if result["E_ref"].size <= MAX_TABLE_ROWS:
            _write_table(scratch / RESULTS, result)
        if masks is not None:
            compare_regions(result, *masks).to_csv(scratch / "regions.csv")
    return result


def _fitted(test: kvfd.Test, stack: Any, imaging: Imaging, settings: dict[str, Any]) -> xr.Dataset:
    if imaging.scheduler is None:
        return fit(test, stack, pool=imaging.pool, **settings)
    with connected(imaging.scheduler):
        from dask.array.core import from_array

        rows = max(_CHUNK_SAMPLES // (stack.shape[1] * stack.shape[2]), 4 * imaging.pool, 1)
        lazy = from_array(stack, (rows, -1, -1), name=False, meta=np.empty((0, 0, 0)), fancy=False)
        return fit(test, lazy, pool=imaging.pool, **settings).compute()


def _labelled(result: xr.Dataset, stack: Stack, pixel_size: float | None) -> xr.Dataset:
    result = result.rename(dict(zip(("row", "column"), stack.dims, strict=True))).assign_coords(stack.coords)
    if pixel_size is None:
        return result
    unit, metres = ("mm", 1e-3) if pixel_size * max(stack.shape[:2]) >= 1e-3 else ("um", 1e-6)
    spacing = pixel_size / metres
    return result.assign_coords(
        {dim: (dim, spacing * np.arange(result.sizes[dim]), {"units": unit}) for dim in stack.dims}
    )


def _two_regions(path: Path, stack: Stack) -> tuple[Bools, Bools]:
    labels = read_image(path)
    found = np.unique(labels[labels != 0])
    if labels.shape != stack.shape[:2] or len(found) != 2:
        raise ValueError(
            f"{path} must be a grey image of shape {stack.shape[:2]} with two values besides 0, "
            f"but has shape {labels.shape} and {len(found)} such values"
        )
    return labels == found[0], labels == found[1]


def _write_table(path: Path, result: xr.Dataset) -> None:
    table = result.reset_coords(drop=True).to_dataframe(result["E_ref"].dims).reset_index(drop=True)
    table["row"], table["column"] = np.divmod(table.index.to_numpy(), result["E_ref"].shape[1])
    table = table.assign(file=as_text(result.attrs["file"]), curve=table.index, format_version=FORMAT_VERSION)
    table[table_columns(list(map(str, result)))].to_csv(path, index=False, errors="replace")
