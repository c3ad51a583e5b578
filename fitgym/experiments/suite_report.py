"""The suite's scores on one scale, as a table and a picture."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fitgym.common.storage import replacing
from fitgym.envs.registration import SUITE
from fitgym.experiments.comparison_report import agent_order, markdown, write_table

FILES = ("summary.csv", "summary.md", "suite.png")
CEILING = "ceiling"  # In place of an agent, in the published baselines.
MEAN = "mean"
_SHOWN = (-0.25, 1.15)  # The picture's range of scores, which it widens for an agent above it.
_PANELS_ACROSS = 7


def scaled(published: pd.DataFrame, own: list[pd.DataFrame]) -> pd.DataFrame:
    """Both sets of rows with a `score`, which is 0 for random and 1 for the ceiling or the best published agent."""
    rows = pd.concat([*(each.assign(published=False) for each in own), published.assign(published=True)])
    rows = rows[rows["agent"] != CEILING].drop_duplicates(["task", "agent"]).reset_index(drop=True)
    rows[["score", "score_low", "score_high"]] = np.nan
    for task, known in published.groupby("task"):
        values = known.set_index("agent")["value"]
        best_known = values.min() if known["is_error"].iloc[0] else values.max()
        top = values.get(CEILING, best_known)
        chosen = rows["task"] == task
        shares = (rows.loc[chosen, ["value", "low", "high"]].to_numpy() - values["random"]) / (top - values["random"])
        rows.loc[chosen, ["score", "score_low", "score_high"]] = np.column_stack([shares[:, 0], np.sort(shares[:, 1:])])
        rows.loc[chosen, "score_of_1"] = CEILING if CEILING in values else "best known"
    tasks = [task for task in SUITE if task in set(published["task"])]
    means = [_mean(str(agent), each) for agent, each in rows.groupby("agent") if len(each) == len(tasks)]
    rows = pd.concat([rows, pd.DataFrame(means)])
    order = [
        ([*tasks, MEAN].index(task), agent_order(agent))
        for task, agent in zip(rows["task"], rows["agent"], strict=True)
    ]
    return rows.iloc[sorted(range(len(rows)), key=order.__getitem__)].reset_index(drop=True)


def _mean(agent: str, rows: pd.DataFrame) -> dict[str, object]:
    """Over tasks, whose errors are independent."""
    score = rows["score"].mean()
    margins = (rows["score_high"] - rows["score_low"]).to_numpy() / 2
    margin = np.linalg.norm(margins) / len(rows)
    return {
        "task": MEAN,
        "agent": agent,
        "score": score,
        "score_low": score - margin,
        "score_high": score + margin,
        "published": rows["published"].all(),
        "tuned": rows["tuned"].any(),
    }


def write(folder: Path, scores: pd.DataFrame, notes: list[str]) -> str:
    """Returns the text of summary.md."""
    lines = [
        "Scores on the suite: 0 is a random policy's, and 1 the task's ceiling or, with *, the best published score.",
        "Each is the interquartile mean over seeds, ± half its 95% interval. A blank was not run.",
        "",
        *table(scores),
        "",
        *notes,
    ]
    text = "\n".join(lines).rstrip()
    write_table(folder / "summary.csv", scores)
    with replacing(folder / "summary.md") as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
    with replacing(folder / "suite.png") as scratch:
        figure(scores).savefig(scratch, format="png")
    return text


def _labels(scores: pd.DataFrame) -> dict[str, str]:
    """For each agent, in order."""
    labels = {}
    for agent in sorted(set(scores["agent"]), key=agent_order):
        own = scores[scores["agent"] == agent]
        marks = []
        if own["tuned"].any():
            marks.append("tuned")
        if not own["published"].all():
            marks.append("run here")
        labels[agent] = f"{agent} ({', '.join(marks)})" if marks else agent
    return labels


def _titles(scores: pd.DataFrame) -> dict[str, str]:
    """For each task, in order."""
    tops = scores.groupby("task", sort=False)["score_of_1"].first()
    return {str(task): f"{task}*" if top == "best known" else str(task) for task, top in tops.items()}


def table(scores: pd.DataFrame) -> list[str]:
    labels = _labels(scores)
    del labels["random"]  # It is 0 throughout.
    cells = {}
    for row in scores.to_dict("records"):
        margin = (row["score_high"] - row["score_low"]) / 2
        cells[row["task"], row["agent"]] = f"{row['score']:z.2f}" + ("" if np.isnan(margin) else f" ±{margin:.2f}")
    rows = [[title, *(cells.get((task, agent), "") for agent in labels)] for task, title in _titles(scores).items()]
    return markdown([["Task", *labels.values()], *rows])


def figure(scores: pd.DataFrame) -> Figure:
    labels = _labels(scores)
    titles = _titles(scores)
    across = min(len(titles), _PANELS_ACROSS)
    down = -(-len(titles) // across)
    picture = Figure(figsize=(2.4 + 1.7 * across, 0.6 + down * (0.6 + 0.24 * len(labels))), layout="constrained")
    panels = picture.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (task, title) in zip(panels, titles.items(), strict=False):
        for row in scores[scores["task"] == task].to_dict("records"):
            place = list(labels).index(row["agent"])
            axes.barh(place, row["score"], color="0.7" if row["published"] else "C3")
            axes.plot([row["score_low"], row["score_high"]], [place] * 2, color="k", linewidth=1)
        axes.axvline(0, color="k", linewidth=0.6)
        axes.axvline(1, color="k", linewidth=0.6, linestyle=":")
        axes.set_title(title, fontweight="bold" if task == MEAN else "normal", fontsize=11)
        axes.tick_params(labelbottom=True)
    for axes in panels[len(titles) :]:
        axes.set_axis_off()
    panels[0].set(yticks=range(len(labels)), yticklabels=list(labels.values()), ylim=(len(labels) - 0.5, -0.5))
    panels[0].set(xlim=(_SHOWN[0], max(_SHOWN[1], scores["score"].max() + 0.05)), xticks=[0, 0.5, 1])
    picture.supxlabel(
        "0 is random, and 1 the ceiling or (*) the best published score. Lines are 95% intervals.", size=10
    )
    return picture
