"""The first `fitgym fit` of one curve after installing, beside an older checkout's.

Usage: python benchmarks/first_fit.py OLDER_CHECKOUT
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from raw_curves import simulate, write_jpk
from report import row, table

HERE = Path(__file__).resolve().parents[1]


def seconds(checkout: Path, folder: str, file: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": empty}
        command = [sys.executable, "-m", "fitgym", "fit", file, "--probe", "sphere", "--radius", "5um"]
        began = time.perf_counter()
        subprocess.run([*command, "--out", f"{empty}/out"], cwd=folder, env=variables, check=True, capture_output=True)
        return time.perf_counter() - began


def main(older: str) -> None:
    titles = ("One curve", "Cold, 0.1.0 (s)", "Cold, now (s)", "Share")
    with tempfile.TemporaryDirectory() as folder, table("first-fit", *titles):
        for kind in ("relaxation", "load-unload"):
            write_jpk(Path(folder, "a.jpk-force"), {0: simulate(np.random.default_rng(7), kind)[0]})
            times = [[seconds(tree, folder, "a.jpk-force") for tree in (Path(older).resolve(), HERE)] for _ in range(2)]
            before, now = np.min(times, axis=0)
            row(kind, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
