"""Stable-Baselines3's algorithms behind the Agent interface."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from numpy.typing import ArrayLike, NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize, is_vecenv_wrapped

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
from fitgym.agents.sb3 import settings as known
from fitgym.agents.sb3.spaces import SpacesOnly, from_zero, pack_space, unpack_space
from fitgym.agents.sb3.training_envs import ForLearning, vectorised
from fitgym.common.arrays import Ints, check_choice, check_count
from fitgym.common.storage import PathLike
from fitgym.envs.measures import measure_of
from fitgym.networks.threads import one_thread

_SHAPES_THE_POLICY = ("policy", "policy_kwargs")
_OF_ONE_MACHINE = ("device", "tensorboard_log")


class SB3:
    """Any algorithm of Stable-Baselines3 or sb3-contrib that takes discrete actions. Its own object is `model`.

    A setting that is left out gets a default that suits the env: a tuned one on fitgym's envs, RL Baselines3 Zoo's on
    CartPole-v1, Acrobot-v1, MountainCar-v0 and LunarLander, and SB3's own elsewhere. A variant such as `RecurrentPPO`
    gets those of its family.

    Args:
        env: A single env, which is copied `n_envs` times, or a vector env.
        seed: Seeds the networks and the envs. SB3 seeds Python, NumPy and torch globally.
        algorithm: The class, such as `sb3_contrib.RecurrentPPO`. `PPO`, `DQN` and `A2C` have their own.
        n_envs: How many copies of a single env to step together. They all write to its `Monitor`, if it has one.
        n_timesteps: The env steps that `learn()` takes. On an unknown env, the default is 100,000.
        normalize: Whether to use `VecNormalize`. An `EvalCallback`'s env is then normalised too.
        reward_differences: Whether to learn from the change in reward. That is the default on the fitting envs.
        net_arch: The sizes of the network's layers, as in `policy_kwargs`. None stands for SB3's own.
        **algorithm_keywords: Passed on to the algorithm, such as `gamma`, `tensorboard_log` or `device` (by default
            "cpu"). A value such as "lin_0.001" falls linearly from 0.001 to zero.
    """

    algorithm: ClassVar[type[BaseAlgorithm] | None] = None

    def __init__(
        self,
        env: AnyEnv,
        seed: int | None = None,
        *,
        algorithm: type[BaseAlgorithm] | None = None,
        n_envs: int | None = None,
        n_timesteps: int | None = None,
        normalize: bool | None = None,
        reward_differences: bool | None = None,
        net_arch: list[int] | dict[str, list[int]] | Literal["auto"] | None = "auto",
        **algorithm_keywords: Any,
    ) -> None:
        kind: Any = algorithm or self.algorithm
        if not (isinstance(kind, type) and issubclass(kind, BaseAlgorithm)):
            raise ValueError(f"algorithm must be a class of Stable-Baselines3 or sb3-contrib, got {kind!r}")
        name = kind.__name__
        self._observations, actions = spaces_of(env, name)
        self._spaces = [pack_space(self._observations, name), pack_space(actions, name)]
        self._first_action = int(actions.start)
        self._measure = measure_of(env).name
        for setting in algorithm_keywords:
            check_choice(f"{name} setting", setting, [*known.OWN, *known.keywords(kind)])
        own = {
            "n_envs": n_envs,
            "n_timesteps": n_timesteps,
            "normalize": normalize,
            "reward_differences": reward_differences,
        }
        self.settings = known.defaults_for(kind, env) | algorithm_keywords
        self.settings |= {setting: value for setting, value in own.items() if value is not None}
        if net_arch != "auto":
            self.settings["net_arch"] = net_arch
        self.is_tuned = bool(known.tuned_for(kind, env)) and kind in (sb3.PPO, sb3.DQN, sb3.A2C)
        check_count("n_envs", self.settings["n_envs"])
        self._envs = self._prepared(vectorised(env, self.settings["n_envs"]), "rollout")
        if "batch_size" not in algorithm_keywords and {"batch_size", "n_steps", "n_epochs"} <= self.settings.keys():
            # The tuned batch must fit a rollout of fewer envs too.
            rollout = self.settings["n_steps"] * self._envs.num_envs
            self.settings["batch_size"] = min(self.settings["batch_size"], rollout)
        # A small network is quicker on the processor.
        keywords: dict[str, Any] = {"policy": self._default_policy(kind), "device": "cpu"} | known.as_keywords(
            self.settings
        )
        # SB3 gives its seed to the envs too, so it gets one that users' evaluation seeds will not meet.
        keywords["seed"] = int(own_generator(seed).integers(2**30, 2**31))
        try:
            with one_thread():
                self.model: BaseAlgorithm = kind(env=self._envs, **keywords)
        except (AssertionError, TypeError) as error:  # That is how SB3 refuses a setting.
            raise ValueError(f"{name} cannot use these settings: {error}") from None
        if not (self.model.tensorboard_log or self.model.verbose):
            self.model.set_logger(Logger(None, []))  # The default makes an empty temporary folder for each run.

    def _default_policy(self, algorithm: type[BaseAlgorithm]) -> str:
        prefix = "MultiInput" if isinstance(self._observations, gym.spaces.Dict) else "Mlp"
        return next((name for name in algorithm.policy_aliases if name.startswith(prefix)), f"{prefix}Policy")

    def _prepared(self, envs: VecEnv, purpose: str) -> VecEnv:
        envs = ForLearning(envs, self.settings["reward_differences"], partial(self._log_measure, purpose))
        if not self.settings["normalize"]:
            return envs
        space = self._observations
        keys = None
        if isinstance(space, gym.spaces.Dict):
            keys = [name for name, part in space.items() if isinstance(part, gym.spaces.Box)]
        return VecNormalize(
            envs,
            training=purpose == "rollout",
            norm_obs=bool(keys) or isinstance(space, gym.spaces.Box),
            gamma=self.settings.get("gamma", 0.99),
            norm_obs_keys=keys or None,
        )

    def _log_measure(self, purpose: str, info: dict[str, Any]) -> None:
        if self._measure in info and hasattr(self.model, "logger"):  # It has none before it first learns.
            self.model.logger.record_mean(f"{purpose}/mean_{self._measure}", float(info[self._measure]))

    @property
    def num_timesteps(self) -> int:
        return self.model.num_timesteps

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Callback | BaseCallback | Sequence[BaseCallback] | None = None,
        **learn_keywords: Any,
    ) -> Self:
        """Learn from more env steps. The env's measure is logged as, for instance, `rollout/mean_box_error`.

        Args:
            total_timesteps: The env steps to take, by default `n_timesteps`.
            callback: SB3's callbacks, or a function `callback(done, total)`.
            **learn_keywords: Passed on to the algorithm's `learn`, such as `tb_log_name` and `log_interval`.
        """
        total = self.settings["n_timesteps"] if total_timesteps is None else total_timesteps
        check_count("total_timesteps", total, 0)
        callbacks = [callback] if isinstance(callback, BaseCallback) else callback
        progress = callbacks if callable(callbacks) else None
        if learn_keywords.get("progress_bar") or self.model.verbose:
            progress = progress or (lambda done, total: None)
        with ExitStack() as stack:
            stack.enter_context(one_thread())
            reporter = _Reporter(stack.enter_context(reporting(type(self.model).__name__, total, progress)))
            own = list(callbacks) if isinstance(callbacks, Sequence) else []
            for evaluation in _evaluations(own):
                stack.enter_context(self._seeing_as_in_training(evaluation))
            learn_keywords.setdefault("reset_num_timesteps", self.num_timesteps == 0)
            self.model.learn(total, [reporter, *own], **learn_keywords)
        return self

    @contextmanager
    def _seeing_as_in_training(self, evaluation: EvalCallback) -> Iterator[None]:
        """The policy expects its observations normalised. Episodes are still judged by the env's own rewards."""
        envs: Any = evaluation.eval_env
        is_monitored = is_vecenv_wrapped(envs, VecMonitor) or envs.env_is_wrapped(Monitor)[0]
        evaluation.eval_env = self._prepared(envs if is_monitored else VecMonitor(envs), "eval")
        try:
            yield
        finally:
            evaluation.eval_env = envs

    def predict(
        self,
        observation: ArrayLike | dict[str, ArrayLike],
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        """Choose actions, as the algorithm does.

        Args:
            observation: One observation, or a batch with one in each row.
            state: What the last call returned, for a recurrent policy.
            episode_start: For each row, whether its episode has just begun.
            deterministic: If false, actions are drawn from the policy.

        Returns:
            The action or the array of actions, and the next `state`.
        """
        seen, shape = _as_batch(self._observations, observation)
        seen = from_zero(self._observations, seen)
        if isinstance(self._envs, VecNormalize):
            seen = self._envs.normalize_obs(seen)
        actions, state = self.model.predict(seen, state, episode_start, deterministic)
        return (actions.astype(np.int64) + self._first_action).reshape(shape), state

    def _statistics(self) -> dict[str, Any]:
        """The normaliser's running means, by name."""
        statistics: dict[str, Any] = {}
        for name in ("obs_rms", "ret_rms"):
            running = vars(self._envs).get(name, {})
            if isinstance(running, dict):
                statistics |= {f"{name} {key}": each for key, each in running.items()}
            else:
                statistics[name] = running
        return statistics

    def save(self, path: PathLike) -> None:
        """Write the settings and the networks, without the optimiser's state, a replay buffer or any code.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.model.policy.state_dict().items()}
        settings, left_out = known.storable({n: v for n, v in self.settings.items() if n not in _OF_ONE_MACHINE})
        data = {
            "algorithm": type(self.model).__name__,
            "settings": settings,
            "left_out": left_out,
            "spaces": self._spaces,
            "num_timesteps": self.num_timesteps,
            "exploration_rate": getattr(self.model, "exploration_rate", None),
            "statistics": {
                name: {key: np.asarray(value).tolist() for key, value in vars(running).items()}
                for name, running in self._statistics().items()
            },
        }
        write_agent(path, type(self).__name__, data, arrays)

    @classmethod
    def load(cls, path: PathLike, env: AnyEnv | None = None, **sb3_keywords: Any) -> Self:
        """Read a saved agent.

        Args:
            path: The file that `save` wrote.
            env: An env with the same spaces, to go on learning in.
            **sb3_keywords: Passed on to the constructor. Give again any that were code, such as the `algorithm`.
        """
        data, arrays = read_agent(path, cls.__name__)
        needed = [name for name in data.get("left_out", []) if env is not None or name in _SHAPES_THE_POLICY]
        if cls.algorithm is None:
            needed.append("algorithm")
        if missing := [name for name in needed if name not in sb3_keywords]:
            raise ValueError(f"{path} holds no code, so pass its {missing[0]} again, as load(path, {missing[0]}=...)")
        stand_in = SpacesOnly(*map(unpack_space, data["spaces"]))
        # What the file does not name had SB3's default, and not the one that suits `env`.
        kind: Any = sb3_keywords.get("algorithm", cls.algorithm)
        untuned = known.untuned(kind, env or stand_in)
        agent = cls(env or stand_in, **untuned | data["settings"] | sb3_keywords)
        if agent._spaces != data["spaces"]:
            raise ValueError(f"{path} learned on an env with other spaces than {env}")
        agent.model.policy.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        agent.model.num_timesteps = data["num_timesteps"]
        if data["exploration_rate"] is not None:
            vars(agent.model)["exploration_rate"] = data["exploration_rate"]
        for name, running in agent._statistics().items():
            vars(running).update({key: np.array(value) for key, value in data["statistics"][name].items()})
        return agent


class PPO(SB3):
    """Stable-Baselines3's PPO, with the arguments of `SB3`."""

    algorithm = sb3.PPO


class DQN(SB3):
    """Stable-Baselines3's DQN, with the arguments of `SB3`."""

    algorithm = sb3.DQN


class A2C(SB3):
    """Stable-Baselines3's A2C, with the arguments of `SB3`."""

    algorithm = sb3.A2C


class _Reporter(BaseCallback):
    def __init__(self, report: Callable[[int], None]) -> None:
        super().__init__()
        self._report = report
        self._first_step = 0

    def _on_training_start(self) -> None:
        self._first_step = self.model.num_timesteps

    def _on_rollout_start(self) -> None:
        self._report(self.model.num_timesteps - self._first_step)

    def _on_step(self) -> bool:
        return True


def _evaluations(callbacks: Sequence[Any]) -> Iterator[EvalCallback]:
    """Those among `callbacks` and the callbacks that they hold."""
    for callback in callbacks:
        if isinstance(callback, EvalCallback):
            yield callback
        if callback is not None:
            yield from _evaluations([*getattr(callback, "callbacks", []), getattr(callback, "callback", None)])


def _as_batch(space: gym.Space[Any], observation: Any) -> tuple[Any, tuple[int, ...]]:
    """One observation or a batch as a batch, and the shape that its actions should have."""
    if isinstance(space, gym.spaces.Dict):
        parts = {name: _as_batch(part, observation[name]) for name, part in space.items()}
        return {name: batch for name, (batch, _) in parts.items()}, next(iter(parts.values()))[1]
    shape = space.shape or ()
    _, batch_shape = observation_rows(observation, shape)
    return np.reshape(observation, (-1, *shape)), batch_shape
