"""SciPy's arguments to `curve_fit`, checked and made regular. Messages that its users match on are kept."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Bools, Floats, as_floats, check_choice, check_count, check_within, finite_floats
from fitgym.common.priors import Prior
from fitgym.solvers.fitting.function import Function, parameter_names
from fitgym.solvers.fitting.function_model import UNBOUNDED, as_prior, limits
from fitgym.solvers.fitting.global_search import Sampler, across_box
from fitgym.solvers.fitting.problems import CurveProblems

_METHODS = (None, "lm", "trf", "dogbox")
_DIFFERENCE_SCHEMES = (None, "2-point", "3-point", "cs")
_TUNING = ("epsfcn", "factor", "diag", "x_scale", "diff_step", "tr_solver", "tr_options", "jac_sparsity", "verbose")


@dataclass
class Samples:
    x: Any
    y: Floats
    """(..., samples)."""
    sigma: Floats | None
    omitted: Bools | None = None
    """In a batch, the samples that are left out. `y` is zero there."""


def _finite(name: str, values: Floats) -> Floats:
    """One product clears the usual case. `finite_floats` then names the cause, or clears values that only overflow."""
    return values if math.isfinite(np.vdot(values, values)) else finite_floats(name, values)


def given_samples(
    xdata: Any, ydata: ArrayLike, sigma: ArrayLike | None, check_finite: bool | None, nan_policy: str | None
) -> Samples:
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    x = as_floats("xdata", xdata) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    y = as_floats("ydata", ydata)
    if y.size == 0:
        raise ValueError(f"ydata must have shape (..., samples) and not be empty, got {y.shape}")
    samples = Samples(x, y, None if sigma is None else as_floats("sigma", sigma))
    if check_finite or (check_finite is None and nan_policy is None):
        if isinstance(x, np.ndarray):
            _finite("xdata", x)
        if check_finite or y.ndim <= 1:
            _finite("ydata", y)
    elif nan_policy is not None:
        in_x = (
            np.asarray(x.isna()).T
            if hasattr(x, "isna")
            else np.isnan(x)
            if isinstance(x, np.ndarray)
            else np.array(False)
        )
        if not (in_x.any() or np.isnan(y).any()):
            return samples
        if nan_policy == "raise":
            raise ValueError("The input contains nan values")
        return _without_nan(samples, np.asarray(in_x.any(axis=tuple(range(in_x.ndim - 1)))))
    return samples


def _without_nan(samples: Samples, in_x: Bools) -> Samples:
    y = samples.y
    kept = ~(in_x | np.isnan(y).reshape(-1, y.shape[-1]).all(axis=0))
    if not kept.any():
        raise ValueError("every sample holds NaN")
    if not hasattr(samples.x, "shape"):
        raise ValueError(f"samples can be omitted only from an array or a table, but xdata is {samples.x!r:.60}")
    x = samples.x.iloc[kept] if hasattr(samples.x, "iloc") else samples.x[..., kept]
    sigma = samples.sigma
    if sigma is not None and sigma.shape[-1:] == kept.shape:
        sigma = sigma[kept][:, kept] if _is_covariance(sigma, y.shape) else sigma[..., kept]
    y = y[..., kept]
    omitted = np.isnan(y)
    return Samples(x, np.where(omitted, 0, y), sigma, omitted) if omitted.any() else Samples(x, y, sigma)


def _is_covariance(sigma: Floats, shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 and sigma.shape == shape * 2 and sigma.size > 1


def weighted(problems: CurveProblems, samples: Samples) -> CurveProblems:
    sigma = samples.sigma
    shape = samples.y.shape
    if sigma is not None and _is_covariance(sigma, shape):
        try:
            return problems.whitened(np.linalg.inv(np.linalg.cholesky(finite_floats("sigma", sigma))).T)
        except np.linalg.LinAlgError:
            raise ValueError("sigma, as a covariance matrix, must be positive definite") from None
    if sigma is not None:
        if sigma.size != 1 and sigma.shape not in (shape[-1:], shape):
            raise ValueError(f"sigma must have shape (), {shape[-1:]} or {shape}, but has {sigma.shape}")
        if samples.omitted is not None:
            sigma = np.where(samples.omitted, np.inf, sigma)
        if not (sigma > 0).all():
            raise ValueError("sigma must be positive; an infinite one leaves its sample out")
        weights = np.ones(shape[-1]) / sigma
    elif samples.omitted is not None:
        weights = np.where(samples.omitted, 0.0, 1.0)
    else:
        return problems
    return replace(problems, weights=np.ascontiguousarray(weights).reshape(-1, shape[-1]))


@dataclass
class Box:
    low: Floats
    high: Floats
    starts: Floats | None
    """(k,) or (N, k), unless the box is to be searched alone."""
    sample: Sampler | None
    """Draws from it, if it is finite."""


def given_box(f: Function, bounds: Any, p0: ArrayLike | None, shape: tuple[int, ...]) -> Box:
    """For a batch of curves of `shape`."""
    start = None if p0 is None else _finite("p0", np.array(as_floats("p0", p0), ndmin=1, copy=None, order="C"))
    sample: Sampler | None = None
    if isinstance(bounds, Prior | dict):
        prior = as_prior(f, bounds)
        low, high = limits((prior.low, prior.high), None)
        sample = prior.sample
    else:
        names = parameter_names(f) if start is None else None
        low, high = limits(bounds, start.shape[-1] if start is not None else None if names is None else len(names))
        if bounds is not UNBOUNDED and np.isfinite(high - low).all():
            sample = partial(across_box, low, high)
    if start is None and sample is not None:
        return Box(low, high, None, sample)
    if start is None:  # As in SciPy.
        with np.errstate(invalid="ignore"):
            cases = [np.isfinite(high - low), np.isfinite(low), np.isfinite(high)]
            start = np.select(cases, [(low + high) / 2, low + 1, high - 1], 1.0)
    if start.shape not in (low.shape, (*shape, len(low))):
        raise ValueError(f"p0 must have shape {low.shape}, or {(*shape, len(low))} for a batch, got {start.shape}")
    if bounds is not UNBOUNDED and ((start < low) | (start > high)).any():
        raise ValueError(
            f"Initial guess is outside of provided bounds: p0 must be from {low.tolist()} to {high.tolist()}"
        )
    return Box(low, high, start if start.ndim == 1 else start.reshape(-1, len(low)), sample)


def check_options(options: dict[str, object]) -> None:
    """Refuse any that would change SciPy's answer."""
    for name, value in options.items():
        if name not in _TUNING and (name, value) != ("loss", "linear"):
            raise ValueError(f"{name!r} is not a supported keyword argument")


def check_method(method: str | None, jac: Function | str | None, box: Box, samples: int) -> None:
    """Every method is the same search here, but a call that SciPy would refuse is refused."""
    check_choice("method", method, _METHODS)
    if not callable(jac):
        check_choice("jac", jac, _DIFFERENCE_SCHEMES)
    if method != "lm" and samples >= len(box.low):
        return
    is_bounded = np.isfinite(box.low).any() or np.isfinite(box.high).any()
    if method == "lm" and is_bounded:
        raise ValueError("Method 'lm' only works for unconstrained problems. Leave the method out.")
    if samples < len(box.low) and method in (None, "lm") and not is_bounded:
        raise TypeError(
            f"The number of func parameters={len(box.low)} must not exceed the number of data points={samples}"
        )


def given_jacobians(jac: Function, x: Any, samples: int) -> Callable[[Floats], Floats]:
    """From parameters (N, k) to the derivatives (N, k, samples)."""

    def jacobians(params: Floats) -> Floats:
        derivatives = np.empty((*params.shape, samples))
        for columns, values in zip(derivatives, params, strict=True):
            returned = as_floats("what jac returns", jac(x, *values))
            if returned.shape != columns.shape[::-1] and not (len(values) == 1 and returned.shape == (samples,)):
                raise ValueError(f"jac must return shape {columns.shape[::-1]}, but gave {returned.shape}")
            columns[:] = returned.T
        return derivatives

    return jacobians


def given_budget(maxfev: int | None, max_nfev: int | None, k: int) -> float:
    """In evaluations for each curve. As in SciPy, 0 is no limit of the caller's, and `max_nfev` counts steps."""
    if max_nfev is not None:
        check_count("max_nfev", max_nfev)
        return max_nfev * (2 * k + 1)
    if maxfev:
        check_within("maxfev", maxfev, 1)
    return maxfev or np.inf


def given_tolerance(**tolerances: float | None) -> float | None:
    given = {name: value for name, value in tolerances.items() if value is not None}
    for name, value in given.items():
        check_within(name, value, 0, 1)
    return min(given.values(), default=None)
