"""Images: pooling, and a large stack on disk.

Usage: python benchmarks/imaging.py [pooling | stack]...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from report import figures, row, table

import fitgym
from fitgym import kvfd
from fitgym.experiments.dqmp_paper.measurements import PHANTOM, PHANTOM_NOISE, REGIONS, theta_of

PRIOR = kvfd.PAPER_PRIOR
rng = np.random.default_rng(2027)


def curved_phantom() -> tuple[np.ndarray, np.ndarray]:
    """Three materials with curved borders, and a disc of 13 pixels of the fourth."""
    y, x = np.mgrid[:48, :48]
    inclusion = (y - 12) ** 2 + (x - 34) ** 2 <= 4
    labels = np.where(y > 28 + 6 * np.sin(x / 5), 0, 3)
    labels[((y - 14) / 9) ** 2 + ((x - 14) / 11) ** 2 < 1] = 1
    labels[inclusion] = 2
    return REGIONS.reshape(4, 3)[labels], inclusion


def errors(test: kvfd.Test, curves: np.ndarray, truth: np.ndarray, where: np.ndarray, radius: int) -> np.ndarray:
    """The RMS errors of E_ref and alpha, the median errors of E0 and tau, all relative, and the box error."""
    result = fitgym.fit(test, curves, prior=PRIOR, pool=radius)
    theta, true = theta_of(result)[:, where], truth[where]
    modulus = result["E_ref"].to_numpy()[:, where] / kvfd.relaxation_modulus(true, test.time_scale) - 1
    e0, alpha, tau = np.moveaxis(np.abs(theta / true - 1), -1, 0)
    return np.array(
        [
            *np.sqrt([np.mean(modulus**2), np.mean(alpha**2)]),
            np.median(e0),
            np.median(tau),
            PRIOR.box_error(theta, true),
        ]
    )


@table("pooling", "Pooled error over unpooled", "E_ref", "alpha", "E0", "tau", "Box error", "Box error, true regions")
def pooling() -> None:
    curved, inclusion = curved_phantom()
    for name in kvfd.PAPER_TESTS:
        test, level = kvfd.paper_test(name), PHANTOM_NOISE if name == "relaxation" else 1e-7
        for label, truth, part in [
            ("four regions", PHANTOM, True),
            ("curved", curved, True),
            ("inclusion", curved, inclusion),
        ]:
            curves = test.response(truth) + level * rng.standard_normal((20, *truth.shape[:2], 250))
            ideal, where = curves.copy(), np.broadcast_to(part, truth.shape[:2])
            for material in REGIONS.reshape(4, 3):  # The limit of any pooling: the mean over each true region.
                region = (truth == material).all(axis=2)
                ideal[:, region] = curves[:, region].mean(axis=1, keepdims=True)
            plain, pooled, best = (
                errors(test, c, truth, where, radius) for c, radius in [(curves, 0), (curves, 4), (ideal, 0)]
            )
            figures(f"{name}, {label}", [*(pooled / plain), best[-1] / plain[-1]], ".2f")


@table("stack-speed", "`fitgym fit` on a float32 stack", "Seconds", "Peak memory (GB)")
def stack() -> None:
    test = kvfd.paper_test("plate-creep")
    options = ["--probe", "plate", "--test", "creep", "--load", "833.3Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
    for side in (256, 512, 1024):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "stack.npy"
            with path.open("wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f4", "fortran_order": False, "shape": (side, side, 250)}
                )
                for _ in range(side):
                    curves = test.response(PRIOR.sample(side, rng))
                    (curves + 0.01 * curves[:, -1:] * rng.standard_normal(curves.shape)).astype("<f4").tofile(file)
            start, command = (
                time.perf_counter(),
                [sys.executable, "-m", "fitgym", "fit", path, *options, "--out", folder],
            )
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                raise SystemExit("the fit failed")
            row(f"{side} x {side} x 250", f"{time.perf_counter() - start:.1f}", f"{usage.ru_maxrss / 1e6:.2f}")


for section in sys.argv[1:] or ("stack", "pooling"):
    {"pooling": pooling, "stack": stack}[section]()
