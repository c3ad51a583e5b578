"""The record of one run, as it is stored."""

import json
from pathlib import Path
from typing import Any

from fitgym.common.storage import replacing
from fitgym.experiments.entrants import BUILT_IN

FORMAT_VERSION = 2
Record = dict[str, Any]
_MEASURES_OF_VERSION_1 = ("box_error", "share_of_optimum", "discounted_return", "return")


def write_record(path: Path, record: Record) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(record, indent=2))


def read_record(path: Path) -> Record:
    """A record of any released version, in the present form."""
    try:
        record: Record = json.loads(path.read_bytes())
        if record["format_version"] == 1:
            record = _from_version_1(record)
        is_newer = record["format_version"] > FORMAT_VERSION
        is_whole = is_newer or (
            {"agent", "seed"} <= record["run"].keys() and record["measure"]["name"] in record["result"]
        )
    except ValueError, KeyError, TypeError, AttributeError, StopIteration:
        is_newer = is_whole = False
    if not is_whole:
        raise ValueError(f"{path} is damaged, or is no record of a run; move it away, and that run will be repeated")
    if is_newer:
        raise ValueError(f"{path} has format version {record['format_version']}; upgrade fitgym to open it")
    return record


def _from_version_1(record: Record) -> Record:
    """It had no outside agents, no validation episodes, no cost of pretraining and no scores by episode."""
    name = next(name for name in _MEASURES_OF_VERSION_1 if name in record["result"])
    return record | {
        "run": record["run"] | {"code": "", "split": "test"},
        "measure": {"name": name, "is_error": name == "box_error", "ceiling": None},
        "result": record["result"] | {"pretraining_curves": None, "pretraining_seconds": None},
        "uses_model": BUILT_IN[record["run"]["agent"]].uses_model,
        "tuned": False,
        "by_episode": {},
    }
