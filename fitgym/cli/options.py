"""Options that commands and scripts share."""

import ast
from pathlib import Path
from typing import Annotated, Any

import typer

Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the folder.")]
Env = Annotated[str, typer.Argument(help="One of fitgym's ids, such as KVFDSearch-v0, or any Gymnasium id.")]
EnvSettings = Annotated[list[str] | None, typer.Option("--env-setting", "-e", help="NAME=VALUE, such as size=20.")]
AgentSettings = Annotated[
    list[str] | None, typer.Option("--agent-setting", "-a", help="NAME=VALUE, such as gamma=0.95.")
]
SettingsByAgent = Annotated[
    list[str] | None, typer.Option("--agent-setting", "-a", help="AGENT.NAME=VALUE, such as ppo.gamma=0.95.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed, or the first of several.")]
Seeds = Annotated[int, typer.Option(min=1, help="How many seeds.")]
Timesteps = Annotated[int | None, typer.Option(min=1, help="Env steps to learn from. By default the task's budget.")]
Episodes = Annotated[int, typer.Option(min=1, help="Episodes for the final score.")]
Split = Annotated[str, typer.Option(help="Which episodes: validation for tuning, or test for reporting.")]
Agent = Annotated[str, typer.Option(help="dqmp, aqp, q-learning, ppo, dqn, a2c, module:Class or file.py:Class.")]


def parse_names(text: str | None) -> list[str] | None:
    """Names with commas between them. Spaces separate them too, except in the path of a file."""
    names = []
    for part in (text or "").split(","):
        is_file = Path(part.strip().rpartition(":")[0]).is_file()
        names += [part.strip()] if is_file else part.split()
    return names or None


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a Python literal, true or false, and otherwise text."""
    settings = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ValueError(f"a setting must be NAME=VALUE, got {pair!r}")
        try:
            settings[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
        except ValueError, SyntaxError:
            settings[name] = text
    return settings


def parse_settings_by_agent(pairs: list[str] | None) -> dict[str, dict[str, Any]]:
    by_agent: dict[str, dict[str, Any]] = {}
    for key, value in parse_settings(pairs).items():
        agent, _, name = key.partition(".")
        if not name:
            raise ValueError(f"say which agent the setting {key!r} is for, as in ppo.{key}")
        by_agent.setdefault(agent, {})[name] = value
    return by_agent
