"""Runs every built-in agent and control on the suite, and publishes the scores in fitgym/experiments/baselines.csv.

Usage: python benchmarks/baselines.py [FOLDER [AGENT...]] [--publish]

The runs stay in FOLDER, so the command resumes. To repeat an agent's, delete its records there. With no FOLDER,
nothing runs, and the docs' tables are made from the scores that are published already.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from report import DOCS, PUBLISHES, row, table

from fitgym.envs.registration import SUITE
from fitgym.experiments import suite, suite_report
from fitgym.experiments.ceilings import ceiling
from fitgym.experiments.comparison import Contest, run_all
from fitgym.experiments.entrants import BUILT_IN, Entrant
from fitgym.experiments.tasks import Task

# Fewer seeds where a run takes minutes: each step of three-peaks has 512 actions to look ahead with.
FEWER_SEEDS = {("three-peaks", "no-planning"): 2, ("three-peaks", "dqmp"): 0, ("three-peaks", "aqp"): 0}
FITTING_TASKS = [name for name, task in SUITE.items() if task.env.startswith(("KVFD", "CurveFit"))]
FEWER_SEEDS |= {(name, "aqp-learned"): 0 for name in FITTING_TASKS}
DETAILED = {
    "kvfd-fit": "kvfd-fit: box error",
    "kvfd-search": "kvfd-search: box error",
    "cart": "cart: discounted return",
}


def measure(folder: Path, agents: list[str], stack: ExitStack) -> None:
    contests = {}
    for name, entry in SUITE.items():
        contests[name] = Contest(Task(entry.env, entry.settings), suite.PUBLISHED_TERMS, folder / name)
        for agent in agents or BUILT_IN:
            contests[name].enter(Entrant(agent), {}, required=False)
        contests[name].waiting = [
            run for run in contests[name].waiting if run.seed < FEWER_SEEDS.get((name, run.agent.name), run.seed + 1)
        ]
    for contest in contests.values():
        contest.open(stack)
    run_all(list(contests.values()), None, None)

    tables = []
    for name, contest in contests.items():
        best_possible = ceiling(contest.task, suite.EPISODES)
        result = contest.write(best_possible)
        print(f"{result.text}\n")
        tables.append(suite.task_rows(name, result.summary, next(iter(contest.records.values()))["measure"]))
        if best_possible is not None:
            shared = tables[-1].iloc[:1][["task", "measure", "is_error"]]
            tables.append(shared.assign(agent=suite_report.CEILING, value=best_possible))
    if any(contest.failed for contest in contests.values()):
        raise SystemExit("Some runs failed, so nothing is published.")
    pd.concat(tables).to_csv(suite.BASELINES_FILE, index=False, float_format="%.7g")


def show() -> None:
    published = pd.read_csv(suite.BASELINES_FILE)
    scores = suite_report.scaled(published, [])
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in suite_report.table(scores))
    with table("suite", *titles):
        for cells in rows:
            row(*cells)
    values = published.pivot(index="agent", columns="task", values="value")[list(DETAILED)]
    with table("suite-details", "Agent", *DETAILED.values()):
        for agent, own in values.reindex([*BUILT_IN, suite_report.CEILING]).dropna(how="all").iterrows():
            row(agent, *("" if pd.isna(value) else f"{value:.3g}" for value in own))
    if PUBLISHES:
        suite_report.figure(scores).savefig(DOCS / "pictures" / "suite.png", dpi=80)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with ExitStack() as folder_locks:
            measure(Path(sys.argv[1]), sys.argv[2:], folder_locks)
    show()
