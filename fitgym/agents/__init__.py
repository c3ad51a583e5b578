"""Agents, all behind one interface."""

from fitgym.agents.dqmp import DQMP
from fitgym.agents.interface import Agent, read_agent
from fitgym.common.storage import PathLike

__all__ = ["DQMP", "Agent", "load"]


def load(path: PathLike) -> Agent:
    """The agent that `save` wrote to `path`, of whichever kind."""
    kinds: dict[str, type[Agent]] = {"DQMP": DQMP}
    name = read_agent(path)[0]["agent"]
    if name not in kinds:
        raise ValueError(f"{path} holds a {name} agent; upgrade fitgym to open it")
    return kinds[name].load(path)
