"""The AQP agent."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.aqp import packing
from fitgym.agents.aqp.counting import CountedModel
from fitgym.agents.aqp.domains import LEARNED_RECIPE, TABLE_RECIPE, Domain, PlanningRecipe, as_printed, domain_of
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

_CHUNK = 2048
_EIGENVECTORS = 100
_OSQP_ROUNDS = 2


@dataclass(frozen=True)
class _Choices:
    """The settings that the user gave, which overrule those that suit the model."""

    features: str | OwnFeatures
    planning: dict[str, Any]
    solver: dict[str, Any]

    def applied_to(self, recipe: PlanningRecipe, lists_states: bool) -> PlanningRecipe:
        features = _feature_kind(self.features, recipe.features, lists_states)
        solver = recipe.solver | self.solver
        if solver.get("backend") == "osqp" and "rounds" not in self.solver:  # That route always has LP rounds.
            solver["rounds"] = solver.get("rounds") or _OSQP_ROUNDS
        aqp.SolverSettings(**solver)  # Refuses bad values now, and not in `learn`.
        if features == "laplacian":
            recipe = replace(recipe, feature_count=_EIGENVECTORS)
        return replace(recipe, features=features, solver=solver, **self.planning)


class AQP:
    """Approximate quadratic programming: plans with a model of the env.

    It fits a linear value function to the model by one quadratic program (QP) and some rounds of linear programs, and
    takes the action whose outcome has the best value. It uses the env's built-in model if that reproduces the env's own
    steps, and otherwise learns one. A setting that is left out gets a default that suits the kind of model.

    Args:
        env: An env with discrete actions and vector or discrete observations. Or a model: a `FiniteMDP`, a
            `Simulator` or any other `Dynamics`.
        gamma: The discount for each step, between 0 and 1.
        seed: Seeds the features, the sampled states, exploration and the env's first reset.
        features: What the value is linear in: "auto"; "sigmoid", for random sigmoids; "laplacian", for eigenvectors of
            the graph of transitions; "one-hot", for one feature a state; a function from states (N, d) to features
            (N, k); or an array with a row for each state. A constant is added to sigmoids and to your own.
        method: "auto", or "printed" for the paper's method unchanged: 50 sigmoids of the raw state, hard constraints,
            one round, and neither `whiten` nor `shift`.
        model: "auto"; "given" to require a built-in model; or "learned" to ignore it.
        feature_count: How many sigmoids or eigenvectors.
        scale: The standard deviation of the sigmoids' weights, on inputs whose own is 1.
        samples: How many states to sample, if the model does not list them.
        attempts: How many times to solve with new sigmoids. The best policy is kept.
        rounds: The most rounds after the QP.
        robustness: The paper's C. Above 0, each round also keeps the values small, so noise moves them less.
        slack: The cost of violating a constraint, or None to forbid that.
        whiten: If false, the QP minimises the features' raw weights, as the paper does, and not the values.
        shift: If false, the QP measures the values from zero, as the paper does, and not from the lowest possible.
        backend: "direct", the default, takes the quickest solver for each program. "osqp" sends every QP to OSQP and
            every linear program to HiGHS. "cvxpy" solves the same programs, written plainly, on all rows at once.
        tolerance: The violation of a constraint that the solvers aim for, as a share of the largest reward. Usually
            1e-5. A solution is refused at ten times that.
        time_limit: The seconds that one attempt may take, by default 120.
    """

    def __init__(
        self,
        env: AnyEnv | Dynamics,
        gamma: float | None = None,
        seed: int | None = None,
        features: str | OwnFeatures = "auto",
        method: str = "auto",
        model: str = "auto",
        *,
        feature_count: int | None = None,
        scale: float | None = None,
        samples: int | None = None,
        attempts: int | None = None,
        rounds: int | None = None,
        robustness: float | None = None,
        slack: float | Literal["auto"] | None = "auto",
        whiten: bool | None = None,
        shift: bool | None = None,
        backend: Literal["direct", "osqp", "cvxpy"] | None = None,
        tolerance: float | None = None,
        time_limit: float | None = None,
    ) -> None:
        check_choice("method", method, ("auto", "printed"))
        check_choice("model", model, ("auto", "given", "learned"))
        self.method = method
        solver = _given(
            rounds=rounds,
            robustness=robustness,
            whiten=whiten,
            shift=shift,
            backend=backend,
            tolerance=tolerance,
            time_limit=time_limit,
        )
        if slack != "auto":
            solver["slack"] = slack
        planning = _given(gamma=gamma, feature_count=feature_count, scale=scale, samples=samples, attempts=attempts)
        self._choices = _Choices(features, planning, solver)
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
        self._shape = self._gathering.shape
        self._first_state = 0
        self._first_action = self._gathering.first_action
        is_discrete = self._gathering.is_discrete
        self.recipe = self._choices.applied_to(
            TABLE_RECIPE if is_discrete else LEARNED_RECIPE, lists_states=is_discrete
        )

    @classmethod
    def from_log(
        cls,
        log: Mapping[str, ArrayLike] | Any,
        gamma: float | None = None,
        seed: int | None = None,
        **aqp_keywords: Any,
    ) -> Self:
        """An agent that has learned its model from logged transitions, with no env.

        Args:
            log: A Minari dataset, or a dict of arrays with one row for each step, in order: `observations`, `actions`,
                `rewards`, `next_observations`, `terminations` and, if any episode was cut short, `truncations`.
            gamma: The discount for each step, by default 0.99.
            seed: Seeds the features and the sampled states.
            **aqp_keywords: Passed on to `AQP`.
        """
        logged = read_log(log, None)
        return cls(LoggedEnv(logged), gamma, seed, model="learned", **aqp_keywords).learn_from(logged)

    def _use(self, model: Dynamics) -> None:
        domain = as_printed(domain_of(model)) if self.method == "printed" else domain_of(model)
        self.recipe = self._choices.applied_to(domain.recipe, lists_states=domain.table is not None)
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
        """Plan on a given model, or learn a model and plan on that. It warns if it ends no better than random actions.

        Args:
            total_timesteps: The env steps to learn a model from, by default 50,000. A given model takes none.
            callback: Called now and then as `callback(done, total)`, in place of a progress bar.

        Raises:
            SolveError: If the QP is infeasible, unbounded or inaccurate, or if time runs out. Its `status` says which.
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
        """Add logged transitions to those that a learned model is fitted to, and plan again.

        Args:
            log: A Minari dataset or a dict of arrays, as `from_log` takes.
        """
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
        self._plan = chosen
        table = self.domain.table
        if table is not None and chosen.values is not None:
            # A grid's goal is no state of the table, but it can be observed.
            self._q_table = np.zeros((table.count + isinstance(self.model, Grid), table.mdp.actions))
            self._q_table[table.states[:, 0]] = table.mdp.action_values(chosen.values, self.gamma)

    def _learned(self) -> Plan:
        if self._plan is None:
            raise RuntimeError("this AQP agent has no value function yet; call learn() first")
        return self._plan

    def action_values(self, observation: ArrayLike) -> Floats:
        """The discounted return that it expects of each action, along the last axis.

        Args:
            observation: One observation, or a batch with one in each row.
        """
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
        """Choose the action with the highest value.

        Args:
            observation: One observation, or a batch with one in each row.
            state: Returned as it is. It is there for Stable-Baselines3's tools.
            episode_start: Not used, for the same reason.
            deterministic: If false, ties are broken at random.

        Returns:
            The action or the array of actions, and `state`.
        """
        q = self.action_values(observation)
        actions = greedy(q.reshape(-1, q.shape[-1]), None if deterministic else self._rng)
        return (actions + self._first_action).reshape(q.shape[:-1]), state

    def sample_observations(self, count: int) -> Floats:
        """Observations that cover the model: those of every state, if it lists them.

        Args:
            count: How many to sample otherwise.
        """
        if isinstance(self.model, CountedModel):
            raise ValueError("a model of counts is a table already, and gives no states to start another from")
        table = self.domain.table
        states = table.states if table else self.model.sample_states(count, self._rng)
        seen = self.model.observations_of(states) if isinstance(self.model, Grid) else states + float(self._first_state)
        return seen.reshape(-1, *self._shape)

    def save(self, path: PathLike) -> None:
        """Write the value function and the model, unless that is your own code.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """
        chosen = self._learned()
        model, arrays = packing.pack_model(self.model)
        result, weights = packing.pack_result(chosen.result)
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
        """Read a saved agent. A file holds no code, so pass again whatever code was your own.

        Args:
            path: The file that `save` wrote.
            env: Your `Simulator`, or an env with the agent's spaces. An agent with a learned model can learn a new one
                there.
            features: Your function from states to features.
            function: The function that `CurveFit-v0` fits.
        """
        data, arrays = read_agent(path, "AQP")
        shape, first_state, first_action = data["interface"]
        model: Any = packing.unpack_model(data["model"], arrays, function) or env
        if model is None:
            raise ValueError(f"{path} looks ahead with your own simulator; pass it again as load(path, env=...)")
        agent = cls(model, method=data["method"], model="given")
        agent.recipe = PlanningRecipe(**data["recipe"])
        agent._own = features
        agent._domain = replace(agent.domain, recipe=agent.recipe)
        agent._shape = tuple(shape)
        agent._first_state = first_state
        agent._first_action = first_action
        agent.num_timesteps = data.get("num_timesteps", 0)
        if env is not None and not isinstance(env, Dynamics):
            check_same_spaces(path, env, agent._shape, agent.model.actions, first_action)
            if agent.learns_model:
                agent._choices = _Choices(features or "auto", {"gamma": agent.gamma}, {})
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
        kind = "own"
        needs_list = not callable(features)
    else:
        check_choice("features", features, ("auto", "sigmoid", "laplacian", "one-hot"))
        kind = default if features == "auto" else features
        needs_list = kind != "sigmoid"
    if needs_list and not listed:
        raise ValueError("these features need a model that lists its states; use 'sigmoid' or a function of states")
    return kind


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _interface(env: AnyEnv | Dynamics, model: Dynamics) -> tuple[tuple[int, ...], int, int]:
    """The shape of an observation, and the numbers of the first state and the first action."""
    if isinstance(env, Dynamics):
        state = model.sample_states(1, np.random.default_rng(0))[0]
        if isinstance(model, FiniteMDP):
            return (), 0, 0
        return (4,) if isinstance(model, Grid) else state.shape, 0, 0
    observations, actions = spaces_of(env, "AQP")
    first_state = int(observations.start) if isinstance(observations, gym.spaces.Discrete) else 0
    return observations.shape or (), first_state, int(actions.start)
