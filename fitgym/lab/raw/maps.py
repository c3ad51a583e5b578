"""The rows of a map as images."""

from pathlib import Path

import numpy as np
import xarray as xr

import fitgym
from fitgym.common.storage import all_or_none
from fitgym.lab.image_files import IMAGE_FILES, PICTURE, write_images
from fitgym.lab.readers.curves import Grid
from fitgym.lab.results import FORMAT_VERSION, NUMBERS, Row, unit_of


def write_map(folder: Path, source: str, rows: list[Row], grid: Grid | None) -> Path:
    """Returns the picture's path."""
    attributes = {"file": source.encode(errors="replace").decode(), "fitgym_version": fitgym.__version__}
    with all_or_none(folder, IMAGE_FILES) as scratch:
        result = _dataset(rows, grid).assign_attrs(attributes, format_version=FORMAT_VERSION)
        write_images(scratch, result, grid.pixel_size if grid else None)
    return folder / PICTURE


def _dataset(rows: list[Row], grid: Grid | None) -> xr.Dataset:
    """With row 0 at the bottom, as instruments show it."""
    places = tuple(np.array([row[axis] for row in rows]) for axis in ("row", "column"))
    shape = grid.shape if grid else (places[0].max() + 1, places[1].max() + 1)
    variables = {}
    for name, absent in (dict.fromkeys(NUMBERS, np.nan) | {"status": "failed", "message": "not measured"}).items():
        image = np.full(shape, absent, dtype=float if name in NUMBERS else object)
        image[places] = [row.get(name, absent) for row in rows]
        variables[name] = (("row", "column"), image, {"units": unit_of(name)} if name in NUMBERS else {})
    result = xr.Dataset(variables, {"row": np.arange(shape[0]), "column": np.arange(shape[1])})
    if grid is not None and min(grid.pixel_size) > 0:
        for dim, axis, size in zip(("row", "column"), "yx", grid.pixel_size, strict=True):
            centres = (dim, (result[dim].to_numpy() + 0.5) * size * 1e6, {"units": "um"})
            result = result.assign_coords({axis: centres}).swap_dims({dim: axis})
    return result.isel({result["alpha"].dims[0]: slice(None, None, -1)})
