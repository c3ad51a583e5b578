"""From a single env to its native vector form, where that is certain to be the same env."""

from typing import Any

import gymnasium as gym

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
    single, spec = env.unwrapped, env.spec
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
        if type(fresh.unwrapped) is not type(env.unwrapped) or _constants(fresh) != _constants(env):
            return env
    try:
        return gym.make_vec(spec, count)
    except TypeError:  # The vector form lacks one of the settings.
        return env


def _constants(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Its floats, texts and methods of its own. Counters change as it runs."""
    own = vars(env.unwrapped).items()
    return {name: value for name, value in own if isinstance(value, float | str) or callable(value)}
