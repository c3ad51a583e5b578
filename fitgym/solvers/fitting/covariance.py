"""The covariance of a least-squares fit, and whether the fit is to be trusted."""

import math

import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.common.jit import lean_kernel
from fitgym.solvers.fitting.lanes import keep_loops_plain
from fitgym.solvers.fitting.levenberg_marquardt import Solution

_LOST_EFFECT = 1e-3  # Of the residuals' norm, for a move as large as the parameter and its start together.


def assess(found: Solution, starts: Floats, low: Floats, high: Floats) -> tuple[Floats, Bools]:
    """`inverse(J.T J)` (N, k, k), and which fits are sound.

    The first is infinite where the data do not determine every parameter. A fit is sound if it has converged, and
    has not run from its start (N, k) to where a parameter has no effect, unless another's bound is the cause.
    """
    covariance = np.empty(found.factor.shape)
    sound = found.converged.copy()
    _assess(found.params, found.residual_ss, found.factor, starts, low, high, covariance, sound)
    return covariance, sound


@lean_kernel
def _assess(
    params: Floats,
    residual_ss: Floats,
    factors: Floats,
    starts: Floats,
    low: Floats,
    high: Floats,
    covariance: Floats,
    sound: Bools,
) -> None:
    keep_loops_plain()
    count, k = params.shape
    for n in range(count):
        determined = True
        effective = True
        at_bound = False
        least_effect = _LOST_EFFECT * math.sqrt(residual_ss[n])
        for j in range(k):
            size = abs(params[n, j]) + abs(starts[n, j]) + (starts[n, j] == 0)
            determined &= factors[n, j, j] > 0
            has_effect = factors[n, j, j] * size > least_effect
            effective &= has_effect
            at_bound |= has_effect & ((params[n, j] <= low[j]) | (params[n, j] >= high[j]))
        sound[n] &= effective | at_bound
        # R times the covariance is the inverse of R.T, which is zero above its diagonal. That gives one row at a time.
        for i in range(k - 1, -1, -1):
            inverse = 1 / factors[n, i, i]
            for j in range(k - 1, i - 1, -1):
                entry = inverse if j == i else 0.0
                for later in range(i + 1, k):
                    entry -= factors[n, i, later] * covariance[n, j, later]
                entry = entry * inverse if determined else math.inf
                covariance[n, i, j] = entry
                covariance[n, j, i] = entry
