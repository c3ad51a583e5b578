"""Deep Q-learning of model parameters (Zhang et al.)."""

import math
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.agents.dqmp.lookahead import LookaheadSettings, beam_width, converge, q_values
from fitgym.agents.interface import AnyEnv, Callback, greedy, observation_rows, own_generator, read_agent, write_agent
from fitgym.common.arrays import Bools, Floats, Ints, check_within
from fitgym.common.progress import position_bar
from fitgym.common.storage import PathLike
from fitgym.common.threads import in_threads
from fitgym.envs.fitting.curves import checked_curves
from fitgym.envs.fitting.episodes import FitEpisodes, checked_params
from fitgym.envs.fitting.observation import observation_space, restore
from fitgym.envs.fitting.search import Problem
from fitgym.envs.fitting.stored_models import model_from_spec
from fitgym.envs.measures import declared
from fitgym.envs.models import model_of
from fitgym.networks.recipe import Recipe
from fitgym.networks.store import NetworkSource, for_model
from fitgym.networks.trained import Networks
from fitgym.networks.training import train
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.function import Function
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT, HIDDEN_WEIGHT

_CHUNK = 256 * 64 * 16  # Values in the lookahead of searches that step together: few enough to stay in cache.


@dataclass(frozen=True)
class Estimates:
    """What `DQMP.fit` found, over the leading axes of the curves.

    Attributes:
        theta: The parameters, along the last axis. For KVFD they are `[E0 in Pa, alpha, tau in s]`.
        steps: How many steps each search took.
        converged: Whether it stopped before `max_steps`.
    """

    theta: Floats
    steps: Ints
    converged: Bools


class DQMP:
    """Deep Q-learning of model parameters: searches for the parameters behind a curve.

    It looks two steps ahead. Its reward blends how well the curve fits with the *hidden* reward, which is how close to
    the truth a network (the DRN) thinks the parameters are.

    Args:
        env: A fitting env such as `KVFDFit-v0`, single or vector.
        global_weight: The weight w of the blend, from 0 to 1, against that of the fit alone. At 0 there is no hidden
            reward, which is the paper's Q-learning baseline. The default is the paper's 0.02 on whitened steps. On
            steps of 1% it is 1, since any reward for the fit stalls those.
        networks: `Networks`, their file, or a `Recipe` to train them by. By default the env's.
        seed: Seeds the breaking of ties, and any training of networks.
        hidden_weight: The hidden reward's share h of the blend, from 0 to 1. The default is the paper's 0.6, or 1 on
            steps of 1% unless `global_weight` is given.
        pretrained: If false, `learn` trains new networks, by the `Recipe` in `networks` if there is one.
        gamma: The weight of the second step's reward, from 0 to 1.
        learning_rate: How far an action's value moves toward its two-step return, from 0 to 1.
        lookahead: "linear" takes the second step's curves from the Jacobian, and "exact" computes them.
        tolerance: The least gain in reward that counts. 1e-6 is 0.002% of the RMS residual. On whitened steps, `fit`
            has converged once no action changes the reward by this much.
        patience: On steps of 1%, `fit` has converged after this many steps without such a gain.
        max_steps: The steps after which `fit` gives up, and reports that it did not converge.
    """

    def __init__(
        self,
        env: AnyEnv | Problem,
        global_weight: float | None = None,
        networks: NetworkSource = None,
        seed: int | None = None,
        hidden_weight: float | None = None,
        pretrained: bool = True,
        *,
        gamma: float = 0.5,
        learning_rate: float = 0.6,
        lookahead: Literal["linear", "exact"] = "linear",
        tolerance: float = 1e-6,
        patience: int = 40,
        max_steps: int = 1000,
    ) -> None:
        given = _problem_of(env)
        hidden_only = global_weight is None and given.steps == "percent"
        if global_weight is None:
            global_weight = 1.0 if hidden_only else GLOBAL_WEIGHT
        if hidden_weight is None:
            hidden_weight = 1.0 if hidden_only else HIDDEN_WEIGHT
        check_within("hidden_weight", hidden_weight, 0, 1)
        check_within("global_weight", global_weight, 0, 1)
        self.weights = {"global_weight": float(global_weight), "hidden_weight": float(hidden_weight)}
        self.settings = LookaheadSettings(gamma, learning_rate, lookahead, tolerance, patience, max_steps)
        self.observation_space = observation_space(given)
        self._given = given
        self._source = networks or given.networks
        self._rng = own_generator(seed)
        self._recipe = None if pretrained else _own_recipe(networks, seed)
        self.network_progress: dict[str, float] = {}
        """While it trains its own networks: the curves that they have read, and their errors on others."""

    @cached_property
    def networks(self) -> Networks:
        if self._recipe is not None:
            raise RuntimeError("this DQMP agent has no networks yet; call learn() first")
        return for_model(self._given.model, self._source)

    @property
    def pretrained_networks(self) -> Networks | None:
        """Those that it acts by, unless it trains them itself."""
        return self.networks if self._recipe is None and self._asks_drn else None

    @property
    def uses_env_reward(self) -> bool:
        """It has rewards of its own, so the env's reach it only through the length of whitened steps."""
        return self._given.steps == "whitened"

    @property
    def _asks_drn(self) -> bool:
        return self.weights["global_weight"] > 0 and not self._given.model.has_twins

    @cached_property
    def problem(self) -> Problem:
        return self._problem_with(self.networks if self._asks_drn else None)

    def _problem_with(self, networks: Networks | None) -> Problem:
        return Problem(self._given.basis, self._given.steps, networks, **self.weights)

    @property
    def simulator_calls(self) -> int:
        """The simulated curves that its networks were trained on."""
        return self.networks.recipe.samples if self._asks_drn or self._recipe else 0

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        """Load or train the networks. They learn from simulated curves, so it takes no env steps.

        Args:
            total_timesteps: Not used.
            callback: Called as `callback(done, total)` while it trains its own networks, in place of a progress bar.
        """
        if self._recipe is None:
            _ = self.problem
            return self

        def watch(networks: Networks, done: int, total: int) -> None:
            self._adopt(networks, done)
            report(done, total)

        with nullcontext(callback) if callback else position_bar("Training the DIN and the DRN") as report:
            networks = train(self._given.model, self._recipe, watch)
        self._adopt(networks, int(networks.scores["curves_read"]))
        return self

    def _adopt(self, networks: Networks, curves_read: int) -> None:
        self.networks = networks
        self.problem = self._problem_with(networks)
        self.network_progress = {
            "curves_read": curves_read,
            "din_box_error": math.sqrt(networks.scores["din_squared_error"]),
            "drn_reward_error": networks.scores["drn_mean_error"],
        }

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        """Choose the action with the highest value. The agent knows the test, but not the truth.

        Args:
            observation: One observation, or a batch with one in each row.
            state: Returned as it is. It is there for Stable-Baselines3's tools.
            episode_start: Not used, for the same reason.
            deterministic: If false, ties are broken at random.

        Returns:
            The action or the array of actions, and `state`.
        """
        rows, shape = observation_rows(observation, self.observation_space.shape)
        if (rows < self.observation_space.low).any() or (rows > self.observation_space.high).any():
            raise ValueError("the observation is outside the env's observation space; DQMP needs it unscaled")
        actions = np.empty(len(rows), dtype=np.int64)
        chunk = _chunk_size(self.problem)
        for start in range(0, len(rows), chunk):
            search = restore(self.problem, rows[start : start + chunk])
            q, _ = q_values(self.problem, search, self.problem.frame(search), self.settings)
            actions[start : start + chunk] = greedy(q, None if deterministic else self._rng)
        return actions.reshape(shape), state

    def fit(self, curves: ArrayLike, start: ArrayLike | None = None, threads: int | None = None) -> Estimates:
        """Search for the parameters of curves, with no env, and return the best that each search visits.

        Args:
            curves: An array (..., samples), in the env's unit.
            start: The parameters to start from: one row for all curves, or one for each. By default the DIN's guess.
            threads: By default one for each core.
        """
        problem = self._problem_with(self.networks) if start is None else self.problem
        model = problem.model
        target, residual_ss = problem.basis.split(checked_curves(problem.basis, curves))
        shape = np.shape(curves)[:-1]
        starts = None if start is None else checked_params(model, "start", start)
        if starts is not None and len(starts) not in (1, len(target)):
            raise ValueError(f"got {len(starts)} starts for {len(target)} curves")

        def solve(rows: Ints) -> tuple[Floats, Ints, Bools]:
            params = problem.guess(target[rows], residual_ss[rows]) if starts is None else starts[rows % len(starts)]
            return converge(problem, problem.begin(target[rows], residual_ss[rows], params), self.settings)

        chunks = np.array_split(np.arange(len(target)), -(-len(target) // _chunk_size(problem)))
        params, steps, converged = map(np.concatenate, zip(*in_threads(solve, chunks, threads), strict=True))
        return Estimates(model.theta(params).reshape(*shape, -1), steps.reshape(shape), converged.reshape(shape))

    def save(self, path: PathLike) -> None:
        """Write the settings, the test, the prior and the networks to one file.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """
        networks, arrays = self.networks.pack()
        settings = asdict(self.settings) | self.weights
        write_agent(path, "DQMP", {"steps": self._given.steps, "settings": settings, "networks": networks}, arrays)

    @classmethod
    def load(cls, path: PathLike, function: Function | str | None = None, env: AnyEnv | None = None) -> Self:
        """Read a saved agent.

        Args:
            path: The file that `save` wrote.
            function: Your own function, if the agent fits one, since a file holds no code.
            env: An env that fits that function, in its place.
        """
        metadata, arrays = read_agent(path, "DQMP")
        networks = Networks.unpack(metadata["networks"], arrays)
        if env is not None:
            problem = _problem_of(env)
            networks.check_trained_for(problem.model)
            if problem.steps != metadata["steps"]:
                raise ValueError(f"{path} takes {metadata['steps']} steps, but {env} has {problem.steps} ones")
            return cls(problem, networks=networks, **metadata["settings"])
        basis = Basis.of(model_from_spec(networks.model_spec, function))
        return cls(Problem(basis, metadata["steps"], networks, 0.0), **metadata["settings"])


def _own_recipe(networks: NetworkSource, seed: int | None) -> Recipe:
    if isinstance(networks, Recipe):
        return networks
    if not isinstance(networks, dict | None):
        raise ValueError("with pretrained=False, networks must be a Recipe or a dict of its fields")
    return replace(Recipe(seed=seed or 0), **networks or {})


def _problem_of(env: AnyEnv | Problem) -> Problem:
    if isinstance(env, Problem):
        return env
    episodes = declared(env, "episodes", None) if hasattr(env, "unwrapped") else None
    if not isinstance(episodes, FitEpisodes):
        raise ValueError(
            f"DQMP cannot play {getattr(env, 'unwrapped', env)}: it looks ahead with a curve model, "
            "so it needs a fitting env such as KVFDFit-v0 from gymnasium.make or gymnasium.make_vec"
        )
    model_of(env)  # This refuses an env whose wrappers change its steps.
    return episodes.problem


def _chunk_size(problem: Problem) -> int:
    return max(_CHUNK // (beam_width(problem) * len(problem.signs) * problem.basis.size), 16)
