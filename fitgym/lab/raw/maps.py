"""The rows of a map as images."""

from pathlib import Path

import numpy as np
import xarray as xr

from fitgym.common.storage import all_or_none
from fitgym.estimation.dataset import TEXTS, number_names, to_dataset
from fitgym.estimation.raw.rows import Row
from fitgym.kvfd.materials import material_named
from fitgym.lab.image_files import IMAGE_FILES, PICTURE, write_images
from fitgym.lab.readers.curves import Grid


def write_map(folder: Path, source: str, rows: list[Row], grid: Grid | None, model: str) -> Path:
    """Returns the picture's path."""
    attributes = {"file": source.encode(errors="replace").decode(), "model": model}
    with all_or_none(folder, IMAGE_FILES) as scratch:
        write_images(scratch, _image(rows, grid, attributes), grid.pixel_size if grid else None)
    return folder / PICTURE


def _image(rows: list[Row], grid: Grid | None, attributes: dict[str, str]) -> xr.Dataset:
    """With row 0 at the bottom, as instruments show it."""
    places = tuple(np.array([row[axis] for row in rows]) for axis in ("row", "column"))
    shape = grid.shape if grid else (places[0].max() + 1, places[1].max() + 1)
    variables = {}
    numbers = dict.fromkeys(number_names(material_named(attributes["model"])), np.nan)
    for name, absent in (numbers | {"status": "failed", "message": "not measured"}).items():
        variables[name] = np.full(shape, absent, dtype=object if name in TEXTS else float)
        variables[name][places] = [row.get(name, absent) for row in rows]
    coords = {"row": np.arange(shape[0]), "column": np.arange(shape[1])}
    result = to_dataset(variables, ("row", "column"), coords, attributes)
    if grid is not None and min(grid.pixel_size) > 0:
        for dim, axis, size in zip(("row", "column"), "yx", grid.pixel_size, strict=True):
            centres = (dim, (result[dim].to_numpy() + 0.5) * size * 1e6, {"units": "um"})
            result = result.assign_coords({axis: centres}).swap_dims({dim: axis})
    return result.isel({result["E_ref"].dims[0]: slice(None, None, -1)})
