"""Averaging each pixel's curve with those of its neighbours that noise cannot tell from it.

An edge that is too faint for two pixels still shows between two halves of a neighbourhood. Near one, the average may
be off by half the contrast, and that counts as noise.
"""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import chdtri

from fitgym.common.arrays import Floats
from fitgym.common.jit import inlined_kernel, kernel
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.residuals import project, residual_sums

MAX_RADIUS = 20
_COMPARED = 4  # The strongest directions, which hold nearly all the contrast between materials.
_FALSE_EDGES = 0.005  # For a pair of pixels.
_FALSE_FAINT_EDGES = 5e-4  # For one split of a neighbourhood.
_SPLITS = 3  # Left from right, top from bottom, and the middle from around it.
_BLUR = 0.4  # Of the contrast, as a standard deviation. Two of them reach a pixel that is outnumbered at a corner.


def check_poolable(shape: tuple[int, ...], radius: int) -> None:
    if radius and len(shape) < 3:
        raise ValueError(f"pooling needs an image, (..., rows, columns, samples), but the curves have shape {shape}")


def reach(radius: int) -> int:
    """How many pixels away the data can change a pixel's result."""
    return 2 * radius


def pooled(image: Floats, radius: int, rows: slice, directions: Floats) -> tuple[Floats, Floats]:
    """The `rows` of `image` (height, width, samples) pooled within `radius` pixels, and the variance of each's blur.

    A pixel with a missing sample or a flat curve stays as it is, and is in no average.
    """
    curves = image.reshape(-1, image.shape[2])
    coefficients, _ = project(curves, directions)
    squares, products, _ = residual_sums(curves, coefficients, directions)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        correlation = np.clip(products / squares, 0, 0.9)
        variances = squares / (curves.shape[1] - len(directions)) * (1 + correlation) / (1 - correlation)
        variances[~(np.ptp(curves, axis=1) > 0) | ~np.isfinite(squared_norm(coefficients))] = np.nan
    variances = variances.reshape(image.shape[:2])
    compared = np.ascontiguousarray(coefficients[:, :_COMPARED]).reshape(*image.shape[:2], -1)
    threshold, faint_threshold = chdtri(compared.shape[2], [_FALSE_EDGES, _FALSE_FAINT_EDGES]).tolist()
    contrasts = _faint_contrasts(compared, variances, radius, threshold, faint_threshold)
    blur = _BLUR**2 * maximum_filter(contrasts, 2 * radius + 1, mode="constant")[rows]
    return _averages(image, compared, variances, radius, rows.start, rows.stop, threshold), blur


@inlined_kernel
def _alike(compared: Floats, variances: Floats, row: int, column: int, r: int, c: int, threshold: float) -> bool:
    distance = 0.0
    for k in range(compared.shape[2]):
        distance += (compared[row, column, k] - compared[r, c, k]) ** 2
    own = variances[row, column]
    other = variances[r, c]
    # The quieter pixel sets the test, so that a very noisy one cannot pass for any material.
    return bool(own > 0 and other > 0 and distance < threshold * min(own + other, 3 * own, 3 * other))


@kernel
def _averages(
    image: Floats, compared: Floats, variances: Floats, radius: int, first: int, last: int, threshold: float
) -> Floats:
    height, width, samples = image.shape
    averages = np.zeros((last - first, width, samples))
    for row in range(first, last):
        for column in range(width):
            mean = averages[row - first, column]
            count = 0
            for r in range(max(row - radius, 0), min(row + radius + 1, height)):
                for c in range(max(column - radius, 0), min(column + radius + 1, width)):
                    if (r == row and c == column) or _alike(compared, variances, row, column, r, c, threshold):
                        count += 1
                        for i in range(samples):
                            mean[i] += image[r, c, i]
            for i in range(samples):
                mean[i] /= count
    return averages


@kernel
def _faint_contrasts(
    compared: Floats, variances: Floats, radius: int, threshold: float, faint_threshold: float
) -> Floats:
    """The squared contrast between two parts of each pixel's pooled neighbours, where that is more than noise."""
    height, width, size = compared.shape
    contrasts = np.zeros((height, width))
    sums = np.empty((_SPLITS, 2, size + 2))  # For each side: the coefficients, the variances, and the count.
    for row in range(height):
        for column in range(width):
            sums.fill(0.0)
            for r in range(max(row - radius, 0), min(row + radius + 1, height)):
                for c in range(max(column - radius, 0), min(column + radius + 1, width)):
                    if _alike(compared, variances, row, column, r, c, threshold):
                        in_middle = 2 * max(abs(r - row), abs(c - column)) <= radius
                        for split, beyond in enumerate((c > column, r > row, in_middle)):
                            for k in range(size):
                                sums[split, int(beyond), k] += compared[r, c, k]
                            sums[split, int(beyond), size] += variances[r, c]
                            sums[split, int(beyond), size + 1] += 1
            for split in range(_SPLITS):
                near = sums[split, 0, size + 1]
                far = sums[split, 1, size + 1]
                if near > 0 and far > 0:
                    contrast = 0.0
                    for k in range(size):
                        contrast += (sums[split, 0, k] / near - sums[split, 1, k] / far) ** 2
                    if contrast > faint_threshold * (sums[split, 0, size] / near**2 + sums[split, 1, size] / far**2):
                        contrasts[row, column] = max(contrasts[row, column], contrast)
    return contrasts
