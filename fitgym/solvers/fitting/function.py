"""A user's `f(x, *params)`, evaluated for many parameters at once."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.solvers.fitting.tracing import Trace, trace

MAX_PARAMETERS = 10
_CHECKED_POINTS = 3
Function = Callable[..., Any]
_DOMAIN_ERRORS = (ArithmeticError, ValueError)  # What math.log and its kin raise, where NumPy gives NaN.


def parameter_names(function: Function) -> list[str] | None:
    """Of the positional arguments after x, unless their number is open."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)][1:]


def check_parameter_count(count: int) -> None:
    if not 1 <= count <= MAX_PARAMETERS:
        raise ValueError(f"a function needs from 1 to {MAX_PARAMETERS} parameters, for 2**k moves, but has {count}")


class Batched:
    """Maps parameters (N, k) to curves (N, samples), with NaN where the function is not defined.

    The function itself only ever gets one set of parameters, from one thread at a time. If it is elementwise, its
    trace does the work instead, once it has agreed with the function at `trials` (several, k). At least one of those
    must give a finite curve.
    """

    def __init__(self, function: Function, x: Any, samples: int, trials: Floats) -> None:
        if not callable(function):
            raise ValueError(f"the model must be a function f(x, *params), got {function!r}")
        self._function = function
        self._x = x
        self._samples = samples
        self._lock = threading.RLock()
        self._last_error: Exception | None = None
        self._trace: Trace | None = None
        self.precision = float(np.finfo(np.float64).eps)
        """Of the numbers that the function returns."""
        with np.errstate(all="ignore"):
            recorded = trace(function, x, trials.shape[1])
            chosen, curves = self._finite_trials(trials)
            if recorded is not None and len(chosen) == _CHECKED_POINTS and _agrees(recorded, chosen, curves):
                self._trace = recorded

    @property
    def broadcasts(self) -> bool:
        return self._trace is not None

    def __call__(self, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            if self._trace is not None:
                return np.ascontiguousarray(self._trace(params), dtype=np.float64)
            curves = np.empty((len(params), self._samples))
            with self._lock:
                for curve, row in zip(curves, params, strict=True):
                    curve[:] = self._single(row)  # A copy, since the function may refill one array.
            return curves

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _finite_trials(self, trials: Floats) -> tuple[Floats, Floats]:
        chosen = []
        curves = []
        for params in trials:
            curve = self(params[None])[0]
            if np.isfinite(curve).all():
                chosen.append(params)
                curves.append(curve)
            if len(chosen) == _CHECKED_POINTS:
                break
        if not chosen:
            cause = f"raises {self._last_error!r}" if self._last_error else "returns NaN or infinity"
            raise ValueError(f"the function {cause} at {trials[0].tolist()}, and wherever else it was tried")
        return np.array(chosen), np.array(curves)

    def _single(self, params: Floats) -> Any:
        try:
            returned = self._function(self._x, *params)
        except _DOMAIN_ERRORS as error:
            self._last_error = error
            return np.nan
        except Exception as error:
            raise ValueError(f"the function raises {error!r} at {params.tolist()}") from error
        curve = np.asarray(returned)
        if curve.dtype.kind not in "fiub":
            raise ValueError(f"the function must return real numbers, but gave {curve.dtype}: {returned!r:.60}")
        if curve.shape not in ((), (self._samples,)):
            raise ValueError(f"the function must return shape ({self._samples},), as y has, but gave {curve.shape}")
        if curve.dtype.kind == "f" and curve.itemsize < 8:
            self.precision = float(np.finfo(curve.dtype).eps)
        return curve


def _agrees(recorded: Trace, params: Floats, curves: Floats) -> bool:
    try:
        together = recorded(params)
    except (TypeError, ValueError):
        return False
    if together.shape != curves.shape or together.dtype != np.float64:
        return False
    return bool(np.abs(together - curves).max() <= 1e-12 * np.abs(curves).max())
