"""Approximate quadratic programming: a QP for a linear value function, then LP rounds on its Bellman error."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Literal

import numpy as np
from scipy import sparse

from fitgym.common.arrays import Floats, check_between, check_choice, check_count, finite_floats
from fitgym.common.errors import SolveError
from fitgym.solvers.bellman.features import whitening
from fitgym.solvers.bellman.programs import Limits, Matrix, Program, row_minima

_BACK_ENDS = {"direct": ("direct", "solve"), "osqp": ("direct", "solve_by_osqp"), "cvxpy": ("plain", "solve")}


@dataclass(frozen=True)
class BellmanSamples:
    """What the Bellman equation says in N states, for k features and A actions."""

    features: Floats | None
    """(N, k), or None for one-hot features: then k is N, and `next_features` is the sparse transition matrix."""
    next_features: Matrix
    """The expected features after each action, zero once terminated, as (N * A, k)."""
    rewards: Floats
    """(N, A)"""


@dataclass(frozen=True)
class SolverSettings:
    """
    Attributes:
        rounds: Reweighting rounds (equation 11) after the QP (equation 8).
        robustness: Equation 12's C, which makes each round a QP. At 0 it is an LP.
        slack: If given, constraints may be violated, at this cost. Sampled continuous states need it. The
            rounds then allow each constraint what the QP took, and no more.
        whiten: Measure the size of the values in equations 8 and 12, and not that of the features' weights.
        shift: Measure it from the lowest possible value, without which negative rewards give theta = 0.
        backend: "direct" for the quickest solver of each program, "osqp" for OSQP on every QP and HiGHS on every LP,
            or "cvxpy" for the programs written plainly.
        tolerance: The largest violation of a constraint, over the largest reward.
        time_limit: Seconds for all rounds together.
    """

    rounds: int = 2
    robustness: float = 0.0
    slack: float | None = None
    whiten: bool = True
    shift: bool = True
    backend: Literal["direct", "osqp", "cvxpy"] = "direct"
    tolerance: float = 1e-5
    time_limit: float = 120.0

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 0, 1000)
        if self.robustness != 0:
            check_between("robustness", self.robustness, 0)
        if self.slack is not None:
            check_between("slack", self.slack, 0)
        check_choice("backend", self.backend, _BACK_ENDS)
        check_between("tolerance", self.tolerance, 0, 1)
        check_between("time_limit", self.time_limit, 0)


@dataclass(frozen=True)
class Round:
    """The QP, or one reweighting round after it."""

    weights: Floats
    """The value of a state is its features times these."""
    bellman_error: float
    """The mean absolute Bellman error of the sampled states."""
    score: float | None
    """How well its greedy policy did, if that was measured."""
    seconds: float
    solver: str = "not recorded"
    """Such as "OSQP" or "HiGHS"."""


@dataclass(frozen=True)
class Result:
    status: str
    """ "solved", or why the rounds stopped early. Every round that is kept was solved."""
    rounds: tuple[Round, ...]
    best: int
    """The round that scored highest, or the last."""
    seconds: dict[str, float]
    """For "setup", "solve" and "evaluation"."""

    @property
    def weights(self) -> Floats:
        return self.rounds[self.best].weights


def solve(
    samples: BellmanSamples,
    gamma: float,
    settings: SolverSettings | None = None,
    score: Callable[[Floats], float] | None = None,
) -> Result:
    """Weights for the value function. `score` rates the greedy policy of given weights.

    Raises:
        SolveError: If the QP is infeasible, unbounded or inaccurate, or if time runs out.
    """
    check_between("gamma", gamma, 0, 1)
    settings = settings or SolverSettings()
    began = time.monotonic()
    # Imported here because cvxpy takes a second.
    module, function = _BACK_ENDS[settings.backend]
    solve_program = getattr(import_module(f"{__package__}.{module}"), function)
    programs = _Programs(samples, gamma, settings)
    limits = Limits(settings.tolerance, began + settings.time_limit)
    program = programs.first
    theta = programs.floor
    status = "solved"
    rounds: list[Round] = []
    seconds = {"setup": time.monotonic() - began, "solve": 0.0, "evaluation": 0.0}
    for number in range(settings.rounds + 1):
        began = time.monotonic()
        try:
            found, solver = solve_program(program, theta, limits)
            theta = _verified(program, found, limits)
        except SolveError as failure:
            if number == 0 or failure.status == "timed-out":
                raise
            status = f"stopped at round {number}, which ended {failure.status}"
            break
        solved = time.monotonic()
        weights = programs.weights(theta)
        error = programs.bellman_error(theta)
        rounds.append(Round(weights, error, score(weights) if score else None, solved - began, solver))
        seconds["solve"] += solved - began
        seconds["evaluation"] += time.monotonic() - solved
        previous = program
        program = programs.reweighted(program, theta)
        if np.array_equal(previous.cost, program.cost):  # The policy stands, so every later round would repeat.
            break
    best = max(range(len(rounds)), key=lambda number: (rounds[number].score or 0.0, number))
    return Result(status, tuple(rounds), best, seconds)


def _verified(program: Program, theta: Floats, limits: Limits) -> Floats:
    """A solver's own verdict is relative, and covers only the rows that it saw."""
    violation = 0.0 if program.penalty is not None else -program.slacks(theta).min()
    if not (np.isfinite(theta).all() and violation <= 10 * limits.tolerance):
        raise SolveError("inaccurate", f"a constraint is violated by {violation:.1e} of the largest reward")
    return theta


class _Programs:
    """The paper's programs, on whitened features and rewards of unit size."""

    def __init__(self, samples: BellmanSamples, gamma: float, settings: SolverSettings) -> None:
        count, actions = _checked(samples)
        self._unit = float(np.abs(samples.rewards).max()) or 1.0
        self._settings = settings
        self._gamma = gamma
        bounds = samples.rewards.ravel() / self._unit
        lowest = settings.shift * min(bounds.min(), 0) / (1 - gamma)
        penalty = None if settings.slack is None else settings.slack / (len(bounds) * (1 - gamma) ** 2)
        if samples.features is None:
            self._transform = None
            own = sparse.eye_array(count, format="csr")[np.arange(count).repeat(actions)]
            rows: Matrix = sparse.csr_array(own - gamma * samples.next_features)
            self.floor = np.full(count, lowest)
            self._ridge = np.full(count, 1 / count)
        else:
            # Whitening always conditions the solve; only the ridge decides which size is minimised.
            self._transform = whitening(samples.features)
            features = samples.features @ self._transform
            rows = samples.next_features @ (-gamma * self._transform)
            np.reshape(rows, (count, actions, -1), copy=False)[:] += features[:, None]
            self.floor = lowest * features.mean(axis=0)
            self._ridge = np.ones(len(self.floor)) if settings.whiten else (self._transform**2).sum(axis=0)
        self.first = Program(rows, bounds, actions, -self._ridge * self.floor, self._ridge, penalty)
        if samples.features is None and penalty is None and settings.shift and settings.backend != "osqp":
            # The optimal values are the least feasible ones in every state, so they minimise the sum as well.
            # The simplex method finds that exactly, where OSQP takes a hundred times as long.
            self.first = replace(self.first, cost=self._ridge, ridge=None)

    def weights(self, theta: Floats) -> Floats:
        return self._unit * (theta if self._transform is None else self._transform @ theta)

    def bellman_error(self, theta: Floats) -> float:
        return float(np.abs(row_minima(self.first.slacks(theta))).mean() * self._unit)

    def reweighted(self, previous: Program, theta: Floats) -> Program:
        """Equation 11 or 12: the sum of the errors of the actions that are greedy under `theta`."""
        first = self.first
        slacks = first.slacks(theta)
        count = len(slacks)
        greedy = np.zeros(slacks.shape)
        greedy[np.arange(count), slacks.argmin(axis=1)] = 1 / count
        cost = first.rows.T @ greedy.ravel() / (1 - self._gamma)
        strength = self._settings.robustness * self._unit / count / (1 - self._gamma)
        bounds = previous.bounds
        if previous.penalty is not None:
            bounds = np.minimum(bounds, first.rows @ theta)
        program = Program(first.rows, bounds, first.actions, cost, None)
        if strength == 0:
            return program
        return replace(program, cost=cost - strength * self._ridge * self.floor, ridge=strength * self._ridge)


def _checked(samples: BellmanSamples) -> tuple[int, int]:
    count, actions = finite_floats("the rewards", samples.rewards).shape
    size = count if samples.features is None else finite_floats("the features", samples.features).shape[-1]
    following = samples.next_features
    finite_floats("the next features", following.data if isinstance(following, sparse.csr_array) else following)
    if following.shape != (count * actions, size) or (samples.features is not None and len(samples.features) != count):
        raise ValueError(
            f"{count} states need features ({count}, {size}) and next features ({count * actions}, {size})"
        )
    return count, actions
