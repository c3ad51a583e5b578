"""The speed of `fitgym.curve_fit` from a close start, beside SciPy's and optimistix's.

python benchmarks/function_speed.py [CURVES]   [--publish]

No constant in fitgym was chosen on these four functions.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from curve_fit import Counted
from report import row, seconds, table
from scipy import optimize

import fitgym

SEED = 40_961
NOISE = 0.03
LOOPED = 1000  # Curves for the fitters that take one at a time.
JAX_CURVES = 10_000
JAX_CHUNKS = (100, 1000, 10_000)  # Each chunk waits for its slowest curve, so the best size is looked for.
JAX_TOLERANCES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-8)  # The loosest that reaches SciPy's misfit is taken.
SAME_MISFIT = 1e-6


def cases(xp) -> dict:
    """In NumPy or in JAX. Each function has its x, and the middle of its true parameters."""

    def dose_response(dose, bottom, top, midpoint, slope):
        return bottom + (top - bottom) / (1 + (midpoint / dose) ** slope)

    def ringing(t, amplitude, lifetime, frequency, phase):
        return amplitude * xp.exp(-t / lifetime) * xp.cos(2 * np.pi * frequency * t + phase)

    def spot(pixels, height, row, column, width, background):
        return height * xp.exp(-((pixels[0] - row) ** 2 + (pixels[1] - column) ** 2) / (2 * width**2)) + background

    def stretched_decay(t, amplitude, lifetime, stretch):
        return amplitude * xp.exp(-((t / lifetime) ** stretch))

    return {
        "Dose response (4)": Case(dose_response, np.geomspace(0.01, 100, 24), [0.2, 1.5, 1.0, 1.2]),
        "Ringing (4)": Case(ringing, np.linspace(0, 3, 25), [1.0, 2.0, 0.6, 0.5]),
        "Spot on 5 by 5 pixels (5)": Case(spot, np.indices((5, 5), float).reshape(2, -1), [1.5, 2.0, 2.0, 1.0, 0.3]),
        "Stretched decay (3)": Case(stretched_decay, np.linspace(0.05, 5, 25), [1.5, 1.2, 0.7]),
    }


class Case(NamedTuple):
    function: object
    x: np.ndarray
    typical: list[float]

    def simulated(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Noisy curves whose parameters vary by 20%, and starts that are up to 10% off."""
        rng = np.random.default_rng(SEED)
        truths = self.typical * rng.uniform(0.8, 1.2, (count, len(self.typical)))
        clean = self.function(self.x, *truths.T[:, :, None])
        return clean + rng.normal(0, NOISE, clean.shape), truths * rng.uniform(0.9, 1.1, truths.shape)

    def misfits(self, curves: np.ndarray, params) -> np.ndarray:
        return ((self.function(self.x, *np.transpose(params[:LOOPED])[:, :, None]) - curves[:LOOPED]) ** 2).sum(axis=1)

    def share_reached(self, curves: np.ndarray, by_scipy: list, found: np.ndarray) -> float:
        return float(np.mean(self.misfits(curves, found) <= self.misfits(curves, by_scipy) * (1 + SAME_MISFIT)))


def looped(fitter, function, x: np.ndarray, curves: np.ndarray, starts: np.ndarray) -> tuple[float, list]:
    """The seconds for each curve, and the parameters."""

    def fit() -> list:
        return [fitter(function, x, curve, start)[0] for curve, start in zip(curves[:LOOPED], starts, strict=False)]

    return seconds(fit, 5) / LOOPED, fit()


def with_optimistix(name: str, curves: np.ndarray, starts: np.ndarray, share_reached) -> tuple[float, float]:
    """The seconds for each curve, with covariances and without compiling, and the share that reach SciPy's misfit."""
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    function, x, _ = cases(jax.numpy)[name]

    def residuals(params, curve):
        return function(x, *params) - curve

    def fit(curve, start, tolerance):
        solver = optimistix.LevenbergMarquardt(rtol=tolerance, atol=tolerance)
        found = optimistix.least_squares(residuals, solver, start, curve, throw=False).value
        jacobian = jax.jacfwd(residuals)(found, curve)
        variance = (residuals(found, curve) ** 2).sum() / (len(curve) - len(found))
        return found, jax.numpy.linalg.inv(jacobian.T @ jacobian) * variance

    fit_many = jax.jit(jax.vmap(fit, (0, 0, None)))

    def in_chunks(size: int, count: int, tolerance: float) -> np.ndarray:
        chunks = (slice(first, first + size) for first in range(0, count, size))
        parts = [fit_many(curves[chunk], starts[chunk], tolerance) for chunk in chunks]
        return np.concatenate([found for found, _ in jax.block_until_ready(parts)])

    for tolerance in JAX_TOLERANCES:
        if (reached := share_reached(in_chunks(LOOPED, LOOPED, tolerance))) >= 0.99:
            break
    count = min(JAX_CURVES, len(curves))
    return min(seconds(partial(in_chunks, size, count, tolerance), 3) for size in JAX_CHUNKS) / count, reached


def batches(count: int) -> None:
    titles = (
        "Function (parameters)",
        "fitgym, µs a curve",
        "SciPy's loop",
        "Times as fast",
        "optimistix",
        "Times as fast",
    )
    with table("functions-batch", *titles, "Reach SciPy's misfit: fitgym, optimistix", "MB beyond the data"):
        for name, case in cases(np).items():
            curves, starts = case.simulated(count)
            arguments = (case.function, case.x, curves, starts)
            tracemalloc.start()
            found, _ = fitgym.curve_fit(*arguments)
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            fitgym.curve_fit(*arguments)
            megabytes = (tracemalloc.get_traced_memory()[1] - before) / 1e6
            tracemalloc.stop()
            ours = seconds(partial(fitgym.curve_fit, *arguments), 5) / count
            scipys, by_scipy = looped(optimize.curve_fit, *arguments)
            share_reached = partial(case.share_reached, curves, by_scipy)
            jaxs, jax_reached = with_optimistix(name, curves, starts, share_reached)
            reached = f"{share_reached(found):.1%}, {jax_reached:.1%}"
            peers = (text for peer in (scipys, jaxs) for text in (f"{1e6 * peer:.0f}", f"{peer / ours:.0f}"))
            row(name, f"{1e6 * ours:.2f}", *peers, reached, f"{megabytes:.0f}")


def single_curves() -> None:
    titles = ("Function (parameters)", "fitgym, µs", "SciPy", "If it cannot be compiled: fitgym", "SciPy")
    with table("functions-single", *titles, "Calls: fitgym", "SciPy"):
        for name, case in cases(np).items():
            data = (case.x, *case.simulated(LOOPED))
            fitters = (fitgym.curve_fit, optimize.curve_fit)
            opaque = [Counted(case.function) for _ in fitters]
            times = [looped(*pair, *data)[0] for pair in zip(2 * fitters, [case.function] * 2 + opaque, strict=True)]
            calls = (f"{function.calls / (6 * LOOPED):.0f}" for function in opaque)
            row(name, *(f"{1e6 * each:.0f}" for each in times), *calls)


def first_calls() -> None:
    """Prints the seconds of the first fit of two functions in this process."""
    fit = fitgym.curve_fit
    for case in list(cases(np).values())[:2]:
        curves, starts = case.simulated(10)
        began = time.perf_counter()
        fit(case.function, case.x, curves, starts)
        print(time.perf_counter() - began)


def compiling() -> None:
    with (
        tempfile.TemporaryDirectory() as cache,
        table("functions-compiling", "The first batch of 10 curves", "Seconds"),
    ):
        command = [sys.executable, "-c", "import function_speed; function_speed.first_calls()"]
        options = {"cwd": Path(__file__).parent, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
        cold, warm = (subprocess.run(command, check=True, **options).stdout.split() for _ in range(2))
        row("After installing, when the solver is compiled", f"{float(cold[0]):.1f}")
        row("In each later process, which loads it", f"{float(warm[0]):.2f}")
        row("For each further function", f"{float(warm[1]):.3f}")


if __name__ == "__main__":
    batches(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
    single_curves()
    compiling()
