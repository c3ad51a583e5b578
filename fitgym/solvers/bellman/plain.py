"""The readable back end: each program as cvxpy states it, on all rows. It cross-checks the fast one."""

import warnings

import cvxpy as cp
import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.errors import SolveError
from fitgym.solvers.bellman.programs import Limits, Program

_STATUSES = {cp.INFEASIBLE: "infeasible", cp.UNBOUNDED: "unbounded", cp.USER_LIMIT: "timed-out"}


def solve(program: Program, start: Floats, limits: Limits) -> tuple[Floats, str]:
    theta = cp.Variable(len(start))
    slack = program.rows @ theta - program.bounds
    objective = program.cost @ theta
    if program.ridge is not None:
        objective += cp.sum(cp.multiply(program.ridge, cp.square(theta))) / 2
    if program.penalty is None:
        problem = cp.Problem(cp.Minimize(objective), [slack >= 0])
    else:
        problem = cp.Problem(cp.Minimize(objective + program.penalty / 2 * cp.sum_squares(cp.neg(slack))))
    try:
        with warnings.catch_warnings(action="ignore"):  # The status below says the same.
            problem.solve(solver=cp.CLARABEL, time_limit=limits.seconds_left())
    except cp.SolverError as error:
        raise SolveError("inaccurate", str(error)) from None
    if problem.status != cp.OPTIMAL:
        raise SolveError(_STATUSES.get(problem.status, "inaccurate"), f"cvxpy reports {problem.status!r}")
    return np.asarray(theta.value, dtype=np.float64), "Clarabel"
