"""The rows of a map as images."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fitgym.estimation.dataset import TEXTS, number_names, to_dataset
from fitgym.estimation.status import STATUSES
from fitgym.kvfd.materials import material_named
from fitgym.lab.image_files import write_images
from fitgym.lab.readers.curves import Grid


def map_files(model: str, named_pixels: tuple[str, pd.DataFrame]) -> dict[str, bytes]:
    """By name. A worker may not see the output folder."""
    source, pixels = named_pixels
    stated = pixels["grid"].iloc[0]
    grid = Grid((stated[0], stated[1]), (stated[2], stated[3])) if stated else None
    attributes = {"file": source.encode(errors="replace").decode(), "model": model, "modulus_kind": "young"}
    image = _image(_one_for_each_place(pixels), grid, attributes)
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder), image, grid.pixel_size if grid else None)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _one_for_each_place(pixels: pd.DataFrame) -> pd.DataFrame:
    """Of repeats at one place: among those with the best status, the one whose modulus is in the middle."""
    rank = pixels["status"].map(STATUSES.index).clip(lower=STATUSES.index("tau-unidentified"))
    best = pixels[rank == rank.groupby([pixels["row"], pixels["column"]]).transform("min")].sort_values("E_ref")
    repeats = best.groupby(["row", "column"])
    return best[repeats.cumcount() == (repeats["curve"].transform("size") - 1) // 2]


def _image(pixels: pd.DataFrame, grid: Grid | None, attributes: dict[str, str]) -> xr.Dataset:
    """With row 0 at the bottom, as instruments show it."""
    places = pixels["row"].to_numpy(int), pixels["column"].to_numpy(int)
    shape = grid.shape if grid else (places[0].max() + 1, places[1].max() + 1)
    absent: dict[str, float | str] = dict.fromkeys(number_names(material_named(attributes["model"])), np.nan)
    if pixels["thickness"].notna().any():
        absent["thickness"] = np.nan
    variables = {}
    for name, value in (absent | {"status": "failed", "message": "not measured"}).items():
        variables[name] = np.full(shape, value, dtype=object if name in TEXTS else float)
        variables[name][places] = pixels[name]
    coords = {"row": np.arange(shape[0]), "column": np.arange(shape[1])}
    result = to_dataset(variables, ("row", "column"), coords, attributes)
    if grid is not None and min(grid.pixel_size) > 0:
        for dim, axis, size in zip(("row", "column"), "yx", grid.pixel_size, strict=True):
            centres = (dim, (result[dim].to_numpy() + 0.5) * size * 1e6, {"units": "um"})
            result = result.assign_coords({axis: centres}).swap_dims({dim: axis})
    return result.isel({result["E_ref"].dims[0]: slice(None, None, -1)})
