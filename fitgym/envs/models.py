"""The planners' model of each env that has one."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from fitgym.common.arrays import Floats
from fitgym.envs.control.cart import Cart
from fitgym.solvers.bellman import Dynamics, FiniteMDP, Simulator

_CHANGING_WRAPPERS = (
    gym.ObservationWrapper,
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.wrappers.NormalizeReward,
    gym.wrappers.FrameStackObservation,
    gym.vector.VectorObservationWrapper,
    gym.vector.VectorActionWrapper,
    gym.vector.VectorRewardWrapper,
)
_CART_CONSTANTS = ("gravity", "masscart", "masspole", "length", "force_mag", "tau", "theta_threshold_radians")
_ACROBOT_CONSTANTS = ("dt", "book_or_nips", "torque_noise_max", *(n for n in vars(AcrobotEnv) if n.isupper()))
_ACROBOT_SPREAD = np.array([1.0, 1.5, 2.0, 4.0])  # Of the angles and their speeds, in a swing-up.


def bare(env: Any, agent: str) -> Any:
    """The env inside its wrappers, or one of them inside a loop over envs."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper | gym.vector.SyncVectorEnv):
        if isinstance(env, _CHANGING_WRAPPERS):
            raise ValueError(f"{agent} plans with the env's own rules, which the wrapper {type(env).__name__} changes")
        env = env.envs[0] if isinstance(env, gym.vector.SyncVectorEnv) else env.env
    return env


def model_of(env: Any) -> Dynamics:
    """The model of one of fitgym's envs, a toy-text env, CartPole-v1 or Acrobot-v1. A model is its own."""
    if isinstance(env, Dynamics):
        return env
    env = bare(env, "A planner")
    if isinstance(dynamics := getattr(getattr(env, "episodes", None), "dynamics", None), Dynamics):
        return dynamics
    if isinstance(env, CartPoleEnv | CartPoleVectorEnv):
        _check_unchanged(env, CartPoleEnv(), (*_CART_CONSTANTS, "kinematics_integrator", "_sutton_barto_reward"))
        return Cart(env.x_threshold, classic=True)
    if isinstance(env, AcrobotEnv):
        _check_unchanged(env, AcrobotEnv(), _ACROBOT_CONSTANTS)
        return Acrobot()
    if isinstance(getattr(env, "P", None), dict) and isinstance(env.observation_space, gym.spaces.Discrete):
        if getattr(env, "fickle_passenger", False):
            raise ValueError("Taxi's table P leaves out the fickle passenger, so there is no model to plan with")
        return FiniteMDP.from_table(env.P, int(env.observation_space.start), int(env.action_space.start))
    raise ValueError(
        f"planning needs a model of {env}. There is one for fitgym's envs, envs with a table P, CartPole-v1 and "
        "Acrobot-v1. Pass a FiniteMDP or a Simulator instead, or use QLearning, which needs no model"
    )


def _check_unchanged(env: Any, original: Any, names: tuple[str, ...]) -> None:
    for name in names:
        if getattr(env, name) != getattr(original, name):
            raise ValueError(f"this env's {name} is not the standard one, so pass a Simulator of it instead")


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
        first, second, *speeds = (_ACROBOT_SPREAD * rng.standard_normal((count, 4))).T
        states = np.column_stack([np.cos(first), np.sin(first), np.cos(second), np.sin(second), *speeds])
        return states.clip(self.low, self.high)
