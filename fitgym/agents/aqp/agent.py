"""The AQP agent."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.aqp import packing
from fitgym.agents.aqp.counting import CountedModel
from fitgym.agents.aqp.domains import LEARNED_RECIPE, TABLE_RECIPE, Domain, Recipe, as_printed, domain_of
from fitgym.agents.aqp.gathering import DEFAULT_STEPS, Gathering
from fitgym.agents.aqp.logs import LoggedEnv, read_log
from fitgym.agents.aqp.planning import Features, OwnFeatures, Plan, check_size, plan
from fitgym.agents.aqp.regression import RegressionModel
from fitgym.agents.interface import (
    AnyEnv,
    Callback,
    check_same_spaces,
    greedy,
    observation_rows,
    own_generator,
    read_agent,
    reporting,
    spaces_of,
    write_agent,
)
from fitgym.common.arrays import Floats, Ints, check_choice, check_count
from fitgym.common.storage import PathLike
from fitgym.common.threads import one_blas_thread
from fitgym.envs.control.cart import Cart
from fitgym.envs.control.grid import Grid
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.models import Acrobot, Found, find_model
from fitgym.solvers.bellman import Dynamics, FiniteMDP, aqp
from fitgym.solvers.bellman.features import Sigmoids
from fitgym.solvers.fitting.function import Function

_RECIPE_SETTINGS = ("feature_count", "scale", "samples", "attempts")
_SOLVER_SETTINGS = tuple(field.name for field in fields(aqp.Settings))
_CHUNK = 2048


class AQP:
    """Fits a linear value function to a model of the env by a QP and LP rounds, and acts greedily on it.

    It uses the env's built-in model if that reproduces the env's own steps, and otherwise learns one.

    Args:
        env: An env with discrete actions and vector or discrete observations, or a model: a `FiniteMDP`, a
            `Simulator` or any other `Dynamics`.
        gamma: The discount; by default one that suits a given model, and 0.99 for a learned one.
        seed: Seeds the features, the sampled states, exploration and the env's first reset.
        features: "auto", "sigmoid", "laplacian", "one-hot", a function from states (N, d) to features (N, k),
            or an array with one row for each state.
        method: "auto", or "printed" for the paper's method unchanged.
        model: "auto"; "given" to require a built-in model; or "learned" to ignore it.
        settings: `feature_count`, `scale`, `samples`, `attempts`, and the fields of the solver's `Settings`.
    """

    def __init__(
        self,
        env: AnyEnv | Dynamics,
        gamma: float | None = None,
        seed: int | None = None,
        features: str | OwnFeatures = "auto",
        method: str = "auto",
        model: str = "auto",
        **settings: Any,
    ) -> None:
        check_choice("method", method, ("auto", "printed"))
        check_choice("model", model, ("auto", "given", "learned"))
        self.method = method
        self._choices = features, gamma, settings
        self._own: OwnFeatures | None = None if isinstance(features, str) else features
        self._rng = own_generator(seed)
        self._plan: Plan | None = None
        self._q_table: Floats | None = None
        self._domain: Domain | None = None
        self._gathering: Gathering | None = None
        found = Found(None, 0) if model == "learned" else find_model(env)
        self.num_timesteps = found.steps
        """The env steps taken, those that checked the built-in model included."""
        self._unpaid_steps = found.steps
        if found.model is not None:
            self._use(found.model)
            self._shape, self._first_state, self._first_action = _interface(env, found.model)
            return
        if isinstance(env, Dynamics):
            raise ValueError("a model is learned from an env, or from a log with AQP.from_log")
        if model == "given" or method == "printed" or not hasattr(env, "unwrapped"):
            raise ValueError(f"planning needs a model of {env}, but {found.reason or 'it is to be learned'}")
        self._gathering = Gathering(env, self._rng, seeded=seed is not None)
        self._shape, self._first_state, self._first_action = self._gathering.shape, 0, self._gathering.first_action
        is_discrete = self._gathering.is_discrete
        self.recipe = self._amended(TABLE_RECIPE if is_discrete else LEARNED_RECIPE, listed=is_discrete)

    @classmethod
    def from_log(
        cls, log: Mapping[str, ArrayLike] | Any, gamma: float | None = None, seed: int | None = None, **settings: Any
    ) -> Self:
        """An agent that has learned its model from logged transitions, with no env.

        Args:
            log: A Minari dataset, or a dict of arrays with one row for each step, in order: `observations`, `actions`,
                `rewards`, `next_observations`, `terminations` and, if any episode was cut short, `truncations`.
            gamma: The discount.
            seed: Seeds the features and the sampled states.
            settings: As for `AQP`.
        """
        logged = read_log(log, None)
        return cls(LoggedEnv(logged), gamma, seed, model="learned", **settings).learn_from(logged)

    def _amended(self, recipe: Recipe, listed: bool) -> Recipe:
        features, gamma, settings = self._choices
        return _amended(recipe, _feature_kind(features, recipe.features, listed), gamma, settings)

    def _use(self, model: Dynamics) -> None:
        domain = as_printed(domain_of(model)) if self.method == "printed" else domain_of(model)
        self.recipe = self._amended(domain.recipe, listed=domain.table is not None)
        self._domain = replace(domain, recipe=self.recipe)
        check_size(self._domain)

    @property
    def domain(self) -> Domain:
        if self._domain is None:
            raise RuntimeError("this AQP agent has learned no model yet; call learn() first")
        return self._domain

    @property
    def model(self) -> Any:
        """The given model, or the one learned so far."""
        return self.domain.model

    @property
    def learns_model(self) -> bool:
        return self._domain is None or isinstance(self.model, CountedModel | RegressionModel)

    @property
    def is_tuned(self) -> bool:
        """Whether its defaults were chosen for this kind of env."""
        return not self.learns_model and isinstance(self.model, Grid | Cart | Acrobot | FitDynamics)

    @property
    def gamma(self) -> float:
        return self.recipe.gamma

    @property
    def result(self) -> aqp.Result:
        """The status, each round's Bellman error and score, and the timings of the attempt that was kept."""
        return self._learned().result

    @property
    def simulator_calls(self) -> int:
        """How many pairs of a state and an action the model was asked about while learning."""
        return self._learned().simulator_calls

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        """Plan on a given model, which takes no env steps, or learn one from `total_timesteps`, by default 50,000.

        Raises `SolveError` if there is no sound solution, and warns if the policy is no better than a random one.
        """
        if self._gathering is None:
            with one_blas_thread():  # The matrices are too thin to gain from threads.
                self._adopt(plan(self.domain, self._own, self.method != "printed", self._rng))
            return self
        budget = DEFAULT_STEPS if total_timesteps is None else total_timesteps
        check_count("total_timesteps", budget, 0)
        budget = max(budget - self._unpaid_steps, 0)
        self._unpaid_steps = 0
        first = self.num_timesteps
        with one_blas_thread(), reporting("AQP", budget, callback) as report:
            for done in self._gathering.gather(budget, self.recipe, self._own):
                self.num_timesteps = first + done
                self._take_up(self._gathering)
                if self._plan is not None:
                    report(done)
        return self

    def learn_from(self, log: Mapping[str, ArrayLike] | Any) -> Self:
        """Add a log, as `from_log` takes it, to what a learned model is fitted to, and solve that model."""
        if self._gathering is None:
            raise ValueError("this agent has a given model, or no env; make it with model='learned' to use a log")
        with one_blas_thread():
            self._gathering.take_log(log, self.recipe, self._own)
            self._take_up(self._gathering)
        return self

    def _take_up(self, gathering: Gathering) -> None:
        """Act by the best of what has been learned so far."""
        if gathering.explorer is not None:
            self._use(gathering.explorer.model())
            self._adopt(plan(self.domain, self._own, True, self._rng))
        elif gathering.learner.candidates:
            best = gathering.learner.candidates[0].plan
            assert best.features is not None
            self._domain = best.features.domain
            self._adopt(replace(best, simulator_calls=gathering.learner.simulator_calls))

    def _adopt(self, chosen: Plan) -> None:
        self._plan, table = chosen, self.domain.table
        if table is not None and chosen.values is not None:
            # A grid's goal is no state of the table, but it can be observed.
            self._q_table = np.zeros((table.count + isinstance(self.model, Grid), table.mdp.actions))
            self._q_table[table.states[:, 0]] = table.mdp.action_values(chosen.values, self.gamma)

    def _learned(self) -> Plan:
        if self._plan is None:
            raise RuntimeError("this AQP agent has no value function yet; call learn() first")
        return self._plan

    def action_values(self, observation: ArrayLike) -> Floats:
        """Q for one observation, as (actions,), or for a batch."""
        chosen = self._learned()
        rows, shape = observation_rows(observation, self._shape)
        states = self.model.states_of(rows - self._first_state)
        if self._q_table is not None:
            listed: Floats = self._q_table[states[:, 0]]
            return listed.reshape(*shape, self.model.actions)
        q = np.empty((len(states), self.model.actions))
        for start in range(0, len(states), _CHUNK):
            outcomes = self.model.outcomes(np.ascontiguousarray(states[start : start + _CHUNK]))
            q[start : start + _CHUNK] = chosen.action_values(outcomes)
        return q.reshape(*shape, self.model.actions)

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        q = self.action_values(observation)
        actions = greedy(q.reshape(-1, q.shape[-1]), None if deterministic else self._rng)
        return (actions + self._first_action).reshape(q.shape[:-1]), state

    def sample_observations(self, count: int) -> Floats:
        """The observation of every state if the model lists them, and otherwise of `count` sampled ones."""
        if isinstance(self.model, CountedModel):
            raise ValueError("a model of counts is a table already, and gives no states to start another from")
        table = self.domain.table
        states = table.states if table else self.model.sample_states(count, self._rng)
        seen = self.model.observations_of(states) if isinstance(self.model, Grid) else states + float(self._first_state)
        return seen.reshape(-1, *self._shape)

    def save(self, path: PathLike) -> None:
        chosen = self._learned()
        (model, arrays), (result, weights) = packing.pack_model(self.model), packing.pack_result(chosen.result)
        if chosen.values is not None:
            weights["values"] = chosen.values
        elif chosen.features and isinstance(chosen.features.source, Sigmoids):
            weights |= {f"sigmoid {name}": array for name, array in asdict(chosen.features.source).items()}
        interface = [self._shape, self._first_state, self._first_action]
        data: dict[str, Any] = {"model": model, "result": result, "recipe": asdict(self.recipe), "method": self.method}
        data |= {"interface": interface, "simulator_calls": chosen.simulator_calls, "num_timesteps": self.num_timesteps}
        write_agent(path, "AQP", data, arrays | weights)

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: AnyEnv | Dynamics | None = None,
        features: OwnFeatures | None = None,
        function: Function | str | None = None,
    ) -> Self:
        """A file holds no code, so pass again a simulator, features on sampled states, or a fitted function.

        An `env` must have the agent's spaces. An agent with a learned model then learns a new one there, if asked.
        """
        data, arrays = read_agent(path, "AQP")
        shape, first_state, first_action = data["interface"]
        model: Any = packing.unpack_model(data["model"], arrays, function) or env
        if model is None:
            raise ValueError(f"{path} looks ahead with your own simulator; pass it again as load(path, env=...)")
        agent = cls(model, method=data["method"], model="given")
        agent.recipe, agent._own = Recipe(**data["recipe"]), features
        agent._domain = replace(agent.domain, recipe=agent.recipe)
        agent._shape, agent._first_state, agent._first_action = tuple(shape), first_state, first_action
        agent.num_timesteps = data.get("num_timesteps", 0)
        if env is not None and not isinstance(env, Dynamics):
            check_same_spaces(path, env, agent._shape, agent.model.actions, first_action)
            if agent.learns_model:
                agent._choices = features or "auto", agent.gamma, {}
                agent._gathering = Gathering(env, agent._rng, seeded=False)
        result = packing.unpack_result(data["result"], arrays)
        if "values" in arrays:
            agent._adopt(Plan(result, data["simulator_calls"], values=arrays["values"]))
            return agent
        source: Sigmoids | OwnFeatures | None = features
        if "sigmoid weights" in arrays:
            source = Sigmoids(arrays["sigmoid weights"], arrays["sigmoid biases"])
        if source is None:
            raise ValueError(f"{path} uses your own features; pass them again as load(path, features=...)")
        agent._adopt(Plan(result, data["simulator_calls"], features=Features(agent.domain, source)))
        return agent


def _feature_kind(features: str | OwnFeatures, default: str, listed: bool) -> str:
    if not isinstance(features, str):
        kind, needs_list = "own", not callable(features)
    else:
        check_choice("features", features, ("auto", "sigmoid", "laplacian", "one-hot"))
        kind = default if features == "auto" else features
        needs_list = kind != "sigmoid"
    if needs_list and not listed:
        raise ValueError("these features need a model that lists its states; use 'sigmoid' or a function of states")
    return kind


def _amended(recipe: Recipe, features: str, gamma: float | None, settings: dict[str, Any]) -> Recipe:
    for name in settings:
        check_choice("AQP setting", name, _RECIPE_SETTINGS + _SOLVER_SETTINGS)
    solver = recipe.solver | {name: settings[name] for name in _SOLVER_SETTINGS if name in settings}
    if solver.get("backend") == "osqp" and "rounds" not in settings:  # That route always has LP rounds.
        solver["rounds"] = solver.get("rounds") or 2
    own = {"feature_count": 100} if features == "laplacian" else {}
    own |= {name: settings[name] for name in _RECIPE_SETTINGS if name in settings}
    aqp.Settings(**solver)  # Refuses bad values now, and not in `learn`.
    return replace(recipe, gamma=recipe.gamma if gamma is None else gamma, features=features, solver=solver, **own)


def _interface(env: AnyEnv | Dynamics, model: Dynamics) -> tuple[tuple[int, ...], int, int]:
    """The shape of an observation, and the numbers of the first state and the first action."""
    if isinstance(env, Dynamics):
        state = model.sample_states(1, np.random.default_rng(0))[0]
        return () if isinstance(model, FiniteMDP) else (4,) if isinstance(model, Grid) else state.shape, 0, 0
    observations, actions = spaces_of(env, "AQP")
    first_state = int(observations.start) if isinstance(observations, gym.spaces.Discrete) else 0
    return observations.shape or (), first_state, int(actions.start)
