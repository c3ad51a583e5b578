"""`fitgym fit` on a stack: from the file to NetCDF, TIFFs and a picture."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr
from numpy.typing import NDArray

from fitgym import kvfd
from fitgym.common.arrays import Bools, check_between
from fitgym.common.cluster import connected
from fitgym.common.storage import prepare_folder
from fitgym.lab.batch import COLUMNS, RESULTS, as_text
from fitgym.lab.diagnosis import STATUSES
from fitgym.lab.fitting import FORMAT_VERSION, NUMBERS, fit
from fitgym.lab.images import plot_images
from fitgym.lab.regions import compare_regions
from fitgym.lab.stacks.protocol import Protocol
from fitgym.lab.stacks.reading import Stack, open_stack, read_image

_TIFFS = tuple(name for name in NUMBERS if name != "t_ref")
FILES = (*(f"{name}.tif" for name in (*_TIFFS, "status")), "images.png", "regions.csv", RESULTS, "fits.nc")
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
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as name:
        scratch = Path(name)
        with open_stack(path, scratch, imaging.time_axis, imaging.variable) as raw:
            test, stack = protocol.apply(raw, probe)
            background = read_image(imaging.background) if imaging.background else None
            masks = _two_regions(imaging.regions, stack) if imaging.regions else None
            result = _labelled(_fitted(test, stack, imaging, settings), stack, imaging.pixel_size).assign_attrs(
                file=str(path)
            )
        _write(scratch, result, imaging.pixel_size)
        plot_images(result, background).savefig(scratch / "images.png", dpi=110)
        if masks is not None:
            compare_regions(result, *masks).to_csv(scratch / "regions.csv")
        # fits.nc goes first and comes back last, so its presence vouches for the rest.
        for target in reversed(targets):
            target.unlink(missing_ok=True)
        for target in targets:
            if (scratch / target.name).exists():
                (scratch / target.name).replace(target)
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


def _write(folder: Path, result: xr.Dataset, pixel_size: float | None) -> None:
    text = {name: result[name].to_numpy() for name in ("status", "message")}
    packed = {"dtype": "S1", "zlib": True, "complevel": 1}
    result.to_netcdf(folder / "fits.nc", engine="h5netcdf", encoding=dict.fromkeys(text, packed))
    scale: dict[str, Any] = {"resolution": (1e-6 / pixel_size,) * 2, "metadata": {"unit": "um"}} if pixel_size else {}
    images: dict[str, NDArray[Any]] = {name: result[name].to_numpy() for name in _TIFFS}
    images["status"] = sum((number * (text["status"] == status) for number, status in enumerate(STATUSES)), np.zeros(1))
    for name, values in images.items():
        # ImageJ cannot scale an image that holds infinity.
        finite = np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan).astype(np.float32)
        tifffile.imwrite(folder / f"{name}.tif", finite, imagej=True, **scale)
    if text["status"].size <= MAX_TABLE_ROWS:
        table = result.reset_coords(drop=True).to_dataframe(result["alpha"].dims).reset_index(drop=True)
        table["row"], table["column"] = np.divmod(table.index.to_numpy(), text["status"].shape[1])
        table = table.assign(file=as_text(result.attrs["file"]), curve=table.index, format_version=FORMAT_VERSION)
        table[list(COLUMNS)].to_csv(folder / RESULTS, index=False, errors="replace")
