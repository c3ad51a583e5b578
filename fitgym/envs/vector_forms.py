"""From a single env to its native vector form, where that is certain to be the same env."""

from typing import Any

import gymnasium as gym

from fitgym.envs.shells import NO_LIMIT, SingleEnv


def native_vector_form(env: gym.Env[Any, Any], count: int) -> gym.vector.VectorEnv[Any, Any, Any] | None:
    """`count` envs like this one, if it is fitgym's own and wrapped in nothing but a time limit."""
    single, spec = env.unwrapped, env.spec
    if not isinstance(single, SingleEnv) or not type(single).__module__.startswith("fitgym."):
        return None
    if spec is None or spec.additional_wrappers or spec.vector_entry_point is None:
        return None
    return gym.make_vec(spec, count, max_episode_steps=spec.max_episode_steps or NO_LIMIT, **single.changed_settings())
