"""A fitted image as NetCDF, float TIFFs and a picture."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from fitgym.estimation.dataset import TEXTS, number_names
from fitgym.estimation.functions.findings import UNIDENTIFIED
from fitgym.estimation.status import STATUSES
from fitgym.kvfd.materials import MATERIALS
from fitgym.lab.images import plot_images

_TIFFS = tuple(sorted({name for material in MATERIALS.values() for name in number_names(material)} - {"t_ref"}))
PICTURE = "images.png"


def _stems(names: Iterable[str]) -> dict[str, str]:
    """Where names differ only in case, as `D` and `d` do, many file systems need the later one numbered."""
    stems = {}
    seen: Counter[str] = Counter()
    for name in names:
        seen[name.lower()] += 1
        stems[name] = name if seen[name.lower()] == 1 else f"{name}-{seen[name.lower()]}"
    return stems


def write_images(
    folder: Path, result: xr.Dataset, pixel_size: tuple[float, float] | None, background: ArrayLike | None = None
) -> None:
    """`fits.nc`, a TIFF for each number and for the status, and the `PICTURE`.

    Args:
        folder: Exists already.
        result: A fitted image. In `status.tif` its statuses are 0 (ok), 1 (unidentified), 2 (poor fit) and 3 (failed).
        pixel_size: In metres, between rows and between columns.
        background: As for `plot_images`.
    """
    packed = {"dtype": "S1", "zlib": True, "complevel": 1}
    # h5py meets a full disk with errors of its own, some of them only as it closes, so it writes to memory.
    (folder / "fits.nc").write_bytes(
        result.to_netcdf(engine="h5netcdf", encoding=dict.fromkeys(["status", "message"], packed))
    )
    scale: dict[str, Any] = {}
    if pixel_size and min(pixel_size) > 0:
        scale = {"resolution": (1e-6 / pixel_size[1], 1e-6 / pixel_size[0]), "metadata": {"unit": "um"}}
    names = [str(name) for name in result if name not in TEXTS] if "parameters" in result.attrs else _TIFFS
    images: dict[str, NDArray[Any]] = {name: result[name].to_numpy() for name in names if name in result}
    statuses = result["status"].to_numpy()
    images["status"] = np.zeros(statuses.shape)
    for status in set(statuses.ravel().tolist()):
        images["status"][statuses == status] = STATUSES.index(
            "tau-unidentified" if status.endswith(UNIDENTIFIED) else status
        )
    stems = _stems(images)
    for name, values in images.items():
        # ImageJ cannot scale an image that holds infinity.
        finite = np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan).astype(np.float32)
        tifffile.imwrite(folder / f"{stems[name]}.tif", finite, imagej=True, **scale)
    plot_images(result, background).savefig(folder / PICTURE, dpi=110)
