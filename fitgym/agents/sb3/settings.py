"""Settings for Stable-Baselines3: the defaults on each env, and their form in a file."""

import inspect
import json
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import LinearSchedule

from fitgym.agents.interface import AnyEnv
from fitgym.envs.measures import declared
from fitgym.envs.registration import DEFAULT_BUDGET, budget_for, tuned_settings
from fitgym.envs.reward_differences import rewards_states

Keywords = dict[str, Any]
OWN = {"n_envs": 1, "n_timesteps": DEFAULT_BUDGET, "normalize": False, "reward_differences": False, "net_arch": None}
"""The settings that are no keywords of the algorithm, with their defaults."""
ZOO: dict[str, dict[str, Keywords]] = tomllib.loads(Path(__file__).with_name("zoo.toml").read_text("utf-8"))
_FAMILIES = ("PPO", "DQN", "A2C")
_NOT_SETTINGS = ("self", "env", "seed", "_init_setup_model")


def keywords(algorithm: type) -> list[str]:
    """Of the constructor, and of its bases' where it passes others on."""
    names: list[str] = []
    for kind in algorithm.__mro__:
        parameters = inspect.signature(vars(kind).get("__init__", lambda **others: None)).parameters.values()
        names += [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break
    return [name for name in dict.fromkeys(names) if name not in _NOT_SETTINGS]


def tuned_for(algorithm: type, env: AnyEnv) -> Keywords:
    """A variant, such as `RecurrentPPO` or a subclass, gets those settings of its family that it takes."""
    names = [family for kind in algorithm.__mro__ for family in _FAMILIES if kind.__name__.endswith(family)]
    spec = declared(env, "spec", None)
    if not names or spec is None:
        return {}
    tuned = tuned_settings(spec, names[0]) or ZOO.get(spec.id, {}).get(names[0], {})
    return {name: value for name, value in tuned.items() if name in OWN or name in keywords(algorithm)}


def defaults_for(algorithm: type, env: AnyEnv) -> Keywords:
    budget = budget_for(declared(env, "spec", None)) or DEFAULT_BUDGET
    return OWN | {"n_timesteps": budget, "reward_differences": rewards_states(env)} | tuned_for(algorithm, env)


def untuned(algorithm: type, env: AnyEnv) -> Keywords:
    """Settings that undo `defaults_for`."""
    own = {name: each.default for name, each in inspect.signature(algorithm).parameters.items()}
    return OWN | {name: own[name] for name in tuned_for(algorithm, env) if name in own}


def as_keywords(settings: Keywords) -> Keywords:
    """The algorithm's own keywords, as SB3 takes them."""
    given = {name: _scheduled(value) for name, value in settings.items() if name not in OWN}
    policy = dict(given.get("policy_kwargs") or {})
    if settings["net_arch"] is not None:
        policy.setdefault("net_arch", settings["net_arch"])
    if isinstance(activation := policy.get("activation_fn"), str):
        if activation not in torch.nn.modules.activation.__all__:
            raise ValueError(f"activation_fn must be a class, or the name of one in torch.nn, got {activation!r}")
        policy["activation_fn"] = getattr(torch.nn, activation)
    return given | {"policy_kwargs": policy}


def _scheduled(value: Any) -> Any:
    return LinearSchedule(float(value[4:]), 0, 1) if isinstance(value, str) and value.startswith("lin_") else value


def storable(settings: Keywords) -> tuple[Keywords, list[str]]:
    """The settings that have a JSON form, and the names of the others, which are code."""
    stored = {}
    left_out = []
    for name, value in settings.items():
        try:
            stored[name] = json.loads(json.dumps(value, default=_by_name))
        except TypeError:
            left_out.append(name)
    return stored, left_out


def _by_name(value: Any) -> Any:
    if isinstance(value, type) and value.__module__ == torch.nn.modules.activation.__name__:
        return value.__name__
    if isinstance(value, Path | torch.device):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError
