"""`fitgym.curve_fit`."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from fitgym.common.arrays import Floats, check_choice, check_count
from fitgym.common.errors import FitWarning, SolveError
from fitgym.common.threads import in_threads
from fitgym.estimation.functions import arguments
from fitgym.estimation.functions.arguments import Box, Samples
from fitgym.estimation.functions.least_squares import DOUBTS, Plan
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.compiled.program import unit_weights
from fitgym.solvers.fitting.function import Batched, Function, samples_of
from fitgym.solvers.fitting.function_model import UNBOUNDED, FunctionModel
from fitgym.solvers.fitting.levenberg_marquardt import Solution
from fitgym.solvers.fitting.local_search import Stopping
from fitgym.solvers.fitting.problems import Budget, CurveProblems

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource

_POLISHED_TOLERANCE = 1e-13  # The share of the sum of squares that may be left to gain.
_LEFT_TO_GO = 5e-4  # Standard errors of the parameters, without the polish. SciPy's default leaves about as much.
_TRIALS = 64
_MOST_STEPS = 2000
_BLOCK = 150_000  # Values of the Jacobians of curves that are fitted together.
_BOX_SEARCHES = 4  # Times as many, where each curve has several starts.
_ONLY_ROW = np.zeros(1, np.int64)


class CurveFitWarning(FitWarning, OptimizeWarning):
    """Filters for either kind catch it."""


def curve_fit(
    f: Function,
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Function | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: Literal["raise", "omit"] | None = None,
    maxfev: int | None = None,
    max_nfev: int | None = None,
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    search: Literal["auto", "global", "local"] = "auto",
    polish: bool | None = None,
    networks: "NetworkSource | bool" = False,
    max_steps: int = _MOST_STEPS,
    seed: int = 0,
    **scipy_options: object,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *params)` to `ydata` by least squares, as `scipy.optimize.curve_fit` does, or a batch of curves.

    Args:
        f: The model, of up to 100 parameters. It is called with one set at a time, from one thread at a time.
        xdata: What `f` takes first: an array, a DataFrame, or any object.
        ydata: One curve (samples,), or a batch (..., samples), which gives (..., k) and (..., k, k).
        p0: A start (k,), or one for each curve. With finite bounds it is not needed, and the whole box is searched.
        sigma: The errors of `ydata`: one value, one for each sample, an array like `ydata`, or one curve's covariance
            matrix. An infinite error leaves its sample out.
        absolute_sigma: Whether `sigma` gives the size of the errors, and not only their proportions.
        check_finite: Whether NaN and infinity in the data raise ValueError. By default they do, unless there is a
            `nan_policy`, or they are in a batch, where they spoil their own curve only.
        bounds: `(lows, highs)`, SciPy's `Bounds`, a dict of pairs by name, or a `Prior`.
        method: "lm", "trf" or "dogbox", for SciPy's sake. Each is the same bounded Levenberg-Marquardt.
        jac: `jac(xdata, *params)`, the derivatives (samples, k). Otherwise they are exact if `f` can be compiled, and
            by differences if not, whichever of SciPy's schemes is named.
        full_output: For one curve, also return a dict of `nfev`, `fvec`, `fjac`, `ipvt` and `qtf`, a message, and 1.
        nan_policy: "omit" leaves out the samples that hold NaN, and "raise" refuses them.
        maxfev: The budget: the most evaluations of the model for each curve, differences and restarts included.
            When it is spent, the best optimum so far is the result.
        max_nfev: The same in steps, each of which may take 2 k + 1 evaluations.
        ftol: The share of the sum of squares that may be left to gain.
        xtol: The same. The least tolerance that is given counts.
        gtol: The same.
        search: With finite bounds and a `p0`: "auto" searches the box if the fit leaves residuals unlike noise,
            "global" always does, and "local" never.
        polish: Whether to go on to about 7 digits, from within 0.0005 standard errors. By default for one curve only.
        networks: True to start from the guess of the DQMP paper's initial network, which trains once for each
            function, `xdata` and bounds. `Networks`, their file or a `Recipe` serve too.
        max_steps: A search that gets this far has not converged.
        seed: For the starts across the box, and for restarts.
        scipy_options: Those that only tune SciPy's search, such as `x_scale` and `epsfcn`, are not needed, and have no
            effect. Any other, such as a robust `loss`, raises ValueError.

    Returns:
        The parameters, and their covariance. That is infinite, with a warning, if the data do not determine them all.

    Raises:
        SolveError: If the search for a single curve does not converge. In a batch that curve is NaN, with a warning.
    """
    arguments.check_options(scipy_options)
    if isinstance(absolute_sigma, tuple | list | dict) or hasattr(absolute_sigma, "low"):
        raise ValueError("the sixth argument is absolute_sigma, as in SciPy; pass bounds by name")
    check_choice("search", search, ("auto", "global", "local"))
    check_count("max_steps", max_steps)
    samples = arguments.given_samples(xdata, ydata, sigma, check_finite, nan_policy)
    shape = samples.y.shape[:-1]
    box = arguments.given_box(f, bounds, p0, shape)
    if samples.y.size == 1 and not shape:  # As in SciPy, one number stands for a curve of any length.
        samples.y = np.full(samples_of(f, samples.x, _trials(box, seed)), samples.y.item())
    length = samples.y.shape[-1]
    k = len(box.low)
    arguments.check_method(method, jac, box, length)
    if full_output and shape:
        raise ValueError("full_output is for one curve, and not for a batch")
    polish = not shape if polish is None else polish
    tolerance = arguments.given_tolerance(ftol=ftol, xtol=xtol, gtol=gtol)
    if tolerance is None:
        tolerance = _POLISHED_TOLERANCE if polish else _LEFT_TO_GO**2 / length
    limit = arguments.given_budget(maxfev, max_nfev, k)

    uses_networks = networks is not False and networks is not None
    if box.starts is None and search == "local" and not uses_networks:
        raise ValueError("a local search needs p0, or networks")
    curves = Batched(f, samples.x, length, k, may_trace=not callable(jac))
    # For one curve, the compiled function is compared with the real one once, at the optimum.
    checks_later = not shape and curves.program is not None
    if not checks_later:
        curves.check(_trials(box, seed))
    plan = Plan(
        problems=_problems(curves, samples, box, jac, limit, counted=full_output),
        stopping=Stopping(tolerance, max_steps, polish),
        starts=box.starts,
        guesses=_guesses(FunctionModel(f, samples.x, bounds), samples.y, networks) if uses_networks else None,
        sample=None if search == "local" else box.sample,
        doubt=DOUBTS["networks" if uses_networks and search == "auto" else search] if search != "local" else 0.0,
        seed=seed,
    )
    freedom = length - k if samples.omitted is None else (length - k - samples.omitted.sum(axis=-1)).ravel()
    if shape:
        popt, pcov = _fit_batch(plan, None if absolute_sigma else freedom, curves.broadcasts)
        return popt.reshape(*shape, k), pcov.reshape(*shape, k, k)
    with np.errstate(all="ignore"):
        found, covariance = plan.fit(_ONLY_ROW)
        if checks_later and not curves.confirms(found.params):
            curves.check([*found.params, *_trials(box, seed)])
            plan = replace(plan, problems=_problems(curves, samples, box, jac, limit, counted=full_output))
            found, covariance = plan.fit(_ONLY_ROW)
    return _single_result(plan, found, covariance[0], None if absolute_sigma else length - k, full_output)


def _trials(box: Box, seed: int) -> Iterator[Floats]:
    """Where the function is first tried."""
    if box.starts is None:
        assert box.sample is not None
        yield from box.sample(_TRIALS, np.random.default_rng(seed))
        return
    start = box.starts if box.starts.ndim == 1 else box.starts[0]
    yield start
    yield from (start * np.random.default_rng(seed).uniform(0.9, 1.1, (8, len(start)))).clip(box.low, box.high)


def _negligible_ss(curves: Batched, samples: Samples, box: Box) -> float:
    """Where the function gives residuals and the data are zero, only the start can say what is small."""
    if samples.y.ndim > 1 or box.starts is None or np.count_nonzero(samples.y):
        return 0.0
    return curves.precision**2 * min(1.0, float(squared_norm(curves(box.starts[None])[0])))


def _problems(
    curves: Batched, samples: Samples, box: Box, jac: Function | str | None, limit: float, counted: bool
) -> CurveProblems:
    length = samples.y.shape[-1]
    data = np.require(samples.y, requirements=["C", "W"]) if samples.y.ndim > 1 else samples.y.copy()
    problems = CurveProblems(
        curves, data.reshape(-1, length), unit_weights(length), box.low, box.high, curves.precision, curves.program
    )
    problems.negligible_ss = _negligible_ss(curves, samples, box)
    if callable(jac):
        problems.jacobians = arguments.given_jacobians(jac, samples.x, length)
    if counted or limit < np.inf:
        problems.budget = Budget(len(problems.data), limit)
        problems.budget.spent += curves.calls
    return arguments.weighted(problems, samples)


def _guesses(model: FunctionModel, curves: Floats, source: "NetworkSource | bool") -> Floats:
    from fitgym.networks import for_model  # Importing it loads torch.

    networks = for_model(model, None if isinstance(source, bool) else source)
    basis = Basis(model, networks.vectors)
    data = curves.reshape(-1, curves.shape[-1])
    guesses = np.zeros((len(data), len(model.prior)))
    for block in basis.blocks(len(data)):
        unit = networks.guess(*basis.split(np.nan_to_num(data[block], nan=1.0, posinf=1.0, neginf=1.0)))
        guesses[block] = model.bounds.from_unit(np.nan_to_num(unit, nan=0.5))
    return guesses


def _single_result(
    plan: Plan, found: Solution, covariance: Floats, freedom: int | None, full_output: bool
) -> tuple[Any, ...]:
    """`freedom` is the residuals' degrees of freedom, if the size of the errors is to be estimated from them."""
    budget = plan.problems.budget
    residual_ss = float(found.residual_ss[0])
    is_determined = bool(covariance[0, 0] < np.inf)
    # Where no parameter changes the curve, the search has not even begun.
    if not (found.converged[0] and (is_determined or found.factor.any() or residual_ss == 0)):
        cause = f"the search stalled, or did not converge in {plan.stopping.max_steps:,} steps"
        if budget is not None and budget.exhausted[0]:
            cause = f"the calls to the function reached maxfev = {budget.limit:.0f}"
        raise SolveError("unconverged", f"Optimal parameters not found: {cause}; try another p0, or bounds")
    if not is_determined or (freedom is not None and freedom <= 0):
        covariance[:] = np.inf
        _warn_of_covariance()
    elif freedom is not None:
        covariance *= residual_ss / freedom
    if not full_output:
        return found.params[0], covariance
    assert budget is not None
    k = len(covariance)
    factor = np.zeros((k, plan.problems.data.shape[1]))
    factor[:, :k] = found.factor[0].T[:, : factor.shape[1]]
    details = {
        "nfev": int(budget.spent[0]),
        "fvec": -replace(plan.problems, budget=None).residuals(found.params, _ONLY_ROW)[0],
        "fjac": factor,
        "ipvt": np.arange(k),
        "qtf": -found.projected_residual[0],
    }
    message = (
        f"A further step could gain no more than {plan.stopping.tolerance:g} of the sum of squares, or than rounding"
    )
    return found.params[0], covariance, details, message, 1


def _fit_batch(plan: Plan, freedom: Any, in_parallel: bool) -> tuple[Floats, Floats]:
    data = plan.problems.data
    k = len(plan.problems.low)
    popt = np.empty((len(data), k))
    pcov = np.empty((len(data), k, k))
    block = max(1, _BLOCK // (data.shape[1] * k * (_BOX_SEARCHES if plan.starts is None else 1)))

    def fit_block(first: int) -> tuple[int, bool]:
        """How many of its fits failed, and whether any other has an infinite covariance."""
        rows = slice(first, min(first + block, len(data)))
        with np.errstate(all="ignore"):
            found, covariance = plan.fit(np.arange(rows.start, rows.stop))
            variance = np.ones(len(covariance))
            if freedom is not None:
                variance = found.residual_ss / np.maximum(freedom[rows] if np.ndim(freedom) else freedom, 0)
            np.multiply(covariance, variance[:, None, None], out=pcov[rows])
        popt[rows] = found.params
        failed = ~found.converged
        undetermined = ~np.isfinite(pcov[rows, 0, 0])
        if undetermined.any():
            failed |= ~found.factor.any(axis=(1, 2)) & (found.residual_ss != 0)
            pcov[rows][undetermined] = np.inf
        if failed.any():
            popt[rows][failed] = np.nan
            pcov[rows][failed] = np.nan
        return int(failed.sum()), bool((undetermined & ~failed).any())

    failures, undetermined = zip(
        *in_threads(fit_block, range(0, len(data), block), None if in_parallel else 1), strict=True
    )
    if failed := sum(failures):
        spoilt = int((~np.isfinite(data).all(axis=1)).sum())
        causes = f"{spoilt:,} hold NaN, and {failed - spoilt:,} searches did not converge"
        warnings.warn(
            f"{failed:,} of {len(data):,} curves have NaN for a result: {causes}", CurveFitWarning, stacklevel=3
        )
    if any(undetermined):
        _warn_of_covariance()
    return popt, pcov


def _warn_of_covariance() -> None:
    message = "Covariance of the parameters could not be estimated: the data do not determine every parameter"
    warnings.warn(message, CurveFitWarning, stacklevel=4)
