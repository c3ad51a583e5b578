"""The planners' model of each env that has one."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from fitgym.common.arrays import Floats
from fitgym.envs.control.cart import PHYSICS, Cart
from fitgym.envs.experience import AnyEnv
from fitgym.envs.model_check import first_difference
from fitgym.envs.vector_forms import is_plain
from fitgym.solvers.bellman import Dynamics, FiniteMDP, Simulator

_ACROBOT_SPREAD = np.array([1.0, 1.5, 2.0, 4.0])  # Of the angles and their speeds, in a swing-up.


class Found(NamedTuple):
    model: Dynamics | None
    steps: int
    """The env steps that it was checked on."""
    reason: str = ""
    """Why there is no model."""


def model_of(env: AnyEnv | Dynamics) -> Dynamics:
    """An env's built-in model, which says what any action does in any state.

    The model must first reproduce about 200 random steps of a copy of the env. So a wrapper, a subclass or a changed
    constant cannot mislead it, unless those steps never meet the change. One of fitgym's envs with no wrapper needs no
    check, since its steps and its model are the same code.

    Args:
        env: One of fitgym's envs, an env with a toy-text table `P`, CartPole-v1 or Acrobot-v1. A model is its own.

    Raises:
        ValueError: If there is no model, or if it does not reproduce the env's steps.
    """
    model, _, reason = find_model(env)
    if model is None:
        raise ValueError(f"planning needs a model of {env}, but {reason}")
    return model


def find_model(env: AnyEnv | Dynamics) -> Found:
    if isinstance(env, Dynamics):
        return Found(env, 0)
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        return Found(None, 0, "it is neither an env from gymnasium.make, nor a FiniteMDP or a Simulator")
    model = _built_in(env.unwrapped)
    if model is None:
        return Found(None, 0, "only fitgym's envs, envs with a table P, CartPole-v1 and Acrobot-v1 have one")
    if is_plain(env):  # Its steps and its model are the same code.
        return Found(model, 0)
    if isinstance(env, gym.Env):
        spaces = env.observation_space, env.action_space
    else:
        spaces = env.single_observation_space, env.single_action_space
    if not isinstance(spaces[1], gym.spaces.Discrete) or spaces[0].shape is None:
        return Found(None, 0, "its spaces are not those of the built-in model")
    difference, steps = first_difference(model, env, spaces)
    return Found(model, steps) if difference is None else Found(None, steps, f"the built-in one is wrong: {difference}")


def _built_in(env: Any) -> Dynamics | None:
    if isinstance(env, gym.vector.SyncVectorEnv):
        env = env.envs[0].unwrapped
    if isinstance(dynamics := getattr(getattr(env, "episodes", None), "dynamics", None), Dynamics):
        return dynamics
    if isinstance(env, CartPoleEnv | CartPoleVectorEnv):
        try:
            return Cart(env.x_threshold, classic=True, **{name: float(getattr(env, name)) for name in PHYSICS})
        except ValueError, TypeError:
            return None
    if isinstance(env, AcrobotEnv):
        return Acrobot()
    # Taxi's table leaves out a fickle passenger, whom a few random steps never meet.
    has_table = isinstance(getattr(env, "P", None), dict) and not getattr(env, "fickle_passenger", False)
    if has_table and isinstance(env.observation_space, gym.spaces.Discrete):
        return FiniteMDP.from_table(env.P, int(env.observation_space.start), int(env.action_space.start))
    return None


class Acrobot(Simulator):
    """Gymnasium's own Acrobot-v1, stepped from any state."""

    def __init__(self) -> None:
        self._env: Any = AcrobotEnv()
        space: Any = self._env.observation_space
        super().__init__(self._step_from, space.low, space.high, actions=3)

    def _step_from(self, seen: Floats, action: int) -> tuple[Floats, float, bool]:
        self._env.state = np.array([*np.arctan2(seen[1:4:2], seen[0:4:2]), *seen[4:]])
        observation, reward, terminated, _, _ = self._env.step(action)
        return observation, reward, terminated

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        return self._observed(_ACROBOT_SPREAD * rng.standard_normal((count, 4)))

    def sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        return self._observed(rng.uniform(-0.1, 0.1, (count, 4)))

    def _observed(self, angles_and_speeds: Floats) -> Floats:
        first, second, *speeds = angles_and_speeds.T
        states = np.column_stack([np.cos(first), np.sin(first), np.cos(second), np.sin(second), *speeds])
        return states.clip(self.low, self.high)
