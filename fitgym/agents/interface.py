"""What every agent offers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol, Self, runtime_checkable

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Floats, Ints, finite_floats
from fitgym.common.progress import position_bar
from fitgym.common.storage import Arrays, PathLike, read_archive, write_archive
from fitgym.envs.experience import AnyEnv as AnyEnv

FORMAT_VERSION = 2
_KIND = "fitgym agent"

Callback = Callable[[int, int], None]


@runtime_checkable
class Agent(Protocol):
    """What each of fitgym's agents offers. To enter a comparison, your own agent needs only `predict`."""

    def learn(self, total_timesteps: int | None = None, callback: Callback | None = None) -> Self:
        """Train, and return the agent.

        Args:
            total_timesteps: The env steps to take. By default the agent chooses.
            callback: Called now and then as `callback(done, total)`, in place of a progress bar.
        """

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: NDArray[np.bool_] | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, Any]:
        """Choose actions, as in Stable-Baselines3.

        Args:
            observation: One observation, or a batch with one in each row.
            state: What the last call returned, for an agent with a memory.
            episode_start: For each row, whether its episode has just begun.
            deterministic: If false, the agent may explore.

        Returns:
            The action or the array of actions, and the next `state`.
        """

    def save(self, path: PathLike) -> None:
        """Write one file, which holds no pickle and needs no other.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved agent. A file holds no code, so an agent that was given functions takes them again here.

        Args:
            path: The file that `save` wrote.
        """


def observation_rows(observation: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, tuple[int, ...]]:
    """One observation or a batch as rows (N, size), and the shape that their actions should have."""
    array = finite_floats("the observation", observation)
    if shape not in (array.shape, array.shape[1:]):
        raise ValueError(f"an observation must have shape {shape}, or (N, ...) for a batch, got {array.shape}")
    return array.reshape(-1, int(np.prod(shape))), array.shape[: array.ndim - len(shape)]


@contextmanager
def reporting(name: str, total: int, callback: Callback | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that tells `callback`, or else a progress bar, how many steps are done."""
    with nullcontext(callback) if callback else position_bar(name, delay=2.0) as show:
        yield lambda done: show(done, total)


def greedy(q: Floats, rng: np.random.Generator | None) -> Ints:
    """The best action in each row of `q`. Ties go to the first, or are drawn evenly from `rng`."""
    if rng is not None:
        q = (q == q.max(axis=1, keepdims=True)) + rng.random(q.shape)
    actions: Ints = q.argmax(axis=1)
    return actions


def write_agent(path: PathLike, name: str, metadata: dict[str, Any], arrays: Arrays) -> None:
    write_archive(path, _KIND, FORMAT_VERSION, {"agent": name} | metadata, arrays)


def read_agent(path: PathLike, name: str | None = None) -> tuple[dict[str, Any], Arrays]:
    metadata, arrays = read_archive(path, _KIND, FORMAT_VERSION)
    if name not in (None, metadata["agent"]):
        raise ValueError(f"{path} holds a {metadata['agent']} agent, not {name}")
    return metadata, arrays


def own_generator(seed: int | None) -> np.random.Generator:
    """A random stream that differs from that of an env with the same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))


def spaces_of(env: AnyEnv, agent: str) -> tuple[gym.Space[Any], gym.spaces.Discrete[np.int64]]:
    """The observation and action space of one env, also if `env` is a vector of them."""
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise ValueError(f"{agent} needs an env from gymnasium.make or gymnasium.make_vec, got {env!r}")
    actions = env.action_space if isinstance(env, gym.Env) else env.single_action_space
    if not isinstance(actions, gym.spaces.Discrete):
        raise ValueError(f"{agent} needs Discrete actions, but {env} has {actions}")
    return env.observation_space if isinstance(env, gym.Env) else env.single_observation_space, actions


def observation_shape(space: gym.Space[Any], agent: str) -> tuple[int, ...]:
    """Of one observation. That of a Tuple of numbers is a vector's."""
    if isinstance(space, gym.spaces.Tuple) and all(part.shape == () for part in space):
        return (len(space),)
    if space.shape is None:
        raise ValueError(f"{agent} needs vector or discrete observations, not {space}; wrap it in FlattenObservation")
    return space.shape


def check_same_spaces(path: PathLike, env: AnyEnv, shape: tuple[int, ...], actions: int, first_action: int) -> None:
    """Require `env` to have the observations and actions of the agent that was saved in `path`."""
    observations, own = spaces_of(env, "a loaded agent")
    saved = gym.spaces.Discrete(actions, start=first_action)
    if own != saved:
        raise ValueError(f"{path} learned with the actions {saved}, but {env} has {own}")
    if observation_shape(observations, "a loaded agent") != shape:
        raise ValueError(f"{path} learned with observations of shape {shape}, but {env} has {observations}")
