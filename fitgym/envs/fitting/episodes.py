"""A batch of fitting episodes: the kernel behind the single and the vector env."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_count, finite_floats
from fitgym.common.jit import kernel
from fitgym.envs.fitting.curves import WhiteNoise, checked_curves
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.fitting.observation import observation_space, observe
from fitgym.envs.fitting.search import Problem, Search, Steps
from fitgym.envs.measures import RETURN, Measure
from fitgym.envs.shells import MAX_ENVS, BatchEnv, Info, row_for_each
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.function_model import FunctionModel
from fitgym.solvers.fitting.model import CurveModel
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT

if TYPE_CHECKING:
    from fitgym.envs.fitting.view import EpisodeView
    from fitgym.networks import Networks
    from fitgym.networks.store import NetworkSource

MAX_SAMPLES = 50_000_000  # In all envs' curves together. A reset then takes about 2 GB.
_LEAST_SAMPLES = 250  # A shorter curve saves no memory, since its search takes as much.
BOX_ERROR = Measure("box_error", is_error=True, ceiling="posterior mean")
_CURVE_ERROR = Measure("curve_error", is_error=True)


@dataclass(frozen=True)
class _Origin:
    """Where episodes come from. Each array holds rows to draw from; None stands for the prior."""

    start: Floats | str = "random"
    curve: Floats | None = None
    true_theta: Floats | None = None


class FitEpisodes:
    def __init__(
        self,
        model: CurveModel,
        count: int,
        /,
        noise: str = "gaussian",
        noise_level: float | None = None,
        reward: str = "drn",
        steps: Steps = "percent",
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
        networks: "NetworkSource" = None,
    ) -> None:
        check_count("num_envs", count, 1, MAX_ENVS)
        check_choice("reward", reward, ("drn", "blended", "curve", "closeness"))
        check_choice("steps", steps, ("percent", "whitened"))
        if count > (most := MAX_SAMPLES // max(len(model.x), _LEAST_SAMPLES)):
            raise ValueError(f"num_envs must be at most {most:,} for curves of {len(model.x):,} samples, got {count:,}")
        self.model = model
        self.count = count
        self.noise = WhiteNoise(noise, noise_level)
        self.reward = reward
        self._basis = basis = Basis.of(model)
        self._origin = self._amended(_Origin(), {"start": start, "curve": curve})
        weight = GLOBAL_WEIGHT if reward in ("drn", "blended") else 0.0
        self.uses_networks = (weight > 0 and not model.has_twins) or (isinstance(start, str) and start == "din")
        needed = self.uses_networks or networks is not None
        self.problem = Problem(basis, steps, _networks(model, networks) if needed else None, weight)
        self.dynamics = FitDynamics(self.problem, reward, self.noise)
        self.action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(len(self.problem.signs))
        self.observation_space = observation_space(self.problem)
        self.generators: list[Any] = [None] * count
        self.curves = np.zeros((count, len(model.x)))
        self.search: Search
        self.keeps_paths = count == 1
        """Whether the parameters after each step are kept, for drawing."""

        # The truth serves `info` and the picture, and nothing else.
        self._true_theta = np.full((count, len(model.prior)), np.nan)
        self._curve_size = model.typical_size * math.sqrt(len(model.x)) if isinstance(model, FunctionModel) else None
        self._error = BOX_ERROR if self._curve_size is None else _CURVE_ERROR
        self._true_place = np.full((count, len(model.prior) if self._curve_size is None else basis.size), np.nan)
        self._simulated = self._origin.curve is None
        self.measure = self._error if self._simulated else RETURN
        self._returns = np.zeros(count)
        self._trail: list[Floats] = []
        self._first_step = np.zeros(count, dtype=np.int64)
        self._view: "EpisodeView | None" = None

    def seed(self, rows: Ints, generators: Sequence[np.random.Generator]) -> None:
        for row, generator in zip(rows.tolist(), generators, strict=True):
            self.generators[row] = generator

    def reset(self, rows: Ints, options: dict[str, Any] | None) -> None:
        model = self.model
        generators = [self.generators[row] for row in rows.tolist()]
        origin = self._amended(self._origin, options or {})

        def choose(name: str, choices: Floats | None) -> Floats:
            if choices is None:
                return model.prior.from_unit(np.array([rng.random(len(model.prior)) for rng in generators]))
            if self.count > 1 and options and options.get(name) is not None:
                return row_for_each(name, choices, rows, self.count)
            return choices[[rng.integers(len(choices)) for rng in generators]]

        if origin.curve is None:
            truth = choose("true_theta", origin.true_theta)
            curves = model.response(truth) + [self.noise.sample(rng, len(model.x)) for rng in generators]
        else:
            curves = choose("curve", origin.curve)
        target, residual_ss = self.problem.basis.split(curves)
        if isinstance(origin.start, str):
            params = self.problem.guess(target, residual_ss) if origin.start == "din" else choose("start", None)
        else:
            params = choose("start", origin.start)
        fresh = self.problem.begin(target, residual_ss, params)
        if len(rows) == self.count:
            self.search = fresh
        else:
            self.search[rows] = fresh
        self.curves[rows] = curves
        if origin.curve is None:
            self._true_theta[rows] = model.theta(truth)
            self._true_place[rows] = self._place(truth, self._basis.codes(truth))
        else:
            self._true_theta[rows] = self._true_place[rows] = np.nan
        self._simulated = not np.isnan(self._true_theta).all()
        self._returns[rows] = 0
        self._restart_trail(rows)

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        rewards = self._move(actions)
        if restart.any():
            rewards[restart] = 0
            self.reset(np.flatnonzero(restart), None)
        return rewards, np.zeros(self.count, dtype=bool)

    def step_one(self, action: int) -> tuple[NDArray[np.float32], float, bool, bool, Info]:
        reward = self._move(np.array([action])).item()
        return self.observe()[0], reward, False, False, self.info_one()

    def _move(self, actions: Ints) -> Floats:
        self.search, rewards = self.problem.step(self.search, actions)
        if self.keeps_paths:
            self._trail.append(self.search.params)
        earned = rewards.earned(self.reward)[:, 0, 0]
        if self.measure is not self._error:
            self._returns += earned
        return earned

    def observe(self) -> NDArray[np.float32]:
        return observe(self.problem, self.search)

    def info(self) -> dict[str, NDArray[Any]]:
        search = self.search
        info = {"theta": self.model.theta(search.params).copy()}
        if self._simulated:
            info["true_theta"] = self._true_theta.copy()
            info[self._error.name] = self.errors(search.params, search.coefficients)
        if self._origin.curve is not None:
            info[RETURN.name] = self._returns.copy()
        return info

    def info_one(self) -> Info:
        info: Info = self.info()
        for name, values in info.items():
            info[name] = values[0]
        return info

    def errors(self, params: Floats, coefficients: Floats) -> Floats:
        """The box error or the curve error (N,) of parameters (N, k), whose curves have these coefficients."""
        scale = self._curve_size or math.sqrt(params.shape[1])
        return _distances(self._place(params, coefficients), self._true_place, scale)

    def _place(self, params: Floats, coefficients: Floats) -> Floats:
        """Where errors are measured. A function's are between curves, since different parameters may give one."""
        return self.model.prior.to_unit(params) if self._curve_size is None else coefficients

    def table_bins(self) -> dict[str, Any]:
        """The keywords of `Bins` for a table: where the parameters are, and the signs of the residual's main parts."""
        k = len(self.model.prior)
        shown = k if k <= 4 else 3  # The table grows 12 times with each parameter.
        counts = np.ones(self.observation_space.shape)
        counts[:shown] = 3
        counts[k : k + shown] = 2
        return {"low": -1, "high": 1, "counts": counts}

    def path(self, row: int) -> Floats:
        """The prior's parameters (steps + 1, k) so far in one episode; only the last, unless paths are kept."""
        if not self.keeps_paths:
            return self.search.params[[row]]
        return np.array([params[row] for params in self._trail[self._first_step[row] :]])

    def render(self, row: int) -> NDArray[np.uint8]:
        from fitgym.envs.fitting.view import EpisodeView  # matplotlib is slow to import.

        self._view = self._view or EpisodeView(self.model)
        return self._view.frame(self.curves[row], self.path(row), self.model.params(self._true_theta[row]))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_view": None}

    def _restart_trail(self, rows: Ints) -> None:
        self._trail[-1:] = [self.search.params]
        self._first_step[rows] = len(self._trail) - 1
        oldest = self._first_step.min()
        del self._trail[:oldest]
        self._first_step -= oldest

    def _amended(self, origin: _Origin, options: dict[str, Any]) -> _Origin:
        given = {name: value for name, value in options.items() if value is not None}
        if "curve" in given and "true_theta" in given:
            raise ValueError("give a measured curve or the true_theta of a simulated one, not both")
        for name, value in given.items():
            check_choice("reset option", name, ("start", "curve", "true_theta"))
            if name == "curve":
                origin = replace(origin, curve=checked_curves(self._basis, value))
            elif name == "true_theta":
                origin = replace(origin, curve=None, true_theta=checked_params(self.model, name, value))
            elif isinstance(value, str):
                check_choice("start", value, ("random", "din"))
                origin = replace(origin, start=value)
            else:
                origin = replace(origin, start=checked_params(self.model, name, value))
        return origin


class FitBatchEnv(BatchEnv[FitEpisodes]):
    """The vector form of a fitting env."""

    rewards_states = True

    def __init__(
        self,
        episodes: FitEpisodes,
        render_mode: str | None,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        super().__init__(episodes, render_mode, max_episode_steps, autoreset_mode)
        episodes.keeps_paths |= render_mode is not None


@kernel
def _distances(points: Floats, others: Floats, scale: float) -> Floats:
    distances = np.empty(len(points))
    for n in range(len(points)):
        total = 0.0
        for j in range(points.shape[1]):
            total += (points[n, j] - others[n, j]) ** 2
        distances[n] = math.sqrt(total) / scale
    return distances


def _networks(model: CurveModel, source: "NetworkSource") -> "Networks":
    from fitgym.networks import for_model  # Importing it loads torch.

    return for_model(model, source)


def checked_params(model: CurveModel, name: str, theta: ArrayLike) -> Floats:
    """`theta` (..., k) as rows (N, k) of the prior's parameters."""
    array = finite_floats(name, theta)
    k = len(model.prior)
    if array.size == 0 or array.shape[-1:] != (k,):
        raise ValueError(f"{name} must have shape (..., {k}), got {array.shape}")
    with np.errstate(all="ignore"):  # Impossible parameters become NaN, which the check reports.
        params = model.params(array.reshape(-1, k))
    inside = model.prior.clip(params)
    model.prior.check(name, np.where(np.isclose(params, inside, rtol=1e-9, atol=0), inside, params))
    return inside
