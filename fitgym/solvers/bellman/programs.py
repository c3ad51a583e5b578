"""The mathematical programs that AQP solves, as data."""

import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fitgym.common.arrays import Floats
from fitgym.common.errors import SolveError

Matrix = Floats | sparse.csr_array


@dataclass(frozen=True)
class Program:
    """Minimise `sum(ridge * theta**2) / 2 + cost @ theta` subject to `rows @ theta >= bounds`.

    Without a `ridge` it is an LP. With a `penalty`, rows may be violated at a cost of `penalty / 2`
    times each squared violation. Each `actions` consecutive rows belong to one state.
    """

    rows: Matrix
    bounds: Floats
    actions: int
    cost: Floats
    ridge: Floats | None
    penalty: float | None = None

    def slacks(self, theta: Floats) -> Floats:
        """By how much (states, actions) each row holds."""
        slacks: Floats = (self.rows @ theta - self.bounds).reshape(-1, self.actions)
        return slacks


@dataclass(frozen=True)
class Limits:
    tolerance: float
    """The largest violation of a row that counts as none."""
    deadline: float
    """On the clock of `time.monotonic`."""

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise SolveError("timed-out", "raise time_limit, or use fewer features or states")
        return left


def row_minima(slacks: Floats) -> Floats:
    # Much faster than a minimum along so short an axis.
    minima: Floats = np.minimum.reduce(list(slacks.T))
    return minima
