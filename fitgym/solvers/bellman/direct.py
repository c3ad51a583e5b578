"""The fast back end: OSQP and HiGHS on the few rows that matter, and Newton's method on soft programs."""

from collections.abc import Callable

import highspy
import numpy as np
import osqp
from scipy import linalg, sparse

from fitgym.common.arrays import Floats, Ints
from fitgym.common.errors import SolveError
from fitgym.solvers.bellman.programs import Limits, Program, row_minima

_PRUNED_PASSES = 8  # Dropping rows for ever could cycle.
_BOX = 1e4  # Times the size of the start: a subset of rows can leave an LP unbounded.
_NEWTON_STEPS = 500


def solve(program: Program, start: Floats, limits: Limits) -> Floats:
    """The minimiser, from the warm `start`."""
    if program.penalty is not None:
        return _newton(program, program.penalty, start, limits)
    if program.ridge is None:
        simplex = _Simplex(program, start, limits)
        return simplex.checked(_generate_rows(program, start, limits, simplex.solve, prune=False))
    return _generate_rows(program, start, limits, _Admm(program, program.ridge, start, limits).solve, prune=True)


def _generate_rows(
    program: Program, start: Floats, limits: Limits, solve_on: Callable[[Ints], Floats], prune: bool
) -> Floats:
    """Solve on a subset of rows, add the worst row of the most violated states, and repeat until all hold."""
    total, batch = len(program.bounds), 2 * len(start)
    if sparse.issparse(program.rows) or total <= 2 * batch:
        return solve_on(np.arange(total))
    slacks = program.slacks(start)
    active = _worst_rows(slacks, np.unique(np.linspace(0, len(slacks) - 1, batch).astype(np.int64)))
    active = np.union1d(active, _worst_rows(slacks, np.argsort(row_minima(slacks))[: batch // 2]))
    passes = 0
    while True:
        theta = solve_on(active)
        slacks = program.slacks(theta)
        loose = slacks.flat[active] > 100 * limits.tolerance
        slacks.flat[active] = 0
        worst = row_minima(slacks)
        violated = np.flatnonzero(worst < -limits.tolerance)
        if violated.size == 0:
            return theta
        violated = violated[np.argsort(worst[violated])]
        # Neighbouring states are violated together, so half the new rows are spread over all of them.
        chosen = np.union1d(violated[: batch // 2], violated[:: max(1, 2 * len(violated) // batch)])
        passes += 1
        kept = active[~loose] if prune and passes <= _PRUNED_PASSES else active
        active = np.concatenate([kept, _worst_rows(slacks, chosen)])


def _worst_rows(slacks: Floats, states: Ints) -> Ints:
    rows: Ints = states * slacks.shape[1] + slacks[states].argmin(axis=1)
    return rows


class _Admm:
    """OSQP, set up afresh for each set of rows and warm-started."""

    def __init__(self, program: Program, ridge: Floats, start: Floats, limits: Limits) -> None:
        self._program, self._limits = program, limits
        self._hessian = sparse.csc_matrix(sparse.diags_array(ridge))
        self._theta, self._duals = start, np.zeros(len(program.bounds))

    def solve(self, active: Ints) -> Floats:
        program, solver = self._program, osqp.OSQP()
        solver.setup(
            self._hessian,
            program.cost,
            sparse.csc_matrix(program.rows[active]),
            program.bounds[active],
            np.full(len(active), np.inf),
            verbose=False,
            eps_abs=self._limits.tolerance,
            eps_rel=0,
            eps_prim_inf=1e-9,  # The default mistakes gamma near 1 for infeasibility.
            max_iter=200_000,
            time_limit=self._limits.seconds_left(),
        )
        solver.warm_start(x=self._theta, y=self._duals[active])
        result = solver.solve(raise_error=False)
        status = result.info.status
        if status != "solved":
            self._limits.seconds_left()
            known = {
                "primal infeasible": "infeasible",
                "dual infeasible": "unbounded",
                "run time limit reached": "timed-out",
            }
            raise SolveError(known.get(status, "inaccurate"), f"OSQP reports {status!r}")
        self._theta = np.array(result.x)
        self._duals[:] = 0
        self._duals[active] = result.y
        return self._theta


class _Simplex:
    """One HiGHS model, which keeps its basis as rows are added."""

    def __init__(self, program: Program, start: Floats, limits: Limits) -> None:
        self._program, self._limits, self._added = program, limits, 0
        self._box = np.inf if sparse.issparse(program.rows) else _BOX * max(float(np.abs(start).max()), 1.0)
        self._highs = highs = highspy.Highs()
        # The time limit of HiGHS counts all runs together.
        options = {"output_flag": False, "solver": "simplex", "presolve": "off", "time_limit": limits.seconds_left()}
        for name, value in options.items():
            if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                raise RuntimeError(f"HiGHS refuses the option {name}={value}")
        size = len(start)
        highs.addVars(size, np.full(size, -self._box), np.full(size, self._box))
        highs.changeColsCost(size, np.arange(size), program.cost)

    def solve(self, active: Ints) -> Floats:
        new, highs = active[self._added :], self._highs
        rows, self._added = sparse.csr_array(self._program.rows[new]), len(active)
        highs.addRows(
            len(new),
            self._program.bounds[new],
            np.full(len(new), np.inf),
            rows.nnz,
            rows.indptr,
            rows.indices,
            rows.data,
        )
        highs.run()
        status, kinds = highs.getModelStatus(), highspy.HighsModelStatus
        if status != kinds.kOptimal:
            known = {kinds.kInfeasible: "infeasible", kinds.kUnbounded: "unbounded", kinds.kTimeLimit: "timed-out"}
            raise SolveError(known.get(status, "inaccurate"), f"HiGHS reports {highs.modelStatusToString(status)!r}")
        return np.array(highs.getSolution().col_value)

    def checked(self, theta: Floats) -> Floats:
        if np.abs(theta).max() >= 0.999 * self._box:
            raise SolveError("unbounded", "the LP's solution grows without limit")
        return theta


def _newton(program: Program, penalty: float, theta: Floats, limits: Limits) -> Floats:
    """The objective is piecewise quadratic, so a full step that keeps the same rows violated is exact."""
    rows = program.rows.toarray() if isinstance(program.rows, sparse.csr_array) else program.rows
    ridge = np.zeros(len(theta)) if program.ridge is None else program.ridge
    shortfall = program.bounds - rows @ theta
    for _ in range(_NEWTON_STEPS):
        limits.seconds_left()
        violated = shortfall > 0
        active = rows[violated]
        smooth = ridge * theta + program.cost
        gradient = smooth - penalty * (shortfall[violated] @ active)
        hessian = penalty * (active.T @ active) + np.diag(ridge)
        step = -linalg.cho_solve(linalg.cho_factor(hessian), gradient)
        gain = rows @ step
        if np.array_equal(shortfall - gain > 0, violated) or np.abs(gain).max() < 1e-3 * limits.tolerance:
            return theta + step
        length = _line_search(float(smooth @ step), float(ridge @ step**2), penalty, shortfall, gain)
        theta, shortfall = theta + length * step, shortfall - length * gain
    raise SolveError("inaccurate", f"Newton's method did not converge in {_NEWTON_STEPS} steps")


def _line_search(slope: float, curvature: float, penalty: float, shortfall: Floats, gain: Floats) -> float:
    """The longest of 1, 1/2, 1/4... at which the objective still falls."""
    length = 1.0
    while length > 1e-12 and slope + length * curvature > penalty * (np.maximum(shortfall - length * gain, 0) @ gain):
        length /= 2
    return length
