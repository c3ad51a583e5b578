"""Spaces as Stable-Baselines3 wants them, and as JSON data."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete


def pack_space(space: gym.Space[Any], agent: str) -> dict[str, Any]:
    if isinstance(space, Box):
        return {"kind": "Box", "low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}
    if isinstance(space, Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, MultiDiscrete):
        return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise ValueError(f"{agent} needs observations that are arrays, not {space}")


def unpack_space(data: dict[str, Any]) -> gym.Space[Any]:
    if data["kind"] == "Box":
        return Box(np.array(data["low"], data["dtype"]), np.array(data["high"], data["dtype"]), dtype=data["dtype"])
    kinds: dict[str, Any] = {"Discrete": Discrete, "MultiDiscrete": MultiDiscrete, "MultiBinary": MultiBinary}
    space: gym.Space[Any] = kinds[data["kind"]](**{name: value for name, value in data.items() if name != "kind"})
    return space


def zero_based(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """SB3 counts discrete observations and actions from zero."""
    seen, actions = env.observation_space, env.action_space
    if isinstance(seen, Discrete | MultiDiscrete) and np.any(seen.start):
        space = Discrete(seen.n) if isinstance(seen, Discrete) else MultiDiscrete(seen.nvec)
        env = gym.wrappers.TransformObservation(env, lambda observation: observation - seen.start, space)
    if isinstance(actions, Discrete) and actions.start:
        env = gym.wrappers.TransformAction(env, lambda action: action + actions.start, Discrete(actions.n))
    return env


class SpacesOnly(gym.Env[Any, Any]):
    """Stands in for the env of a loaded agent."""

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        raise RuntimeError("a loaded agent has no env; pass one as load(path, env=...) to learn more")
