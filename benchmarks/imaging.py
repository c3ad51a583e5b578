"""Fitting at scale: speed beside SciPy and lmfit, pooling, and a large stack on disk. Needs the extra `benchmarks`.

Usage: python benchmarks/imaging.py [speed | pooling | stack]...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import PRIOR, scipy_loop
from report import figures, header, row, seconds

import fitgym
from fitgym import kvfd
from fitgym.estimation.engines import engine_for
from fitgym.experiments.dqmp_paper.measurements import PHANTOM, PHANTOM_NOISE, REGIONS, theta_of

CURVES, PEER_CURVES = 20_000, 400
rng = np.random.default_rng(2027)


def lmfit_loop(test: kvfd.Test, curves: np.ndarray) -> None:
    import lmfit

    bounds = zip(PRIOR.names, PRIOR.low, PRIOR.high, strict=True)
    start = lmfit.create_params(
        **{name: {"value": (low + high) / 2, "min": low, "max": high} for name, low, high in bounds}
    )
    for curve in curves:
        lmfit.minimize(
            lambda p, curve=curve: (test.solver(np.array([list(p.valuesdict().values())]))[0] - curve) / 1e-7, start
        )


def from_cold(test: kvfd.Test, curves: np.ndarray, method: str) -> None:
    """With the test's tables built anew. Only imports and compiled code are warm."""
    engine_for.cache_clear()
    fitgym.fit(kvfd.protocols.from_spec(test.spec()), curves, method, prior=PRIOR)


def speed() -> None:
    header(
        "20,000 curves",
        "SciPy (s)",
        "lmfit (s)",
        "Least squares (s)",
        "Over SciPy",
        "Bayes (s)",
        "Over SciPy",
        "One curve, Bayes and SciPy (ms)",
    )
    for name in kvfd.PAPER_TESTS:
        test = kvfd.paper_test(name)
        curves = test.response(PRIOR.sample(CURVES, rng)) + 1e-7 * rng.standard_normal((CURVES, 250))
        # A loop's time is linear, so the peers are timed on part of the curves.
        scipy, lmfit = (
            CURVES / PEER_CURVES * seconds(lambda f=f, t=test, c=curves: f(t, c[:PEER_CURVES]), 1)
            for f in (scipy_loop, lmfit_loop)
        )
        squares, bayes = (seconds(lambda m=m, t=test, c=curves: from_cold(t, c, m)) for m in ("least-squares", "bayes"))
        one = seconds(lambda t=test, c=curves: [fitgym.fit(t, curve, prior=PRIOR) for curve in c[:100]]) * 10
        ours = f"{squares:.3f}", f"{scipy / squares:,.0f}", f"{bayes:.2f}", f"{scipy / bayes:,.0f}"
        row(name, f"{scipy:.0f}", f"{lmfit:.0f}", *ours, f"{one:.1f}, {1000 * scipy / CURVES:.1f}")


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


def pooling() -> None:
    curved, inclusion = curved_phantom()
    header("Pooled error over unpooled", "E_ref", "alpha", "E0", "tau", "Box error", "Box error, true regions")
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


def stack() -> None:
    test = kvfd.paper_test("plate-creep")
    options = ["--probe", "plate", "--test", "creep", "--load", "833.3Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
    header("`fitgym fit` on a float32 stack", "Seconds", "Peak memory (GB)")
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


for section in sys.argv[1:] or ("stack", "speed", "pooling"):
    {"speed": speed, "pooling": pooling, "stack": stack}[section]()
