"""`fitgym.fit` for a `Model`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import xarray as xr
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, check_choice
from fitgym.common.threads import one_blas_thread
from fitgym.envs.fitting.search import Problem, Steps
from fitgym.estimation.arrays import along_samples
from fitgym.estimation.blocks import fit_curves
from fitgym.estimation.dataset import ENDS, to_dataset, variables_of
from fitgym.estimation.estimate import GLOBAL_WEIGHTS, METHODS
from fitgym.estimation.functions.estimator import ModelEstimator
from fitgym.estimation.functions.findings import describe
from fitgym.estimation.functions.model import Model
from fitgym.estimation.pooling import check_poolable
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.function_model import FunctionModel

if TYPE_CHECKING:
    from fitgym.agents import DQMP
    from fitgym.networks.store import NetworkSource

# Of the hidden reward. The paper's 0.02 is for curves of hundreds of samples, and leaves short ones near least squares.
_GLOBAL_WEIGHT = 0.1


def fit_model(
    model: Model,
    curves: ArrayLike,
    method: str,
    pool: int,
    threads: int | None,
    steps: Steps,
    networks: "NetworkSource",
) -> xr.Dataset:
    """The arguments are those of `fitgym.fit`."""
    check_choice("method", method, METHODS)
    if method not in GLOBAL_WEIGHTS and (networks is not None or steps != "whitened"):
        raise ValueError(f"steps and networks are for the methods {' and '.join(GLOBAL_WEIGHTS)}")
    given = along_samples(curves, model.samples, (model.x_name.lower(),), model.check_coordinate)
    check_poolable(given.array.shape, pool)
    agent = _agent(model, method, steps, networks) if method in GLOBAL_WEIGHTS else None
    with one_blas_thread():
        estimator = ModelEstimator(model, method, agent)
    rows = fit_curves(replace(given, scale=model.weights), estimator, pool, threads if estimator.is_thread_safe else 1)
    names = model.prior.names
    settings = {
        "method": method,
        "model": model.name,
        "parameters": " ".join(names),
        "prior": repr(model.prior),
        "pool": pool,
    }
    units = {f"{name}{end}": unit for name, unit in model.units.items() for end in ENDS}
    variables = variables_of(rows, model.number_names, partial(describe, names=names))
    if clashes := set(variables) & {*given.dims, *given.coords}:
        raise ValueError(f"{clashes.pop()!r} names both a variable of the result and an axis of the curves; rename one")
    return to_dataset(variables, given.dims, given.coords, settings, units)


def _agent(model: Model, method: str, steps: Steps, networks: "NetworkSource") -> "DQMP":
    from fitgym.agents import DQMP  # Importing it loads torch.

    def weighted(x: Floats, *params: float) -> Any:
        return model.f(x, *params) * model.weights

    problem = Problem(Basis.of(FunctionModel(weighted, model.x, model.prior)), steps, None, 0.0)
    return DQMP(problem, _GLOBAL_WEIGHT if method == "dqmp" else GLOBAL_WEIGHTS[method], networks).learn()
