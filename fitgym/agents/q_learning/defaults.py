"""Bins and settings that work on each env."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from fitgym.agents.interface import AnyEnv, spaces_of
from fitgym.agents.q_learning.discretisers import Bins
from fitgym.agents.q_learning.experience import experience_of
from fitgym.envs.control.cart import Cart
from fitgym.envs.control.grid import Grid
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.models import model_of

MAX_BOX_AXES = 8
_BOX_CELLS = 10_000
_SURVEY_STEPS = 2000


@dataclass(frozen=True)
class Defaults:
    bins: Bins | None = None
    gamma: float = 0.99
    learns_from_gains: bool = False


def defaults_for(env: AnyEnv) -> Defaults:
    try:
        model = model_of(env)
    except ValueError:  # The env is unknown or wrapped, so only its spaces can be trusted.
        return Defaults()
    if isinstance(model, Grid):
        sides = np.array(model.shape * 2) ** [1, 1, *[model.goal_kind != "fixed"] * 2]
        half = 0.5 / np.tile(model.extent, 2)
        return Defaults(Bins(-half, 1 + half, sides), model.gamma)
    if isinstance(model, Cart):
        reach = model.limits * [1, 0.6, 1, 0.6]
        return Defaults(Bins(-reach, reach, [4, 4, 12, 12] if model.classic else [8, 6, 12, 12]))
    if isinstance(model, FitDynamics):
        # Where the parameters are, and the signs of the residual's strongest parts.
        counts = np.ones(spaces_of(env, "QLearning")[0].shape or ())
        k = len(model.problem.prior)
        shown = k if k <= 4 else 3  # The table grows 12 times with each parameter.
        counts[:shown], counts[k : k + shown] = 3, 2
        return Defaults(Bins(-1, 1, counts), 0.5, learns_from_gains=True)
    return Defaults()


def bins_for(env: AnyEnv, rng: np.random.Generator) -> Bins:
    """One bin for each value of a discrete space, and about 10,000 cells for a small Box."""
    space, actions = spaces_of(env, "QLearning")
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        return Bins(space.start - 0.5, space.start + counts - 0.5, counts)
    if isinstance(space, gym.spaces.Tuple) and all(isinstance(part, gym.spaces.Discrete) for part in space):
        starts, sizes = np.array([(part.start, part.n) for part in space]).T
        return Bins(starts - 0.5, starts + sizes - 0.5, sizes)
    if not isinstance(space, gym.spaces.Box) or space.low.size > MAX_BOX_AXES:
        raise ValueError(
            f"QLearning needs Discrete or MultiDiscrete observations, or a Box of up to {MAX_BOX_AXES} values; "
            f"for {space}, pass a discretiser"
        )
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    side = max(2, round(_BOX_CELLS ** (1 / len(low)))) if len(low) > 1 else 100
    if space.dtype is not None and space.dtype.kind in "iub" and np.prod(high - low + 1) <= 100 * _BOX_CELLS:
        return Bins(low - 0.5, high + 0.5, high - low + 1)
    unbounded = high - low > 1e9
    if unbounded.any():  # Take the range from what a random policy sees.
        experience = experience_of(env)
        seen = [experience.start(int(rng.integers(2**31)))]
        for _ in range(max(_SURVEY_STEPS // experience.count, 100)):
            seen.append(experience.step(actions.start + rng.integers(actions.n, size=experience.count)).following)
        rows = np.concatenate(seen).reshape(-1, len(low))
        low, high = np.where(unbounded, rows.min(axis=0), low), np.where(unbounded, rows.max(axis=0), high)
    return Bins(low, np.where(high > low, high, low + 1), np.where(high > low, side, 1))
