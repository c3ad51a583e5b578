"""The numbers behind each of the AQP paper's figures, and its table. Each function yields rows for one seed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from fitgym.agents.aqp.agent import AQP
from fitgym.agents.aqp.domains import Domain, as_printed, domain_of
from fitgym.agents.aqp.planning import draw_features
from fitgym.common.arrays import Floats, Ints
from fitgym.envs.control.cart import Cart
from fitgym.envs.control.grid import Grid
from fitgym.experiments.aqp_paper import comparators
from fitgym.experiments.playing import play
from fitgym.solvers.bellman import Outcomes, aqp, evaluate, optimise
from fitgym.solvers.bellman.dynamics import States

Row = dict[str, Any]
Values = Callable[[States], Floats]
# The paper leaves it open. This is the least that makes entering the goal optimal at its gamma of 0.9.
GOAL_REWARD = 10.0
SIZES = (10, 20, 40, 70, 100)
TRACKS = (2.4, 3.4, 4.4)
_PAPER_TABLE = {
    (1, 1): {(3, 4): 11.5632, (9, 2): 6.8282, (10, 10): 4.0322},
    (10, 13): {(3, 4): 5.4423, (9, 2): 6.6274, (10, 10): 10.1034},
    (19, 12): {(3, 4): 8.4463, (9, 2): 9.1694, (10, 10): 9.2346},
}


class _Shared:
    """One draw of features and samples, for every method to use."""

    def __init__(self, domain: Domain, seed: int, **recipe: Any) -> None:
        self.domain = replace(domain, recipe=replace(domain.recipe, **recipe))
        rng = np.random.default_rng(seed)
        self.gamma = self.domain.recipe.gamma
        self.seed = seed
        self.states = domain.table.states if domain.table else domain.sample(self.domain.recipe.samples, rng)
        self.features = draw_features(self.domain, None, self.states, rng)
        self.outcomes = domain.model.outcomes(self.states)
        self.samples = self.samples_at(self.states)

    def samples_at(self, states: States) -> aqp.BellmanSamples:
        outcomes = self.domain.model.outcomes(states)
        following = outcomes.expected(self.features).reshape(outcomes.rewards.size, -1)
        return aqp.BellmanSamples(self.features(states), following, outcomes.rewards)

    def solve(self, **settings: Any) -> aqp.Result:
        return aqp.solve(self.samples, self.gamma, aqp.SolverSettings(**self.domain.recipe.solver | settings))

    def linear(self, weights: Floats) -> Values:
        return lambda states: self.features(states) @ weights

    def network(self) -> Values:
        def backup(values: Callable[[Floats], Floats]) -> Floats:
            best: Floats = self.q(self.outcomes, lambda states: values(self.domain.inputs(states))).max(axis=1)
            return best

        size = float(np.abs(self.samples.rewards).max()) / (1 - self.gamma) / 10
        fitted = comparators.inn(self.domain.inputs(self.states), backup, size, self.seed)
        return lambda states: fitted(self.domain.inputs(states))

    def q(self, outcomes: Outcomes, values: Values) -> Floats:
        return outcomes.rewards + self.gamma * outcomes.expected(values)[..., 0]


class _Greedy:
    def __init__(self, shared: _Shared, values: Values) -> None:
        self._shared = shared
        self._values = values

    def predict(self, observation: Any) -> tuple[Ints, None]:
        model = self._shared.domain.model
        outcomes = model.outcomes(model.states_of(np.asarray(observation, np.float64)))
        return self._shared.q(outcomes, self._values).argmax(axis=1), None


def _reward(model: Grid | Cart, policy: Any) -> float:
    """The mean discounted return: exact over all starts of a grid, and of 100 episodes on the cart."""
    if isinstance(model, Grid):
        return float(evaluate(model.mdp(), policy.predict(model.observations_of(model.states()))[0], 0.9).mean())
    return float(play(gym.make_vec("CartPoleTrack-v0", 100, track=model.track), policy, 0.99).discounted_returns.mean())


def _timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def _scenarios(sizes: tuple[int, ...]) -> Iterator[tuple[str, float, Grid | Cart]]:
    yield from (("grid", size, Grid(size, goal_reward=GOAL_REWARD)) for size in sizes)
    yield from (("cart", track, Cart(track)) for track in TRACKS)


def figure_1(seed: int) -> Iterator[Row]:
    """Reward and time against ILP and INN."""
    for scenario, size, model in _scenarios(SIZES):
        shared = _Shared(domain_of(model), seed)
        jobs: dict[str, Callable[[], Any]] = {
            "AQP": partial(_by_aqp, shared),
            "AQP as printed": AQP(model, seed=seed, method="printed").learn,
            "AQP agent": AQP(model, seed=seed).learn,
            "ILP, 50": partial(_by_ilp, shared, 50),
            "ILP, 100": partial(_by_ilp, shared, 100),
            "INN": partial(_by_inn, shared),
            "no planning": partial(_Greedy, shared, lambda states: np.zeros(len(states))),
        }
        for method, job in jobs.items():
            policy, seconds = _timed(job)
            yield {
                "scenario": scenario,
                "size": size,
                "method": method,
                "reward": _reward(model, policy),
                "seconds": seconds,
            }
        if isinstance(model, Grid):
            best, seconds = _timed(partial(optimise, model.mdp(), 0.9))
            yield {
                "scenario": scenario,
                "size": size,
                "method": "optimum",
                "reward": best.values.mean(),
                "seconds": seconds,
            }


def _by_aqp(shared: _Shared) -> _Greedy:
    return _Greedy(shared, shared.linear(shared.solve(rounds=1).weights))


def _by_ilp(shared: _Shared, iterations: int) -> _Greedy:
    return _Greedy(shared, shared.linear(comparators.ilp(shared.samples, shared.gamma, iterations)))


def _by_inn(shared: _Shared) -> _Greedy:
    return _Greedy(shared, shared.network())


def figure_2(seed: int) -> Iterator[Row]:
    """Time and mean square Bellman error against the LP methods, on the cart with 1,000 samples."""
    cart = Cart()
    shared = _Shared(as_printed(domain_of(cart)), seed, samples=1000)
    fresh = shared.samples_at(cart.sample_states(1000, np.random.default_rng([seed, 1])))
    jobs: dict[str, Callable[[], Floats]] = {"AQP": lambda: shared.solve().weights}
    jobs["AQP in cvxpy"] = lambda: shared.solve(backend="cvxpy").weights
    for method in (comparators.alp, comparators.lralp, comparators.abp, comparators.palp):
        jobs[method.__name__.upper()] = partial(method, shared.samples, shared.gamma)
    for name, job in jobs.items():
        weights, seconds = _timed(job)
        errors = [
            comparators.mean_square_bellman_error(each, weights, shared.gamma) for each in (shared.samples, fresh)
        ]
        reward = _reward(cart, _Greedy(shared, shared.linear(weights)))
        yield {
            "method": name,
            "seconds": seconds,
            "msbe": errors[0],
            "msbe_on_fresh_states": errors[1],
            "reward": reward,
        }


def figure_3(seed: int) -> Iterator[Row]:
    """The printed method's Bellman error against the number of hidden nodes."""
    for scenario, size, model in _scenarios((10, 20, 30)):
        for nodes in range(5, 55, 5):
            result = _Shared(as_printed(domain_of(model)), seed, feature_count=nodes).solve()
            yield {"scenario": scenario, "size": size, "nodes": nodes, "bellman_error": result.rounds[-1].bellman_error}


def figure_4(seed: int) -> Iterator[Row]:
    """The printed method's Bellman error in each iteration, of which the QP is the first."""
    for scenario, size, model in _scenarios((10, 20, 30)):
        rounds = _Shared(as_printed(domain_of(model)), seed).solve(rounds=5).rounds
        for number in range(6):
            error = rounds[min(number, len(rounds) - 1)].bellman_error
            yield {"scenario": scenario, "size": size, "iteration": number + 1, "bellman_error": error}


def figure_5(seed: int) -> Iterator[Row]:
    """How far the printed method's values move when the state is observed with relative noise, on a grid of 20."""
    shared = _Shared(as_printed(domain_of(Grid(20, goal_reward=GOAL_REWARD))), seed)
    inputs = shared.domain.inputs(shared.states)
    direct = replace(shared.features, domain=replace(shared.domain, inputs=lambda given: given))
    noise = np.random.default_rng(seed).standard_normal(inputs.shape)
    for robustness in (1e-4, 1e-2, 1.0, 100.0):
        weights = shared.solve(robustness=robustness).weights
        clean = direct(inputs) @ weights
        for percent in range(1, 8):
            moved = direct(inputs * (1 + percent / 100 * noise)) @ weights - clean
            yield {
                "C": robustness,
                "noise_percent": percent,
                "deviation": np.linalg.norm(moved) / np.linalg.norm(clean),
            }


def table_1(seed: int) -> Iterator[Row]:
    """Exact discounted returns of one value function on goals that are given at run time, counted from (1, 1)."""
    grid = Grid(20, goal="random", goal_reward=GOAL_REWARD)
    agents = {
        "AQP agent": AQP(grid, seed=seed).learn(),
        "AQP as printed": AQP(grid, seed=seed, method="printed").learn(),
    }
    for start, printed in _PAPER_TABLE.items():
        for goal, paper in printed.items():
            cell = (goal[0] - 1, goal[1] - 1)
            mdp = grid.mdp(cell)
            states = grid.states(cell)
            here = states[:, 0] == grid.cell("start", (start[0] - 1, start[1] - 1))
            policies = {name: agent.predict(grid.observations_of(states))[0] for name, agent in agents.items()}
            policies |= {"no planning": mdp.rewards.argmax(axis=1), "optimum": optimise(mdp, 0.9).policy}
            values = {name: evaluate(mdp, policy, 0.9)[here].item() for name, policy in policies.items()}
            yield {"start": str(start), "goal": str(goal), "paper": paper} | values
