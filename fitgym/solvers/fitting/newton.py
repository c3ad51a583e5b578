"""One bounded Gauss-Newton step, compiled, for a curve that is an amplitude times a shape plus a linear background."""

import math

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel

PROBE = 1e-5  # Of a parameter's range.


@kernel
def probes_at(point: Floats, free: Ints, low: Floats, high: Floats) -> Floats:
    """`point`, and then a neighbour along each free parameter, on the side that has room."""
    probes = np.empty((len(free) + 1, len(point)))
    for row in range(len(probes)):
        for i in range(len(point)):
            probes[row, i] = point[i]
    for row, i in enumerate(free):
        probes[row + 1, i] += PROBE * (high[i] - low[i]) * (1 if 2 * point[i] < low[i] + high[i] else -1)
    return probes


@kernel
def _sweep(matrix: Floats, pivot: int) -> None:
    """Eliminate one variable of a symmetric system. Sweeping all leaves minus the inverse, beside the solution."""
    scale = 1 / matrix[pivot, pivot]
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            if i != pivot and j != pivot:
                matrix[i, j] -= matrix[i, pivot] * matrix[pivot, j] * scale
    for i in range(len(matrix)):
        matrix[i, pivot] *= scale
        matrix[pivot, i] = matrix[i, pivot]
    matrix[pivot, pivot] = -scale


@kernel
def _products(rows: Floats, others: Floats) -> Floats:
    products = np.zeros((len(rows), len(others)))
    for i in range(len(rows)):
        for j in range(len(others)):
            total = 0.0
            for n in range(rows.shape[1]):
                total += rows[i, n] * others[j, n]
            products[i, j] = total
    return products


@kernel
def _gram(rows: Floats, directions: Floats) -> Floats:
    """The products of `rows` with each other, less what the background explains."""
    shared = _products(rows, directions)
    return _products(rows, rows) - _products(shared, shared)


@kernel
def newton_step(
    curves: Floats,
    probes: Floats,
    free: Ints,
    low: Floats,
    high: Floats,
    data: Floats,
    weights: Floats,
    directions: Floats,
) -> tuple[float, float, tuple[float, float], Floats, Floats]:
    """From the curves at `probes`: the misfit, the gain to expect, the amplitudes now and then, the goal, and the
    covariance."""
    last = len(curves)
    rows = np.empty((last + 1, len(data)))
    for n in range(len(data)):
        rows[0, n], rows[1, n] = curves[0, n] * weights[n], data[n] * weights[n]
    pair = _gram(rows[:2], directions)
    amplitude = max(pair[0, 1] / pair[0, 0], 1e-6 * math.sqrt(pair[1, 1] / pair[0, 0]))
    for n in range(len(data)):
        rows[0, n] *= amplitude
        rows[last, n] = data[n] * weights[n] - rows[0, n]
    for row, i in enumerate(free):
        scale = amplitude / (probes[row + 1, i] - probes[0, i])
        for n in range(len(data)):
            rows[row + 1, n] = scale * (curves[row + 1, n] - curves[0, n]) * weights[n]
    gram = _gram(rows, directions)
    damped = gram.copy()
    for row, i in enumerate(free):  # The curvature of the bounds themselves, for directions that the data leave flat.
        damped[row + 1, row + 1] += 12 / (high[i] - low[i]) ** 2 + 1e-11 * gram[row + 1, row + 1]
    step, pinned, goal, covariance = np.zeros(last), np.zeros(last), probes[0].copy(), np.empty((last, last))
    for attempt in range(last):
        system = damped.copy()
        for a in range(last):
            for b in range(last):
                system[a, last] -= damped[a, b] * step[b] * pinned[b]
            system[last, a] = system[a, last]
        for a in range(last):
            if not pinned[a]:
                _sweep(system, a)
        wall, nearest = 0, 1.0
        for a in range(last):
            for b in range(last * (attempt == 0)):
                covariance[a, b] = -system[a, b]
            if not pinned[a]:
                step[a] = system[a, last]
            if a and not pinned[a]:
                i = free[a - 1]
                room = (high[i] if step[a] > 0 else low[i]) - probes[0, i]
                if abs(room) < nearest * abs(step[a]):
                    wall, nearest = a, abs(room / step[a])
        if wall == 0:
            break
        step[wall] *= nearest
        pinned[wall] = 1.0
    gain = 0.0
    for a in range(last):
        gain += 2 * step[a] * gram[a, last]
        for b in range(last):
            gain -= step[a] * gram[a, b] * step[b]
    for row, i in enumerate(free):
        goal[i] = min(max(goal[i] + step[row + 1], low[i]), high[i])
    return gram[last, last], gain, (amplitude, amplitude * math.exp(min(max(step[0], -9.0), 9.0))), goal, covariance
