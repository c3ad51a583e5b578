"""Whether rows can be trusted, on raw curves from an independent simulator.

A row is usable if its status is ok or tau-unidentified. It is misleading if it is usable and the interval of E_ref or
of alpha misses the truth, so exact 95% intervals would give 5 to 10%.

Usage: python benchmarks/measurements.py [CURVES [SEED [PART OF A NAME]]]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from instrument import CONE_ANGLE, Conditions, Simulated, simulate
from report import row, table

import fitgym
from fitgym import kvfd

TESTS = ("relaxation", "creep", "load-unload")
CELLS = {
    "Plain": Conditions(),
    "Force noise 0.1%, height noise 0": Conditions(force_noise=0.001, height_noise=0),
    "Force noise 1%": Conditions(force_noise=0.01),
    "Force noise 5%": Conditions(force_noise=0.05),
    "Height noise 0.3%": Conditions(force_noise=0.002, height_noise=0.003),
    "Height noise 1%": Conditions(height_noise=0.01),
    "Deflection 1 to 3 depths": Conditions(deflection=(1, 3)),
    "Deflection 7 depths, noise 0.2%": Conditions(deflection=7, force_noise=0.002, height_noise=0.0002),
    "Deflection 7 depths, noise 1%": Conditions(deflection=7, force_noise=0.01, height_noise=0.0002),
    "Drift 10%, tilt and drag 2%": Conditions(drift=0.1),
    "The same, no retract": Conditions(drift=0.1, retract=False),
    "Baseline 0.3 to 0.5 depths": Conditions(baseline=(0.3, 0.5), drift=0.02),
    "Cone": Conditions(cone=True),
    "Pull 1 to 15%": Conditions(pull=(0.01, 0.15)),
    "Layer, contact 0.1 to 0.3 thicknesses": Conditions(layer=(0.1, 0.3)),
    "Layer, contact 0.3 to 1 thickness": Conditions(layer=(0.3, 1.0)),
    "Layer under a cone": Conditions(layer=(0.1, 0.3), cone=True),
    "Bead 0.3 to 1 radius deep": Conditions(depth=(0.3, 1.0), sneddon=True),
    "Drift, a short baseline, a pull and a deep bead": Conditions(
        baseline=(0.3, 0.6), drift=0.05, pull=(0.03, 0.15), depth=(0.3, 0.8), sneddon=True
    ),
    "A layer, deflection 1 to 3 depths, drift": Conditions(layer=(0.3, 0.8), deflection=(1, 3), drift=0.05),
    "Layer, contact under 0.1 thicknesses": Conditions(layer=(0, 0.1)),
    "A pull, deflection 1 to 7 depths": Conditions(pull=(0.01, 0.15), deflection=(1, 7)),
    "Everything at once": Conditions(
        deflection=(0.05, 3),
        force_noise=(0.001, 0.02),
        height_noise=(0, 0.005),
        baseline=(0.3, 3),
        drift=0.05,
        pull=(0, 0.1),
        layer=(0, 0.6),
        depth=(0.05, 0.6),
        sneddon=True,
    ),
}


def fitted(curve: Simulated, cone: bool, **options: object) -> dict[str, object]:
    probe = kvfd.Cone(CONE_ANGLE) if cone else kvfd.Sphere(curve.radius)
    raw = fitgym.Curve(curve.time, curve.height, curve.force, "height", curve.spring_constant)
    result = fitgym.fit_recording([raw], probe, reference_time=curve.t_ref, **options)
    return {name: values.item() for name, values in result.items()}


def scores(conditions: Conditions, count: int, seed: list[int]) -> list[float]:
    """The shares that are usable, misleading and covered, and the medians of E_ref's error and interval."""
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        curve = simulate(rng, conditions)
        found = fitted(curve, conditions.cone)
        usable = found["status"] in ("ok", "tau-unidentified")
        covers = [
            found[f"{name}_low"] <= curve.truth[name] <= found[f"{name}_high"]
            for name in ("E_ref", "alpha", "alpha_ref")
        ]
        error = abs(found["E_ref"] / curve.truth["E_ref"] - 1)
        width = found["E_ref_high"] / found["E_ref_low"]
        rows.append([usable, usable and not all(covers[:2]), *covers[1:], error, width])
    found = np.array(rows, dtype=float)
    kept = found[found[:, 0] == 1]
    return [*found[:, :2].mean(axis=0), *kept[:, 2:4].mean(axis=0), *np.median(kept[:, 4:], axis=0)]


def main(count: str = "200", seed: str = "20270107", only: str = "") -> None:
    titles = ("Usable", "Misleading", "alpha covered", "`alpha_ref` covered", "Median error of `E_ref`")
    with ProcessPoolExecutor() as pool, table("raw-curves", "Conditions", *titles, "Its interval, high over low"):
        futures = {
            name: [
                pool.submit(scores, replace(conditions, test=test), int(count), [int(seed), number, TESTS.index(test)])
                for test in TESTS
                if conditions.retract or test != "load-unload"
            ]
            for number, (name, conditions) in enumerate(CELLS.items())
            if only in name
        }
        for name, by_test in futures.items():
            usable, misleading, alpha, slope, error, width = np.array([future.result() for future in by_test]).T
            covered = f"{alpha.min():.1%} to {alpha.max():.1%}", f"{slope.min():.1%}"
            row(
                name,
                f"{usable.min():.1%}",
                f"{misleading.max():.1%}",
                *covered,
                f"{error.max():.1%}",
                f"{width.max():.2f}",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
