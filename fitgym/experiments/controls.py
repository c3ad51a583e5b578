"""The trivial policies that stand beside every agent. Each predicts for batches only."""

from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from fitgym.agents.interface import AnyEnv, Callback, greedy, own_generator, spaces_of
from fitgym.common.arrays import Floats, Ints, check_within
from fitgym.envs.control.grid import Grid
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.fitting.episodes import FitEpisodes
from fitgym.envs.measures import RETURN, declared, measure_of
from fitgym.envs.models import model_of
from fitgym.envs.registration import tuned_settings
from fitgym.solvers.bellman.dynamics import States
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.box_fits import fit_in_box


class Random:
    """Takes every action with the same chance."""

    is_memoryless = True
    uses_env_reward = False

    def __init__(self, env: AnyEnv, seed: int | None = None) -> None:
        self._observations, self._actions = spaces_of(env, "a control")
        self._rng = own_generator(seed)

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        return self

    def predict(self, observation: Any) -> tuple[Ints, None]:
        while isinstance(observation, dict):
            observation = next(iter(observation.values()))
        return self._actions.start + self._rng.integers(self._actions.n, size=len(observation)), None


class NoPlanning(Random):
    """The greedy policy. It takes the best immediate reward in the env's model, and breaks ties at random."""

    uses_env_reward = True

    def __init__(self, env: AnyEnv, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._model: Any = model_of(env)

    def predict(self, observation: Any) -> tuple[Ints, None]:
        first_state = self._observations.start if isinstance(self._observations, gym.spaces.Discrete) else 0
        rows = np.asarray(observation, np.float64).reshape(len(observation), -1) - first_state
        return self._actions.start + greedy(self._merits(self._model.states_of(rows)), self._rng), None

    def _merits(self, states: States) -> Floats:
        rewards: Floats = self._model.outcomes(states).rewards
        return rewards


class StraightLine(NoPlanning):
    """On a grid, steps to where the goal is nearest in a straight line."""

    on_foot: ClassVar[bool] = False

    def __init__(self, env: AnyEnv, seed: int | None = None) -> None:
        super().__init__(env, seed)
        if not isinstance(self._model, Grid):
            raise ValueError("this control needs a grid")

    def _merits(self, states: States) -> Floats:
        distances: Floats = self._model.outcomes(states).expected(self._model.distances)[..., int(self.on_foot)]
        return -distances.round(9)  # Rounding errors must not break ties.


class WalkingDistance(StraightLine):
    """On a grid, steps to where the goal is nearest on foot."""

    on_foot = True


class LevenbergMarquardt(Random):
    """Fits each episode's curve by least squares, with as many calls of the model as the episode makes.

    It begins at the best of some random points and the episode's start, and again whenever it has converged. Its moves
    are not the env's actions, so it has an error but no return.

    Args:
        tolerance: A fit has converged once it could gain no more than this share of its sum of squares.
        screening: The share of the remaining calls that goes to the random points before each fit.
    """

    def __init__(
        self, env: AnyEnv, seed: int | None = None, tolerance: float | None = None, screening: float | None = None
    ) -> None:
        super().__init__(env, seed)
        tuned = tuned_settings(declared(env, "spec", None), "LevenbergMarquardt")
        self.is_tuned = bool(tuned)
        self.settings = {
            "tolerance": tuned.get("tolerance", 1e-3) if tolerance is None else tolerance,
            "screening": tuned.get("screening", 0.2) if screening is None else screening,
        }
        for name, value in self.settings.items():
            check_within(name, value, 0, 0.9)
        if not isinstance(model_of(env), FitDynamics):
            raise ValueError("this control needs a fitting env")
        if measure_of(env) == RETURN:
            raise ValueError("this control needs simulated curves, since it is judged by the truth")

    def fit(self, episodes: FitEpisodes, steps: int) -> Floats:
        """The prior's parameters (N, k) for episodes that have just begun, and that last this many steps."""
        problem = episodes.problem
        search = episodes.search
        k = len(problem.prior)
        calls_left = np.full(len(search), steps * problem.calls_per_step)
        best = problem.prior.to_unit(search.params)
        starts = best.copy()
        start_misfits = squared_norm(search.coefficients - search.target)
        lowest = np.full(len(search), np.inf)

        def coefficients_at(unit: Floats) -> Floats:
            return problem.basis.codes(problem.prior.from_unit(unit))

        while (rows := np.flatnonzero(calls_left > k)).size:
            draws = (self.settings["screening"] * (calls_left[rows] - k - 1)).astype(np.int64)
            for draw in range(draws.max()):
                paying = rows[draws > draw]
                points = self._rng.random((len(paying), k))
                misfits = squared_norm(coefficients_at(points) - search.target[paying])
                closer = misfits < start_misfits[paying]
                starts[paying[closer]] = points[closer]
                start_misfits[paying[closer]] = misfits[closer]
                calls_left[paying] -= 1
            found, calls = fit_in_box(
                coefficients_at, search.target[rows], starts[rows], calls_left[rows], self.settings["tolerance"]
            )
            better = found.residual_ss < lowest[rows]
            best[rows[better]] = found.params[better]
            lowest[rows[better]] = found.residual_ss[better]
            calls_left[rows] -= calls
            starts = self._rng.random(starts.shape)
            start_misfits[:] = np.inf
        return problem.prior.from_unit(best)
