"""`fitgym train`: one agent, and everything that a run should leave behind."""

import json
import logging
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

from fitgym.common.arrays import check_choice
from fitgym.common.progress import position_bar
from fitgym.common.storage import PathLike, all_or_none, prepare_folder, replacing
from fitgym.experiments.controls import Random
from fitgym.experiments.evaluation import EVALUATION_SEED, score
from fitgym.experiments.runs import AGENTS, Record, Run, execute, main_measure
from fitgym.experiments.tasks import Task, as_json

FILES = ("learning_curve.png", "episode.gif", "learning_curve.csv", "agent.safetensors", "run.json")
_CURVE_POINTS = 20
_MOST_FRAMES = 75

_log = logging.getLogger(__name__)


def train(
    env: str,
    agent: str,
    out: PathLike,
    *,
    seed: int = 0,
    env_settings: dict[str, Any] | None = None,
    agent_settings: dict[str, Any] | None = None,
    timesteps: int | None = None,
    episodes: int = 100,
    overwrite: bool = False,
) -> Record:
    """Train `agent` on the Gymnasium id `env`, write `FILES` to `out`, and return what run.json holds."""
    check_choice("agent", agent, AGENTS)
    run = Run(Task.checked(env, env_settings), agent, as_json(agent_settings or {}), seed, timesteps, episodes)
    run.build()  # Refuses a bad pairing or setting before anything is written.
    prepare_folder(out, FILES, overwrite)
    with position_bar(f"Training {agent} on {run.task.env}") as show:
        trained, record = execute(run, _CURVE_POINTS, show)
    record["random_policy"] = score(run.task, Random(run.task.make(), seed), episodes)
    with all_or_none(Path(out), FILES) as scratch:
        pd.DataFrame(record["curve"]).to_csv(scratch / "learning_curve.csv", index=False)
        trained.save(scratch / "agent.safetensors")
        (scratch / "run.json").write_text(json.dumps(record, indent=2))
    # The pictures come last, so that an agent is kept even if they fail.
    _draw_curve(Path(out, "learning_curve.png"), record)
    _animate(Path(out, "episode.gif"), run.task, trained)
    return record


def summary(record: Record) -> str:
    """A run's outcome in two lines."""
    result, control = record["result"], record["random_policy"]
    scores = ", ".join(
        f"{name.replace('_', ' ')} {result[name]:.4g} (random policy: {control[name]:.4g})" for name in control
    )
    cost = "{env_steps:,} env steps, {simulator_calls:,} simulator calls and {seconds:.2g} s".format(**result)
    return f"{record['run']['agent']} on {record['run']['task']['env']}: {scores}\nLearning took {cost}."


def _draw_curve(path: Path, record: Record) -> None:
    curve, run = pd.DataFrame(record["curve"]), record["run"]
    measures = dict.fromkeys(["return", main_measure(record["result"])])
    figure = Figure(figsize=(5.5 * len(measures), 3.8), layout="constrained")
    figure.suptitle(f"{run['agent']} on {run['task']['env']}, seed {run['seed']}", parse_math=False)
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        if len(curve) > 1:
            axes.plot(curve["env_steps"], curve[measure], "o-", markersize=3, label=run["agent"])
        else:
            axes.axhline(curve[measure].iloc[0], label=f"{run['agent']}, which takes no env steps")
            axes.set_xticks([0])
        axes.axhline(record["random_policy"][measure], color="0.5", linestyle="--", label="random policy")
        axes.set(xlabel="env steps", ylabel=measure.replace("_", " "))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")


def _animate(path: Path, task: Task, agent: Any) -> None:
    if "rgb_array" not in task.make().metadata.get("render_modes", ()):
        _log.warning("%s does not render to RGB, so there is no episode.gif.", task.env)
        return
    env, actions, ended = task.make(), [], False
    observation, _ = env.reset(seed=EVALUATION_SEED)
    while not ended:
        actions.append(int(agent.predict(observation)[0]))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        ended = terminated or truncated
    # The episode is played again now that its length, and so the frames to skip, are known.
    env, shown = task.make(render_mode="rgb_array"), set(np.linspace(1, len(actions), _MOST_FRAMES).round())
    try:
        env.reset(seed=EVALUATION_SEED)
        frames = [Image.fromarray(np.asarray(env.render()))]
        for step, action in enumerate(actions, 1):
            env.step(action)
            if step in shown:
                frames.append(Image.fromarray(np.asarray(env.render())))
    except gym.error.DependencyNotInstalled as error:
        _log.warning("There is no episode.gif: %s", error)
        return
    env.close()
    with replacing(path) as scratch:
        durations = [max(80, min(300, 3000 // len(frames)))] * (len(frames) - 1) + [1500]
        frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
