"""From a single env to its native vector form, where that is certain to be the same env."""

from typing import Any

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence

from fitgym.envs.experience import AnyEnv
from fitgym.envs.shells import NO_LIMIT, BatchEnv, SingleEnv


def is_plain(env: AnyEnv) -> bool:
    """Whether it is one of fitgym's own envs, wrapped in nothing but a time limit."""
    while type(env) is gym.wrappers.TimeLimit:
        env = env.env
    is_own = isinstance(env, SingleEnv | BatchEnv) and type(env).__module__.startswith("fitgym.")
    return is_own and "step" not in vars(env)


def native_vector_form(env: gym.Env[Any, Any], count: int) -> gym.vector.VectorEnv[Any, Any, Any] | None:
    """`count` envs like this one, if it is plain."""
    single = env.unwrapped
    spec = env.spec
    if not (is_plain(env) and isinstance(single, SingleEnv)) or spec is None or spec.vector_entry_point is None:
        return None
    return gym.make_vec(spec, count, max_episode_steps=spec.max_episode_steps or NO_LIMIT, **single.changed_settings())


def any_vector_form(env: AnyEnv, count: int) -> AnyEnv:
    """`count` envs like this one if it has a vector form, and is neither wrapped nor changed. Otherwise itself."""
    if isinstance(env, gym.vector.VectorEnv):
        return env
    if isinstance(env.unwrapped, SingleEnv):
        return native_vector_form(env, count) or env
    spec = env.spec
    if spec is None or spec.additional_wrappers or spec.vector_entry_point is None or spec.max_episode_steps is None:
        return env
    with gym.make(spec) as fresh:
        if type(fresh.unwrapped) is not type(env.unwrapped) or _is_changed(env, fresh):
            return env
    try:
        return gym.make_vec(spec, count)
    except TypeError:  # The vector form lacks one of the settings.
        return env


def _is_changed(env: gym.Env[Any, Any], fresh: gym.Env[Any, Any]) -> bool:
    """Whether any attribute differs from that of a `fresh` env, other than the state of an episode.

    That state is what a fresh env leaves unset and an episode sets. Any other difference counts, even a counter's,
    since to learn on the single env is only slower.
    """
    own = vars(env.unwrapped)
    original = dict(vars(fresh.unwrapped))
    differing = {name for name in own.keys() | original.keys() if not _are_equal(own.get(name), original.get(name))}
    differing.discard("spec")
    if not differing:
        return False
    if any(original.get(name) is not None for name in differing):
        return True
    _play_an_episode(fresh)
    return any(vars(fresh.unwrapped).get(name) is None for name in differing)


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return bool(data_equivalence(first, second, exact=True))
    except TypeError, ValueError, RuntimeError:  # Arrays of other libraries have no one truth value.
        return False


def _play_an_episode(env: gym.Env[Any, Any]) -> None:
    env.reset(seed=0)
    env.action_space.seed(0)
    while True:
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            return
