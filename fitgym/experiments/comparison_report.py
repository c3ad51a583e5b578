"""A comparison as a table, CSV files and plots."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats

from fitgym.common.arrays import Floats
from fitgym.common.storage import replacing
from fitgym.experiments.runs import AGENTS, CONTROLS, FORMAT_VERSION, Record, main_measure

FILES = ("runs.csv", "summary.csv", "summary.md", "comparison.png")
_COSTS = ("env_steps", "simulator_calls", "seconds")
_RESAMPLES = 5000
_KINDS = AGENTS | CONTROLS


def interquartile_mean(values: Floats) -> Floats:
    """Along the last axis: the mean without the lowest and the highest quarter, rounded down."""
    return np.asarray(stats.trim_mean(values, 0.25, axis=-1))


def bootstrap_interval(values: Floats) -> Floats:
    """The 95% percentile interval of the interquartile mean. One value has none."""
    if len(values) < 2:
        return np.full(2, np.nan)
    resampled = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values)))
    return np.quantile(interquartile_mean(resampled), [0.025, 0.975])


def write(
    folder: Path, records: list[Record], skipped: dict[str, str], failed: dict[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    records = sorted(records, key=lambda record: (list(_KINDS).index(record["run"]["agent"]), record["run"]["seed"]))
    runs = pd.DataFrame([{key: each["run"][key] for key in ("agent", "seed")} | each["result"] for each in records])
    measures = list(dict.fromkeys([main_measure(records[0]["result"]), "return"]))
    summary = pd.DataFrame([_summarise(str(agent), own, measures) for agent, own in runs.groupby("agent", sort=False)])
    task, episodes = records[0]["run"]["task"], records[0]["run"]["episodes"]
    title = ", ".join([task["env"], *(f"{name}={value}" for name, value in task["settings"].items())])
    lines = [f"{title}: the interquartile mean over seeds [95% bootstrap interval], on {episodes} episodes.", ""]
    lines += [*_table(summary, measures), ""]
    lines += [f"- Skipped {agent}: {reason}" for agent, reason in skipped.items()]
    lines += [f"- FAILED {run}: {error}" for run, error in failed.items()]
    text = "\n".join(lines).rstrip()
    for name, frame in zip(FILES, (runs, summary), strict=False):
        with replacing(folder / name) as scratch:
            frame.assign(format_version=FORMAT_VERSION).to_csv(scratch, index=False)
    with replacing(folder / FILES[2]) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
    with replacing(folder / FILES[3]) as scratch:
        _figure(title[:110], records, runs, summary, measures[0]).savefig(scratch, format="png")
    return runs, summary, text


def _summarise(agent: str, runs: pd.DataFrame, measures: list[str]) -> Record:
    row: Record = {"agent": agent, "uses_model": _KINDS[agent][1], "seeds": len(runs)}
    for name in (*measures, *_COSTS):
        values = runs[name].to_numpy(np.float64)
        row[name] = float(interquartile_mean(values))
        row[f"{name}_low"], row[f"{name}_high"] = bootstrap_interval(values)
    return row


def _table(summary: pd.DataFrame, measures: list[str]) -> list[str]:
    def interval(row: Record, name: str) -> str:
        style = ".1f" if summary[name].abs().max() >= 10 else ".3f"
        ends = f" [{row[f'{name}_low']:{style}}, {row[f'{name}_high']:{style}}]" if row["seeds"] > 1 else ""
        return f"{row[name]:{style}}{ends}"

    titles = [name.replace("_", " ").capitalize() for name in ("agent", "uses_a_model", "seeds", *measures, *_COSTS)]
    cells = [titles]
    for each in summary.to_dict("records"):
        row = {str(name): value for name, value in each.items()}
        costs = [f"{row['env_steps']:,.0f}", f"{row['simulator_calls']:,.0f}", f"{row['seconds']:.2f}"]
        cells.append(
            [row["agent"], row["uses_model"], str(row["seeds"]), *(interval(row, m) for m in measures), *costs]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]


def _figure(title: str, records: list[Record], runs: pd.DataFrame, summary: pd.DataFrame, measure: str) -> Figure:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    scores, curves, costs = figure.subplots(1, 3)
    for place, row in enumerate(summary.to_dict("records")):
        agent, color = row["agent"], f"C{list(_KINDS).index(row['agent'])}"
        own = runs[runs["agent"] == agent]
        scores.plot([row[f"{measure}_low"], row[f"{measure}_high"]], [place] * 2, color=color, linewidth=9, alpha=0.35)
        scores.plot(own[measure], [place] * len(own), ".", color=color)
        scores.plot(row[measure], place, "k|", markersize=14)
        points = [pd.DataFrame(record["curve"]) for record in records if record["run"]["agent"] == agent]
        if (length := min(map(len, points))) > 1:
            # The last point is the final score, wherever it falls in each run.
            aligned = np.stack(
                [each[["env_steps", measure]].iloc[[*range(length - 1), -1]] for each in points], axis=-1
            )
            curves.plot(*interquartile_mean(aligned).T, "o-", markersize=3, color=color, label=agent)
        else:
            curves.axhline(row[measure], color=color, linestyle="--", label=agent)
        if agent in AGENTS:
            costs.plot(np.maximum(own["seconds"], 1e-3), own[measure], "o", color=color)
    label = measure.replace("_", " ")
    scores.set(xlabel=f"{label}: seeds, interquartile mean, 95% interval", yticks=range(len(summary)))
    scores.set(yticklabels=summary["agent"], ylim=(len(summary) - 0.5, -0.5))
    curves.set(xlabel="env steps (dashed agents take none)", ylabel=label)
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    costs.set(xlabel="seconds of learning", ylabel=label, xscale="log")
    figure.legend(loc="outside right center", frameon=False)
    return figure
