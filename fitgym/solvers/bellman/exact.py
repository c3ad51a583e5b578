"""Exact values of a finite MDP: the yardstick for every approximate method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import splu

from fitgym.common.arrays import Floats, Ints, check_between
from fitgym.solvers.bellman.mdp import FiniteMDP

_SWEEPS = 50  # Of value iteration between exact evaluations, each of which costs about as much.


@dataclass(frozen=True)
class Optimum:
    values: Floats
    policy: Ints


def _rows(mdp: FiniteMDP, policy: ArrayLike) -> Ints:
    actions = np.asarray(policy)
    if (
        actions.shape != (mdp.count,)
        or actions.dtype.kind not in "iu"
        or not 0 <= actions.min() <= actions.max() < mdp.actions
    ):
        raise ValueError(f"a policy must be {mdp.count} whole numbers from 0 to {mdp.actions - 1}")
    return np.arange(mdp.count) * mdp.actions + actions.astype(np.int64)


def evaluate(mdp: FiniteMDP, policy: ArrayLike, gamma: float) -> Floats:
    """The values (S,) of taking the action `policy[s]` in each state s, by a sparse linear solve."""
    check_between("gamma", gamma, 0, 1)
    rows = _rows(mdp, policy)
    system = sparse.eye_array(mdp.count, format="csr") - gamma * mdp.transitions[rows]
    # The system is diagonally dominant, so it needs no pivoting.
    factors = splu(system.T, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    values: Floats = factors.solve(mdp.rewards.ravel()[rows], trans="T")
    return values


def optimise(mdp: FiniteMDP, gamma: float) -> Optimum:
    """The optimal values and policy, by policy iteration."""
    policy, states = mdp.rewards.argmax(axis=1), np.arange(mdp.count)
    while True:
        values = evaluate(mdp, policy, gamma)
        q = mdp.action_values(values, gamma)
        if (q.max(axis=1) - q[states, policy]).max() <= 1e-13 * np.abs(q).max() / (1 - gamma):
            return Optimum(values, policy)
        for _ in range(_SWEEPS):
            q = mdp.action_values(np.maximum.reduce(list(q.T)), gamma)
        policy = q.argmax(axis=1)


def reach(mdp: FiniteMDP, policy: ArrayLike) -> float:
    """The share of states from which `policy` ends the episode, if each step has its likeliest outcome."""
    chances = mdp.transitions[_rows(mdp, policy)]
    ending = sparse.csr_array((1 - chances.sum(axis=1))[:, None])
    likeliest = sparse.hstack([chances, ending], format="csr").argmax(axis=1)
    backwards = sparse.csr_array((np.ones(mdp.count), (likeliest, np.arange(mdp.count))), (mdp.count + 1,) * 2)
    return (len(breadth_first_order(backwards, mdp.count, return_predecessors=False)) - 1) / mdp.count
