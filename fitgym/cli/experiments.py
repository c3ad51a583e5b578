"""The commands that run agents."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fitgym.cli.options import (
    Agent,
    AgentSettings,
    Env,
    EnvSettings,
    Episodes,
    Out,
    Overwrite,
    Seed,
    Seeds,
    SettingsByAgent,
    Split,
    Timesteps,
    parse_names,
    parse_settings,
    parse_settings_by_agent,
)


def demo(
    test: Annotated[str, typer.Option(help="relaxation, load-unload, creep or plate-creep.")] = "relaxation",
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Episodes for each agent.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[Path, typer.Option(help="The folder for demo.png, which is drawn anew.")] = Path("out"),
) -> None:
    """Let DQMP solve KVFDFit-v0 episodes, print its errors beside its baselines', and draw a picture."""
    typer.echo(f"KVFDFit-v0, {test}: {episodes} episodes from random starts, and the median error of each parameter")
    from fitgym.common.output import output_folder
    from fitgym.experiments import demo as experiment

    with output_folder(out, "demo") as folder:
        folder.begin(["demo.png"], overwrite=True)
        typer.echo(f"{'agent':12}{'steps':10}{'box error':>10}{'E0':>9}{'alpha':>9}{'tau':>9}")
        outcomes = []
        for outcome in experiment.play(test, episodes, seed):
            errors = "".join(f"{error:9.1%}" for error in outcome.median_errors)
            typer.echo(f"{outcome.agent:12}{outcome.steps:10}{outcome.box_error:10.3f}{errors}")
            outcomes.append(outcome)
        experiment.draw(folder.staging / "demo.png", outcomes)
        folder.publish()
    typer.echo(f"Wrote {out / 'demo.png'}")


def train(
    env: Env,
    agent: Agent,
    out: Out,
    seed: Seed = 0,
    env_setting: EnvSettings = None,
    agent_setting: AgentSettings = None,
    timesteps: Timesteps = None,
    episodes: Episodes = 100,
    split: Split = "test",
    overwrite: Overwrite = False,
) -> None:
    """Train one agent, and save it with its settings, its learning curve and a GIF of an episode."""
    from fitgym.experiments import training

    record = training.train(
        env,
        agent,
        out,
        seed=seed,
        env_settings=parse_settings(env_setting),
        agent_settings=parse_settings(agent_setting),
        timesteps=timesteps,
        episodes=episodes,
        split=split,
        overwrite=overwrite,
    )
    typer.echo(f"{training.summary(record)}\nWrote {out}")


def score(
    env: Env,
    agent: Annotated[str, typer.Option(help="A saved agent's file; or, to train it first, as for fitgym train.")],
    seed: Seed = 0,
    env_setting: EnvSettings = None,
    episodes: Episodes = 100,
    split: Split = "test",
) -> None:
    """Print one agent's scores beside a random policy's."""
    from fitgym.agents import load
    from fitgym.experiments import evaluation
    from fitgym.experiments.tasks import Task

    task = Task.checked(env, parse_settings(env_setting))
    is_saved = Path(agent).is_file() or agent.endswith(".safetensors")
    scores = evaluation.score(task, load(agent) if is_saved else agent, episodes, split=split, seed=seed)
    control = evaluation.score(task, "random", episodes, split=split, seed=seed)
    typer.echo(f"{agent} on {task.env}: {evaluation.beside_random(scores, control)}")


def compare(
    env: Annotated[str, typer.Argument(help="A Gymnasium id, or suite for every task of the benchmark suite.")],
    out: Out,
    agents: Annotated[
        str | None, typer.Option(help="Such as ppo,mine.py:MyAgent. On one env, by default all of fitgym's that apply.")
    ] = None,
    tasks: Annotated[str | None, typer.Option(help="Some of the suite's tasks, such as maze,cart.")] = None,
    seeds: Seeds = 5,
    seed: Seed = 0,
    env_setting: EnvSettings = None,
    agent_setting: SettingsByAgent = None,
    timesteps: Timesteps = None,
    episodes: Episodes = 100,
    split: Split = "test",
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes. By default one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on instead.")] = None,
) -> None:
    """Compare agents over several seeds. Run it again to resume. Exits with 1 if any run failed."""
    from fitgym import experiments

    options: dict[str, Any] = {
        "agents": parse_names(agents),
        "seeds": seeds,
        "first_seed": seed,
        "agent_settings": parse_settings_by_agent(agent_setting),
        "timesteps": timesteps,
        "episodes": episodes,
        "split": split,
        "workers": workers,
        "scheduler": scheduler,
    }
    result: Any
    if env.lower() == "suite":
        if env_setting:
            raise ValueError("the suite's tasks have fixed settings; to change them, compare on one env")
        result = experiments.compare_suite(out, tasks=parse_names(tasks), **options)
    elif tasks:
        raise ValueError("--tasks chooses among the suite's; use it with fitgym compare suite")
    else:
        result = experiments.compare(env, out, env_settings=parse_settings(env_setting), **options)
    typer.echo(f"{result.text}\n\nWrote {out}")
    raise typer.Exit(int(bool(result.failed)))


def reproduce(
    paper: Annotated[str, typer.Argument(help="aqp or dqmp.")],
    out: Out,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds, for aqp.")] = 3,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Repeat a paper's experiments, and write each figure's picture and numbers."""
    from fitgym.common.arrays import check_choice

    check_choice("paper", paper.lower(), ["aqp", "dqmp"])
    if paper.lower() == "aqp":
        from fitgym.experiments.aqp_paper import reproduction as aqp

        tables = aqp.reproduce(out, seeds, seed, overwrite)
    else:
        from fitgym.experiments.dqmp_paper import reproduction as dqmp

        tables = dqmp.reproduce(out, seed, overwrite)
    for name, table in tables:
        if name == "figure_2" or not name.startswith("figure"):
            typer.echo(f"{name}\n{table.to_string(index=False, na_rep='', float_format='{:.4g}'.format)}\n")
    typer.echo(f"Wrote {out}")


def rebuild_networks(out: Annotated[Path, typer.Option(help="The folder for the weights.")]) -> None:
    """Train the networks that ship with fitgym again, in about 25 minutes."""
    from fitgym.experiments.shipped_networks import rebuild

    for path, _ in rebuild(out):
        typer.echo(f"Wrote {path}")
