"""A search as a vector for an MLP, and back."""

import math

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel
from fitgym.envs.fitting.search import Problem, Search
from fitgym.solvers.fitting.basis import squared_norm

# Weak directions of the residual carry the hard parameters, so asinh lifts them.
_LIFT = 100.0
_LIFTED_ONE = math.asinh(_LIFT)
# A size is shown as (log10(size / size of the current curve) + 2) / 4, within these limits.
_SIZE_LIMITS = (-3.0, 5.0)


def observation_space(problem: Problem) -> gym.spaces.Box:
    bounded = len(problem.prior) + problem.basis.size
    sizes = _size_count(problem)
    low, high = (
        np.array([side] * bounded + [limit] * sizes, np.float32)
        for side, limit in zip((-1, 1), _SIZE_LIMITS, strict=True)
    )
    return gym.spaces.Box(low, high)


def _size_count(problem: Problem) -> int:
    return 3 if problem.steps == "whitened" else 2


def observe(problem: Problem, search: Search) -> NDArray[np.float32]:
    unit = problem.prior.to_unit(search.params)
    return _encode(unit, search.coefficients, search.target, search.residual_ss, search.stride, _size_count(problem))


def restore(problem: Problem, observations: Floats) -> Search:
    """The searches that gave `observations` (N, size), to float32 precision."""
    k = len(problem.prior)
    unit, shapes, sizes = np.split(observations, [k, k + problem.basis.size], axis=1)
    params = problem.prior.from_unit((unit + 1) / 2)
    coefficients = problem.basis.codes(params)
    sizes = 10 ** (4 * sizes - 2) * np.sqrt(squared_norm(coefficients))[:, None]
    residuals = np.sinh(shapes * _LIFTED_ONE) / _LIFT * sizes[:, :1]
    search = problem.begin(coefficients - residuals, sizes[:, 1] ** 2, params, coefficients)
    if problem.steps == "whitened":
        search.stride = sizes[:, 2].copy()
    return search


@kernel
def _encode(
    unit: Floats, coefficients: Floats, target: Floats, residual_ss: Floats, stride: Floats, sizes: int
) -> NDArray[np.float32]:
    count, k = unit.shape
    length = coefficients.shape[1]
    observations = np.empty((count, k + length + sizes), np.float32)
    for n in range(count):
        for i in range(k):
            observations[n, i] = min(max(2 * unit[n, i] - 1, -1.0), 1.0)
        curve = misfit = 1e-300
        for j in range(length):
            curve += coefficients[n, j] ** 2
            misfit += (coefficients[n, j] - target[n, j]) ** 2
        lift = _LIFT / math.sqrt(misfit)
        for j in range(length):
            lifted = lift * (coefficients[n, j] - target[n, j])
            # This is asinh, at a third of the cost.
            observations[n, k + j] = (
                math.copysign(math.log(abs(lifted) + math.sqrt(lifted**2 + 1)), lifted) / _LIFTED_ONE
            )
        squares = (misfit, residual_ss[n], stride[n] ** 2)
        for j in range(sizes):
            size = (math.log10(squares[j] / curve) / 2 + 2) / 4
            observations[n, k + length + j] = min(max(size, _SIZE_LIMITS[0]), _SIZE_LIMITS[1])
    return observations
