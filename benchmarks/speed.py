"""Measures every speed table in the docs, one benchmark after another. Needs the extra `benchmarks`, and Linux.

Usage: python benchmarks/speed.py [--publish]

With --publish, the tables are written into the docs. Run nothing else meanwhile.
"""

import subprocess
import sys
import time
from pathlib import Path

from report import PUBLISHES

SCRIPTS = ["env_speed.py", "adapter_speed.py", "fit_speed.py", "agent_speed.py", "everything.py"]
"""Each with its arguments, if it takes any."""

if __name__ == "__main__":
    for script in SCRIPTS:
        print(f"\n{script}", flush=True)
        start = time.perf_counter()
        command = [sys.executable, *script.split(), *(["--publish"] if PUBLISHES else [])]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
        print(f"\n{script} took {time.perf_counter() - start:.0f} s.")
