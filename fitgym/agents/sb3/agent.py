"""PPO, DQN and A2C."""

import copy
import inspect
import json
from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from numpy.typing import ArrayLike, NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from fitgym.agents.interface import (
    AnyEnv,
    Callback,
    observation_rows,
    own_generator,
    read_agent,
    reporting,
    spaces_of,
    write_agent,
)
from fitgym.agents.sb3.settings import settings_for
from fitgym.agents.sb3.spaces import SpacesOnly, pack_space, unpack_space, zero_based
from fitgym.common.arrays import Ints, check_choice, check_count
from fitgym.common.storage import PathLike
from fitgym.envs.sb3 import SB3VecEnv
from fitgym.envs.shells import SingleEnv
from fitgym.networks.threads import one_thread

_OWN_SETTINGS = ("n_envs", "n_timesteps", "normalize", "net_arch")
_FIXED = ("self", "policy", "env", "seed", "device", "policy_kwargs", "tensorboard_log", "_init_setup_model")


class _SB3Agent:
    """
    Args:
        env: A single env, which is copied `n_envs` times, or a vector env that `SB3VecEnv` takes.
        seed: Seeds the networks and the envs. SB3 seeds Python, NumPy and torch globally.
        settings: The algorithm's own, as JSON values, with "lin_0.001" for a schedule that falls to zero; and
            `n_envs`, `n_timesteps`, `normalize` and `net_arch`. The defaults suit the env's id.
    """

    algorithm: ClassVar[Callable[..., BaseAlgorithm]]

    def __init__(self, env: AnyEnv, seed: int | None = None, **settings: Any) -> None:
        name, algorithm = type(self).__name__, type(self).algorithm
        observations, actions = spaces_of(env, name)
        self._spaces = [pack_space(observations, name), pack_space(actions, name)]
        self._shape, self._first_action = observations.shape or (), int(actions.start)
        self._first_observation = getattr(observations, "start", 0)
        known = [parameter for parameter in inspect.signature(algorithm).parameters if parameter not in _FIXED]
        for setting in settings:
            check_choice(f"{name} setting", setting, [*_OWN_SETTINGS, *known])
        try:
            self.settings = settings_for(name, env.spec.id if env.spec else None) | json.loads(json.dumps(settings))
        except TypeError as error:
            raise ValueError(f"{name}'s settings must be JSON values, so that they can be saved: {error}") from None
        check_count("n_envs", self.settings["n_envs"])
        envs = _training_envs(env, self.settings["n_envs"])
        self._normaliser = None
        if self.settings["normalize"]:
            is_box = isinstance(observations, gym.spaces.Box)
            envs = self._normaliser = VecNormalize(envs, norm_obs=is_box, gamma=self.settings.get("gamma", 0.99))
        own = {key: _scheduled(value) for key, value in self.settings.items() if key in known}
        own["policy_kwargs"] = {"net_arch": self.settings["net_arch"]}
        # SB3 gives its seed to the envs too, so it gets one that users' evaluation seeds will not meet.
        own["seed"] = int(own_generator(seed).integers(2**30, 2**31))
        try:
            with one_thread():
                self.model = algorithm("MlpPolicy", envs, device="cpu", **own)
        except (AssertionError, TypeError) as error:  # That is how SB3 refuses a setting.
            raise ValueError(f"{name} cannot use these settings: {error}") from None
        self.model.set_logger(Logger(None, []))  # The default makes an empty temporary folder for each run.

    @property
    def num_timesteps(self) -> int:
        return self.model.num_timesteps

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        total = self.settings["n_timesteps"] if total_timesteps is None else total_timesteps
        check_count("total_timesteps", total, 0)
        with one_thread(), reporting(type(self).__name__, total, callback) as report:
            self.model.learn(total, _Reporter(report, self.num_timesteps), reset_num_timesteps=False)
        return self

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        _, shape = observation_rows(observation, self._shape)
        seen: Any = np.reshape(observation, (-1, *self._shape)) - self._first_observation
        if self._normaliser is not None:
            seen = self._normaliser.normalize_obs(seen)
        actions, _ = self.model.predict(seen, deterministic=deterministic)
        return (actions.astype(np.int64) + self._first_action).reshape(shape), state

    def _statistics(self) -> dict[str, Any]:
        return {
            name: getattr(self._normaliser, name) for name in ("obs_rms", "ret_rms") if hasattr(self._normaliser, name)
        }

    def save(self, path: PathLike) -> None:
        """Write the settings and the networks, without the optimiser's state or a replay buffer."""
        arrays = {name: tensor.numpy() for name, tensor in self.model.policy.state_dict().items()}
        data = {"settings": self.settings, "spaces": self._spaces, "num_timesteps": self.num_timesteps}
        data["exploration_rate"] = getattr(self.model, "exploration_rate", None)
        data["statistics"] = {
            name: {key: np.asarray(value).tolist() for key, value in vars(running).items()}
            for name, running in self._statistics().items()
        }
        write_agent(path, type(self).__name__, data, arrays)

    @classmethod
    def load(cls, path: PathLike, env: AnyEnv | None = None) -> Self:
        """Pass an `env` to go on learning."""
        data, arrays = read_agent(path, cls.__name__)
        agent = cls(SpacesOnly(*map(unpack_space, data["spaces"])) if env is None else env, **data["settings"])
        if agent._spaces != data["spaces"]:
            raise ValueError(f"{path} learned on an env with other spaces than {env}")
        agent.model.policy.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        agent.model.num_timesteps = data["num_timesteps"]
        if isinstance(agent.model, sb3.DQN):
            agent.model.exploration_rate = data["exploration_rate"]
        for name, running in agent._statistics().items():
            vars(running).update({key: np.array(value) for key, value in data["statistics"][name].items()})
        return agent


class PPO(_SB3Agent):
    """Stable-Baselines3's PPO. The SB3 object itself is `model`."""

    algorithm = sb3.PPO


class DQN(_SB3Agent):
    """Stable-Baselines3's DQN. The SB3 object itself is `model`."""

    algorithm = sb3.DQN


class A2C(_SB3Agent):
    """Stable-Baselines3's A2C. The SB3 object itself is `model`."""

    algorithm = sb3.A2C


class _Reporter(BaseCallback):
    def __init__(self, report: Callable[[int], None], first_step: int) -> None:
        super().__init__()
        self._report, self._first_step = report, first_step

    def _on_rollout_start(self) -> None:
        self._report(self.model.num_timesteps - self._first_step)

    def _on_step(self) -> bool:
        return True


def _scheduled(value: Any) -> Any:
    return LinearSchedule(float(value[4:]), 0, 1) if isinstance(value, str) and value.startswith("lin_") else value


def _training_envs(env: AnyEnv, count: int) -> VecEnv:
    if isinstance(env, gym.vector.VectorEnv):
        return SB3VecEnv(env)
    if isinstance(env.unwrapped, SingleEnv) and env.spec is not None and not env.spec.additional_wrappers:
        return SB3VecEnv(gym.make_vec(env.spec, count))
    single = zero_based(env)
    return DummyVecEnv([lambda: copy.deepcopy(single)] * count)
