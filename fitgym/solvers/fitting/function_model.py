"""A user's function with its bounds, as the model that envs, agents and networks work on."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, as_floats, finite_floats
from fitgym.common.priors import LogUniform, Prior, Uniform
from fitgym.common.storage import fingerprint
from fitgym.solvers.fitting.box_fits import has_twins
from fitgym.solvers.fitting.function import Batched, Function, parameter_names

MAX_POINTS = 20_000
MAX_PARAMETERS = 100
MAX_MOVED_PARAMETERS = 10  # In an env, which has 2**k actions.
UNBOUNDED = (-np.inf, np.inf)
_SURVEY = 2048
_MARGIN = 1e-9  # Of the box. Many functions are not defined on a bound itself, such as a width of 0.
_HAS_TWINS: dict[str, bool] = {}  # By fingerprint, since a run makes one env many times.


def as_prior(function: Function, bounds: Any) -> Prior:
    """From a `Prior`, a dict of pairs, or SciPy's `(lows, highs)`."""
    names = parameter_names(function)
    if isinstance(bounds, dict):
        bounds = Prior(**bounds)
    if isinstance(bounds, Prior):
        if names is None:
            return bounds
        if set(bounds.names) != set(names[: len(bounds)]):
            raise ValueError(f"the bounds name {', '.join(bounds.names)}, but the function takes {', '.join(names)}")
        return Prior(**{name: bounds.bounds[name] for name in names[: len(bounds)]})
    low, high = limits(bounds, None if names is None else len(names))
    if not np.isfinite(high - low).all():
        raise ValueError(f"the bounds serve as a prior, so all must be finite, got {bounds!r}")
    labels = names if names and len(names) >= len(low) else [f"p{index}" for index in range(len(low))]
    return Prior(**{name: Uniform(a, b) for name, a, b in zip(labels, low.tolist(), high.tolist(), strict=False)})


def limits(bounds: Any, count: int | None) -> tuple[Floats, Floats]:
    """SciPy's `(lows, highs)` as two arrays. Where both are single numbers, there are `count` parameters."""
    if bounds is UNBOUNDED and count is not None and 1 <= count <= MAX_PARAMETERS:  # Checks would slow a single fit.
        high = np.full(count, np.inf)
        return -high, high
    try:
        low, high = np.broadcast_arrays(*(as_floats("bounds", side) for side in _sides(bounds)))
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must be (lows, highs), with one value or one for each parameter: {bounds!r}"
        ) from None
    if low.ndim == 0:
        if count is None:
            raise ValueError("the number of parameters is not known; give p0, or bounds for each")
        low = np.full(count, low)
        high = np.full(count, high)
    if not 1 <= low.size <= MAX_PARAMETERS:
        raise ValueError(f"a function needs from 1 to {MAX_PARAMETERS} parameters, but has {low.size}")
    if low.ndim != 1 or not (low < high).all():
        raise ValueError(f"each lower bound must be below its upper bound, got {low.tolist()} and {high.tolist()}")
    return low.copy(), high.copy()


def _sides(bounds: Any) -> tuple[Any, Any]:
    low, high = (np.squeeze(bounds.lb), np.squeeze(bounds.ub)) if hasattr(bounds, "lb") else bounds
    return low, high


class FunctionModel:
    """A search's parameters are the exponentials of the places in the box, each from 1 to e.

    A step of 1% is then 1% of the range, so parameters that are zero or negative move as any others do.
    """

    labels = ("x", "y")
    code_limit = 128
    one_signed = False
    series = None

    def __init__(self, function: Function, x: ArrayLike, bounds: Any, name: str | None = None) -> None:
        self.points = finite_floats("x", x).copy()
        self.bounds = as_prior(function, bounds)
        self.name = name
        k = len(self.bounds)
        if k > MAX_MOVED_PARAMETERS:
            raise ValueError(f"a search by 2**k moves needs from 1 to {MAX_MOVED_PARAMETERS} parameters, but has {k}")
        if self.points.ndim not in (1, 2) or self.points.shape[-1] > MAX_POINTS:
            raise ValueError(f"x must have shape (samples,) or (m, samples), with up to {MAX_POINTS:,} samples")
        self.x = self.points if self.points.ndim == 1 else np.arange(self.points.shape[1], dtype=np.float64)
        self.prior = Prior(**dict.fromkeys(self.bounds.names, LogUniform(1, math.e)))
        survey = self.prior.sample(_SURVEY, 0)
        self._curves = Batched(function, self.points, len(self.x), k).check(self.theta(survey[:64]))
        self.cost = 5.0 * k if self._curves.broadcasts else 5.0 * k + 3e4 / len(self.x)
        mixtures = np.zeros(4)
        sizes = []
        rng = np.random.default_rng(1)
        weights = np.random.default_rng(2).random((len(self.x), 4))
        for block in np.array_split(survey, 16):
            curves = self.response(block)
            sizes.append(np.sqrt(np.mean(curves**2, axis=1)))
            mixtures += rng.random(len(block)) @ (np.arcsinh(curves / (np.median(sizes[0]) + 1e-300)) @ weights)
        self.typical_size = float(np.median(sizes))
        if self.typical_size == 0:
            raise ValueError("the function is zero across most of its bounds")
        # What it computes tells a function from another, whichever of its globals, helpers or constants changed.
        self._behaviour = [self.typical_size, *mixtures.tolist()]

    def __repr__(self) -> str:
        return f"a function of {len(self.x)} points under {self.bounds!r}"

    def response(self, params: Floats) -> Floats:
        theta = self.theta(params)
        curves = self._curves(theta)
        for row in np.flatnonzero(~(np.abs(curves).max(axis=1, initial=0) < 1e100)):
            place = ", ".join(f"{name} = {value:g}" for name, value in zip(self.prior.names, theta[row], strict=True))
            raise ValueError(f"the function raises, or returns NaN or over 1e100, at {place}; narrow the bounds")
        return curves

    @cached_property
    def has_twins(self) -> bool:
        key = fingerprint(self.spec())
        if key not in _HAS_TWINS:
            _HAS_TWINS[key] = has_twins(lambda unit: self.response(self.prior.from_unit(unit)), len(self.prior))
        return _HAS_TWINS[key]

    def theta(self, params: Floats) -> Floats:
        return self.bounds.from_unit(np.log(params).clip(_MARGIN, 1 - _MARGIN))

    def params(self, theta: Floats) -> Floats:
        self.bounds.check("theta", theta[~np.isnan(theta).any(axis=-1)])
        return np.exp(self.bounds.to_unit(theta))

    def check_computes_as(self, spec: dict[str, Any]) -> None:
        if not np.allclose(spec["function"], self._behaviour, rtol=1e-9, atol=0):
            raise ValueError("this function computes other curves than the one that the file was saved with")

    def spec(self) -> dict[str, Any]:
        return {"function": self._behaviour, "x": self.points.tolist(), "prior": self.bounds.spec(), "name": self.name}
