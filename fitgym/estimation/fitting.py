"""`fitgym.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import xarray as xr
from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.common.arrays import check_between, check_choice, check_count
from fitgym.common.threads import one_blas_thread
from fitgym.envs.fitting.search import Problem, Steps
from fitgym.estimation.arrays import given_curves
from fitgym.estimation.blocks import fit_curves
from fitgym.estimation.dataset import to_dataset, unpacked
from fitgym.estimation.engines import BASELINE_TERMS
from fitgym.estimation.estimate import GLOBAL_WEIGHTS
from fitgym.estimation.functions.model import Model
from fitgym.estimation.functions.model_fitting import fit_model
from fitgym.estimation.pooling import MAX_RADIUS, check_poolable
from fitgym.estimation.prepared import Estimator, basis_of, check_method
from fitgym.kvfd.materials import material_named
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.probes import on_layer

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource


def fit(
    test: kvfd.Test | Model | str,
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
    """Fit a viscoelastic model to `curves` (..., len(test.times)) in SI units, or a `Model` of your own.

    Args:
        test: How the curves were measured, or the name of a paper test. Or a `Model`, which takes none of `model`,
            `prior`, `reference_time`, `thickness` and `baseline`.
        curves: One curve or an array of them, which is read a block at a time. A DataArray keeps its leading
            dimensions and coordinates, and its `units` are converted. A Dask array gives a lazy result.
        method: "bayes" (the posterior mean) or "least-squares"; for KVFD and a `Model` also "dqmp", or
            "q-learning" (DQMP with no hidden reward).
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
        `t_ref`, `r2`, an indenter's `suggested_thickness`, `status` and `message`. For a `Model`: its parameters
        with their intervals, `r2`, `status` and `message`. In a batch, a curve that cannot be fitted has
        the status "failed"; alone, it raises ValueError.
    """
    check_count("pool", pool, 0, MAX_RADIUS)
    if threads is not None:
        check_count("threads", threads)
    if isinstance(test, Model):
        viscoelastic = {
            "model": model != "kvfd",
            "prior": prior is not None,
            "reference_time": reference_time is not None,
            "thickness": thickness is not None,
            "baseline": baseline is not False,
        }
        if given_names := [name for name, is_given in viscoelastic.items() if is_given]:
            raise ValueError(f"{given_names[0]} is for a viscoelastic test; a Model has its own function and bounds")
        return _unless_failed(fit_model(test, curves, method, pool, threads, steps, networks))
    test = as_test(test)
    if thickness is not None:
        test = replace(test, probe=on_layer(test.probe, thickness))  # type: ignore[type-var]
    material = material_named(model)(test.time_scale, prior)
    check_method(method, type(material))
    t_ref = test.time_scale if reference_time is None else reference_time
    check_between("reference_time (s)", t_ref, 0)
    given = given_curves(curves, test)
    check_poolable(given.array.shape, pool)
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

    rows = fit_curves(given, estimator, pool, threads)
    settings = {"method": method, "model": model, "test": repr(test), "prior": repr(material.prior), "pool": pool}
    variables = unpacked(rows, material)
    if test.probe.bonded:
        del variables["suggested_thickness"]
    return _unless_failed(to_dataset(variables, given.dims, given.coords, settings))


def _unless_failed(result: xr.Dataset) -> xr.Dataset:
    if result["status"].ndim == 0 and result["status"] == "failed":
        raise ValueError(result["message"].item())
    return result


def _baseline_terms(baseline: bool | str | Sequence[str]) -> tuple[str, ...]:
    if isinstance(baseline, bool):
        return tuple(BASELINE_TERMS) if baseline else ()
    names = [baseline] if isinstance(baseline, str) else baseline
    for name in names:
        check_choice("baseline term", name, BASELINE_TERMS)
    return tuple(name for name in BASELINE_TERMS if name in names)
