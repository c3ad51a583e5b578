"""Building and training any agent on a task, each on the same terms."""

import inspect
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from fitgym import agents
from fitgym.agents.interface import Callback
from fitgym.envs.registration import DEFAULT_BUDGET, budget_for
from fitgym.envs.reward_differences import RewardDifferences, rewards_states
from fitgym.experiments.entrants import Entrant
from fitgym.experiments.tasks import Task, check_names


class _CountingSteps(gym.Wrapper[Any, Any, Any, Any]):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        return self.env.step(action)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Leaves the run's own wrappers out, so that an agent can make a vector env from it."""
        return (self.env.env if isinstance(self.env, RewardDifferences) else self.env).spec


@dataclass(frozen=True)
class Built:
    agent: Any
    env: Any
    is_ours: bool
    """Whether it is one of fitgym's classes, or a subclass."""
    budget: int | None
    """Its env steps, unless the run says otherwise. None leaves them to the agent."""

    @property
    def env_steps(self) -> int:
        """Those counted, or those that the agent reports if it took more in envs of its own."""
        counted = self.env.steps if isinstance(self.env, _CountingSteps) else 0
        return max(counted, int(getattr(self.agent, "num_timesteps", 0)))


def build(entrant: Entrant, task: Task, seed: int, settings: dict[str, Any]) -> Built:
    """The untrained agent. One of fitgym's raises ValueError if it cannot run on this env or with these settings."""
    kind = entrant.load()
    if reserved := sorted(settings.keys() & {"env", "seed"}):
        raise ValueError(f"{reserved[0]} is the run's own option, and no setting of the agent")
    env: Any = task.make()
    budget = settings.get("n_timesteps") or budget_for(env.spec)
    if _is_sb3(kind) and "policy" in _sb3_keywords(kind):
        return Built(agents.SB3(env, seed, algorithm=kind, **settings), env, is_ours=True, budget=budget)
    if any(base.__module__.startswith("fitgym.") and base is not agents.Agent for base in _bases(kind)):
        check_names(entrant.name, settings, kind, [])
        if entrant.name == "aqp-learned":
            settings = {"model": "learned"} | settings
        agent = kind(env, seed=seed, **settings)
        # A model is learned from fewer steps than a policy, and its own default is below every task's budget.
        return Built(agent, env, is_ours=True, budget=None if getattr(agent, "learns_model", False) else budget)
    check_names(entrant.name, settings, kind, ["reward_differences"])
    own = dict(settings)
    if own.pop("reward_differences", rewards_states(env)):
        env = RewardDifferences(env)
    env = _CountingSteps(env)
    return Built(kind(env, seed=seed, **own), env, is_ours=False, budget=budget or DEFAULT_BUDGET)


def learn(built: Built, timesteps: int | None, callback: Callback | None) -> None:
    """Give the agent `timesteps`, or else the task's budget. One with no `learn` is scored as it is."""
    method = getattr(built.agent, "learn", None)
    if method is None:
        return
    parameters = inspect.signature(method).parameters
    arguments = [timesteps or built.budget] if parameters.keys() - {"callback"} else []
    # SB3's own `learn` takes another kind of callback.
    reports = "callback" in parameters and not _is_sb3(type(built.agent))
    method(*arguments, **({"callback": callback} if reports else {}))


def _bases(kind: Any) -> tuple[type, ...]:
    return getattr(kind, "__mro__", ())


def _is_sb3(kind: Any) -> bool:
    # By name, so that other agents need not wait for torch to be imported.
    return any(base.__module__ == "stable_baselines3.common.base_class" for base in _bases(kind))


def _sb3_keywords(kind: type) -> list[str]:
    from fitgym.agents.sb3.settings import keywords

    return keywords(kind)
