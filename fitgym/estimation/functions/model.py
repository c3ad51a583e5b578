"""`fitgym.Model`."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, as_floats, check_choice, finite_floats
from fitgym.estimation.dataset import ENDS, TEXTS
from fitgym.solvers.fitting.function import Batched, Function, samples_of
from fitgym.solvers.fitting.function_model import as_prior

if TYPE_CHECKING:
    import xarray as xr

MAX_PARAMETERS = 20
_TRIALS = 64
_SAME_X = 1e-4  # Of the range of x.


class Model:
    """A function `f(x, *params)` with the bounds of its parameters, for `fitgym.fit`.

    Args:
        f: Gives one curve. The result's variables are named after its arguments.
        x: What `f` takes first, which all curves share: an array, a DataFrame, or any object.
        bounds: A dict by name of `(low, high)` or `(low, high, "log")`, SciPy's `(lows, highs)`, or a `Prior`, for up
            to 20 parameters. They are the prior: all values between them are taken as equally likely, or with "log"
            all decades.
        sigma: The errors of the samples: one value, or one for each. An infinite error leaves its sample out.
        absolute_sigma: Whether `sigma` gives the size of the errors. By default it gives their proportions only, and
            each curve's noise is estimated from its residuals.
        units: Of any parameters, by name. They label the result and its pictures, and convert nothing.

    Attributes:
        prior: The bounds as a `Prior`, with `names`, `sample` and `box_error`.
        samples: The length of a curve.
    """

    def __init__(
        self,
        f: Function,
        x: Any,
        bounds: Any,
        *,
        sigma: ArrayLike | None = None,
        absolute_sigma: bool = False,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.f = f
        self.x = finite_floats("x", x).copy() if isinstance(x, list | tuple | range | np.ndarray) else x
        self.prior = as_prior(f, bounds)
        k = len(self.prior)
        if k > MAX_PARAMETERS:
            raise ValueError(f"a Model may have up to {MAX_PARAMETERS} parameters, but has {k}; curve_fit takes more")
        names = [*self.number_names, *TEXTS]
        for name in self.prior.names:
            if names.count(name) > 1 or not name.isidentifier():
                raise ValueError(f"a parameter cannot be called {name!r}, since it names a variable of the result")
        self.samples = samples_of(f, self.x, self.prior.sample(_TRIALS, 0))
        errors = np.ones(1) if sigma is None else as_floats("sigma", sigma)
        if errors.shape not in ((), (1,), (self.samples,)) or not (errors > 0).all():
            raise ValueError(f"sigma must be positive, and one value or {self.samples}, but has shape {errors.shape}")
        if absolute_sigma and sigma is None:
            raise ValueError("absolute_sigma needs sigma")
        self.weights: Floats = np.ones(self.samples) / errors
        self.absolute_sigma = absolute_sigma
        needed = k if absolute_sigma else k + 1
        if np.count_nonzero(self.weights) < needed:
            raise ValueError(
                f"{k} parameters need at least {needed} samples, but there are {np.count_nonzero(self.weights)}"
            )
        self.units = dict(units or {})
        for name in self.units:
            check_choice("parameter in units", name, self.prior.names)

    def __repr__(self) -> str:
        return f"Model({self.name}, {self.samples} samples, {self.prior!r})"

    @property
    def name(self) -> str:
        """The function's."""
        return str(getattr(self.f, "__name__", type(self.f).__name__))

    @property
    def x_name(self) -> str:
        """That of the function's first argument."""
        with suppress(TypeError, ValueError, StopIteration):
            return next(iter(inspect.signature(self.f).parameters))
        return "x"

    @property
    def number_names(self) -> tuple[str, ...]:
        """The variables of a fit, besides `status` and `message`."""
        return (*(f"{name}{end}" for name in self.prior.names for end in ENDS), "r2")

    def curves(self, params: ArrayLike) -> Floats:
        """The function's curves (..., samples).

        Args:
            params: (..., k), in the order of its arguments.
        """
        values = as_floats("params", params)
        if values.shape[-1:] != (len(self.prior),):
            raise ValueError(f"params must have shape (..., {len(self.prior)}), got {values.shape}")
        return self.batched()(values.reshape(-1, len(self.prior))).reshape(*values.shape[:-1], self.samples)

    def has_x(self, values: ArrayLike) -> bool:
        """Whether some sample points are the model's `x`, but for rounding in a file.

        Args:
            values: In the unit of `x`.
        """
        own = np.asarray(self.x)
        if own.dtype.kind not in "fiu" or own.shape != np.shape(values):
            return False
        return bool(np.allclose(values, own, rtol=0, atol=_SAME_X * np.ptp(own)))

    def check_coordinate(self, coordinate: "xr.DataArray") -> None:
        """Raise ValueError if curves were sampled elsewhere than at `x`.

        Args:
            coordinate: That of their samples.
        """
        is_comparable = isinstance(self.x, np.ndarray) and self.x.ndim == 1 and coordinate.dtype.kind in "fiu"
        if is_comparable and not self.has_x(coordinate.to_numpy()):
            raise ValueError(f"the curves' coordinate {coordinate.name} is not the model's x; build the model with it")

    def batched(self) -> Batched:
        """The function as it computes now, whichever of its globals have changed."""
        return Batched(self.f, self.x, self.samples, len(self.prior)).check(self.prior.sample(_TRIALS, 0))
