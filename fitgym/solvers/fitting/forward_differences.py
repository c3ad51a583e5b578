"""The cheapest derivatives of a function that must be called, and one call that says whether they were good enough."""

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Solution
from fitgym.solvers.fitting.problems import CurveProblems

_STEP = 2e-8  # Of a parameter's start.
_ALLOWED_ERROR = 1e-4  # Of what is new in each derivative.


class ForwardDifferences:
    """For searches from `starts` on the curves `rows`, with steps that assume a smooth function of usual scale."""

    def __init__(self, problems: CurveProblems, rows: Ints, starts: Floats) -> None:
        count, k = starts.shape
        self._problems = problems
        self._rows = rows
        self._limits = problems.usual_limits(rows, _STEP)
        self._steps = _STEP * np.minimum(np.abs(starts) + (starts == 0), problems.high - problems.low)
        self._directions = np.eye(k + 1, k, -1)
        # Each search's last point and its neighbours, and their residuals.
        self._points = np.empty((count, k + 1, k))
        self._residuals = np.empty((count, k + 1, problems.data.shape[1]))

    def __call__(self, params: Floats, searches: Ints) -> Linearisation:
        count, k = params.shape
        some = slice(None) if count == len(self._rows) else searches
        steps = self._steps[some]
        steps = np.where(params + 2 * steps <= self._problems.high, steps, -steps)
        points = params[:, None] + self._directions * steps[:, None]
        residuals = self._problems.residuals(points.reshape(-1, k), self._rows[some].repeat(k + 1))
        residuals = residuals.reshape(count, k + 1, -1)
        self._points[some] = points
        self._residuals[some] = residuals
        jacobian = (residuals[:, :1] - residuals[:, 1:]) / steps[:, :, None]
        errors, longest_moves, rounding = self._limits
        return Linearisation(residuals[:, 0].copy(), jacobian, errors, longest_moves, rounding[some])

    def were_accurate(self, found: Solution) -> Bools:
        """Whether twice all the steps together change each curve as they predict. Curvature or noise would show."""
        moves = (self._points - self._points[:, :1]).sum(axis=1)
        changes = (self._residuals - self._residuals[:, :1]).sum(axis=1)
        error = (
            self._problems.residuals(self._points[:, 0] + 2 * moves, self._rows) - self._residuals[:, 0] - 2 * changes
        )
        least_change = (found.factor.diagonal(axis1=1, axis2=2) * self._steps).min(axis=1)
        return np.asarray(squared_norm(error) < (_ALLOWED_ERROR * least_change) ** 2)
