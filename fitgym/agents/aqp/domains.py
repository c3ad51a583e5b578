"""What works on each kind of model: the inputs of its sigmoids, where to sample, and default settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fitgym.agents.aqp.counting import CountedModel
from fitgym.agents.aqp.regression import RegressionModel
from fitgym.common.arrays import Floats, Ints, check_between, check_count
from fitgym.envs.control.cart import Cart
from fitgym.envs.control.grid import Grid
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.models import Acrobot
from fitgym.solvers.bellman import Dynamics, FiniteMDP
from fitgym.solvers.bellman.dynamics import States

Sampler = Callable[[int, np.random.Generator], States]
_EXACT_CELLS = 3000  # Up to here, one-hot features solve a walled grid within a second.
_SAMPLED_GOALS = 16
_JITTER = 0.15  # In deviations of the visited states.


@dataclass(frozen=True)
class PlanningRecipe:
    """
    Attributes:
        gamma: The discount.
        features: "sigmoid", "laplacian", "one-hot" or "own".
        feature_count: How many sigmoids or eigenvectors.
        scale: The deviation of the sigmoids' weights, on inputs of deviation 1.
        samples: How many states to sample, if the model does not list them.
        attempts: Solves with new features, of which the best is kept.
        solver: Fields of the solver's `SolverSettings`.
    """

    gamma: float
    features: str = "sigmoid"
    feature_count: int = 50
    scale: float = 0.6
    samples: int = 4096
    attempts: int = 1
    solver: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_between("gamma", self.gamma, 0, 1)
        check_count("feature_count", self.feature_count, 1, 5000)
        check_between("scale", self.scale, 0)
        check_count("samples", self.samples, 2, 1_000_000)
        check_count("attempts", self.attempts)


TABLE_RECIPE = PlanningRecipe(0.99, "one-hot", feature_count=100)
LEARNED_RECIPE = PlanningRecipe(
    0.99, feature_count=200, scale=0.6, samples=3000, attempts=2, solver={"slack": 30.0, "rounds": 0}
)
"""The one set of defaults for every model of continuous states that AQP learns."""


@dataclass(frozen=True)
class Table:
    """A model that lists its states, so that policies can be evaluated exactly."""

    model: FiniteMDP | Grid

    @property
    def count(self) -> int:
        return len(self.model.cells) - 1 if isinstance(self.model, Grid) else self.model.count

    @cached_property
    def mdp(self) -> FiniteMDP:
        return self.model.mdp() if isinstance(self.model, Grid) else self.model

    @cached_property
    def states(self) -> States:
        return self.model.states() if isinstance(self.model, Grid) else np.arange(self.count)[:, None]

    def graph(self) -> sparse.csr_array:
        """Which states are neighbours, numbered as in the first column of `states`."""
        if isinstance(self.model, Grid):
            return self.model.graph
        pairs, after = self.mdp.transitions.nonzero()
        return sparse.csr_array((np.ones(len(after)), (pairs // self.mdp.actions, after)), (self.count, self.count))


def _as_floats(states: States) -> Floats:
    return states.astype(np.float64)


@dataclass(frozen=True)
class Domain:
    """It holds no lambda, so that an agent can be pickled."""

    model: Dynamics
    recipe: PlanningRecipe
    sample: Sampler
    inputs: Callable[[States], Floats] = _as_floats
    anchor_decay: float = 0.0
    """Sigmoids cross over at a state with a chance that falls at this rate with its last input."""
    mirrored: bool = False
    """Whether a state and its negative are worth the same."""
    starts: Sampler | None = None
    """Where simulated episodes begin, to score a policy. Without it, policies are not scored."""
    discount: float | None = None
    """Of those episodes' returns; by default gamma."""
    horizon: int | None = None
    table: Table | None = None
    reaching_gamma: float = 0.0
    """Up to this gamma, the best policy ends the episode from every state."""


def domain_of(model: Dynamics) -> Domain:
    if isinstance(model, FiniteMDP | CountedModel):
        table = Table(model.mdp if isinstance(model, CountedModel) else model)
        return Domain(model, TABLE_RECIPE, model.sample_states, table=table)
    if isinstance(model, RegressionModel):
        return regression_domain(model)
    if isinstance(model, Grid):
        return _grid(model)
    if isinstance(model, Cart):
        return _cart(model)
    if isinstance(model, FitDynamics):
        samples = min(1024, max(64, 16_384 // model.actions))
        recipe = PlanningRecipe(0.9, feature_count=20, scale=0.3, samples=samples, solver={"slack": 3.0, "rounds": 0})
        return Domain(model, recipe, model.sample_states, partial(_standing_rewards, model))
    if isinstance(model, Acrobot):
        recipe = replace(LEARNED_RECIPE, attempts=3)
        return Domain(model, recipe, model.sample_states, starts=model.sample_starts, discount=1, horizon=200)
    recipe = PlanningRecipe(0.99, feature_count=150, scale=0.5, attempts=6, solver={"slack": 10.0, "rounds": 0})
    return Domain(model, recipe, model.sample_states, starts=model.sample_states)


def regression_domain(model: RegressionModel) -> Domain:
    return Domain(model, LEARNED_RECIPE, partial(_around_visits, model), starts=model.sample_starts)


def _around_visits(model: RegressionModel, count: int, rng: np.random.Generator) -> Floats:
    """A policy heads for states whose value is too high because none was sampled there, so these spread a little."""
    jitter = _JITTER * model.spread * rng.standard_normal((count, len(model.spread)))
    return model.made_possible(model.made_possible(model.sample_states(count, rng) + jitter))


def _standing_rewards(model: FitDynamics, states: Floats) -> Floats:
    return model.standing_rewards(states)[:, None]


def as_printed(domain: Domain) -> Domain:
    """The paper's method: 50 sigmoids of the raw state, hard constraints, the QP and one LP."""
    model = domain.model
    gamma, samples = (0.9, domain.recipe.samples) if isinstance(model, Grid) else (0.99, 100)
    recipe = PlanningRecipe(gamma, scale=1.0, samples=samples, solver={"rounds": 1, "whiten": False, "shift": False})
    printed = Domain(model, recipe, model.sample_states, table=domain.table)
    return replace(printed, inputs=model.observations_of) if isinstance(model, Grid) else printed


def _grid(grid: Grid) -> Domain:
    walled = not grid.free.all()
    domain = Domain(
        grid,
        PlanningRecipe(grid.gamma, samples=8192, attempts=3),
        partial(_near_goals, grid),
        inputs=partial(_log_distances, grid),
        anchor_decay=1 if walled else 2,
        starts=grid.sample_states,
    )
    if grid.goal_kind != "fixed":
        return replace(domain, recipe=replace(domain.recipe, attempts=1, solver={"tolerance": 1e-4}))
    features = "one-hot" if walled and len(grid.cells) <= _EXACT_CELLS else "sigmoid"
    is_reachable = not walled and grid.success > 0.5 and grid.goal_reward > 1
    return replace(
        domain,
        recipe=replace(domain.recipe, features=features, attempts=2 if walled else 5),
        table=Table(grid),
        reaching_gamma=1 - 0.999 / grid.goal_reward if is_reachable else 0.0,
    )


def _log_distances(grid: Grid, states: Ints) -> Floats:
    return np.log1p(grid.distances(states))


def _near_goals(grid: Grid, count: int, rng: np.random.Generator) -> Ints:
    """States around a few goals, and densest beside them, where the value changes fastest."""
    samples = []
    for goal in rng.choice(len(grid.cells), min(_SAMPLED_GOALS, len(grid.cells)), replace=False):
        cells = np.delete(np.arange(len(grid.cells)), goal)
        states = np.column_stack([cells, np.full_like(cells, goal)])
        nearness = rng.random(len(states)) * grid.distances(states)[:, 1]
        samples.append(states[np.argsort(nearness)[: -(-count // _SAMPLED_GOALS)]])
    return np.concatenate(samples)


def _cart(cart: Cart) -> Domain:
    if cart.classic:
        recipe = PlanningRecipe(0.95, samples=1024, solver={"slack": 3.0, "rounds": 1})
        return Domain(cart, recipe, cart.sample_states, mirrored=True)
    recipe = PlanningRecipe(0.99, feature_count=200, scale=0.5, attempts=6, solver={"slack": 100.0, "rounds": 0})
    return Domain(cart, recipe, cart.sample_states, starts=cart.sample_starts)
