"""Measures every speed table in the docs, one benchmark after another. Needs the extra `benchmarks`, and Linux.

Usage: python benchmarks/speed.py DATA OLDER_CHECKOUT [--publish]

DATA holds the published files in `pyfmrheo` and `osipi`, and OLDER_CHECKOUT is of version 0.1.0.

With --publish, the tables are written into the docs. Run nothing else meanwhile.
"""

import subprocess
import sys
import time
from pathlib import Path

from report import PUBLISHES


def scripts(data: Path, older: Path) -> list[list[object]]:
    """Each with its arguments."""
    return [
        ["first_fit.py", older],
        ["function_speed.py"],
        ["model_accuracy.py", "diffusion", data / "osipi/generic.json"],
        ["studies.py", "speed", next(data.glob("pyfmrheo/*.jpk-force-map"))],
        ["studies.py", "resume"],
        ["studies.py", "browser"],
        ["imaging.py", "stack"],
        ["env_speed.py"],
        ["adapter_speed.py"],
        ["fit_speed.py"],
        ["agent_speed.py"],
        ["everything.py"],
    ]


if __name__ == "__main__":
    for script in scripts(*(Path(each).resolve() for each in sys.argv[1:])):
        print(f"\n{script[0]}", flush=True)
        start = time.perf_counter()
        command = [sys.executable, *map(str, script), *(["--publish"] if PUBLISHES else [])]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
        print(f"\n{script[0]} took {time.perf_counter() - start:.0f} s.")
