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

from fitgym.common.output import output_folder
from fitgym.common.progress import position_bar
from fitgym.common.storage import PathLike, replacing
from fitgym.experiments.controls import Random
from fitgym.experiments.entrants import CONTROLS, AgentSource, entrant_for
from fitgym.experiments.evaluation import assess, beside_random, first_actions
from fitgym.experiments.playing import FIRST_SEEDS
from fitgym.experiments.records import Record
from fitgym.experiments.runs import Run, execute
from fitgym.experiments.tasks import Task, as_json

FILES = ("learning_curve.png", "episode.gif", "learning_curve.csv", "agent.safetensors", "run.json")
_OWN_FORMAT = "saved_agent"  # The folder for what an outside agent's `save` writes.
_NETWORK_ERRORS = {"din_box_error": "the DIN's box error", "drn_reward_error": "the DRN's mean error in the reward"}
_CURVE_POINTS = 20
_MOST_FRAMES = 75

_log = logging.getLogger(__name__)


def train(
    env: str,
    agent: AgentSource,
    out: PathLike,
    *,
    seed: int = 0,
    env_settings: dict[str, Any] | None = None,
    agent_settings: dict[str, Any] | None = None,
    timesteps: int | None = None,
    episodes: int = 100,
    split: str = "test",
    overwrite: bool = False,
) -> Record:
    """Train one agent, write it with its learning curve and an episode, and return what run.json holds.

    Args:
        env: A Gymnasium id with discrete actions.
        agent: The name of one of fitgym's agents, "module:Class", "file.py:Class" or a class.
        out: The folder.
        seed: For the agent.
        env_settings: Keywords for the env.
        agent_settings: Keywords for the agent.
        timesteps: Env steps to learn from; by default the task's budget.
        episodes: How many the final score is from.
        split: Which episodes: "validation" for tuning, or "test" for reporting.
        overwrite: Whether to replace an earlier run's files.
    """
    entrant = entrant_for(agent)
    if entrant.name in CONTROLS:
        raise ValueError(f"{entrant.name} is a control, which learns nothing; score it, or see it in a comparison")
    run = Run(Task.checked(env, env_settings), entrant, as_json(agent_settings or {}), seed, timesteps, episodes, split)
    is_ours = run.build().is_ours  # This refuses a bad pairing or setting before anything is written.
    with output_folder(out, "train") as folder:
        folder.begin(FILES if is_ours else [*FILES, f"{_OWN_FORMAT}/agent"], overwrite)
        with position_bar(f"Training {entrant.name} on {run.task.env}") as show:
            trained, record = execute(run, _CURVE_POINTS, show)
        record["random_policy"] = assess(run.task, Random(run.task.make(), seed), episodes, split).pooled
        pd.DataFrame(record["curve"]).to_csv(folder.staging / "learning_curve.csv", index=False)
        (folder.staging / "run.json").write_text(json.dumps(record, indent=2))
        if is_ours:
            trained.save(folder.staging / "agent.safetensors")
        try:
            if not is_ours and hasattr(trained, "save"):
                (folder.staging / _OWN_FORMAT).mkdir()
                trained.save(str(folder.staging / _OWN_FORMAT / "agent"))
            _draw_curve(folder.staging / "learning_curve.png", record)
            _animate(folder.staging / "episode.gif", run.task, trained)
        finally:  # The run is kept even if its pictures fail.
            folder.publish()
    return record


def summary(record: Record) -> str:
    """A run's outcome in two lines."""
    result = record["result"]
    scores = beside_random(result, record["random_policy"])
    cost = "{env_steps:,} env steps, {simulator_calls:,} simulator calls and {seconds:.2g} s".format(**result)
    if result["pretraining_curves"]:
        cost += f", with networks that were pretrained on {result['pretraining_curves']:,} curves"
    return f"{record['run']['agent']} on {record['run']['task']['env']}: {scores}\nLearning took {cost}."


def _draw_curve(path: Path, record: Record) -> None:
    curve, run = pd.DataFrame(record["curve"]), record["run"]
    labels = {name: label for name, label in _NETWORK_ERRORS.items() if name in curve}
    effort = "curves_read" if labels else "env_steps"
    scores = [record["measure"]["name"]] if labels else [record["measure"]["name"], "return"]
    labels = {name: name.replace("_", " ") for name in scores} | labels
    figure = Figure(figsize=(5 * len(labels), 3.8), layout="constrained")
    figure.suptitle(f"{run['agent']} on {run['task']['env']}, seed {run['seed']}", parse_math=False)
    for axes, (name, label) in zip(figure.subplots(1, len(labels), squeeze=False)[0], labels.items(), strict=True):
        if len(curve) > 1:
            axes.plot(curve[effort][:-1], curve[name][:-1], "o-", markersize=3, label="while learning, on validation")
        axes.plot(curve[effort].iloc[-1], curve[name].iloc[-1], "*", color="C3", markersize=11, label="final score")
        if name in record["random_policy"]:
            axes.axhline(record["random_policy"][name], color="0.5", linestyle="--", label="random policy")
        axes.set(xlabel=effort.replace("_", " "), ylabel=label)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")


def _animate(path: Path, task: Task, agent: Any) -> None:
    if "rgb_array" not in task.make().metadata.get("render_modes", ()):
        _log.warning("%s does not render to RGB, so there is no episode.gif.", task.env)
        return
    actions = first_actions(task, agent)
    # The episode is played again now that its length, and so the frames to skip, are known.
    env, shown = task.make(render_mode="rgb_array"), set(np.linspace(1, len(actions), _MOST_FRAMES).round())
    try:
        env.reset(seed=FIRST_SEEDS["test"])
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
