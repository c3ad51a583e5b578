"""`fitgym compare`: every agent that applies, over several seeds, on the same episodes."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from fitgym.common.arrays import check_count
from fitgym.common.executors import executor_for
from fitgym.common.output import OutputFolder, output_folder
from fitgym.common.progress import progress_bar
from fitgym.common.storage import PathLike
from fitgym.envs.models import model_of
from fitgym.experiments import comparison_report as report
from fitgym.experiments.ceilings import ceiling
from fitgym.experiments.entrants import AGENTS, CONTROLS, AgentSource, Entrant, ImportFailure, entrant_for, name_of
from fitgym.experiments.records import Record, read_record, write_record
from fitgym.experiments.runs import Run, record_of, settings_of
from fitgym.experiments.tasks import Task, as_json

_FOR_ONE_KIND_OF_ENV = ("levenberg-marquardt", "walking-distance", "straight-line")
_RECORD_NAME = re.compile(r".+-\d+\.json")


@dataclass(frozen=True)
class Comparison:
    runs: pd.DataFrame
    """One row for each run that finished."""
    summary: pd.DataFrame
    """One row for each agent."""
    skipped: dict[str, str]
    """Why each agent that does not apply was left out."""
    failed: dict[str, str]
    """The error of each run that failed, or agent that could not be imported. Calling `compare` again retries them."""
    text: str
    """All of the above, as Markdown."""


@dataclass(frozen=True)
class Field:
    """The agents of a comparison, with their settings by name."""

    entrants: list[Entrant]
    settings: dict[str, dict[str, Any]]
    unimported: dict[str, str]

    @classmethod
    def of(cls, agents: Sequence[AgentSource] | AgentSource, settings: Mapping[str, dict[str, Any]] | None) -> Field:
        entrants: dict[str, Entrant] = {}
        unimported = {}
        for source in [agents] if isinstance(agents, str | type) else dict.fromkeys(agents):
            try:
                entrant = entrant_for(source)
            except ImportFailure as error:
                unimported[name_of(source)] = str(error)
                continue
            if entrants.setdefault(entrant.name, entrant) != entrant:
                raise ValueError(f"two agents are called {entrant.name}; give one class another name")
        names = [*entrants, *unimported, *AGENTS, *CONTROLS]
        by_name = {}
        for given, own in as_json(dict(settings or {})).items():
            matches = [name for name in names if name == given] or [n for n in names if n.lower() == given.lower()]
            if not matches:
                raise ValueError(f"there are settings for the unknown agent {given!r}; choose from {', '.join(names)}")
            by_name[matches[0]] = own
        return cls(list(entrants.values()), by_name, unimported)


@dataclass(frozen=True)
class Terms:
    """What every run of a comparison gets."""

    seeds: int
    first_seed: int
    timesteps: int | None
    episodes: int
    split: str

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds, 1, 10_000)

    def runs(self, task: Task, entrant: Entrant, settings: dict[str, Any]) -> list[Run]:
        seeds = range(self.first_seed, self.first_seed + self.seeds)
        return [Run(task, entrant, settings, seed, self.timesteps, self.episodes, self.split) for seed in seeds]


@dataclass
class Contest:
    """The runs on one task, and the folder that keeps them."""

    task: Task
    terms: Terms
    folder: Path
    records: dict[str, Record] = field(default_factory=dict)
    waiting: list[Run] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Take up the runs that the folder holds already. They must belong to the same comparison."""
        wanted = self.terms.runs(self.task, Entrant("random"), {})[0].describe()
        self._paths = {}
        for path in sorted(path for path in self.folder.glob("runs/*") if _RECORD_NAME.fullmatch(path.name)):
            record = read_record(path)
            name = f"{record['run']['agent']}-{record['run']['seed']}"
            self.records[name] = record
            self._paths[name] = path
            self._check_same(name, wanted, ("task", "timesteps", "episodes", "split"))

    def _check_same(self, name: str, wanted: Record, keys: Sequence[str]) -> None:
        earlier = self.records[name]["run"]
        for key in keys:
            if earlier[key] != wanted[key]:
                change = "other code" if key == "code" else f"{key} {earlier[key]}, not {wanted[key]}"
                raise ValueError(
                    f"{self._paths[name]} was run with {change}; choose another --out, or delete such runs"
                )

    def enter(self, entrant: Entrant, settings: dict[str, Any], required: bool) -> None:
        """Plan the agent's runs. One of fitgym's that does not apply is skipped, unless it is `required`."""
        runs = self.terms.runs(self.task, entrant, settings)
        earlier = [name for name, record in self.records.items() if record["run"]["agent"] == entrant.name]
        for name in earlier:
            self._check_same(name, runs[0].describe(), ("settings", "code"))
        missing = [run for run in runs if _name(run) not in self.records]
        if missing and entrant.is_built_in:
            try:
                built = missing[0].build()
                if entrant.name == "aqp" and not required:
                    model_of(built.env)  # Without one it would be aqp-learned again.
            except ValueError as error:
                if required:
                    raise
                if entrant.name not in _FOR_ONE_KIND_OF_ENV:
                    self.skipped[entrant.name] = str(error)
                return
            for name in earlier:
                if self.records[name]["agent_settings"] != settings_of(built):
                    raise ValueError(
                        f"{self._paths[name]} was run with another release's defaults; choose another --out"
                    )
        self.waiting += missing

    def open(self, stack: ExitStack) -> None:
        """Lock the folder until the `stack` closes."""
        self._output = begin_comparison(stack, self.folder, report.FILES)
        (self.folder / "runs").mkdir(exist_ok=True)

    def keep(self, run: Run, record: Record) -> None:
        self.records[_name(run)] = record
        # The prefix keeps PPO and ppo apart where file names ignore case.
        prefix = "" if run.agent.is_built_in else "outside-"
        write_record(self.folder / "runs" / f"{prefix}{_name(run)}.json", record)

    def write(self, best_possible: float | None) -> Comparison:
        runs, summary, text = report.write(
            self._output.staging, list(self.records.values()), best_possible, self.skipped, self.failed
        )
        self._output.publish()
        return Comparison(runs, summary, self.skipped, self.failed, text)


def compare(
    env: str,
    out: PathLike,
    *,
    agents: Sequence[AgentSource] | None = None,
    seeds: int = 5,
    first_seed: int = 0,
    env_settings: dict[str, Any] | None = None,
    agent_settings: dict[str, dict[str, Any]] | None = None,
    timesteps: int | None = None,
    episodes: int = 100,
    split: str = "test",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Compare agents with each other and with the controls, on one env.

    Runs go to new processes, so a script must call this under `if __name__ == "__main__":`.

    Args:
        env: A Gymnasium id with discrete actions.
        out: The folder. Each finished run is kept there, and is not run again. The report covers them all.
        agents: Names of fitgym's agents, "module:Class", "file.py:Class" or classes. By default all of fitgym's that
            apply.
        seeds: How many runs each agent gets.
        first_seed: That of the first run.
        env_settings: Keywords for the env.
        agent_settings: Keywords for each agent, by its name.
        timesteps: Env steps for each learner; by default the task's budget.
        episodes: How many each run is scored on.
        split: Which episodes: "validation" for tuning, or "test" for reporting.
        workers: Local processes; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
    """
    terms = Terms(seeds, first_seed, timesteps, episodes, split)
    task = Task.checked(env, env_settings)
    chosen = Field.of(agents or [], agent_settings)
    contest = Contest(task, terms, Path(out), failed=dict(chosen.unimported))
    entrants = chosen.entrants if agents else list(map(Entrant, AGENTS))
    for entrant in dict.fromkeys([*entrants, *map(Entrant, CONTROLS)]):
        own = chosen.settings.get(entrant.name, {})
        contest.enter(entrant, own, required=bool(own) or entrant in chosen.entrants)
    with ExitStack() as stack:
        contest.open(stack)
        run_all([contest], scheduler, workers)
        if not contest.records:
            raise ValueError(f"every run failed; the first said: {next(iter(contest.failed.values()))}")
        return contest.write(ceiling(task, episodes, split))


def begin_comparison(stack: ExitStack, path: Path, names: Sequence[str]) -> OutputFolder:
    """Its tables are made from the records of all its runs, so replacing them loses nothing."""
    folder = stack.enter_context(output_folder(path, "compare"))
    folder.begin(names, overwrite=False, continues=lambda _: True)
    return folder


def _name(run: Run) -> str:
    return f"{run.agent.name}-{run.seed}"


def run_all(contests: list[Contest], scheduler: str | None, workers: int | None) -> None:
    """Keep each waiting run's record as it finishes, or note its error."""
    if workers is not None:
        check_count("workers", workers)
    waiting = [(contest, run) for contest in contests for run in contest.waiting]
    if not waiting:
        return
    title = f"Running {len(waiting)} runs"
    with executor_for(scheduler, workers) as executor, progress_bar(title, len(waiting)) as advance:
        futures = {executor.submit(record_of, run): (contest, run) for contest, run in waiting}
        for future in as_completed(futures):
            contest, run = futures[future]
            try:
                record = future.result()
            except Exception as error:  # Whatever went wrong in one run, the others count.
                contest.failed[_name(run)] = f"{type(error).__name__}: {error}"
            else:
                contest.keep(run, record)
            advance(1)
