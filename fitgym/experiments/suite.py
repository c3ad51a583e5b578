"""`fitgym compare suite`: agents on every task, beside the published baselines."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fitgym.common.arrays import check_choice
from fitgym.common.storage import PathLike
from fitgym.envs.registration import SUITE
from fitgym.experiments import comparison_report, suite_report
from fitgym.experiments.comparison import Contest, Field, Terms, begin_comparison, run_all
from fitgym.experiments.entrants import AgentSource
from fitgym.experiments.tasks import Task

EPISODES = 100
BASELINES_FILE = Path(__file__).with_name("baselines.csv")
"""One row for each task and agent, and for each ceiling, as benchmarks/baselines.py writes them."""
PUBLISHED_TERMS = Terms(seeds=5, first_seed=0, timesteps=None, episodes=EPISODES, split="test")


@dataclass(frozen=True)
class SuiteResult:
    scores: pd.DataFrame
    """One row for each task and agent, with the measure and its scaled score. The task "mean" is over them all."""
    failed: dict[str, str]
    """The error of each run that failed, or agent that could not be imported."""
    text: str
    """The table, as Markdown."""


def compare_suite(
    out: PathLike,
    *,
    agents: Sequence[AgentSource] | None = None,
    tasks: Sequence[str] | None = None,
    seeds: int = 5,
    first_seed: int = 0,
    agent_settings: dict[str, dict[str, Any]] | None = None,
    timesteps: int | None = None,
    episodes: int = EPISODES,
    split: str = "test",
    workers: int | None = None,
    scheduler: str | None = None,
) -> SuiteResult:
    """Run `agents` on the suite's tasks, and show them beside the published baselines, which are not run again.

    Args:
        out: The folder, with a comparison's folder inside for each task. Finished runs are not run again.
        agents: As in `compare`. One of fitgym's takes the place of its published row, on the tasks that it can play.
        tasks: The names of some tasks; by default all.
        seeds: How many runs each agent gets on each task.
        first_seed: That of the first run.
        agent_settings: Keywords for each agent, by its name.
        timesteps: The env steps for learning; by default each task's budget.
        episodes: How many score each run.
        split: Which episodes those are, as in `compare`.
        workers: Processes to run in; by default one for each core.
        scheduler: The address of a Dask scheduler to run on.
    """
    names = list(dict.fromkeys(tasks or SUITE))
    for name in names:
        check_choice("task", name, SUITE)
    terms = Terms(seeds, first_seed, timesteps, episodes, split)
    chosen = Field.of(agents or [], agent_settings)
    if unused := sorted(chosen.settings.keys() - {*(entrant.name for entrant in chosen.entrants), *chosen.unimported}):
        raise ValueError(f"there are settings for {unused[0]}, which is not among the agents to run")
    folder = Path(out)
    contests = {name: Contest(Task(SUITE[name].env, SUITE[name].settings), terms, folder / name) for name in names}
    for entrant in chosen.entrants:
        for contest in contests.values():
            contest.enter(entrant, chosen.settings.get(entrant.name, {}), required=False)
        if all(entrant.name in contest.skipped for contest in contests.values()):
            raise ValueError(contests[names[0]].skipped[entrant.name])
    if any(folder.glob("runs/*.json")):
        raise ValueError(f"{folder} holds a comparison on one env; choose another --out")
    with ExitStack() as stack:
        output = begin_comparison(stack, folder, suite_report.FILES)
        for contest in contests.values():
            if contest.waiting or contest.records:
                contest.open(stack)
        run_all(list(contests.values()), scheduler, workers)
        result = _scored(contests, terms, chosen.unimported, output.staging)
        output.publish()
    return result


def _scored(contests: dict[str, Contest], terms: Terms, unimported: dict[str, str], folder: Path) -> SuiteResult:
    published = pd.read_csv(BASELINES_FILE)
    published = published[published["task"].isin(list(contests))]
    is_as_published = (terms.timesteps, terms.episodes, terms.split) == (None, EPISODES, "test")
    ceilings = published[published["agent"] == suite_report.CEILING].set_index("task")["value"]
    failed = dict(unimported)
    own = []
    for name, contest in contests.items():
        failed |= {f"{run} on {name}": error for run, error in contest.failed.items()}
        if contest.records:
            summary = contest.write(ceilings.get(name) if is_as_published else None).summary
            own.append(task_rows(name, summary, next(iter(contest.records.values()))["measure"]))
    scores = suite_report.scaled(published, own)
    notes = comparison_report.failure_lines(failed)
    if own and not is_as_published:
        notes.insert(
            0, f"- These runs are not on the published terms: each task's budget, and {EPISODES} test episodes."
        )
    if not own and not failed:
        notes.append("- Nothing was run. To add an agent, give it as module:Class or file.py:Class.")
    return SuiteResult(scores, failed, suite_report.write(folder, scores, notes))


def task_rows(task: str, summary: pd.DataFrame, measure: dict[str, Any]) -> pd.DataFrame:
    """A comparison's summary, in the columns of the published baselines."""
    name = measure["name"]
    rows = summary.rename(columns={name: "value", f"{name}_low": "low", f"{name}_high": "high"})
    rows = rows.assign(task=task, measure=name, is_error=measure["is_error"])
    kept = ["task", "agent", "measure", "is_error", "value", "low", "high", "seeds", "tuned", "uses_model"]
    return rows[[*kept, *comparison_report.COSTS]]
