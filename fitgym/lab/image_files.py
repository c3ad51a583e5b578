"""A fitted image as NetCDF, float TIFFs and a picture."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from fitgym.estimation.dataset import number_names
from fitgym.estimation.status import STATUSES
from fitgym.kvfd.materials import MATERIALS
from fitgym.lab.images import plot_images

_TIFFS = tuple(sorted({name for material in MATERIALS.values() for name in number_names(material)} - {"t_ref"}))
PICTURE = "images.png"
IMAGE_FILES = (*(f"{name}.tif" for name in (*_TIFFS, "status")), PICTURE, "fits.nc")


def write_images(
    folder: Path, result: xr.Dataset, pixel_size: tuple[float, float] | None, background: ArrayLike | None = None
) -> None:
    """Those `IMAGE_FILES` that the material has. `pixel_size` is in metres, between rows and between columns."""
    packed = {"dtype": "S1", "zlib": True, "complevel": 1}
    # h5py meets a full disk with errors of its own, some of them only as it closes, so it writes to memory.
    (folder / "fits.nc").write_bytes(
        result.to_netcdf(engine="h5netcdf", encoding=dict.fromkeys(["status", "message"], packed))
    )
    scale: dict[str, Any] = {}
    if pixel_size and min(pixel_size) > 0:
        scale = {"resolution": (1e-6 / pixel_size[1], 1e-6 / pixel_size[0]), "metadata": {"unit": "um"}}
    images: dict[str, NDArray[Any]] = {name: result[name].to_numpy() for name in _TIFFS if name in result}
    statuses = result["status"].to_numpy()
    images["status"] = sum((number * (statuses == status) for number, status in enumerate(STATUSES)), np.zeros(1))
    for name, values in images.items():
        # ImageJ cannot scale an image that holds infinity.
        finite = np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan).astype(np.float32)
        tifffile.imwrite(folder / f"{name}.tif", finite, imagej=True, **scale)
    plot_images(result, background).savefig(folder / PICTURE, dpi=110)
