"""A small simulated study, for trying the tool without any data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.common.output import output_folder
from fitgym.common.storage import PathLike

RADIUS = 5e-6  # Of the bead, in metres.
_CELLS = 8
_CURVES = 3  # For each cell.
_CELL_SPREAD = 0.2  # Of the log of the modulus.
_CURVE_SPREAD = 0.08
_ALPHA_SPREAD = 0.02
_TAU = 1.0  # Seconds.
_DEPTH = 1e-6
_BASELINE = 0.75  # Seconds, as are the next three.
_RAMP = 0.5
_HOLD = 4.0
_INTERVAL = 0.01
_NOISE = 0.005  # Of the peak force.


class _Group(NamedTuple):
    modulus: float
    """E0, in Pa."""
    alpha: float


_GROUPS = {"control": _Group(600.0, 0.25), "treated": _Group(900.0, 0.20)}


def write_example(folder: PathLike, seed: int = 0) -> int:
    """Write the curves as group/cell/curve.csv, and return how many there are."""
    rng = np.random.default_rng(seed)
    with output_folder(folder, "example") as output:
        output.begin([], overwrite=False, continues=lambda _: True)
        for name, group in _GROUPS.items():
            for cell in range(1, _CELLS + 1):
                modulus = group.modulus * np.exp(rng.normal(0, _CELL_SPREAD))
                alpha = rng.normal(group.alpha, _ALPHA_SPREAD)
                for curve in range(1, _CURVES + 1):
                    theta = [modulus * np.exp(rng.normal(0, _CURVE_SPREAD)), alpha, _TAU]
                    _write(output.staging / name / f"cell-{cell}" / f"simulated-{curve}.csv", _curve(rng, theta))
        (output.staging / "SIMULATED.md").write_text(_description(), encoding="utf-8")
        output.publish()
    return len(_GROUPS) * _CELLS * _CURVES


def _curve(rng: np.random.Generator, theta: list[float]) -> Floats:
    """Columns of time, the tip's position and the force. Neither of the last two is zero at contact."""
    time = np.arange(0, _BASELINE + _RAMP + _HOLD, _INTERVAL)
    since_contact = time - _BASELINE * rng.uniform(0.8, 1.2)
    touching = since_contact > 0
    force = np.zeros(len(time))
    force[touching] = kvfd.Relaxation(kvfd.Bead(RADIUS), _DEPTH, _RAMP, since_contact[touching]).response(theta)
    force += force.max() * (rng.normal(0, 0.1) + rng.normal(0, _NOISE, len(time)))
    position = _DEPTH * np.minimum(since_contact / _RAMP, 1)
    return np.column_stack([time, 1e6 * (position - position[0]), 1e9 * force])


def _write(path: Path, columns: Floats) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "# Simulated by fitgym example. This is no measurement.\ntime (s),tip position (um),force (nN)"
    np.savetxt(path, columns, "%.5f", ",", header=header, comments="")


def _description() -> str:
    moduli = {name: float(kvfd.relaxation_modulus([*group, _TAU], 1.0)) for name, group in _GROUPS.items()}
    return (
        "# A simulated study\n\n"
        "These curves were computed by `fitgym example`. None is a measurement.\n\n"
        f"A bead of radius {RADIUS * 1e6:g} um presses {_DEPTH * 1e6:g} um into each cell, and is held there. "
        f"Each group has {_CELLS} cells, which differ by about {_CELL_SPREAD:.0%}, with {_CURVES} curves each.\n\n"
        f"A typical cell's modulus at 1 s is {moduli['control']:,.0f} Pa in control and {moduli['treated']:,.0f} Pa "
        f"in treated, so the true ratio is {moduli['treated'] / moduli['control']:.2f}.\n"
    )
