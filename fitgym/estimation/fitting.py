"""`fitgym.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import xarray as xr
from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.common.arrays import as_floats, check_between, check_choice, check_count
from fitgym.common.threads import one_blas_thread
from fitgym.envs.fitting.search import Problem, Steps
from fitgym.estimation.arrays import given_curves
from fitgym.estimation.blocks import fit_array, fit_lazily
from fitgym.estimation.dataset import to_dataset, unpacked
from fitgym.estimation.engines import BASELINE_TERMS
from fitgym.estimation.estimate import GLOBAL_WEIGHTS
from fitgym.estimation.pooling import MAX_RADIUS
from fitgym.estimation.prepared import Estimator, basis_of, check_method
from fitgym.kvfd.materials import material_named
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.probes import on_layer

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource


def fit(
    test: kvfd.Test | str,
    curves: ArrayLike,
    method: str = "bayes",
    *,
    model: str = "kvfd",
    prior: kvfd.Prior | None = None,
    reference_time: float | None = None,
    thickness: float | None = None,
    baseline: bool | str | Sequence[str] = False,
    pool: int = 0,
    threads: int | None = None,
    steps: Steps = "whitened",
    networks: "NetworkSource" = None,
) -> xr.Dataset:
    """Fit a viscoelastic model to `curves` (..., len(test.times)), in SI units.

    Args:
        test: How the curves were measured, or the name of a paper test.
        curves: One curve or an array of them, which is read a block at a time. A DataArray keeps its leading
            dimensions and coordinates, and its `units` are converted. A Dask array gives a lazy result.
        method: "bayes" (the posterior mean) or "least-squares"; for KVFD also "dqmp", or "q-learning" (DQMP with no
            hidden reward).
        model: The material: "kvfd", "power-law", "sls" (the standard linear solid) or "zener" (fractional).
        prior: What is known beforehand. The default holds any real material.
        reference_time: The seconds at which `E_ref` and `alpha_ref` are given; by default a tenth of the test's length.
        thickness: Of the sample, in metres. By default it is the probe's, or else a half-space.
        baseline: "offset", "drift" (linear in time), a list of them, or True for both, to fit them with each curve.
            By default the curves are taken to have neither.
        pool: In an image, average each curve with the alike ones up to this many pixels away.
        threads: By default one for each core.
        steps: For DQMP and Q-learning: "whitened", or the paper's "percent", which stall short of the best fit.
        networks: For the same two: `Networks`, their file or a `Recipe`; by default shipped or cached.

    Returns:
        The material's parameters, `E_ref` and `alpha_ref`, each with `_low` and `_high` for a 95% interval, then
        `t_ref`, `r2`, an indenter's `suggested_thickness`, `status` and `message`. In a batch, a curve that cannot be
        fitted has the status "failed"; alone, it raises ValueError.
    """
    test = as_test(test)
    if thickness is not None:
        test = replace(test, probe=on_layer(test.probe, thickness))  # type: ignore[type-var]
    material = material_named(model)(test.time_scale, prior)
    check_method(method, type(material))
    check_count("pool", pool, 0, MAX_RADIUS)
    if threads is not None:
        check_count("threads", threads)
    t_ref = test.time_scale if reference_time is None else reference_time
    check_between("reference_time (s)", t_ref, 0)
    given = given_curves(curves, test)
    shape = given.array.shape
    if pool and len(shape) < 3:
        raise ValueError(f"pooling needs an image, (..., rows, columns, times), but the curves have shape {shape}")
    estimator = Estimator(test, material, method, float(t_ref), _baseline_terms(baseline))
    if method in GLOBAL_WEIGHTS and (networks is not None or steps != "whitened" or not estimator.is_measured):
        if estimator.baseline:
            raise ValueError(f"the method {method} fits no baseline here; use bayes or least-squares")
        from fitgym.agents import DQMP  # Importing it loads torch.

        problem = Problem(basis_of(kvfd.Model(test, material.prior)), steps, None, 0.0)
        estimator = replace(estimator, agent=DQMP(problem, GLOBAL_WEIGHTS[method], networks).learn())
    if pool or not estimator.is_measured:
        with one_blas_thread():  # Idle BLAS threads spin for a while, and would slow the threads that fit.
            _ = estimator.engine

    if len(shape) == 1:
        rows = fit_array(as_floats("curves", given.array)[None], estimator, 0, given.scale)[0]
    elif hasattr(given.array, "dask"):
        rows = fit_lazily(given.array, estimator, pool, given.scale)
    else:
        rows = fit_array(given.array, estimator, pool, given.scale, threads)
    settings = {"method": method, "model": model, "test": repr(test), "prior": repr(material.prior), "pool": pool}
    variables = unpacked(rows, material)
    if test.probe.bonded:
        del variables["suggested_thickness"]
    result = to_dataset(variables, given.dims, given.coords, settings)
    if len(shape) == 1 and result["status"] == "failed":
        raise ValueError(result["message"].item())
    return result


def _baseline_terms(baseline: bool | str | Sequence[str]) -> tuple[str, ...]:
    if isinstance(baseline, bool):
        return tuple(BASELINE_TERMS) if baseline else ()
    names = [baseline] if isinstance(baseline, str) else baseline
    for name in names:
        check_choice("baseline term", name, BASELINE_TERMS)
    return tuple(name for name in BASELINE_TERMS if name in names)
