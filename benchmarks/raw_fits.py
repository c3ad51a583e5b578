"""Raw curves: speed beside PyFMRheo's Ting fit, and on large maps.

python benchmarks/raw_fits.py scaling | peer PYFMRHEO_MAP
"""

import sys
import tempfile
import time
import tracemalloc
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
from report import header, row, seconds

import fitgym
from fitgym.estimation.raw.rows import CurveOptions, fit_curve
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.raw.files import FileSettings
from fitgym.lab.raw.spreading import fit_curves

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from raw_curves import PROBE, simulate, write_jpk

SEED = 270_104
SETTINGS = FileSettings(ProbeChoice("sphere", 5e-6))


def scaling() -> None:
    rng = np.random.default_rng(SEED)
    curves = [simulate(rng, "load-unload", baseline=1.5)[0] for _ in range(20)]
    header("Curves in a JPK map", "Reading, ms a curve", "Reading and fitting", "MB held while reading")
    with tempfile.TemporaryDirectory() as folder:
        for count in (400, 4000):
            path = Path(folder, f"{count}.jpk-force-map")
            write_jpk(path, {number: curves[number % 20] for number in range(count)}, grid=(count // 20, 20))
            next(fit_curves([path], SETTINGS))
            reading = seconds(lambda path=path: sum(1 for _ in fitgym.read(path)), 1)
            whole = seconds(lambda path=path: sum(1 for _ in fit_curves([path], SETTINGS, 1)), 1)
            tracemalloc.start()
            fitgym.read(path)[count - 1]
            row(
                count,
                f"{1e3 * reading / count:.2f}",
                f"{1e3 * whole / count:.2f}",
                tracemalloc.get_traced_memory()[1] // 10**6,
            )
            tracemalloc.stop()


def peer(path: str) -> None:
    from pyfmreader import loadfile
    from pyfmrheo.routines.TingFit import doTingFit

    np.trapz = np.trapezoid  # noqa: NPY201 - PyFMRheo still uses the old name.
    theirs, ours = loadfile(path), fitgym.read(path)
    meta = theirs.filemetadata
    options = {"contact_model": "paraboloid", "tip_param": 5e-6, "k": meta["spring_const_Nbym"], "curve_seg": "extend"}
    options |= {"offset_type": "percentage", "min_offset": 0, "max_offset": 0.3, "correct_tilt": False}
    options |= {"poc_method": "RoV", "poc_win": 350e-9, "fit_range_type": "full", "fit_line": False, "slope": 0}
    options |= {"downsample_flag": True, "pts_downsample": 300, "auto_init_E0": True, "auto_init_betaE": True}
    options |= {"d0": 0, "E0": 1000, "f0": 0, "t0": 1, "vdrag": 0, "vdragcorr": False, "compute_v_flag": False}
    options |= {"contact_offset": 1e-6, "smoothing_win": 5, "poisson": 0.5}
    loaded = [theirs.getcurve(index) for index in range(len(ours))]
    for curve in loaded:
        curve.preprocess_force_curve(meta["defl_sens_nmbyV"] / 1e9, meta["height_channel_key"])
        curve.shift_height()
    header("Fit", "Median ms a curve", "Mean")
    for model in ("numerical", "analytical"):
        times, fits = [], []
        for curve in map(deepcopy, loaded):
            began = time.perf_counter()
            try:
                fits.append(doTingFit(curve, options | {"model_type": model})[0].betaE)
            except (ValueError, IndexError):
                continue
            times.append(time.perf_counter() - began)
        row(f"PyFMRheo, {model} ({len(fits)} curves fitted)", *milliseconds(times))
    curves = list(ours)
    for model in ("kvfd", "power-law"):
        times = [seconds(lambda c=curve, m=model: fit_curve(c, PROBE, CurveOptions(m))) for curve in curves]
        row(f"fitgym, {model}", *milliseconds(times))
    row("fitgym, reading", *milliseconds([seconds(lambda index=index: ours[index]) for index in range(len(ours))]))


def milliseconds(times: list[float]) -> list[str]:
    return [f"{1e3 * average(times):.1f}" for average in (np.median, np.mean)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"scaling": scaling, "peer": peer}[sys.argv[1]](*sys.argv[2:])
