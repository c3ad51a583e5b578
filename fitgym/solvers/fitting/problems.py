"""Curves to be fitted by one function, with their weights, bounds and budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.compiled.program import Program
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Linearise

_EXACT_DERIVATIVE = 1e-15  # The relative error of one that is computed by formula.
_EXACT_FIT = 1e-14  # Of the curve's sum of squares.
_ROUNDINGS = 4.0  # That a formula's value has gathered.
_LONGEST_MOVE = 0.3  # Of the distance between a parameter's bounds.


class Budget:
    """Counts the evaluations of the function for each of N curves, and refuses those beyond `limit`."""

    def __init__(self, count: int, limit: float) -> None:
        self.limit = limit
        self.spent = np.zeros(count, np.int64)
        self.exhausted = np.zeros(count, bool)

    def afford(self, rows: Ints, each: int = 1) -> Bools:
        """Which of the requests can have `each` evaluations. A curve's requests are granted together or not at all."""
        curves, places, requests = np.unique(rows, return_inverse=True, return_counts=True)
        granted = self.spent[curves] + each * requests <= self.limit
        self.spent[curves] += each * requests * granted
        self.exhausted[curves] |= ~granted
        return np.asarray(granted[places])


@dataclass
class CurveProblems:
    """The misfits of `curves(params)` to the rows of `data`, each times its row of `weights`."""

    curves: Callable[[Floats], Floats]
    data: Floats
    """(N, samples), C-contiguous."""
    weights: Floats
    """Likewise, or one row for all."""
    low: Floats
    high: Floats
    precision: float
    """The relative rounding error of the curves."""
    program: Program | None = None
    """Computes the same curves, and their derivatives."""
    jacobians: Callable[[Floats], Floats] | None = None
    """The user's own derivatives (N, k, samples)."""
    budget: Budget | None = None
    negligible_ss: float = 0.0
    """The rounding error in a sum of squares, for data that are all zero and so set no scale."""

    @property
    def has_derivatives(self) -> bool:
        return self.program is not None or self.jacobians is not None

    @property
    def longest_moves(self) -> Floats:
        """(k,): how far one step may go between finite bounds."""
        return _LONGEST_MOVE * (self.high - self.low)

    def weights_of(self, rows: Ints) -> Floats:
        """One row for each, or one for all."""
        return self.weights[rows] if len(self.weights) > 1 else self.weights

    def curves_for(self, params: Floats, rows: Ints) -> Floats:
        """The curves at `params` (N, k). They are NaN where the budget of their row does not allow them."""
        if self.budget is None:
            return self.curves(params)
        granted = self.budget.afford(rows)
        curves = np.full((len(params), self.data.shape[1]), np.nan)
        curves[granted] = self.curves(params[granted])
        return curves

    def residuals(self, params: Floats, rows: Ints) -> Floats:
        return (self.data.take(rows, axis=0) - self.curves_for(params, rows)) * self.weights_of(rows)

    def residual_ss(self, params: Floats, rows: Ints) -> Floats:
        if self.program is not None:
            return self.program.run(params, rows, self.data, self.weights)
        residuals = self.residuals(params, rows)
        return np.asarray(np.vecdot(residuals, residuals))

    def total_ss(self, rows: Ints) -> Floats:
        """Each weighted curve's sum of squares about its mean."""
        data = self.data[rows]
        weights = self.weights_of(rows) ** 2
        mean = np.vecdot(data, weights) / weights.sum(axis=1)
        return np.asarray(np.vecdot((data - mean[:, None]) ** 2, weights))

    def exact_ss(self, rows: Ints) -> Floats:
        """Fits whose sums of squares are closer than this differ by rounding only."""
        return _EXACT_FIT * self.total_ss(rows) + self.negligible_ss / math.sqrt(_EXACT_FIT)

    def whitened(self, matrix: Floats) -> CurveProblems:
        curves = self.curves
        jacobians = self.jacobians if self.program is None else self.program.jacobians
        return replace(
            self,
            curves=lambda params: curves(params) @ matrix,
            data=self.data @ matrix,
            program=None,
            jacobians=jacobians and (lambda params: jacobians(params) @ matrix),
        )

    def thinned(self, most: int) -> CurveProblems:
        """With at most that many of the samples, if the function is compiled and so can be computed at any."""
        samples = self.data.shape[1]
        if self.program is None or samples <= most:
            return self
        kept = np.sort(np.random.default_rng(0).choice(samples, most, replace=False))  # Even steps could alias.
        program = replace(self.program, arrays=self.program.arrays.take(kept, axis=1))
        data = self.data.take(kept, axis=1)
        return replace(self, curves=program.curves, data=data, weights=self.weights.take(kept, axis=1), program=program)

    def usual_limits(self, rows: Ints, error: float) -> tuple[Floats, Floats, Floats]:
        """The last three fields of a `Linearisation`, for derivatives that measure nothing of the function."""
        errors = np.empty((len(rows), len(self.low)))
        errors.fill(error)
        longest_moves = self.longest_moves[None].repeat(len(rows), axis=0)
        weighted = self.data.take(rows, axis=0)
        weighted *= self.weights_of(rows)
        return errors, longest_moves, np.sqrt(np.vecdot(weighted, weighted)) * (_ROUNDINGS * self.precision)

    def exact_linearisation(self, rows: Ints) -> Linearise:
        """For searches on the curves `rows`, if it `has_derivatives`. Each call reuses the arrays of the last."""
        count = len(rows)
        k = len(self.low)
        samples = self.data.shape[1]
        residuals = np.empty((count, samples))
        jacobian = np.empty((count, k, samples))
        errors, longest_moves, rounding = self.usual_limits(rows, _EXACT_DERIVATIVE)
        whole = Linearisation(residuals, jacobian, errors, longest_moves, rounding)

        def linearise(params: Floats, searches: Ints) -> Linearisation:
            live = len(searches)
            if live == count:
                curves = rows
                at = whole
            else:
                curves = rows[searches]
                at = Linearisation(residuals[:live], jacobian[:live], errors, longest_moves, rounding[searches])
            if self.program is None:
                self._call_derivatives(params, curves, at)
                return at
            self.program.run(params, curves, self.data, self.weights, at.residuals, at.jacobian)
            if self.budget is not None:
                at.residuals[~self.budget.afford(curves)] = np.nan
            return at

        return linearise

    def _call_derivatives(self, params: Floats, rows: Ints, at: Linearisation) -> None:
        assert self.jacobians is not None
        at.residuals[:] = self.residuals(params, rows)
        defined = np.isfinite(at.residuals).all(axis=1)
        at.jacobian[defined] = self.jacobians(params[defined]) * self.weights_of(rows[defined])[:, None]
