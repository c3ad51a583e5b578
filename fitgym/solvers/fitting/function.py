"""A user's `f(x, *params)`, evaluated for many parameters at once."""

import inspect
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.solvers.fitting.compiled.program import Program, compile_trace, unit_weights
from fitgym.solvers.fitting.tracing import Trace, trace

Function = Callable[..., Any]
_CHECKED_POINTS = 3
_SAME_VALUES = 1e-12  # Of a curve's size.
_DOUBLE_PRECISION = float(np.finfo(np.float64).eps)
_DOMAIN_ERRORS = (ArithmeticError, ValueError)  # What math.log and its kin raise, where NumPy gives NaN.


def parameter_names(function: Function) -> list[str] | None:
    """Of the positional arguments after x, unless their number is open."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except TypeError, ValueError:
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)][1:]


def samples_of(function: Function, x: Any, trials: Iterable[Floats]) -> int:
    """The length of the function's curves, from the first of `trials` (each k) at which it is defined."""
    for params in trials:
        try:
            with np.errstate(all="ignore"):
                shape = np.shape(function(x, *params))
        except _DOMAIN_ERRORS as error:
            cause = error
        except Exception as error:
            raise ValueError(f"the function raises {error!r} at {params.tolist()}") from error
        else:
            if len(shape) > 1:
                raise ValueError(f"the function must return one curve, of shape (samples,), but gave {shape}")
            return shape[0] if shape else 1
    raise ValueError(f"the function raises {cause!r} at {params.tolist()}, and wherever else it was tried")


class Batched:
    """Maps k parameters (N, k) to curves (N, samples), with NaN where the function is not defined.

    The function itself only ever gets one set of parameters, from one thread at a time. If it is elementwise, and
    `may_trace`, its trace does the work instead: compiled if the machine has its operations, or else in NumPy.
    Trust neither before `check` or `confirms` has compared them with the function.
    """

    def __init__(self, function: Function, x: Any, samples: int, k: int, may_trace: bool = True) -> None:
        if not callable(function):
            raise ValueError(f"the model must be a function f(x, *params), got {function!r}")
        self._function = function
        self._x = x
        self._samples = samples
        self._lock = threading.RLock()
        self._last_error: Exception | None = None
        self._last_call: tuple[list[float], Floats] = ([], np.empty(0))
        self._trace: Trace | None = None
        self.program: Program | None = None
        self.precision = _DOUBLE_PRECISION
        """Of the numbers that the function returns."""
        self.calls = int(may_trace)
        """Of the function itself."""
        if may_trace:
            with np.errstate(all="ignore"):
                self._trace = trace(function, _as_arrays(x), k)
        if self._trace is not None:
            self.program = compile_trace(self._trace, samples)

    @property
    def broadcasts(self) -> bool:
        return self._trace is not None

    def __call__(self, params: Floats) -> Floats:
        if self.program is not None:
            return self.program.curves(params)
        if self._trace is None:
            return self._called(params)
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(self._trace(params), dtype=np.float64)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def confirms(self, params: Floats) -> bool:
        """Whether the function itself has finite curves at `params` (N, k), and they are those that this gives."""
        return self._gives(params, self._called(params))

    def check(self, trials: Iterable[Floats]) -> Batched:
        """Require a finite curve at one of `trials` (each k), and drop any shortcut that disagrees with it."""
        chosen = []
        curves = []
        for params in trials:
            curve = self._called(params[None])[0]
            if np.isfinite(curve).all():
                chosen.append(params)
                curves.append(curve)
            if len(chosen) == (_CHECKED_POINTS if self.broadcasts else 1):
                break
        if not chosen:
            cause = f"raises {self._last_error!r}" if self._last_error else "returns NaN or infinity"
            raise ValueError(f"the function {cause} at {self._last_call[0]}, and wherever else it was tried")
        if self.program is not None and not self._gives(np.array(chosen), np.array(curves)):
            self.program = None
        if self.program is None and self.broadcasts and not self._gives(np.array(chosen), np.array(curves)):
            self._trace = None
        return self

    def _gives(self, params: Floats, curves: Floats) -> bool:
        if self.program is not None:
            error_ss = sum(
                self.program.run(params, np.arange(len(params)), curves, unit_weights(self._samples)).tolist()
            )
        else:
            try:
                with np.errstate(all="ignore"):
                    own = curves if self._trace is None else self._trace(params)
            except TypeError, ValueError:
                return False
            if own.shape != curves.shape or own.dtype != np.float64:
                return False
            error_ss = np.vdot(own - curves, own - curves)
        return bool(error_ss <= _SAME_VALUES**2 * np.vdot(curves, curves) < np.inf)

    def _called(self, params: Floats) -> Floats:
        curves = np.empty((len(params), self._samples))
        with self._lock, np.errstate(all="ignore"):
            last_values, last_curve = self._last_call
            for curve, values in zip(curves, params.tolist(), strict=True):
                # A copy, since the function may refill one array.
                curve[:] = last_curve if values == last_values else self._single(values)
                last_values = values
                last_curve = curve
            self._last_call = (last_values, last_curve.copy())
        return curves

    def _single(self, params: list[float]) -> Any:
        self.calls += 1
        try:
            returned = self._function(self._x, *map(np.float64, params))
        except _DOMAIN_ERRORS as error:
            self._last_error = error
            return np.nan
        except Exception as error:
            raise ValueError(f"the function raises {error!r} at {params}") from error
        if type(returned) is np.ndarray and returned.dtype == np.float64 and returned.shape == (self._samples,):
            return returned
        curve = np.asarray(returned)
        if curve.dtype.kind not in "fiub":
            raise ValueError(f"the function must return real numbers, but gave {curve.dtype}: {returned!r:.60}")
        if curve.shape not in ((self._samples,), (), (1,)):
            raise ValueError(f"the function must return shape ({self._samples},), as y has, but gave {curve.shape}")
        if curve.itemsize < 8 and curve.dtype.kind == "f":
            self.precision = float(np.finfo(curve.dtype).eps)
        return curve


def _as_arrays(x: Any) -> Any:
    """A trace cannot pass through pandas, so it gets a Series as an array, and a DataFrame as a dict of them."""
    if not hasattr(x, "iloc"):
        return x
    return x.to_numpy() if x.ndim == 1 else {name: column.to_numpy() for name, column in x.items()}
