"""Smooth functions of the fractional order alpha, as Chebyshev series on [0, 1]."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fitgym.common.arrays import Floats
from fitgym.common.jit import kernel


def tabulate(function: Callable[[Floats], NDArray[Any]], time_ratio: float) -> NDArray[Any]:
    """Series (terms, m) of `function`, which maps alpha (terms,) to values (terms, m).

    It is exact to rounding for sums of `t**alpha` whose t span at most `time_ratio`.
    """
    terms = 18 + math.ceil(math.log(time_ratio))
    nodes = chebyshev.chebpts1(terms)
    series: NDArray[Any] = np.linalg.solve(chebyshev.chebvander(nodes, terms - 1), function((nodes + 1) / 2))
    return series


@kernel
def weighted_terms(theta: Floats, duration: float, terms: int, by_strength: bool) -> Floats:
    """For theta (N, 3), the rows `[E0, c T_0(alpha), ..., c T_terms-1(alpha)]`, c = E0 (tau / duration)**alpha.

    With `by_strength`, the last column is `E0 tau**alpha` in place of tau, which stays finite for a power law.
    """
    rows = np.empty((len(theta), terms + 1))
    for i in range(len(theta)):
        modulus = theta[i, 0]
        alpha = theta[i, 1]
        tau = theta[i, 2]
        x = 2 * alpha - 1
        rows[i, 0] = modulus
        rows[i, 1] = tau / duration**alpha if by_strength else modulus * (tau / duration) ** alpha
        rows[i, 2] = rows[i, 1] * x
        for term in range(3, terms + 1):
            rows[i, term] = 2 * x * rows[i, term - 1] - rows[i, term - 2]
    return rows
