"""Each feature, from Python and as a command: cold and warm, small and at ten times the size.

Usage: python benchmarks/everything.py [start] [python] [commands] [--publish]   (on Linux)

"Cold" is with no compiled code, as after installing.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from features import FEATURES
from report import row, table

HERE = Path(__file__).resolve().parent
FITGYM = [sys.executable, "-m", "fitgym"]
# A child's peak memory counts its parent's too, so a small process stands between.
LAUNCHER = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))"""
# Each command ends with the option that takes its size.
COMMANDS = {
    "`demo`, episodes": (["demo", "--episodes"], (3, 30)),
    "`train` Q-learning on a grid, steps": (
        ["train", "GridWorld-v0", "--agent", "q-learning", "--timesteps"],
        (100_000, 1_000_000),
    ),
    "`compare` AQP and four controls on a grid, seeds": (
        ["compare", "GridWorld-v0", "--agents", "aqp", "--seeds"],
        (1, 10),
    ),
}


class Finished(NamedTuple):
    began: float
    """As `time.time()`."""
    seconds: float
    megabytes: float
    """The peak memory of its largest process."""
    lines: list[str]


def run(command: list, cold: bool = False) -> Finished:
    """Run a command in an empty folder."""
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        began = time.time()
        launched = [sys.executable, "-Sc", LAUNCHER, *map(str, command)]
        process = subprocess.run(launched, cwd=empty, env=variables, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"{command} failed: {process.stdout}{process.stderr}")
        *lines, kilobytes = process.stdout.splitlines()
        return Finished(began, time.time() - began, float(kilobytes) / 1e3, lines)


def start() -> None:
    jobs = {
        "`import gymnasium`": [sys.executable, "-c", "import gymnasium"],
        "`import fitgym`": [sys.executable, "-c", "import fitgym"],
        "`fitgym --help`": [*FITGYM, "--help"],
        "`import torch`, which networks need": [sys.executable, "-c", "import torch"],
    }
    with table("start-up", "Best of 3", "Seconds"):
        for name, command in jobs.items():
            row(name, f"{min(run(command).seconds for _ in range(3)):.2f}")


def python() -> None:
    titles = ["Job", "Usual size", "First result, cold (s)", "Warm (s)", "A tenth; usual; ten times (s)", "Peak (MB)"]
    with table("features", *titles):
        for name, feature in FEATURES.items():
            command = [sys.executable, HERE / "features.py", name]
            cold = run([*command, "first"], cold=True)
            warm = run(command)
            waits = [json.loads(each.lines[-1])["first_result"] - each.began for each in (cold, warm)]
            times = "; ".join(f"{each:.2g}" for each in json.loads(warm.lines[-1])["seconds"])
            row(name, f"{feature.usual_size:,}", *(f"{wait:.1f}" for wait in waits), times, f"{warm.megabytes:.0f}")


def commands() -> None:
    with table("commands", "Command", "Sizes", "The smaller, cold (s)", "Warm (s)", "Peak (MB)"):
        for name, (arguments, sizes) in COMMANDS.items():
            lines = [[*FITGYM, *arguments, size, "--out", "out"] for size in sizes]
            cold = run(lines[0], cold=True)
            warm = [run(line) for line in lines]
            times = "; ".join(f"{each.seconds:.1f}" for each in warm)
            row(
                name,
                "; ".join(f"{size:,}" for size in sizes),
                f"{cold.seconds:.1f}",
                times,
                f"{warm[-1].megabytes:.0f}",
            )
        suite = run([*FITGYM, "compare", "suite", "--agents", f"{HERE / 'policies.py'}:FirstAction", "--out", "out"])
        row(
            "`compare suite` with an agent that learns nothing, runs",
            60,
            "",
            f"{suite.seconds:.1f}",
            f"{suite.megabytes:.0f}",
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["start", "python", "commands"]:
        globals()[part]()
