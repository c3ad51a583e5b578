"""`fitgym.fit`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

import fitgym
from fitgym import kvfd
from fitgym.common.arrays import as_floats, check_between, check_choice, check_count
from fitgym.common.threads import one_blas_thread
from fitgym.envs.fitting.search import Problem, Steps
from fitgym.lab.blocks import fit_array, fit_lazily
from fitgym.lab.diagnosis import as_text
from fitgym.lab.estimation import Estimator, basis_of, solver_of
from fitgym.lab.pooling import MAX_RADIUS
from fitgym.lab.results import FORMAT_VERSION, GLOBAL_WEIGHTS, METHODS, NUMBERS, VALUES, unit_of
from fitgym.solvers.fitting.faults import check_samples

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource


def fit(
    test: kvfd.Test | str,
    curves: ArrayLike,
    method: str = "bayes",
    *,
    prior: kvfd.Prior = kvfd.WIDE_PRIOR,
    reference_time: float | None = None,
    pool: int = 0,
    threads: int | None = None,
    steps: Steps = "whitened",
    networks: "NetworkSource" = None,
) -> xr.Dataset:
    """Fit the KVFD model to `curves` (..., len(test.times)), in SI units.

    Args:
        test: How the curves were measured, or the name of a paper test.
        curves: One curve or an array of them, which is read a block at a time. A DataArray keeps its leading
            dimensions and coordinates. A Dask array gives a lazy result.
        method: "bayes" (the posterior mean), "least-squares", "dqmp", or "q-learning" (DQMP with no hidden reward).
        prior: What is known beforehand. The default holds any real material.
        reference_time: The seconds at which `E_ref` is given; by default a tenth of the test's length.
        pool: In an image, average each curve with the alike ones up to this many pixels away.
        threads: By default one for each core.
        steps: For DQMP and Q-learning: "whitened", or the paper's "percent", which stall short of the best fit.
        networks: For the same two: `Networks`, their file or a `Recipe`; by default shipped or cached.

    Returns:
        `E0`, `alpha`, `tau` and `E_ref`, each with `_low` and `_high` for a 95% interval, then `t_ref`, `r2`, `status`
        and `message`. In a batch, a curve that cannot be fitted has the status "failed"; alone, it raises ValueError.
    """
    check_choice("method", method, METHODS)
    check_count("pool", pool, 0, MAX_RADIUS)
    if threads is not None:
        check_count("threads", threads)
    with one_blas_thread():  # Idle BLAS threads spin for a while, and would slow the threads that fit.
        model = kvfd.Model(test, prior)
        solver_of(model)
    t_ref = model.time_scale if reference_time is None else reference_time
    check_between("reference_time (s)", t_ref, 0)
    if isinstance(curves, xr.DataArray) and "time" in curves.dims:
        curves = curves.transpose(..., "time")
    array = _sliceable(curves, len(model.x))
    if pool and len(array.shape) < 3:
        raise ValueError(
            f"pooling needs an image, (..., rows, columns, times), but the curves have shape {array.shape}"
        )

    agent = None
    if method in GLOBAL_WEIGHTS:
        from fitgym.agents import DQMP  # Importing it loads torch.

        agent = DQMP(Problem(basis_of(model), steps, None, 0.0), GLOBAL_WEIGHTS[method], networks).learn()
    estimator = Estimator(model, method, float(t_ref), agent)
    if len(array.shape) == 1:
        columns = fit_array(as_floats("curves", array)[None], estimator, 0)[0]
    else:
        columns = (
            fit_lazily(array, estimator, pool) if hasattr(array, "dask") else fit_array(array, estimator, pool, threads)
        )
    result = _dataset(columns, curves, estimator)
    if len(array.shape) == 1 and result["status"] == "failed":
        raise ValueError(result["message"].item())
    settings = {"method": method, "test": repr(model.test), "prior": repr(model.prior), "pool": pool}
    return result.assign_attrs(settings, fitgym_version=fitgym.__version__, format_version=FORMAT_VERSION)


def _sliceable(curves: Any, samples: int) -> Any:
    """`curves` as something with a shape and slices, without loading what is on disk or in Dask."""
    if isinstance(curves, xr.DataArray):
        array = curves.variable if curves.chunks is None else curves.data
    else:
        on_demand = hasattr(curves, "shape") and hasattr(curves, "dtype") and not hasattr(curves, "iloc")
        array = curves if on_demand else as_floats("curves", curves)
    check_samples(array.shape, samples)
    return array


def _dataset(columns: Any, curves: ArrayLike, estimator: Estimator) -> xr.Dataset:
    axes = columns.ndim - 1
    dims: tuple[Any, ...] = {1: ("curve",), 2: ("row", "column")}.get(axes, tuple(f"dim_{i}" for i in range(axes)))
    coords = {}
    if isinstance(curves, xr.DataArray):
        dims = curves.dims[:-1]
        coords = {name: coord for name, coord in curves.coords.items() if curves.dims[-1] not in coord.dims}
    numbers = {name: columns[..., index] for index, name in enumerate(VALUES)}
    numbers["t_ref"] = np.full_like(columns[..., 0], estimator.t_ref)
    variables = {name: (dims, numbers[name], {"units": unit_of(name)}) for name in NUMBERS}
    flags, first = columns[..., -1], estimator.model.prior.names[0]
    for part, name in enumerate(("status", "message")):
        lazy = hasattr(flags, "dask")
        text = (
            flags.map_blocks(as_text, first, part, meta=np.empty((0,) * axes, object))
            if lazy
            else as_text(flags, first, part)
        )
        variables[name] = (dims, text, {})
    return xr.Dataset(variables, coords)
