"""A batch of fitting episodes: the kernel behind the single and the vector env."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, finite_floats
from fitgym.envs.fitting.curves import Noise, checked_curves
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.fitting.observation import observation_space, observe
from fitgym.envs.fitting.search import Problem, Search, Steps
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.model import CurveModel
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT

if TYPE_CHECKING:
    from fitgym.envs.fitting.view import EpisodeView
    from fitgym.networks import Networks
    from fitgym.networks.store import NetworkSource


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
        check_choice("reward", reward, ("drn", "blended", "curve"))
        check_choice("steps", steps, ("percent", "whitened"))
        self.model, self.count, self.noise, self.reward = model, count, Noise(noise, noise_level), reward
        self._basis = basis = Basis.of(model)
        self._origin = self._amended(_Origin(), {"start": start, "curve": curve})
        needed = reward != "curve" or networks is not None or (isinstance(start, str) and start == "din")
        weight = 0.0 if reward == "curve" else GLOBAL_WEIGHT
        self.problem = Problem(basis, steps, _networks(model, networks) if needed else None, weight)
        self.dynamics = FitDynamics(self.problem, reward, self.noise)
        self.action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(len(self.problem.signs))
        self.observation_space = observation_space(self.problem)
        self.curves = np.zeros((count, len(model.x)))
        self.search: Search
        self._true_theta = np.full((count, len(model.prior)), np.nan)
        self._simulated = True
        self._generators: dict[int, np.random.Generator] = {}
        self._trail: list[Floats] = []  # The parameters after each step, for drawing.
        self._first_step = np.zeros(count, dtype=np.int64)
        self._view: EpisodeView | None = None

    def seed(self, rows: Ints, generators: Sequence[np.random.Generator]) -> None:
        self._generators.update(zip(rows.tolist(), generators, strict=True))

    def reset(self, rows: Ints, options: dict[str, Any] | None) -> None:
        generators = [self._generators[row] for row in rows.tolist()]
        origin, model = self._amended(self._origin, options or {}), self.model
        if origin.curve is None:
            truth = self._draw(origin.true_theta, generators)
            noise = [self.noise.sample(rng, len(model.x)) for rng in generators]
            curves, true_theta = model.response(truth) + noise, model.theta(truth)
        else:
            curves, true_theta = (self._draw(origin.curve, generators), np.full_like(self._true_theta[rows], np.nan))
        target, rest = self.problem.basis.split(curves)
        if isinstance(origin.start, str):
            params = self.problem.guess(target, rest) if origin.start == "din" else self._draw(None, generators)
        else:
            params = self._draw(origin.start, generators)
        fresh = self.problem.begin(target, rest, params)
        if len(rows) == self.count:
            self.search = fresh
        else:
            self.search[rows] = fresh
        self.curves[rows], self._true_theta[rows] = curves, true_theta
        self._simulated = not np.isnan(self._true_theta).all()
        self._restart_trail(rows)

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        rewards = self._move(actions)
        if restart.any():
            rewards[restart] = 0
            self.reset(np.flatnonzero(restart), None)
        return rewards, np.zeros(self.count, dtype=bool)

    def step_one(self, action: int) -> tuple[NDArray[np.float32], float, bool, dict[str, Any]]:
        reward = self._move(np.array([action])).item()
        return self.observe()[0], reward, False, {name: values[0] for name, values in self.info().items()}

    def _move(self, actions: Ints) -> Floats:
        self.search, rewards = self.problem.step(self.search, actions)
        self._trail.append(self.search.params)
        return rewards.earned(self.reward)[:, 0, 0]

    def observe(self) -> NDArray[np.float32]:
        return observe(self.problem, self.search)

    def info(self) -> dict[str, NDArray[Any]]:
        info = {"theta": self.model.theta(self.search.params).copy()}
        if self._simulated:
            info["true_theta"] = self._true_theta.copy()
        return info

    def path(self, row: int) -> Floats:
        """The prior's parameters (steps + 1, k) so far in one episode."""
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

    def _draw(self, rows: Floats | None, generators: Sequence[np.random.Generator]) -> Floats:
        if rows is None:
            return self.model.prior.from_unit(np.array([rng.random(len(self.model.prior)) for rng in generators]))
        return rows[[rng.integers(len(rows)) for rng in generators]]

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


def _networks(model: CurveModel, source: "NetworkSource") -> "Networks":
    from fitgym.networks import for_model  # Importing it loads torch.

    return for_model(model, source)


def checked_params(model: CurveModel, name: str, theta: ArrayLike) -> Floats:
    """`theta` (..., k) as rows (N, k) of the prior's parameters."""
    array, k = finite_floats(name, theta), len(model.prior)
    if array.size == 0 or array.shape[-1:] != (k,):
        raise ValueError(f"{name} must have shape (..., {k}), got {array.shape}")
    with np.errstate(all="ignore"):  # Impossible parameters become NaN, which the check reports.
        params = model.params(array.reshape(-1, k))
    inside = model.prior.clip(params)
    model.prior.check(name, np.where(np.isclose(params, inside, rtol=1e-9, atol=0), inside, params))
    return inside
