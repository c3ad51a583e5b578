"""The fast back end: OSQP and HiGHS on the few rows that matter, and Newton's method on soft programs."""

from collections.abc import Callable
from functools import partial

import highspy
import numpy as np
import osqp
from scipy import linalg, sparse
from scipy.optimize import nnls

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.errors import SolveError
from fitgym.solvers.bellman.programs import Limits, Program, row_minima

_PRUNED_PASSES = 8  # Dropping rows for ever could cycle.
_BOX = 1e4  # Times the size of the start: a subset of rows can leave an LP unbounded.
_AT_THE_BOX = 0.999
_NEWTON_STEPS = 500
_SHORTEST_STEP = 1e-12  # Of a full Newton step.
_NEGLIGIBLE_STEP = 1e-3  # Of the tolerance.
_QUICK_ITERATIONS = 20_000  # Of OSQP, before an active-set method takes over.
_ITERATIONS = 200_000
_ROUNDING = 1e-14  # A smaller residual of the least-distance problem shows that it is infeasible.
_SOFT_TOLERANCE = 100  # A soft row has no violation to keep small.
_OSQP_STATUSES = {
    "primal infeasible": "infeasible",
    "dual infeasible": "unbounded",
    "run time limit reached": "timed-out",
}
_MOST_DENSE_ENTRIES = 20_000_000


def solve(program: Program, start: Floats, limits: Limits) -> tuple[Floats, str]:
    """The minimiser, from the warm `start`, and the name of the solver that found it."""
    if program.penalty is not None:
        return _newton(program, program.penalty, start, limits), "Newton"
    return solve_by_osqp(program, start, limits, _QUICK_ITERATIONS)


def solve_by_osqp(program: Program, start: Floats, limits: Limits, iterations: int = _ITERATIONS) -> tuple[Floats, str]:
    """As `solve`, by OSQP for every QP. Near gamma = 1 that converges too slowly, and an exact method takes over."""
    if program.ridge is None:
        simplex = _Simplex(program, start, limits)
        return simplex.checked(_generate_rows(program, start, limits, simplex.solve, prune=False)), "HiGHS"
    try:
        admm = _Admm(program, program.ridge, start, limits, iterations)
        return _generate_rows(program, start, limits, admm.solve, prune=True), "OSQP"
    except SolveError as error:
        is_too_large = sparse.issparse(program.rows) and np.prod(program.rows.shape) > _MOST_DENSE_ENTRIES
        if error.status == "timed-out" or is_too_large or program.penalty is not None:
            raise
    return _generate_rows(program, start, limits, partial(_least_distance, program, limits), prune=False), "NNLS"


def _least_distance(program: Program, limits: Limits, active: Ints) -> Floats:
    """Lawson and Hanson's way to the point of a polyhedron nearest the origin, through non-negative least squares."""
    assert program.ridge is not None
    limits.seconds_left()
    free = -program.cost / program.ridge
    rows = sparse.csr_array(program.rows[active]).toarray()
    shortfall = program.bounds[active] - rows @ free
    rows /= np.sqrt(program.ridge)
    distance = 1.0
    for _ in range(2):  # The method loses digits unless the distance is near 1, so the first pass only measures it.
        system = np.vstack([rows.T, shortfall / distance])
        system /= np.maximum(np.linalg.norm(system, axis=0), 1e-300)
        target = np.eye(1, len(system), len(system) - 1)[0]
        residual = system @ nnls(system, target, maxiter=50 * len(active))[0] - target
        if residual[-1] > -_ROUNDING:
            raise SolveError("infeasible", "no values satisfy every constraint")
        point = -distance * residual[:-1] / residual[-1]
        distance = max(float(np.linalg.norm(point)), 1.0)
    theta: Floats = free + point / np.sqrt(program.ridge)
    return theta


def _generate_rows(
    program: Program, start: Floats, limits: Limits, solve_on: Callable[[Ints], Floats], prune: bool
) -> Floats:
    """Solve on a subset of rows, add the worst row of the most violated states, and repeat until all hold."""
    total = len(program.bounds)
    batch = 2 * len(start)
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
    """OSQP, set up afresh for each set of rows and warm-started. In a soft program each row has a slack variable."""

    def __init__(self, program: Program, ridge: Floats, start: Floats, limits: Limits, iterations: int) -> None:
        self._program = program
        self._ridge = ridge
        self._limits = limits
        self._iterations = iterations
        self._theta = start
        self._duals = np.zeros(len(program.bounds))

    def solve(self, active: Ints) -> Floats:
        program = self._program
        solver = osqp.OSQP()
        rows = sparse.csc_matrix(program.rows[active])
        bounds = program.bounds[active]
        hessian = self._ridge
        cost = program.cost
        warm = self._theta
        tolerance = self._limits.tolerance
        if program.penalty is not None:
            scale = np.sqrt(program.penalty)  # The slacks then weigh as much as the whitened features.
            rows = sparse.hstack([scale * rows, sparse.eye(len(active))], format="csc")
            bounds = scale * bounds
            hessian = np.append(hessian, np.ones(len(active)))
            cost = np.append(cost, np.zeros(len(active)))
            warm = np.append(warm, -self._duals[active])
            tolerance *= _SOFT_TOLERANCE
        solver.setup(
            sparse.csc_matrix(sparse.diags_array(hessian)),
            cost,
            rows,
            bounds,
            np.full(len(active), np.inf),
            verbose=False,
            eps_abs=tolerance,
            eps_rel=0,
            eps_prim_inf=1e-9,  # The default mistakes gamma near 1 for infeasibility.
            max_iter=self._iterations,
            time_limit=self._limits.seconds_left(),
        )
        solver.warm_start(x=warm, y=self._duals[active])
        result = solver.solve(raise_error=False)
        status = result.info.status
        if status == "interrupted":  # OSQP takes Ctrl-C for itself.
            raise KeyboardInterrupt
        if status != "solved":
            self._limits.seconds_left()
            raise SolveError(_OSQP_STATUSES.get(status, "inaccurate"), f"OSQP reports {status!r}")
        self._theta = np.array(result.x[: len(self._theta)])
        self._duals[:] = 0
        self._duals[active] = result.y
        return self._theta


class _Simplex:
    """One HiGHS model, which keeps its basis as rows are added."""

    def __init__(self, program: Program, start: Floats, limits: Limits) -> None:
        self._program = program
        self._limits = limits
        self._added = 0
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
        new = active[self._added :]
        highs = self._highs
        rows = sparse.csr_array(self._program.rows[new])
        self._added = len(active)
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
        status = highs.getModelStatus()
        kinds = highspy.HighsModelStatus
        if status != kinds.kOptimal:
            known = {kinds.kInfeasible: "infeasible", kinds.kUnbounded: "unbounded", kinds.kTimeLimit: "timed-out"}
            raise SolveError(known.get(status, "inaccurate"), f"HiGHS reports {highs.modelStatusToString(status)!r}")
        return np.array(highs.getSolution().col_value)

    def checked(self, theta: Floats) -> Floats:
        if np.abs(theta).max() >= _AT_THE_BOX * self._box:
            raise SolveError("unbounded", "the LP's solution grows without limit")
        return theta


def _newton(program: Program, penalty: float, theta: Floats, limits: Limits) -> Floats:
    """The objective is piecewise quadratic, so a full step that keeps the same rows violated is exact."""
    rows = program.rows.toarray() if isinstance(program.rows, sparse.csr_array) else program.rows
    ridge = np.zeros(len(theta)) if program.ridge is None else program.ridge
    shortfall = program.bounds - rows @ theta
    violated = np.zeros(len(rows), dtype=bool)
    gram = np.zeros((len(theta), len(theta)))
    for _ in range(_NEWTON_STEPS):
        limits.seconds_left()
        gram = _updated_gram(gram, rows, violated, shortfall > 0)
        violated = shortfall > 0
        smooth = ridge * theta + program.cost
        gradient = smooth - penalty * (np.maximum(shortfall, 0) @ rows)
        hessian = penalty * gram + np.diag(ridge)
        step = -linalg.cho_solve(linalg.cho_factor(hessian), gradient)
        gain = rows @ step
        if np.array_equal(shortfall - gain > 0, violated) or np.abs(gain).max() < _NEGLIGIBLE_STEP * limits.tolerance:
            return theta + step
        length = _line_search(float(smooth @ step), float(ridge @ step**2), penalty, shortfall, gain)
        theta = theta + length * step
        shortfall = shortfall - length * gain
    raise SolveError("inaccurate", f"Newton's method did not converge in {_NEWTON_STEPS} steps")


def _updated_gram(gram: Floats, rows: Floats, before: Bools, now: Bools) -> Floats:
    """`rows[now].T @ rows[now]`, given that of the rows `before`. A Newton step usually changes few of them."""
    if np.count_nonzero(before != now) >= np.count_nonzero(now):
        active = rows[now]
        return active.T @ active
    entered = rows[now & ~before]
    left = rows[before & ~now]
    return gram + entered.T @ entered - left.T @ left


def _line_search(slope: float, curvature: float, penalty: float, shortfall: Floats, gain: Floats) -> float:
    """The longest of 1, 1/2, 1/4... at which the objective still falls."""
    length = 1.0
    while length > _SHORTEST_STEP and slope + length * curvature > penalty * (
        np.maximum(shortfall - length * gain, 0) @ gain
    ):
        length /= 2
    return length
