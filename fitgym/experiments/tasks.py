"""An env as plain data, which any process can make."""

import inspect
import json
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from fitgym.agents.interface import spaces_of
from fitgym.common.storage import fingerprint
from fitgym.envs.measures import LONGEST_EPISODE
from fitgym.envs.plain_settings import plain
from fitgym.envs.shells import NO_LIMIT
from fitgym.solvers.fitting.function_model import FunctionModel


@dataclass(frozen=True)
class Task:
    """A Gymnasium id, with "module:" before it if that module registers it, and the settings to make it with."""

    env: str
    settings: dict[str, Any]
    function: str = ""
    """A fingerprint of a fitted function, whose code can change while its name stays."""

    @classmethod
    def checked(cls, env: str, settings: dict[str, Any] | None = None) -> Task:
        """An env with settings, for `score`.

        Args:
            env: A Gymnasium id. Write "module:Id-v0" if a module registers it.
            settings: The env's keywords, as JSON values.

        Raises:
            ValueError: Unless the env can be made and has discrete actions. The message lists the valid choices.
        """
        module, _, name = env.removeprefix("fitgym:").rpartition(":")
        try:
            if module:
                import_module(module)
            known = {key.casefold(): each.id for each in gym.registry.values() for key in (each.name, each.id)}
            if name.casefold() not in known:
                raise ValueError(f"unknown env {env!r}; choose from {', '.join(sorted(gym.registry))}")
            task = cls(f"{module}:{known[name.casefold()]}".lstrip(":"), as_json(settings or {}))
            task._check_setting_names()
            with task.make() as made:
                spaces_of(made, "this command")
                model = getattr(getattr(made.unwrapped, "episodes", None), "model", None)
                if isinstance(model, FunctionModel):
                    task = replace(task, function=fingerprint(model.spec()["function"]))
        except (TypeError, ImportError, gym.error.Error) as error:
            raise ValueError(str(error).split(" was raised from")[0]) from None
        return task

    @property
    def spec(self) -> EnvSpec:
        module, _, name = self.env.rpartition(":")
        import_module(module or "fitgym")
        return gym.spec(name)

    def make(self, capped: bool = False, **more: Any) -> gym.Env[Any, Any]:
        """With `capped`, its episodes end even if the settings lift the time limit."""
        return gym.make(self.spec, **self._limited(capped) | more)

    def make_vec(self, count: int, capped: bool = False) -> gym.vector.VectorEnv[Any, Any, Any]:
        # Gymnasium's own vector CartPole takes other settings than its single one, and seeds differently.
        return gym.make_vec(self.spec.id, count, None if self.is_native else "sync", **self._limited(capped))

    @property
    def is_native(self) -> bool:
        spec = self.spec
        return "fitgym.envs." in str(spec.vector_entry_point) and not spec.additional_wrappers

    @property
    def step_limit(self) -> int:
        """The longest that a scored episode can be."""
        limit = self.settings.get("max_episode_steps") or self.spec.max_episode_steps
        return LONGEST_EPISODE if limit in (None, NO_LIMIT) else int(limit)

    def _limited(self, capped: bool) -> dict[str, Any]:
        if self.settings.get("max_episode_steps") == NO_LIMIT and not capped:
            return self.settings
        return self.settings | {"max_episode_steps": self.step_limit}

    def _check_setting_names(self) -> None:
        entry = self.spec.entry_point
        creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
        check_names(self.env, self.settings, creator, ["max_episode_steps"])


def check_names(owner: str, settings: dict[str, Any], taker: Any, others: list[str]) -> None:
    """List the keywords of `taker` if `settings` has another. One that takes any keyword checks its own."""
    parameters = inspect.signature(taker).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    unknown = sorted(settings.keys() - {*parameters, *others})
    if unknown and not takes_any:
        raise ValueError(f"{owner} has no setting {unknown[0]!r}; it takes {', '.join([*parameters, *others])}")


def as_json(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` as they come back from a run's record."""
    try:
        return dict(json.loads(json.dumps(plain(settings))))
    except TypeError as error:
        raise ValueError(f"settings must be JSON values, so that a run can record them: {error}") from None
