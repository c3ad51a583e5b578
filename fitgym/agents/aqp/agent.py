"""The AQP agent."""

from dataclasses import asdict, fields, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.aqp import packing
from fitgym.agents.aqp.domains import Recipe, as_printed, domain_of
from fitgym.agents.aqp.planning import Features, OwnFeatures, Plan, plan
from fitgym.agents.interface import (
    AnyEnv,
    Callback,
    greedy,
    observation_rows,
    own_generator,
    read_agent,
    spaces_of,
    write_agent,
)
from fitgym.common.arrays import Floats, Ints, check_choice
from fitgym.common.storage import PathLike
from fitgym.common.threads import one_blas_thread
from fitgym.envs.control.grid import Grid
from fitgym.envs.models import model_of
from fitgym.solvers.bellman import Dynamics, FiniteMDP, aqp
from fitgym.solvers.bellman.features import Sigmoids
from fitgym.solvers.fitting.function import Function

_RECIPE_SETTINGS = ("feature_count", "scale", "samples", "attempts")
_SOLVER_SETTINGS = tuple(field.name for field in fields(aqp.Settings))
_CHUNK = 2048


class AQP:
    """Fits a linear value function by a QP and LP rounds on the env's model, and acts greedily on it.

    Args:
        env: An env that has a model (see `model_of`), a `FiniteMDP`, a `Simulator` or any other `Dynamics`.
        gamma: The discount; by default one that suits the env.
        seed: Seeds the features and the sampled states.
        features: "auto", "sigmoid", "laplacian", "one-hot", a function from states (N, d) to features (N, k),
            or an array with one row for each state.
        method: "auto", or "printed" for the paper's method unchanged.
        settings: `feature_count`, `scale`, `samples`, `attempts`, and the fields of the solver's `Settings`.
    """

    def __init__(
        self,
        env: AnyEnv | Dynamics,
        gamma: float | None = None,
        seed: int | None = None,
        features: str | OwnFeatures = "auto",
        method: str = "auto",
        **settings: Any,
    ) -> None:
        check_choice("method", method, ("auto", "printed"))
        self.model, self.method = model_of(env), method
        domain = as_printed(domain_of(self.model)) if method == "printed" else domain_of(self.model)
        self._own: OwnFeatures | None = None if isinstance(features, str) else features
        kind = _feature_kind(features, domain.recipe.features, listed=domain.table is not None)
        self.recipe = _amended(domain.recipe, kind, gamma, settings)
        self._domain = replace(domain, recipe=self.recipe)
        self._rng = own_generator(seed)
        self._plan: Plan | None = None
        self._q_table: Floats | None = None
        self._shape, self._first_state, self._first_action = _interface(env, self.model)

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
        """Plan on the model, which takes no env steps. Raises `SolveError` if there is no sound solution."""
        with one_blas_thread():  # The matrices are too thin to gain from threads.
            self._adopt(plan(self._domain, self._own, self.method != "printed", self._rng))
        return self

    def _adopt(self, chosen: Plan) -> None:
        self._plan, table = chosen, self._domain.table
        if table is not None and chosen.values is not None:
            # A grid's goal is no state of the table, but it can be observed.
            self._q_table = np.zeros((table.mdp.count + isinstance(self.model, Grid), table.mdp.actions))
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
            return self._q_table[states[:, 0]].reshape(*shape, self.model.actions)
        assert chosen.features is not None
        q = np.empty((len(states), self.model.actions))
        for start in range(0, len(states), _CHUNK):
            outcomes = self.model.outcomes(np.ascontiguousarray(states[start : start + _CHUNK]))
            q[start : start + _CHUNK] = chosen.features.action_values(chosen.result.weights, outcomes)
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
        table = self._domain.table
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
        data = {"model": model, "result": result, "recipe": asdict(self.recipe), "method": self.method}
        write_agent(
            path, "AQP", data | {"interface": interface, "simulator_calls": chosen.simulator_calls}, arrays | weights
        )

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: Dynamics | None = None,
        features: OwnFeatures | None = None,
        function: Function | str | None = None,
    ) -> Self:
        """A file holds no code, so pass again a simulator, features on sampled states, or a fitted function."""
        data, arrays = read_agent(path, "AQP")
        model = packing.unpack_model(data["model"], arrays, function) or env
        if model is None:
            raise ValueError(f"{path} looks ahead with your own simulator; pass it again as load(path, env=...)")
        agent = cls(model, method=data["method"])
        agent.recipe, agent._own = Recipe(**data["recipe"]), features
        agent._domain = replace(agent._domain, recipe=agent.recipe)
        shape, agent._first_state, agent._first_action = data["interface"]
        agent._shape, result = tuple(shape), packing.unpack_result(data["result"], arrays)
        if "values" in arrays:
            agent._adopt(Plan(result, data["simulator_calls"], values=arrays["values"]))
            return agent
        source: Sigmoids | OwnFeatures | None = features
        if "sigmoid weights" in arrays:
            source = Sigmoids(arrays["sigmoid weights"], arrays["sigmoid biases"])
        if source is None:
            raise ValueError(f"{path} uses your own features; pass them again as load(path, features=...)")
        agent._adopt(Plan(result, data["simulator_calls"], features=Features(agent._domain, source)))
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
