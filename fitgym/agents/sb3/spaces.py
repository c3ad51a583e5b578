"""Spaces as Stable-Baselines3 wants them, and as JSON data."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete


def pack_space(space: gym.Space[Any], agent: str) -> dict[str, Any]:
    if isinstance(space, Box):
        return {"kind": "Box", "low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}
    if isinstance(space, Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, MultiDiscrete):
        return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, Dict) and not any(isinstance(part, Dict) for part in space.values()):
        return {"kind": "Dict", "parts": {name: pack_space(part, agent) for name, part in space.items()}}
    raise ValueError(f"{agent} needs observations that are arrays, or a Dict of them, not {space}")


def unpack_space(data: dict[str, Any]) -> gym.Space[Any]:
    if data["kind"] == "Box":
        return Box(np.array(data["low"], data["dtype"]), np.array(data["high"], data["dtype"]), dtype=data["dtype"])
    if data["kind"] == "Dict":
        return Dict([(name, unpack_space(part)) for name, part in data["parts"].items()])
    kinds: dict[str, Any] = {"Discrete": Discrete, "MultiDiscrete": MultiDiscrete, "MultiBinary": MultiBinary}
    space: gym.Space[Any] = kinds[data["kind"]](**{name: value for name, value in data.items() if name != "kind"})
    return space


def zero_based(space: gym.Space[Any]) -> gym.Space[Any]:
    """SB3 counts discrete observations and actions from zero."""
    if isinstance(space, Dict):
        return Dict([(name, zero_based(part)) for name, part in space.items()])
    if isinstance(space, Discrete):
        return Discrete(space.n)
    return MultiDiscrete(space.nvec) if isinstance(space, MultiDiscrete) else space


def from_zero(space: gym.Space[Any], values: Any) -> Any:
    """A member of `space`, or a batch of them, in `zero_based(space)`."""
    if isinstance(space, Dict):
        return {name: from_zero(part, values[name]) for name, part in space.items()}
    return values - space.start if isinstance(space, Discrete | MultiDiscrete) else values


class SpacesOnly(gym.Env[Any, Any]):
    """Stands in for the env of a loaded agent."""

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        raise RuntimeError("a loaded agent has no env; pass one as load(path, env=...) to learn more")
