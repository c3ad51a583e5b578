"""Agents, all behind one interface."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitgym.agents.interface import Agent, AnyEnv, read_agent
from fitgym.common.storage import PathLike

if TYPE_CHECKING:
    from fitgym.agents.aqp.agent import AQP
    from fitgym.agents.aqp.planning import OwnFeatures
    from fitgym.agents.dqmp.agent import DQMP
    from fitgym.agents.q_learning.agent import QLearning
    from fitgym.agents.q_learning.discretisers import Bins
    from fitgym.agents.sb3.agent import A2C, DQN, PPO, SB3
    from fitgym.envs.models import model_of
    from fitgym.solvers.bellman import Dynamics, FiniteMDP, Simulator, SolveError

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


def load(
    path: PathLike,
    *,
    env: "AnyEnv | Dynamics | None" = None,
    function: Callable[..., Any] | str | None = None,
    features: "OwnFeatures | None" = None,
    discretiser: Callable[[Any], Any] | None = None,
    algorithm: type | None = None,
    **sb3_keywords: Any,
) -> Agent:
    """Read a saved agent of any kind. A file holds no code, so pass again whatever code was your own.

    Args:
        path: The file that `save` wrote.
        env: An env with the same spaces, to go on learning in. For AQP, also your own `Simulator`.
        function: For DQMP or AQP on `CurveFit-v0`, the function that is fitted.
        features: For AQP, your function from states to features.
        discretiser: For `QLearning`, your function from an observation to a cell.
        algorithm: For `SB3`, the class, such as `sb3_contrib.RecurrentPPO`.
        **sb3_keywords: Passed on to `SB3`, for settings that were code, such as a schedule.
    """
    name = read_agent(path)[0]["agent"]
    if name not in _AGENTS:
        raise ValueError(f"{path} holds a {name} agent; upgrade fitgym to open it")
    code = {"env": env, "function": function, "features": features, "discretiser": discretiser, "algorithm": algorithm}
    given = {keyword: value for keyword, value in code.items() if value is not None}
    agent: Agent = __getattr__(name).load(path, **given, **sb3_keywords)
    return agent
