"""`fitgym.fit`."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

import fitgym
from fitgym import kvfd
from fitgym.agents import DQMP
from fitgym.common.arrays import Floats, check_between, check_choice
from fitgym.envs.fitting.curves import checked_shape, faults
from fitgym.envs.fitting.search import Problem, Steps
from fitgym.lab.diagnosis import diagnose
from fitgym.networks.store import NetworkSource
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT

FORMAT_VERSION = 1
_GLOBAL_WEIGHTS = {"dqmp": GLOBAL_WEIGHT, "q-learning": 0.0}
METHODS = tuple(_GLOBAL_WEIGHTS)
UNITS = {"E0": "Pa", "alpha": "1", "tau": "s", "E_ref": "Pa", "t_ref": "s", "r2": "1"}


def fit(
    test: kvfd.Test | str,
    curves: ArrayLike,
    method: str = "dqmp",
    *,
    prior: kvfd.Prior = kvfd.WIDE_PRIOR,
    reference_time: float | None = None,
    steps: Steps = "whitened",
    networks: NetworkSource = None,
) -> xr.Dataset:
    """Fit the KVFD model to `curves` (..., len(test.times)), in SI units.

    Args:
        test: How the curves were measured, or the name of a paper test.
        curves: One curve or an array of them. A DataArray keeps its leading dimensions and coordinates.
        method: "dqmp", or "q-learning" for the same search without the hidden reward.
        prior: The bounds of the search. The default holds any real material.
        reference_time: The seconds at which `E_ref` is given; by default a tenth of the test's length.
        steps: "whitened", or "percent" for the paper's steps of 1%, which stall short of the best fit.
        networks: `Networks`, their file or a `Recipe`; by default shipped, or trained once and cached.

    Returns:
        `E0`, `alpha`, `tau`, `E_ref`, `t_ref`, `r2`, `status` and `message` over the leading axes.
        In a batch, a curve that cannot be fitted has the status "failed"; alone, it raises ValueError.
    """
    check_choice("method", method, METHODS)
    model = kvfd.Model(test, prior)
    t_ref = model.time_scale if reference_time is None else reference_time
    check_between("reference_time (s)", t_ref, 0)
    if isinstance(curves, xr.DataArray) and "time" in curves.dims:
        curves = curves.transpose(..., "time")
    array = checked_shape(model, curves)
    rows, basis = array.reshape(-1, array.shape[-1]), Basis.of(model)
    agent = DQMP(Problem(basis, steps, None, 0.0), _GLOBAL_WEIGHTS[method], networks)
    failures = _upside_down(basis, rows) | faults(rows)
    if failures and array.ndim == 1:
        raise ValueError(failures[0])

    columns: dict[str, NDArray[Any]] = {name: np.full(len(rows), np.nan) for name in UNITS}
    columns["t_ref"][:] = t_ref
    columns["status"] = np.full(len(rows), "failed", dtype=object)
    columns["message"] = np.array([failures.get(row, "") for row in range(len(rows))], dtype=object)
    sound = np.delete(np.arange(len(rows)), list(failures))
    if sound.size:
        estimates = agent.fit(rows[sound] if failures else rows)
        columns["E0"][sound], columns["alpha"][sound], columns["tau"][sound] = estimates.theta.T
        columns["E_ref"][sound] = kvfd.relaxation_modulus(estimates.theta, t_ref)
        for block in basis.blocks(len(sound)):
            chosen = sound[block]
            verdicts = diagnose(basis, model, rows[chosen], estimates.theta[block], estimates.converged[block])
            columns["r2"][chosen], columns["status"][chosen], columns["message"][chosen] = verdicts
    result = _dataset(columns, curves, array.shape[:-1])
    return result.assign_attrs(
        method=method,
        test=repr(model.test),
        prior=repr(model.prior),
        fitgym_version=fitgym.__version__,
        format_version=FORMAT_VERSION,
    )


def _upside_down(basis: Basis, curves: Floats) -> dict[int, str]:
    with np.errstate(invalid="ignore", over="ignore"):
        flipped = curves @ basis.vectors[:, 0] < -np.sqrt(squared_norm(curves) / 2)
    message = "the curve has the wrong sign; force and depth are positive into the sample"
    return dict.fromkeys(np.flatnonzero(flipped).tolist(), message)


def _dataset(columns: dict[str, NDArray[Any]], curves: ArrayLike, shape: tuple[int, ...]) -> xr.Dataset:
    dims: tuple[Any, ...] = ("curve",) if len(shape) == 1 else tuple(f"dim_{i}" for i in range(len(shape)))
    coords = {}
    if isinstance(curves, xr.DataArray):
        dims = curves.dims[:-1]
        coords = {name: coord for name, coord in curves.coords.items() if curves.dims[-1] not in coord.dims}
    variables = {
        name: (dims, values.reshape(shape), {"units": UNITS[name]} if name in UNITS else {})
        for name, values in columns.items()
    }
    return xr.Dataset(variables, coords)
