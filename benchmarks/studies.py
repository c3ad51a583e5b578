"""Studies: from files to the report beside PyFMRheo, resuming, honest p values, and thin samples.

python benchmarks/studies.py speed PYFMRHEO_MAP | resume | browser | calibration | thickness
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from raw_curves import PROBE, simulate, write_jpk
from report import row, table
from thin_maps import RADIUS, thin_map

import fitgym
from fitgym import kvfd
from fitgym.common.threads import usable_cores

SEED = 270_106
FIT = [sys.executable, "-m", "fitgym", "fit", "study", "--probe", "sphere", "--radius", "5um", "--out", "out"]
CURVES_A_CELL = 25


def write_study(folder: Path, curves: list[fitgym.Curve], count: int) -> None:
    """`count` JPK files in two groups, which repeat the `curves`."""
    shutil.rmtree(folder / "study", ignore_errors=True)
    shutil.rmtree(folder / "out", ignore_errors=True)
    for number, curve in enumerate(curves):
        write_jpk(folder / f"{number}.jpk-force", {0: curve})
    for number in range(count):
        cell = number // CURVES_A_CELL
        path = folder / "study" / f"group-{cell % 2}" / f"cell-{cell}" / f"{number}.jpk-force"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(folder / f"{number % len(curves)}.jpk-force")


def run(folder: Path, *options: str) -> tuple[float, float]:
    """The seconds of the whole command, and the MB of its largest process."""
    began = time.perf_counter()
    process = subprocess.Popen([*FIT, *options], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        time.sleep(0.05)
        peak = max(peak, *map(peak_kilobytes, family(process.pid)))
    assert process.returncode in (0, 1)
    return time.perf_counter() - began, peak / 1000


def family(pid: int) -> list[int]:
    try:
        return [
            pid,
            *(
                int(child)
                for task in Path(f"/proc/{pid}/task").glob("*/children")
                for child in task.read_text().split()
            ),
        ]
    except OSError:
        return [pid]


def peak_kilobytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    except OSError, IndexError:
        return 0


def peer_seconds(path: str, model: str, index: int) -> float:
    """One curve by PyFMRheo's Ting fit, with the settings of its own interface. Reading is not counted."""
    warnings.simplefilter("ignore")
    from pyfmreader import loadfile
    from pyfmrheo.routines.TingFit import doTingFit

    np.trapz = np.trapezoid  # noqa: NPY201 - PyFMRheo still uses the old name.
    file = loadfile(path)
    meta = file.filemetadata
    options = {"contact_model": "paraboloid", "tip_param": 5e-6, "k": meta["spring_const_Nbym"], "curve_seg": "extend"}
    options |= {"offset_type": "percentage", "min_offset": 0, "max_offset": 0.3, "correct_tilt": False}
    options |= {"poc_method": "RoV", "poc_win": 350e-9, "fit_range_type": "full", "fit_line": False, "slope": 0}
    options |= {"downsample_flag": True, "pts_downsample": 300, "auto_init_E0": True, "auto_init_betaE": True}
    options |= {"d0": 0, "E0": 1000, "f0": 0, "t0": 1, "vdrag": 0, "vdragcorr": False, "compute_v_flag": False}
    options |= {"contact_offset": 1e-6, "smoothing_win": 5, "poisson": 0.5, "model_type": model}
    curve = file.getcurve(index)
    curve.preprocess_force_curve(meta["defl_sens_nmbyV"] / 1e9, meta["height_channel_key"])
    curve.shift_height()
    began = time.perf_counter()
    doTingFit(deepcopy(curve), options)
    return time.perf_counter() - began


def speed(path: str, *sizes: str) -> None:
    curves = list(fitgym.read(path))
    cores = usable_cores()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the peer's workers, which share the cores.
    with ProcessPoolExecutor(cores) as pool:
        peers = [
            list(pool.map(partial(peer_seconds, path, model), range(len(curves))))
            for model in ("numerical", "analytical")
        ]
    del os.environ["OPENBLAS_NUM_THREADS"]
    mean = min(map(np.mean, peers)) / cores
    median = min(map(np.median, peers)) / cores
    titles = ("Curves", "Seconds", "MB", "PyFMRheo's seconds", "Times as fast", "If all took PyFMRheo's median time")
    with tempfile.TemporaryDirectory() as scratch, table("study-speed", *titles):
        write_study(Path(scratch), curves, 16)
        run(Path(scratch))
        for count in map(int, sizes or (100, 1000, 10_000, 100_000)):
            write_study(Path(scratch), curves, count)
            seconds, megabytes = run(Path(scratch))
            ratios = (f"{peer * count / seconds:.1f}" for peer in (mean, median))
            row(f"{count:,}", f"{seconds:.1f}", f"{megabytes:.0f}", f"{mean * count:,.0f}", *ratios)


def simulated_curves() -> list[fitgym.Curve]:
    rng = np.random.default_rng(SEED)
    return [simulate(rng, "load-unload", baseline=1.5)[0] for _ in range(20)]


def resume(count: int = 4000) -> None:
    with tempfile.TemporaryDirectory() as scratch, table("study-resume", f"{count:,} curves", "Seconds"):
        folder = Path(scratch)
        write_study(folder, simulated_curves(), count)
        whole = run(folder)[0]
        rows = (folder / "out/fits.csv").read_bytes()
        nothing_left = run(folder)[0]
        shutil.rmtree(folder / "out")
        unfinished = folder / "out/unfinished-fits.csv"
        with subprocess.Popen(FIT, cwd=folder, stderr=subprocess.DEVNULL) as process:
            while not unfinished.exists() or unfinished.read_bytes().count(b"\n") < 0.6 * count:
                time.sleep(0.1)
            process.kill()
        resumed = run(folder)[0]
        assert (folder / "out/fits.csv").read_bytes() == rows
        row("An unbroken run", f"{whole:.1f}")
        row("After a kill at 60%, to the same rows", f"{resumed:.1f}")
        row("With every curve fitted already: start-up, pictures and the report", f"{nothing_left:.1f}")


def browser(count: int = 10_000) -> None:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-background-networking", *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    titles = ("Curves", "MB", "Seconds to open", "To sort")
    with tempfile.TemporaryDirectory() as scratch, table("study-report", *titles):
        write_study(Path(scratch), simulated_curves(), count)
        run(Path(scratch))
        page = Path(scratch, "out/report.html")
        with webdriver.Chrome(options, service) as driver:
            began = time.perf_counter()
            driver.get(page.as_uri())
            assert driver.find_element("id", "place").text == f"1 to 50 of {count}"
            opened = time.perf_counter()
            driver.find_element("xpath", "//button[text()='File']").click()
            done = time.perf_counter()
        row(f"{count:,}", f"{page.stat().st_size / 1e6:.1f}", f"{opened - began:.2f}", f"{done - opened:.2f}")


def one_study(ratio: float, seed: int) -> tuple[float, bool, float]:
    """The p value, whether the interval covers, and the p value if each curve were taken as a replicate."""
    rng = np.random.default_rng([SEED, seed, int(10 * ratio)])
    labels = []
    curves = []
    for group, cells, scale in (("control", 5, 1.0), ("treated", 6, ratio)):
        for cell in range(cells):
            modulus = 1000 * scale * np.exp(rng.normal(0, 0.3))
            alpha = rng.normal(0.25, 0.03)
            for _ in range(rng.integers(2, 5)):
                theta = [modulus * np.exp(rng.normal(0, 0.1)), alpha, 1.0]
                curves.append(simulate(rng, "load-unload", baseline=1.0, theta=theta)[0])
                labels.append((group, cell))
    fits = fitgym.fit_recording(curves, PROBE, reference_time=0.2).to_dataframe().reset_index(drop=True)
    fits[["group", "replicate"]] = labels
    contrast = fitgym.compare_groups(fits).contrasts.iloc[0]
    by_curve = fitgym.compare_groups(fits.assign(replicate=fits.index)).contrasts.iloc[0]
    return contrast.E_ref_p, contrast.E_ref_ratio_low < ratio < contrast.E_ref_ratio_high, by_curve.E_ref_p


def calibration(studies: int = 200) -> None:
    titles = ("True ratio", "p < 0.05", "The interval covers", "p < 0.05 if curves were the unit")
    with ProcessPoolExecutor(usable_cores()) as pool, table("study-calibration", *titles):
        for ratio in (1.0, 1.5):
            p_values, covers, by_curve = np.array(list(pool.map(partial(one_study, ratio), range(studies)))).T
            row(
                ratio,
                *(f"{share:.1%}" for share in (np.mean(p_values < 0.05), covers.mean(), np.mean(by_curve < 0.05))),
            )


def thickness(maps: int = 12) -> None:
    rng = np.random.default_rng(SEED)
    found: dict[str, list[pd.DataFrame]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "m.jpk-force-map")
        for _ in range(maps):
            cell = thin_map(rng, 7, noise=rng.uniform(0.002, 0.01))
            soft = {number: curve for number, curve in cell.curves.items() if cell.thickness[number] > 0}
            cases = {
                "`--thickness auto`": (cell.curves, "auto"),
                "No thickness, with substrate in the map": (cell.curves, None),
            }
            for label, (pixels, given) in (cases | {"No thickness, and no substrate": (soft, None)}).items():
                write_jpk(path, pixels, grid=(7, 7))
                result = fitgym.fit_recording(
                    fitgym.read(path), kvfd.Sphere(RADIUS), reference_time=0.2, thickness=given
                )
                fits = result.to_dataframe().assign(truth=cell.modulus)
                found.setdefault(label, []).append(fits[[number in soft for number in pixels]])
    with table("study-thickness", "", "Usable rows", "Median error of `E_ref`", "Usable, with an interval that misses"):
        for label, parts in found.items():
            fits = pd.concat(parts)
            usable = fits.status.isin(["ok", "tau-unidentified"])
            misses = usable & ~((fits.E_ref_low < fits.truth) & (fits.truth < fits.E_ref_high))
            error = (fits.E_ref / fits.truth - 1).abs().median()
            row(label, f"{usable.mean():.1%}", f"{error:.1%}", f"{misses.mean():.1%}")


if __name__ == "__main__":
    parts = {"speed": speed, "resume": resume, "browser": browser, "calibration": calibration, "thickness": thickness}
    parts[sys.argv[1]](*sys.argv[2:])
