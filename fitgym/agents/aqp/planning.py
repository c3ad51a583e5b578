"""From a model to a value function: features, the solve, and the choice between attempts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.aqp.domains import Domain, Table
from fitgym.common.arrays import Floats, Ints, finite_floats
from fitgym.solvers.bellman import Outcomes, SolveError, aqp, evaluate, reach
from fitgym.solvers.bellman.dynamics import States, simulate
from fitgym.solvers.bellman.features import Sigmoids, laplacian_features

OwnFeatures = Callable[[States], ArrayLike] | ArrayLike
MAX_ENTRIES = 200_000_000  # Of the constraint matrix: 1.6 GB, of which two are held at once.
MAX_ONE_HOT_STATES = 1_000_000
_SCORED_EPISODES = 32
_CONSTANT_INPUT = 1e-9  # The spread, as a share of its size, below which an input does not vary.


@dataclass(frozen=True)
class Features:
    """The features of any state: sigmoids of the domain's inputs or the user's own, and a constant."""

    domain: Domain
    source: Sigmoids | OwnFeatures

    def __call__(self, states: States) -> Floats:
        if isinstance(self.source, Sigmoids):
            inputs = self.domain.inputs(states)
            values = self.source(inputs) + self.source(-inputs) if self.domain.mirrored else self.source(inputs)
        else:
            values = finite_floats("features", self.source(states) if callable(self.source) else self.source)
        if values.ndim != 2 or len(values) != len(states):
            raise ValueError(f"features must have one row for each of {len(states)} states, got shape {values.shape}")
        # Without a constant, the constraints can be infeasible.
        return np.column_stack([values, np.ones(len(values))])

    def action_values(self, weights: Floats, outcomes: Outcomes) -> Floats:
        future = outcomes.expected(lambda states: self(states) @ weights)[..., 0]
        return outcomes.rewards + self.domain.recipe.gamma * future


@dataclass(frozen=True)
class Plan:
    result: aqp.Result
    simulator_calls: int
    features: Features | None = None
    """For a sampled model."""
    values: Floats | None = None
    """Of each state of a listed model."""

    @property
    def score(self) -> float:
        return self.result.rounds[self.result.best].score or 0.0

    def action_values(self, outcomes: Outcomes) -> Floats:
        assert self.features is not None
        return self.features.action_values(self.result.weights, outcomes)

    def act(self, observations: NDArray[Any]) -> Ints:
        """The greedy actions, where observations are states."""
        assert self.features is not None
        states = observations.reshape(len(observations), -1).astype(np.float64)
        actions: Ints = self.action_values(self.features.domain.model.outcomes(states)).argmax(axis=1)
        return actions

    def in_domain(self, domain: Domain) -> Plan:
        """The same value function, looking ahead with another model."""
        assert self.features is not None
        return replace(self, features=replace(self.features, domain=domain))


def plan(
    domain: Domain, own: OwnFeatures | None, scored: bool, rng: np.random.Generator, episode_seed: int | None = None
) -> Plan:
    """The best of the recipe's attempts. One that fails numerically is passed over, unless all do.

    `episode_seed` seeds the simulated episodes that score each policy.
    """
    planner: _TablePlanner | _SampledPlanner
    if domain.table:
        planner = _TablePlanner(domain, domain.table, own, rng)
    else:
        planner = _SampledPlanner(domain, own, rng, int(rng.integers(2**32)) if episode_seed is None else episode_seed)
    plans: list[Plan] = []
    attempts = domain.recipe.attempts if domain.recipe.features == "sigmoid" else 1
    for attempt in range(attempts):
        try:
            plans.append(planner.attempt(scored))
        except SolveError as error:
            if error.status == "timed-out" or (attempt == attempts - 1 and not plans):
                raise
        if planner.satisfied:
            break
    best = max(plans, key=lambda each: each.score)
    return replace(best, simulator_calls=plans[-1].simulator_calls)


def check_size(domain: Domain) -> None:
    """Refuse at once what would not fit in memory."""
    recipe = domain.recipe
    states = domain.table.count if domain.table else recipe.samples
    if recipe.features == "one-hot" and states > MAX_ONE_HOT_STATES:
        raise ValueError(f"one-hot features are past the limit of {MAX_ONE_HOT_STATES:,} states; use the exact solver")
    if (
        recipe.features in ("sigmoid", "laplacian")
        and states * domain.model.actions * recipe.feature_count > MAX_ENTRIES
    ):
        raise ValueError(
            f"states x actions x features is past the limit of {MAX_ENTRIES:,}; lower feature_count or samples"
        )


def simulated_return(
    domain: Domain, action_values: Callable[[Outcomes], Floats], episode_seed: int
) -> tuple[float, States, int]:
    """As `simulate`, from the starts that `episode_seed` draws."""
    assert domain.starts is not None
    starts = domain.starts(_SCORED_EPISODES, np.random.default_rng(episode_seed))
    return simulate(
        domain.model, action_values, starts, domain.discount or domain.recipe.gamma, episode_seed, domain.horizon
    )


def draw_features(domain: Domain, own: OwnFeatures | None, states: States, rng: np.random.Generator) -> Features:
    if own is not None:
        return Features(domain, own)
    inputs = domain.inputs(states)
    weights = np.exp(-domain.anchor_decay * inputs[:, -1])
    anchors = inputs[rng.choice(len(inputs), domain.recipe.feature_count, p=weights / weights.sum())]
    spread = inputs.std(axis=0)
    varied = spread > _CONSTANT_INPUT * np.abs(inputs).max(axis=0)
    return Features(domain, Sigmoids.anchored(anchors, domain.recipe.scale * varied / np.where(varied, spread, 1), rng))


class _TablePlanner:
    """Constrains every state, and scores each policy by its exact mean value."""

    def __init__(self, domain: Domain, table: Table, own: OwnFeatures | None, rng: np.random.Generator) -> None:
        self._domain = domain
        self._table = table
        self._own = own
        self._rng = rng
        self.satisfied = False

    def attempt(self, scored: bool) -> Plan:
        mdp = self._table.mdp
        recipe = self._domain.recipe
        features = self._matrix()
        must_reach = scored and recipe.gamma < self._domain.reaching_gamma

        def values(weights: Floats) -> Floats:
            return weights if features is None else features @ weights

        def policy(weights: Floats) -> Ints:
            actions: Ints = mdp.action_values(values(weights), recipe.gamma).argmax(axis=1)
            return actions

        def score(weights: Floats) -> float:
            actions = policy(weights)
            value = float(evaluate(mdp, actions, recipe.gamma).mean())
            # A far corner that never gets to the goal hardly shows in the value.
            if must_reach and reach(mdp, actions) < 1:
                return value - abs(value)
            return value

        samples = aqp.BellmanSamples(
            features, mdp.transitions if features is None else mdp.transitions @ features, mdp.rewards
        )
        defaults: dict[str, Any] = {"rounds": 0} if features is None else {}  # One-hot features leave no Bellman error.
        result = aqp.solve(
            samples, recipe.gamma, aqp.SolverSettings(**defaults | recipe.solver), score if scored else None
        )
        self.satisfied = must_reach and (result.rounds[result.best].score or 0.0) > 0
        return Plan(result, mdp.rewards.size, values=values(result.weights))

    def _matrix(self) -> Floats | None:
        recipe = self._domain.recipe
        states = self._table.states
        if recipe.features == "one-hot":
            return None
        if recipe.features == "laplacian":
            return laplacian_features(self._table.graph(), recipe.feature_count, self._rng)[states[:, 0]]
        return draw_features(self._domain, self._own, states, self._rng)(states)


class _SampledPlanner:
    """Constrains sampled states, and scores each policy by simulated episodes."""

    satisfied = False

    def __init__(self, domain: Domain, own: OwnFeatures | None, rng: np.random.Generator, episode_seed: int) -> None:
        self._domain = domain
        self._own = own
        self._rng = rng
        self._states = domain.sample(domain.recipe.samples, rng)
        self._calls = 0
        self._episode_seed = episode_seed

    def attempt(self, scored: bool) -> Plan:
        domain = self._domain
        recipe = self._domain.recipe
        states = self._states
        starts = self._domain.starts
        features = draw_features(domain, self._own, states, self._rng)
        outcomes = domain.model.outcomes(states)
        visited: list[States] = []
        self._calls += outcomes.rewards.size

        def score(weights: Floats) -> float:
            value, seen, calls = simulated_return(domain, partial(features.action_values, weights), self._episode_seed)
            visited.append(seen)
            self._calls += calls
            return float(value)

        following = outcomes.expected(features).reshape(outcomes.rewards.size, -1)
        samples = aqp.BellmanSamples(features(states), following, outcomes.rewards)
        result = aqp.solve(
            samples, recipe.gamma, aqp.SolverSettings(**recipe.solver), score if scored and starts is not None else None
        )
        if visited:
            # A policy heads for states whose value is too high because none was sampled there.
            self._states = np.concatenate([states, self._rng.choice(visited[-1], recipe.samples // 4)])
        return Plan(result, self._calls, features=features)
