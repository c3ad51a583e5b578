"""Agents, all behind one interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitgym.agents.interface import Agent, read_agent
from fitgym.common.storage import PathLike

if TYPE_CHECKING:
    from fitgym.agents.aqp.agent import AQP
    from fitgym.agents.dqmp.agent import DQMP
    from fitgym.agents.q_learning.agent import QLearning
    from fitgym.agents.q_learning.discretisers import Bins
    from fitgym.agents.sb3.agent import A2C, DQN, PPO, SB3
    from fitgym.envs.models import model_of
    from fitgym.solvers.bellman import FiniteMDP, Simulator, SolveError

__all__ = [
    "A2C",
    "AQP",
    "DQMP",
    "DQN",
    "PPO",
    "SB3",
    "Agent",
    "Bins",
    "FiniteMDP",
    "QLearning",
    "Simulator",
    "SolveError",
    "load",
    "model_of",
]

_AGENTS = {"AQP": "agents.aqp.agent", "DQMP": "agents.dqmp.agent", "QLearning": "agents.q_learning.agent"}
_AGENTS |= dict.fromkeys(["A2C", "DQN", "PPO", "SB3"], "agents.sb3.agent")
_HOMES = _AGENTS | {"Bins": "agents.q_learning.discretisers", "model_of": "envs.models"}


def __getattr__(name: str) -> Any:
    # Each agent needs other slow imports, so each loads on first use.
    if name not in __all__:
        raise AttributeError(f"module 'fitgym.agents' has no attribute {name!r}")
    return getattr(import_module(f"fitgym.{_HOMES.get(name, 'solvers.bellman')}"), name)


def load(path: PathLike, **functions: Any) -> Agent:
    """The agent that `save` wrote to `path`, of whichever kind.

    A file holds no code, so pass again any `env`, `function`, `features`, `discretiser` or `algorithm`
    that was your own.
    """
    name = read_agent(path)[0]["agent"]
    if name not in _AGENTS:
        raise ValueError(f"{path} holds a {name} agent; upgrade fitgym to open it")
    agent: Agent = __getattr__(name).load(path, **functions)
    return agent
