"""`fitgym compare`: every agent that applies, over several seeds, on the same episodes."""

import json
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fitgym.common.arrays import check_choice, check_count
from fitgym.common.executors import executor_for
from fitgym.common.progress import progress_bar
from fitgym.common.storage import PathLike, prepare_folder, replacing
from fitgym.experiments import comparison_report as report
from fitgym.experiments.runs import AGENTS, CONTROLS, FORMAT_VERSION, Record, Run, execute
from fitgym.experiments.tasks import Task, as_json

_CURVE_POINTS = 6


@dataclass(frozen=True)
class Comparison:
    runs: pd.DataFrame
    """One row for each run that finished."""
    summary: pd.DataFrame
    """One row for each agent."""
    skipped: dict[str, str]
    """Why each agent that does not apply was left out."""
    failed: dict[str, str]
    """The error of each run that failed. Calling `compare` again retries them."""
    text: str
    """All of the above, as Markdown."""


def compare(
    env: str,
    out: PathLike,
    *,
    agents: Sequence[str] | None = None,
    seeds: int = 5,
    first_seed: int = 0,
    env_settings: dict[str, Any] | None = None,
    agent_settings: dict[str, dict[str, Any]] | None = None,
    timesteps: int | None = None,
    episodes: int = 100,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Compare `agents`, by default all that apply, with the random and no-planning controls.

    Each finished run is kept in `out`, and is not run again. The report covers every run there.
    Runs go to `workers` new processes, so a script must call this under `if __name__ == "__main__":`.
    """
    check_count("seeds", seeds, 1, 10_000)
    if workers is not None:
        check_count("workers", workers)
    task, settings = Task.checked(env, env_settings), as_json(agent_settings or {})
    for name in [*(agents or ()), *settings]:
        check_choice("agent", name, AGENTS | CONTROLS)
    runs, skipped = [], {}
    for name in dict.fromkeys([*(agents or AGENTS), *CONTROLS]):
        own = settings.get(name, {})
        planned = [Run(task, name, own, first_seed + number, timesteps, episodes) for number in range(seeds)]
        try:
            planned[0].build()
        except ValueError as error:
            if own or name in (agents or ()):
                raise
            skipped[name] = str(error)
        else:
            runs += planned

    folder = Path(out)
    records = _earlier_records(folder, runs)
    prepare_folder(folder, report.FILES, overwrite=(folder / "runs").is_dir())
    (folder / "runs").mkdir(exist_ok=True)
    failed = _execute([run for run in runs if _name(run) not in records], folder, records, scheduler, workers)
    if not records:
        raise ValueError(f"every run failed; the first said: {next(iter(failed.values()))}")
    table, summary, text = report.write(folder, list(records.values()), skipped, failed)
    return Comparison(table, summary, skipped, failed, text)


def _name(run: Run) -> str:
    return f"{run.agent}-{run.seed}"


def _earlier_records(folder: Path, runs: list[Run]) -> dict[str, Record]:
    """The runs that `folder` holds already. They must belong to the same comparison."""
    wanted, records = {run.agent: run.describe() for run in runs}, {}
    for path in sorted(folder.glob("runs/*.json")):
        try:
            record = json.loads(path.read_bytes())
            earlier, version = record["run"], record["format_version"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is damaged; delete it, and that run will be repeated") from None
        if version > FORMAT_VERSION:
            raise ValueError(f"{path} has format version {version}; upgrade fitgym to open it")
        now = wanted.get(earlier["agent"], wanted["random"] | {"settings": earlier["settings"]})
        for key in ("task", "settings", "timesteps", "episodes"):
            if earlier[key] != now[key]:
                raise ValueError(f"{path} was run with {key} {earlier[key]}, not {now[key]}; choose another --out")
        records[path.stem] = record
    return records


def _record_of(run: Run) -> Record:
    return execute(run, _CURVE_POINTS)[1]


def _execute(
    runs: list[Run], folder: Path, records: dict[str, Record], scheduler: str | None, workers: int | None
) -> dict[str, str]:
    """Add each run's record to `folder` and `records` as it finishes, and return the errors of the others."""
    failed = {}
    with executor_for(scheduler, workers) as executor, progress_bar(f"Running {len(runs)} runs", len(runs)) as advance:
        futures = {executor.submit(_record_of, run): _name(run) for run in runs}
        for future in as_completed(futures):
            name = futures[future]
            try:
                records[name] = future.result()
            except Exception as error:  # Whatever went wrong in one run, the others count.
                failed[name] = f"{type(error).__name__}: {error}"
            else:
                with replacing(folder / "runs" / f"{name}.json") as scratch:
                    scratch.write_text(json.dumps(records[name], indent=2))
            advance(1)
    return failed
