"""Every feature through each interface: cold and warm, on small, usual and ten times the usual input.

python benchmarks/everything.py [start] [python] [commands] [targets]   (by default all; on Linux)

"Cold" is with no compiled kernels. "targets" runs the benchmarks that hold each speed target beside its peer.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from features import FEATURES
from report import header, row

from fitgym import kvfd

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))
from raw_curves import simulate, write_jpk  # noqa: E402

SCRATCH = tempfile.TemporaryDirectory()
FITGYM = [str(Path(sys.executable).with_name("fitgym"))]
SPHERE = ["--probe", "sphere", "--radius", "5um"]
# A child's peak memory counts its parent's too, so a small process stands between.
LAUNCHER = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))"""
RNG = np.random.default_rng(80_105)


def run(command: list, cold: bool = False) -> tuple[float, float, float, str]:
    """The seconds to the first output and to the end, the largest process's peak MB, and the output."""
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-Sc", LAUNCHER, *map(str, command)],
            cwd=empty,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            output = os.read(process.stdout.fileno(), 1)
            first = time.perf_counter() - began
            output += process.stdout.read()
        if process.returncode:
            raise RuntimeError(f"{command} failed: {output.decode()}")
        return first, time.perf_counter() - began, float(output.split()[-1]) / 1e3, output.decode()


def jpk_file(count: int) -> list:
    curves = [simulate(RNG, "load-unload", baseline=1.5)[0] for _ in range(min(count, 20))]
    path = Path(SCRATCH.name, f"{count}.jpk-force" + "-map" * (count > 1))
    write_jpk(path, {n: curves[n % 20] for n in range(count)}, grid=(count // 20, 20) if count > 1 else None)
    return [*FITGYM, "fit", path, *SPHERE]


def table(rows: int) -> list:
    time_ = np.linspace(0, 12, rows)
    depth, coarse = np.clip(time_ - 1.0, -1, 1) * 1e-6, np.linspace(0, 11, 2201)
    force = np.interp(time_ - 1, coarse, kvfd.Relaxation(kvfd.Sphere(5e-6), 1e-6, 1, coarse).response([800, 0.3, 3]))
    path, columns = Path(SCRATCH.name, f"{rows}.csv"), [time_, depth * 1e6, force * 1e9 + RNG.normal(0, 0.02, rows)]
    np.savetxt(path, np.transpose(columns), "%.8g", ",", header="time (s),depth (um),force (nN)", comments="")
    return [*FITGYM, "fit", path, *SPHERE]


def stack(pixels: int) -> list:
    side, path = round(pixels**0.5), Path(SCRATCH.name, f"{pixels}.npy")
    curve = kvfd.paper_test("plate-creep").response([9e3, 0.35, 3]).astype(np.float32)
    np.save(path, curve + 5e-4 * RNG.standard_normal((side, side, 250), np.float32))
    test = ["--test", "creep", "--load", "833Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
    return [*FITGYM, "fit", path, "--probe", "plate", *test]


def script(name: str, *arguments: str):
    return lambda _: [sys.executable, HERE.parent / "scripts" / name, *arguments]


COMMANDS = {
    "fit on JPK, curves": (jpk_file, (1, 400, 4000)),
    "fit on a CSV, rows": (table, (500, 50_000, 500_000)),
    "fit on a stack, pixels": (stack, (256, 40_000, 400_000)),
    "demo, episodes": (lambda n: [*FITGYM, "demo", "--episodes", n], (2, 100, 1000)),
    "train, steps": (
        lambda n: [*FITGYM, "train", "GridWorld-v0", "--agent", "q-learning", "--timesteps", n],
        (1000, 1_000_000, 10_000_000),
    ),
    "compare, runs": (
        lambda n: [*FITGYM, "compare", "GridWorld-v0", "--agents", "aqp,q-learning", "--seeds", n // 4],
        (4, 20, 200),
    ),
    "train_kvfd.py": (script("train_kvfd.py"), (1,)),
    "train_gridworld.py": (script("train_gridworld.py"), (1,)),
    "train_cartpole.py": (script("train_cartpole.py"), (1,)),
    "compare_sb3.py": (script("compare_sb3.py", "--seeds", "1", "--timesteps", "5000"), (1,)),
}


def start() -> None:
    python, fit = [sys.executable, "-c"], [*jpk_file(1), "--out", "out"]
    jobs = {
        "`import gymnasium`": [*python, "import gymnasium"],
        "`import fitgym`": [*python, "import fitgym"],
        "`fitgym --help`": [*FITGYM, "--help"],
        "`import torch`": [*python, "import torch"],
        "`fitgym fit` on one JPK curve": fit,
        "The same with `--method dqmp`": [*fit, "--method", "dqmp"],
    }
    header("Best of 5, warm", "Seconds")
    for name, command in jobs.items():
        row(name, f"{min(run(command)[1] for _ in range(5)):.2f}")


def python() -> None:
    header("Job", "Usual size", "Cold, warm start (s)", "Small, usual, 10x (s)", "Usual, 10x (MB)", "Peer, usual (s)")
    for name, (_, usual, peer) in FEATURES.items():
        results = []
        for size, cold in (
            (usual // 100, False),
            (usual // 100, True),
            (usual, False),
            (10 * usual, False),
            (usual // 100, False),
        ):
            began = time.time()
            output = run([sys.executable, HERE / "features.py", name, max(size, 1)], cold)[3]
            results.append(json.loads(output.splitlines()[-2]) | {"began": began})
        _, cold, normal, large, small = results
        starts = ", ".join(f"{each['finished'] - each['began']:.1f}" for each in (cold, small))
        times = ", ".join(f"{each['again']:.2g}" for each in (small, normal, large))
        memory = f"{normal['memory']:.0f}, {large['memory']:.0f}"
        row(name, f"{usual:,}", starts, times, memory, f"{peer}, {normal['peer']:.2g}" if peer else "")


def commands() -> None:
    header("Command", "Sizes", "Cold: first output, end (s)", "Warm (s)", "Peak (MB)")
    for name, (make, sizes) in COMMANDS.items():
        lines = [[*make(size), "--out", "out"] for size in sizes]
        first, cold, _, _ = run(lines[0], cold=True)
        run(lines[0])
        warm = [run(line) for line in lines]
        times, memory = ("; ".join(format(each[i], style) for each in warm) for i, style in ((1, ".1f"), (2, ".0f")))
        row(
            name, "; ".join(f"{size:,}" for size in sizes) * (len(sizes) > 1), f"{first:.1f}, {cold:.0f}", times, memory
        )


def targets() -> None:
    lines = ["kvfd_speed.py", "env_speed.py", "control_speed.py", "adapter_speed.py", "imaging.py speed"]
    lines += ["curve_fit.py global 30", "raw_fits.py scaling"]
    for found in HERE.parents[1].glob("shared/data/pyfmrheo/*.jpk-force-map"):
        lines.append(f"raw_fits.py peer {found}")
    for line in lines:
        print(f"\n{line}", flush=True)
        subprocess.run([sys.executable, *line.split(maxsplit=2)], cwd=HERE, check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, python, commands, targets)}
    with SCRATCH:
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
