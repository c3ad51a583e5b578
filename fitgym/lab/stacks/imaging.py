"""`fitgym fit` on a stack: from the file to NetCDF, TIFFs and a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fitgym.common.arrays import Bools, check_between
from fitgym.common.output import output_folder
from fitgym.lab.image_files import PICTURE, write_images
from fitgym.lab.own_models.loading import OwnModel
from fitgym.lab.regions import compare_regions
from fitgym.lab.results import RESULTS, SETTINGS, Run, table_columns, write_table
from fitgym.lab.stacks.protocol import Protocol
from fitgym.lab.stacks.reading import Stack, open_stack, read_image
from fitgym.lab.stacks.slabs import fit_in_slabs

MAX_TABLE_ROWS = 100_000


@dataclass(frozen=True)
class Imaging:
    """How to read a stack, and what to make of it."""

    time_axis: str | None = None
    variable: str | None = None
    pixel_size: float | None = None
    background: Path | None = None
    regions: Path | None = None
    modulus_kind: str | None = None


def fit_stack(
    path: Path, protocol: Protocol | OwnModel, imaging: Imaging, fitting: dict[str, Any], run: Run
) -> xr.Dataset:
    """Fit every pixel that the folder does not hold already, and replace its results. `fitting` goes to `fit`."""
    if imaging.pixel_size is not None:
        check_between("the pixel size (m)", imaging.pixel_size, 0)
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    stamp = path.stat()
    job = repr((path.absolute(), stamp.st_size, stamp.st_mtime_ns, protocol, imaging, fitting))
    with output_folder(run.out, "fit") as folder:
        for given in filter(None, (path, imaging.background, imaging.regions)):
            if folder.owns(given):
                raise ValueError(f"the results would replace the input {given}; choose another --out")
        about = {"job": job, "files": [str(path.absolute())]}
        folder.begin([SETTINGS, RESULTS, PICTURE, "fits.nc"], run.overwrite, [job, run.version], about.__eq__)
        with open_stack(path, folder.scratch, imaging.time_axis, imaging.variable, protocol.axis) as raw:
            test, stack = protocol.apply(raw)
            background = read_image(imaging.background) if imaging.background else None
            masks = _two_regions(imaging.regions, stack) if imaging.regions else None
            result = fit_in_slabs(test, stack, fitting, folder.work, run)
        size = imaging.pixel_size or stack.pixel_size
        result = _labelled(result, stack, size).assign_attrs(file=str(path))
        if imaging.modulus_kind is not None:
            result = result.assign_attrs(modulus_kind=imaging.modulus_kind)
        write_images(folder.staging, result, (size, size) if size else None, background)
        if result["status"].size <= MAX_TABLE_ROWS:
            _write_table(folder.staging / RESULTS, result)
        if masks is not None:
            compare_regions(result, *masks).to_csv(folder.staging / "regions.csv")
        run.write_settings(folder.staging)
        folder.publish(about)
        folder.clear_work()  # It is as large as the results.
    return result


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
    table = result.reset_coords(drop=True).to_dataframe(result["status"].dims).reset_index(drop=True)
    table["row"], table["column"] = np.divmod(table.index.to_numpy(), result["status"].shape[1])
    table = table.assign(file=result.attrs["file"], curve=table.index)[table_columns(list(map(str, result)))]
    write_table(
        path, table.assign(modulus_kind=result.attrs["modulus_kind"]) if "modulus_kind" in result.attrs else table
    )
