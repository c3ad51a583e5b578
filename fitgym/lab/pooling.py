"""Averaging each pixel's curve with those of its neighbours that noise cannot tell from it."""

import numpy as np
from scipy.special import chdtri

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.separable.residuals import project, residual_sums

MAX_RADIUS = 20
_COMPARED = 4  # The strongest directions, which hold nearly all the contrast between materials.
_FALSE_EDGES = 0.005


def pooled(image: Floats, radius: int, rows: slice, directions: Floats) -> Floats:
    """The `rows` of `image` (height, width, samples), pooled within `radius` pixels along each axis.

    A pixel with a missing sample or a flat curve stays as it is, and is in no average.
    """
    curves, shape = image.reshape(-1, image.shape[2]), image.shape[:2]
    codes, _ = project(curves, directions)
    squares, products, _ = residual_sums(curves, codes, directions)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        correlation = np.clip(products / squares, 0, 0.9)
        variances = squares / (curves.shape[1] - len(directions)) * (1 + correlation) / (1 - correlation)
        variances[~(np.ptp(curves, axis=1) > 0) | ~np.isfinite(squared_norm(codes))] = np.nan
    compared = np.ascontiguousarray(codes[:, :_COMPARED]).reshape(*shape, -1)
    threshold = float(chdtri(compared.shape[2], _FALSE_EDGES))
    return _averages(image, compared, variances.reshape(shape), radius, rows.start, rows.stop, threshold)


@kernel
def _averages(
    image: Floats, codes: Floats, variances: Floats, radius: int, first: int, last: int, threshold: float
) -> Floats:
    height, width, samples = image.shape
    averages = np.zeros((last - first, width, samples))
    for row in range(first, last):
        for column in range(width):
            own, total, mean = variances[row, column], 0.0, averages[row - first, column]
            for r in range(max(row - radius, 0), min(row + radius + 1, height)):
                for c in range(max(column - radius, 0), min(column + radius + 1, width)):
                    distance = 0.0
                    for k in range(codes.shape[2]):
                        distance += (codes[row, column, k] - codes[r, c, k]) ** 2
                    # The quieter pixel sets the test, so that a very noisy one cannot pass for any material.
                    other = variances[r, c]
                    alike = other > 0 and distance < threshold * min(own + other, 3 * own, 3 * other)
                    if (own > 0 and alike) or (r == row and c == column):
                        total += 1
                        for i in range(samples):
                            mean[i] += image[r, c, i]
            for i in range(samples):
                mean[i] /= total
    return averages
