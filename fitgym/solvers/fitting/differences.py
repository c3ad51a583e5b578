"""Finite differences for a model whose parameters have ranges of about 1, for `levenberg_marquardt`."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import lean_kernel
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Linearise

_UNIT_STEP = 1e-7


def unit_differences(residuals: Callable[[Floats, Ints], Floats], high: Floats) -> Linearise:
    """For a smooth model whose k parameters have ranges of about 1, below the bounds `high`.

    `residuals` maps points (N, 1 + k, k) and their problems' numbers (N,) to (N, 1 + k, m). The second axis holds
    a point, and then its neighbour along each parameter.
    """

    def linearise(points: Floats, rows: Ints) -> Linearisation:
        count, k = points.shape
        neighbours = np.empty((count, k + 1, k))
        steps = np.empty((count, k))
        _fill_neighbours(points, high, neighbours, steps)
        around = residuals(neighbours, rows)
        jacobian = np.empty((count, k, around.shape[2]))
        _fill_slopes(around, steps, jacobian)
        return Linearisation(around[:, 0].copy(), jacobian, *_constants(count, k))

    return linearise


@cache
def _constants(count: int, k: int) -> tuple[Floats, Floats, Floats]:
    return np.full((count, k), _UNIT_STEP / 10), np.full((count, k), np.inf), np.zeros(count)


@lean_kernel
def _fill_neighbours(points: Floats, high: Floats, neighbours: Floats, steps: Floats) -> None:
    count, k = points.shape
    for n in range(count):
        for j in range(k):
            steps[n, j] = _UNIT_STEP if points[n, j] + _UNIT_STEP < high[j] else -_UNIT_STEP
            for place in range(k + 1):
                neighbours[n, place, j] = points[n, j]
            neighbours[n, j + 1, j] += steps[n, j]


@lean_kernel
def _fill_slopes(residuals: Floats, steps: Floats, jacobian: Floats) -> None:
    count, k, samples = jacobian.shape
    for n in range(count):
        for j in range(k):
            inverse = 1 / steps[n, j]
            for i in range(samples):
                jacobian[n, j, i] = (residuals[n, 0, i] - residuals[n, j + 1, i]) * inverse
