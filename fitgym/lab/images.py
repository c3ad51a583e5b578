"""Parameter images as pictures."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from fitgym.lab.regions import quantities_in, trusted

_MASKED = "0.82"
_MOST_PIXELS = 600  # Along one side of a panel. More would not show.


def plot_images(result: xr.Dataset, background: ArrayLike | None = None) -> Figure:
    """A panel for each parameter of a fitted image or map, and for a material's E_ref and alpha_ref.

    Pixels whose status gives no trust in a value are grey, or show the background.

    Args:
        result: What `fitgym.fit` returned for an image, or `fitgym.fit_recording` for a map.
        background: A picture to draw the panels over. It is stretched to fit.
    """
    if result["status"].dims == ("curve",) and "row" in result.coords:  # A map's row 0 is at the bottom.
        result = result.set_index(curve=["row", "column"]).unstack().sortby("column").sortby("row", ascending=False)
    if result["status"].ndim != 2:
        raise ValueError(f"an image has two dimensions, but this result has {dict(result.sizes)}")
    sizes = result["status"].sizes
    result = result.assign_coords({dim: result[dim] for dim in sizes})
    result = result.isel({dim: slice(None, None, -(-size // _MOST_PIXELS)) for dim, size in sizes.items()}).compute()
    (y, y_label), (x, x_label) = (_axis(result, dim) for dim in result["status"].dims)
    extent = (*_edges(x), *_edges(y)[::-1])
    names = quantities_in(result)
    columns = 2 if len(names) == 4 else min(len(names), 3)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(4.8 * columns, 3.8 * rows), layout="compressed")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(names))]
    for axes, name in zip(panels, names, strict=True):
        title = _title(result, name)
        values = np.ma.masked_where(~trusted(result, name), result[name].to_numpy())
        if background is not None:
            axes.imshow(np.asarray(background), cmap="gray", extent=extent)
        colours = colormaps["viridis"].with_extremes(bad=_MASKED if background is None else (0, 0, 0, 0))
        opacity = None if background is None else 0.6
        shown = axes.imshow(
            values, colours, _norm(values.compressed()), extent=extent, alpha=opacity, interpolation="nearest"
        )
        axes.set_title(f"{title}: {np.ma.getmaskarray(values).mean():.0%} masked")
        axes.set_xlabel(x_label, parse_math=False)
        axes.set_ylabel(y_label, parse_math=False)
        if values.count():
            figure.colorbar(shown, label=title, extend="both")
    return figure


def _title(result: xr.Dataset, name: str) -> str:
    if "parameters" in result.attrs:
        unit = result[name].attrs.get("units")
        return f"{name} ({unit})" if unit else name
    t_ref = float(result["t_ref"].max())
    titles = {"E_ref": f"E at {t_ref:.3g} s (Pa)", "alpha_ref": f"alpha_ref at {t_ref:.3g} s"}
    return (titles | {"E0": "E0 (Pa)", "E1": "E1 (Pa)", "tau": "tau (s)"}).get(name, name)


def _axis(result: xr.Dataset, dim: Any) -> tuple[NDArray[Any], str]:
    coordinate = result[dim]
    if coordinate.dtype.kind not in "fiu":
        return np.arange(coordinate.size), str(dim)
    unit = coordinate.attrs.get("units")
    return coordinate.to_numpy(), f"{dim} ({unit})" if unit else str(dim)


def _edges(centres: NDArray[Any]) -> tuple[float, float]:
    half = (float(centres[-1]) - float(centres[0])) / (2 * len(centres) - 2) if len(centres) > 1 else 0.5
    return centres[0] - half, centres[-1] + half


def _norm(values: NDArray[Any]) -> Normalize:
    """A scale that a few stray pixels do not stretch, logarithmic if it spans over a decade."""
    low, high = np.percentile(values, [0.5, 99.5]) if values.size else (0.0, 1.0)
    return LogNorm(low, high) if 0 < 10 * low < high else Normalize(low, high)
