"""`help()` on any public name must show and explain every argument."""

import inspect
import re
from importlib import import_module

import gymnasium as gym
import pytest
from gymnasium.envs.registration import load_env_creator

from fitgym.envs.reward_differences import RewardDifferences
from fitgym.envs.sb3 import SB3VecEnv
from fitgym.experiments.tasks import Task
from fitgym.solvers.bellman import Dynamics

PACKAGES = ["fitgym", "fitgym.agents", "fitgym.networks", "fitgym.kvfd", "fitgym.experiments", "fitgym.solvers.bellman"]
# Their keywords are no fixed list: they are another library's, another constructor's, or the user's own names.
OPEN_KEYWORDS = {"curve_fit", "SB3", "PPO", "DQN", "A2C", "SB3.learn", "SB3.load", "load", "AQP.from_log", "Prior"}


def public_objects():
    for package in map(import_module, PACKAGES):
        yield from (getattr(package, name) for name in package.__all__)
    for spec in gym.registry.values():
        if str(spec.entry_point).startswith("fitgym."):
            yield from map(load_env_creator, [spec.entry_point, spec.vector_entry_point])
    yield from [RewardDifferences, SB3VecEnv, Task.checked]


def own_methods(kind):
    """Those that it defines, but for ones that fill in an interface which is documented already."""
    interfaces = [Dynamics] if kind is not Dynamics else []
    for name in vars(kind):
        is_inherited = any(hasattr(base, name) for base in [*kind.__mro__[1:], *interfaces])
        if not name.startswith("_") and not is_inherited and inspect.isroutine(getattr(kind, name)):
            yield getattr(kind, name)


def public_callables():
    found = {}
    for each in filter(callable, public_objects()):
        for member in [each, *(own_methods(each) if inspect.isclass(each) else [])]:
            if hasattr(member, "__qualname__"):
                found[member.__qualname__] = member
    return found


def explained_names(member):
    """Those that begin a line of the docstring, as in `name: text` or `first, second: text`."""
    texts = [member.__doc__]
    if inspect.isclass(member):
        texts = [base.__doc__ for base in member.__mro__]
    lines = re.findall(r"^\s+\**(\w+(?:, \w+)*): \S", "\n".join(filter(None, texts)), re.MULTILINE)
    return {name for line in lines for name in line.split(", ")}


CALLABLES = public_callables()


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_explicit_typed_and_explained(name):
    member = CALLABLES[name]
    assert member.__doc__
    if inspect.isclass(member) and not getattr(member.__init__, "__module__", "").startswith("fitgym."):
        return  # A protocol or an abstract class, which users do not build.
    parameters = [each for each in inspect.signature(member).parameters.values() if each.name != "self"]
    if name not in OPEN_KEYWORDS:
        assert [each.name for each in parameters if each.kind is each.VAR_KEYWORD] == []
    assert [each.name for each in parameters if each.annotation is each.empty] == []
    assert {each.name for each in parameters} - explained_names(member) == set()


@pytest.mark.parametrize("name", [name for name in CALLABLES if name.endswith("VectorEnv")])
def test_a_vector_form_has_the_settings_and_defaults_of_its_single_env(name):
    single = inspect.signature(CALLABLES[name.replace("Vector", "")]).parameters
    vector = dict(inspect.signature(CALLABLES[name]).parameters)
    for own in ("num_envs", "max_episode_steps", "autoreset_mode"):
        del vector[own]
    assert vector == dict(single)
