"""The methods that the AQP paper compares itself with. It only sketches them; each docstring states ours.

All take the same `BellmanSamples`, and those that are linear return weights for the same features.
Below, V is `features @ weights`, and a row's error is `V(s) - r(s, a) - gamma E V(s')`.
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import torch

from fitgym.common.arrays import Floats
from fitgym.solvers.bellman import SolveError
from fitgym.solvers.bellman.aqp import BellmanSamples
from fitgym.solvers.bellman.features import whitening

_HIDDEN_UNITS = 50
_ADAM_STEPS = 20
_PENALTY = 10.0
_ALTERNATIONS = 10


def _features(samples: BellmanSamples) -> Floats:
    return np.eye(len(samples.rewards)) if samples.features is None else samples.features


def _value_range(samples: BellmanSamples, gamma: float) -> tuple[float, float]:
    return min(samples.rewards.min(), 0) / (1 - gamma), max(samples.rewards.max(), 0) / (1 - gamma)


def backup(samples: BellmanSamples, weights: Floats, gamma: float) -> Floats:
    """The Bellman operator on the sampled states."""
    future = (samples.next_features @ weights).reshape(samples.rewards.shape)
    best: Floats = (samples.rewards + gamma * future).max(axis=1)
    return best


def mean_square_bellman_error(samples: BellmanSamples, weights: Floats, gamma: float) -> float:
    return float(np.mean((_features(samples) @ weights - backup(samples, weights, gamma)) ** 2))


def ilp(samples: BellmanSamples, gamma: float, iterations: int = 100) -> Floats:
    """Fitted value iteration: least squares on backed-up values, clipped to their possible range, from zero."""
    features = _features(samples)
    transform = whitening(features)
    projection = transform @ (features @ transform).T / len(features)
    weights = np.zeros(features.shape[1])
    for _ in range(iterations):
        weights = projection @ backup(samples, weights, gamma).clip(*_value_range(samples, gamma))
    return weights


def inn(
    inputs: Floats,
    targets: Callable[[Callable[[Floats], Floats]], Floats],
    scale: float,
    seed: int,
    iterations: int = 100,
) -> Callable[[Floats], Floats]:
    """Fitted value iteration with a network of 50 tanh units, and 20 full-batch Adam steps on each set of targets.

    `targets` backs up a function from inputs to values, whose size is about `scale`. Returns that function.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(inputs.shape[1], _HIDDEN_UNITS), torch.nn.Tanh(), torch.nn.Linear(_HIDDEN_UNITS, 1)
    network = torch.nn.Sequential(*layers)
    mean = inputs.mean(axis=0)
    spread = np.maximum(inputs.std(axis=0), 1e-9)

    def run(rows: Floats) -> torch.Tensor:
        outputs: torch.Tensor = network(torch.tensor((rows - mean) / spread, dtype=torch.float32))
        return outputs[:, 0]

    def values(rows: Floats) -> Floats:
        return scale * run(rows).detach().numpy().astype(np.float64)

    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, iterations)
    for _ in range(iterations):
        wanted = torch.tensor(targets(values) / scale, dtype=torch.float32)
        for _ in range(_ADAM_STEPS):
            optimiser.zero_grad()
            torch.autograd.backward(((run(inputs) - wanted) ** 2).mean())
            optimiser.step()
        schedule.step()
    return values


class _Linear:
    """V and the rows' errors as cvxpy expressions, on whitened features."""

    def __init__(self, samples: BellmanSamples, gamma: float) -> None:
        features = _features(samples)
        self.shape = samples.rewards.shape
        self._transform = whitening(features)
        self._theta = cp.Variable(self._transform.shape[1])
        rows = features.repeat(self.shape[1], axis=0) - gamma * samples.next_features
        self.values = (features @ self._transform) @ self._theta
        self.errors = (rows @ self._transform) @ self._theta - samples.rewards.ravel()
        self._lowest = _value_range(samples, gamma)[0]

    def minimise(self, objective: cp.Expression, *constraints: cp.Constraint) -> Floats:
        # Sampled or merged constraints can leave V unbounded below.
        problem = cp.Problem(cp.Minimize(objective), [*constraints, self.values >= self._lowest])
        problem.solve(solver=cp.CLARABEL)
        if problem.status != cp.OPTIMAL:
            raise SolveError(problem.status)
        weights: Floats = self._transform @ self._theta.value
        return weights


def alp(samples: BellmanSamples, gamma: float) -> Floats:
    """Approximate linear programming: minimise the mean of V, with every error at least zero."""
    program = _Linear(samples, gamma)
    return program.minimise(cp.mean(program.values), program.errors >= 0)


def lralp(samples: BellmanSamples, gamma: float, groups: int | None = None) -> Floats:
    """Linearly relaxed ALP: only each action's mean error over each group of states must be at least zero.

    There are 4 groups for each feature. A state belongs to the nearest of the first that many, by its features.
    """
    program = _Linear(samples, gamma)
    features = _features(samples)
    centres = features[: groups or 4 * features.shape[1]]
    nearest = (2 * features @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1)
    members = np.unique(nearest)[:, None] == nearest
    means = (members / members.sum(axis=1, keepdims=True)) @ cp.reshape(program.errors, program.shape, order="C")
    return program.minimise(cp.mean(program.values), means >= 0)


def abp(samples: BellmanSamples, gamma: float) -> Floats:
    """Approximate bilinear programming: minimise the largest error of a policy's actions, with all at least zero.

    From ALP's solution, it alternates between the greedy policy and that LP, until the policy stands or 10 times.
    """
    program = _Linear(samples, gamma)
    chosen = np.empty(0)
    weights = program.minimise(cp.mean(program.values), program.errors >= 0)
    for _ in range(_ALTERNATIONS):
        greedy = (
            program.errors.value.reshape(program.shape).argmin(axis=1) + np.arange(program.shape[0]) * program.shape[1]
        )
        if np.array_equal(greedy, chosen):
            break
        chosen = greedy
        weights = program.minimise(cp.max(program.errors[greedy]), program.errors >= 0)
    return weights


def palp(samples: BellmanSamples, gamma: float) -> Floats:
    """Penalised ALP: minimise the mean of V plus `10 / (1 - gamma)` times the sum of `max(0, v, v**2)` per state.

    v is a row's violation, so the penalty is a point-wise maximum of polynomials of order up to two.
    """
    program = _Linear(samples, gamma)
    violations = cp.neg(program.errors)
    penalty = cp.sum(cp.maximum(violations, cp.square(violations))) / program.shape[0]
    return program.minimise(cp.mean(program.values) + _PENALTY / (1 - gamma) * penalty)
