"""A comparison as a table, CSV files and plots."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fitgym.common.storage import replacing
from fitgym.envs.measures import Measure
from fitgym.experiments.entrants import BUILT_IN, CONTROLS
from fitgym.experiments.evaluation import measure_named
from fitgym.experiments.intervals import interquartile_mean, interval
from fitgym.experiments.records import FORMAT_VERSION, Record

FILES = ("runs.csv", "summary.csv", "summary.md", "comparison.png")
COSTS = ("env_steps", "simulator_calls", "seconds", "pretraining_curves", "pretraining_seconds")
_SCORES = ("return", "box_error", "share_of_optimum")
_MOST_LISTED = 400  # Characters of an error.


def write(
    folder: Path, records: list[Record], ceiling: float | None, skipped: dict[str, str], failed: dict[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    records = sorted(records, key=lambda record: (agent_order(record["run"]["agent"]), record["run"]["seed"]))
    runs = pd.DataFrame([{key: each["run"][key] for key in ("agent", "seed")} | each["result"] for each in records])
    measure = _shared_measure(records)
    if measure.name == "curve_error" and "box_error" not in runs:
        runs["box_error"] = np.nan  # The function has twins.
    summary = summarise(records)
    run = records[0]["run"]
    title = ", ".join([run["task"]["env"], *(f"{name}={value}" for name, value in run["task"]["settings"].items())])
    lines = [
        f"{title}: the interquartile mean over seeds [95% interval], on {run['episodes']} {run['split']} episodes.",
        "",
        *_table(summary, measure),
        "",
    ]
    if ceiling is not None:
        lines.append(f"- The ceiling is {ceiling:.4g}, for the {measure.ceiling or 'best possible policy'}.")
    lines += [f"- Skipped {agent}: {reason}" for agent, reason in skipped.items()]
    lines += failure_lines(failed)
    text = "\n".join(lines).rstrip()
    write_table(folder / "runs.csv", runs)
    write_table(folder / "summary.csv", summary)
    with replacing(folder / "summary.md") as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
    with replacing(folder / "comparison.png") as scratch:
        _figure(title[:110], records, runs, summary, measure.name, ceiling).savefig(scratch, format="png")
    return runs, summary, text


def agent_order(name: str) -> tuple[int, str]:
    """Outside agents come first."""
    return list(BUILT_IN).index(name) if name in BUILT_IN else -1, name


def failure_lines(failed: dict[str, str]) -> list[str]:
    return [f"- FAILED {run}: {error[:_MOST_LISTED]}" for run, error in sorted(failed.items())]


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        table.assign(format_version=FORMAT_VERSION).to_csv(scratch, index=False)


def markdown(cells: list[list[str]]) -> list[str]:
    """The lines of a table whose first row is its titles."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]


def _shared_measure(records: list[Record]) -> Measure:
    """The task's, unless a record of an earlier release lacks it."""
    oldest = min(records, key=lambda record: record["format_version"])
    return Measure(**oldest["measure"])


def summarise(records: list[Record]) -> pd.DataFrame:
    """One row for each agent, with the measure before the other scores, and then the costs."""
    measure = _shared_measure(records)
    names = [n for n in dict.fromkeys([measure.name, *_SCORES]) if any(n in each["result"] for each in records)]
    rows = []
    for agent in sorted({record["run"]["agent"] for record in records}, key=agent_order):
        own = [record for record in records if record["run"]["agent"] == agent]
        row = {"agent": agent, "uses_model": own[0]["uses_model"], "seeds": len(own)}
        for name in (*names, *COSTS):
            values = np.array([record["result"].get(name) for record in own], np.float64)
            by_episode = None
            if all(name in record["by_episode"] for record in own):
                by_episode = np.array([record["by_episode"][name] for record in own])
            row[name], row[f"{name}_low"], row[f"{name}_high"] = interval(
                values, by_episode, measure_named(name, measure).is_error
            )
        rows.append(row | {"tuned": own[0]["tuned"]})
    return pd.DataFrame(rows)


def _table(summary: pd.DataFrame, measure: Measure) -> list[str]:
    def scored(row: Record, name: str) -> str:
        if np.isnan(row[name]):
            return ""
        style = ".1f" if summary[name].abs().max() >= 10 else ".3f"
        ends = f" [{row[f'{name}_low']:{style}}, {row[f'{name}_high']:{style}}]" if row["seeds"] > 1 else ""
        return f"{row[name]:{style}}{ends}"

    scores = [name for name in dict.fromkeys([measure.name, "return"]) if name in summary]
    is_pretrained = bool((summary["pretraining_curves"] > 0).any())
    titles = ["agent", "uses a model", "seeds", *scores, *COSTS[:3], *["pretraining"] * is_pretrained]
    cells = [[title.replace("_", " ").capitalize() for title in titles]]
    for each in summary.to_dict("records"):
        row = {str(name): value for name, value in each.items()}
        cells.append(
            [
                f"{row['agent']} (tuned)" if row["tuned"] else row["agent"],
                row["uses_model"],
                str(row["seeds"]),
                *(scored(row, name) for name in scores),
                f"{row['env_steps']:,.0f}",
                f"{row['simulator_calls']:,.0f}",
                f"{row['seconds']:.2f}",
                *[_pretraining(row)] * is_pretrained,
            ]
        )
    return markdown(cells)


def _pretraining(row: Record) -> str:
    if not row["pretraining_curves"] > 0:
        return ""
    curves = f"{row['pretraining_curves']:,.0f} curves"
    return curves if np.isnan(row["pretraining_seconds"]) else f"{curves}, {row['pretraining_seconds']:.0f} s"


def _figure(
    title: str, records: list[Record], runs: pd.DataFrame, summary: pd.DataFrame, measure: str, ceiling: float | None
) -> Figure:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    scores, curves, costs = figure.subplots(1, 3)
    for place, row in enumerate(summary.to_dict("records")):
        agent = row["agent"]
        color = f"C{place}"
        own = runs[runs["agent"] == agent]
        scores.hlines(place, row[f"{measure}_low"], row[f"{measure}_high"], color, linewidth=9, alpha=0.35)
        scores.plot(own[measure], [place] * len(own), ".", color=color)
        scores.plot(row[measure], place, "k|", markersize=14)
        points = [pd.DataFrame(record["curve"]) for record in records if record["run"]["agent"] == agent]
        if (length := min(map(len, points))) > 1:
            # The last point is the final score, wherever it falls in each run.
            aligned = np.stack(
                [each.reindex(columns=["env_steps", measure]).iloc[[*range(length - 1), -1]] for each in points],
                axis=-1,
            )
            curves.plot(*interquartile_mean(aligned).T, "o-", markersize=3, color=color, label=agent)
        else:
            curves.axhline(row[measure], color=color, linestyle="--", label=agent)
        if agent not in CONTROLS:
            is_short = row["pretraining_curves"] > 0 and np.isnan(row["pretraining_seconds"])
            seconds = own["seconds"] + own["pretraining_seconds"].astype(float).fillna(0)
            costs.plot(np.maximum(seconds, 1e-3), own[measure], ">" if is_short else "o", color=color)
    if ceiling is not None:
        scores.axvline(ceiling, color="k", linestyle=":", label="ceiling")
    label = measure.replace("_", " ")
    scores.set(xlabel=f"{label}\n(seeds, interquartile mean, 95% interval)", yticks=range(len(summary)))
    scores.set(yticklabels=summary["agent"], ylim=(len(summary) - 0.5, -0.5))
    curves.set(xlabel="env steps\n(dashed agents have no learning curve)", ylabel=label)
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    costs.set(
        xlabel="seconds of learning and pretraining\n(triangles leave out untimed pretraining)",
        ylabel=label,
        xscale="log",
    )
    figure.legend(loc="outside right center", frameon=False)
    return figure
