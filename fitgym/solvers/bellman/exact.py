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
_ROUNDING = 1e-13  # A gain below this share of the values is no gain.


@dataclass(frozen=True)
class Optimum:
    """What `optimise` found.

    Attributes:
        values: The best discounted return from each state.
        policy: The best action in each state.
    """

    values: Floats
    policy: Ints


def _choice(mdp: FiniteMDP, policy: ArrayLike) -> sparse.csr_array:
    """The chance (S, S * A) that each state takes each pair of a state and an action."""
    given = np.asarray(policy)
    probabilities = given[:, None] == np.arange(mdp.actions) if given.ndim == 1 else given
    if (
        probabilities.shape != mdp.rewards.shape
        or probabilities.min() < 0
        or not np.allclose(probabilities.sum(axis=1), 1)
    ):
        raise ValueError(f"a policy must be {mdp.count} actions from 0 to {mdp.actions - 1}, or rows of their chances")
    pairs = np.flatnonzero(probabilities)
    shape = (mdp.count, probabilities.size)
    return sparse.csr_array((probabilities.ravel()[pairs].astype(np.float64), (pairs // mdp.actions, pairs)), shape)


def evaluate(mdp: FiniteMDP, policy: ArrayLike, gamma: float) -> Floats:
    """A policy's exact discounted return from each state, by a sparse linear solve.

    Args:
        mdp: The table of S states and A actions.
        policy: An action for each state (S,), or the probability of each (S, A).
        gamma: The discount for each step, between 0 and 1.
    """
    check_between("gamma", gamma, 0, 1)
    choice = _choice(mdp, policy)
    system = sparse.eye_array(mdp.count, format="csr") - gamma * choice @ mdp.transitions
    # The system is diagonally dominant, so it needs no pivoting.
    factors = splu(system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    values: Floats = factors.solve(choice @ mdp.rewards.ravel())
    return values


def optimise(mdp: FiniteMDP, gamma: float) -> Optimum:
    """The best policy and its values, by policy iteration.

    Args:
        mdp: The table of S states and A actions.
        gamma: The discount for each step, between 0 and 1.
    """
    policy = mdp.rewards.argmax(axis=1)
    states = np.arange(mdp.count)
    while True:
        values = evaluate(mdp, policy, gamma)
        q = mdp.action_values(values, gamma)
        if (q.max(axis=1) - q[states, policy]).max() <= _ROUNDING * np.abs(q).max() / (1 - gamma):
            return Optimum(values, policy)
        for _ in range(_SWEEPS):
            q = mdp.action_values(np.maximum.reduce(list(q.T)), gamma)
        policy = q.argmax(axis=1)


def reach(mdp: FiniteMDP, policy: ArrayLike) -> float:
    """The share of states from which a policy ends the episode, if each step has its likeliest outcome.

    Args:
        mdp: The table of S states and A actions.
        policy: An action for each state (S,), or the probability of each (S, A).
    """
    probabilities = _choice(mdp, policy) @ mdp.transitions
    ending = sparse.csr_array((1 - probabilities.sum(axis=1))[:, None])
    branches = sparse.hstack([probabilities, ending], format="csr")
    # SciPy's own argmax loops over the rows in Python.
    highest = np.maximum.reduceat(branches.data, branches.indptr[:-1]).repeat(np.diff(branches.indptr))
    likeliest = np.maximum.reduceat(np.where(branches.data == highest, branches.indices, 0), branches.indptr[:-1])
    backwards = sparse.csr_array((np.ones(mdp.count), (likeliest, np.arange(mdp.count))), (mdp.count + 1,) * 2)
    return (len(breadth_first_order(backwards, mdp.count, return_predecessors=False)) - 1) / mdp.count
