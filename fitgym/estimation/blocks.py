"""Running an estimator over arrays of any size: in threads and bounded memory, or lazily with Dask."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np

from fitgym.common.arrays import Floats, as_floats
from fitgym.common.threads import in_threads
from fitgym.estimation.arrays import GivenCurves
from fitgym.estimation.pooling import pooled, reach

_BLOCK_SAMPLES = 500_000


class BlockEstimator(Protocol):
    """Fits a block of curves."""

    @property
    def columns(self) -> int:
        """Numbers in each curve's result."""

    @property
    def most_at_once(self) -> int | None:
        """Curves in a block, where smaller ones share the work better."""

    @property
    def pooling_directions(self) -> Floats:
        """Orthonormal rows that span the curves, the strongest first."""

    def __call__(self, curves: Floats, extra_variance: Floats, /) -> Floats:
        """A row for each of the contiguous curves (N, samples), whose noise counts as that much larger."""


def fit_curves(given: GivenCurves, estimator: BlockEstimator, radius: int, threads: int | None) -> Any:
    """The estimator's rows for one curve or an array of them, pooled within `radius`. Dask arrays stay lazy."""
    if len(given.array.shape) == 1:
        return fit_array(as_floats("curves", given.array)[None], estimator, 0, given.scale)[0]
    if hasattr(given.array, "dask"):
        return fit_lazily(given.array, estimator, radius, given.scale)
    return fit_array(given.array, estimator, radius, given.scale, threads)


def _bands(shape: tuple[int, ...], estimator: BlockEstimator, radius: int) -> Iterator[tuple[tuple[int, ...], slice]]:
    """Indices of the outer axes, with a run of image rows, or of curves if there are no images."""
    axis = max(len(shape) - 3, 0)
    curves = min(estimator.most_at_once or _BLOCK_SAMPLES, _BLOCK_SAMPLES // shape[-1])
    height = max(curves // max(int(np.prod(shape[axis + 1 : -1])), 1), 4 * radius, 1)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], height):
            yield outer, slice(start, min(start + height, shape[axis]))


def fit_array(
    curves: Any, estimator: BlockEstimator, radius: int, scale: float | Floats, threads: int | None = None
) -> Floats:
    """Packed rows (..., columns) for `scale` times `curves` (at least 2-D), of which a few rows are read at a time."""
    results = np.empty((*curves.shape[:-1], estimator.columns))
    reading = threading.Lock()

    def fit_band(band: tuple[tuple[int, ...], slice]) -> None:
        outer, rows = band
        top = max(rows.start - reach(radius), 0)
        with reading:  # File readers are not all safe in threads.
            block = np.ascontiguousarray(as_floats("curves", curves[(*outer, slice(top, rows.stop + reach(radius)))]))
        if np.any(scale != 1):
            block = np.multiply(scale, block, out=np.zeros(block.shape), where=scale != 0)  # No weight, no NaN.
        blur = np.zeros(block.shape[:-1])
        if radius:
            block, blur = pooled(block, radius, slice(rows.start - top, rows.stop - top), estimator.pooling_directions)
        results[outer][rows] = estimator(block.reshape(-1, block.shape[-1]), blur.ravel()).reshape(*blur.shape, -1)

    bands = list(_bands(curves.shape, estimator, radius))
    if threads == 1:  # As in a Dask worker, which shows its own progress.
        for band in bands:
            fit_band(band)
    else:
        in_threads(fit_band, bands, threads)
    return results


def fit_lazily(curves: Any, estimator: BlockEstimator, radius: int, scale: float | Floats) -> Any:
    """The same for a Dask array, as a Dask array."""
    from dask.array.overlap import overlap, trim_internal

    curves = curves.rechunk({-1: -1})
    depth = {axis: min(reach(radius), curves.shape[axis]) for axis in range(max(curves.ndim - 3, 0), curves.ndim - 1)}
    if radius:
        curves = overlap(curves, depth, boundary="none")
    fit_chunk = partial(fit_array, estimator=estimator, radius=radius, scale=scale, threads=1)
    results = curves.map_blocks(
        fit_chunk, chunks=(*curves.chunks[:-1], (estimator.columns,)), meta=np.empty((0,) * curves.ndim)
    )
    return trim_internal(results, depth, boundary="none") if radius else results
