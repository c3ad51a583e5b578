"""A user's `f(x, *params)`, evaluated for many parameters at once."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats

MAX_PARAMETERS = 10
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

    Most NumPy functions take columns of parameters in one call. That is used if it agrees with single calls at
    `trials` (several, k), of which at least one must give a finite curve.
    """

    def __init__(self, function: Function, x: Any, samples: int, trials: Floats) -> None:
        if not callable(function):
            raise ValueError(f"the model must be a function f(x, *params), got {function!r}")
        self._function, self._x, self._samples = function, x, samples
        self._last_error: Exception | None = None
        self.broadcasts = False
        chosen, curves = [], []
        for params in trials:
            if np.isfinite(curve := self(params[None])[0]).all():
                chosen.append(params)
                curves.append(curve)
            if len(chosen) == 3:
                break
        if not chosen:
            cause = f"raises {self._last_error!r}" if self._last_error else "returns NaN or infinity"
            raise ValueError(f"the function {cause} at {trials[0].tolist()}, and wherever else it was tried")
        try:
            with np.errstate(all="ignore"):
                together = self._together(np.array(chosen))
            self.broadcasts = len(chosen) == 3 and bool(np.abs(together - curves).max() <= 1e-12 * np.abs(curves).max())
        except Exception:  # Whatever the reason, single calls work.
            self.broadcasts = False

    def __call__(self, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            if self.broadcasts and len(params) > 1:
                try:
                    return self._together(params)
                except Exception:  # Single calls find the row that is at fault.
                    pass
            return np.array([self._single(row) for row in params]).reshape(len(params), self._samples)

    def _together(self, params: Floats) -> Floats:
        curves = _real(self._function(self._x, *params.T.copy()[:, :, None]))
        if curves.shape != (len(params), self._samples):
            raise ValueError("the function does not broadcast")
        return curves

    def _single(self, params: Floats) -> Floats:
        try:
            returned = self._function(self._x, *params)
        except _DOMAIN_ERRORS as error:
            self._last_error = error
            return np.full(self._samples, np.nan)
        except Exception as error:
            raise ValueError(f"the function raises {error!r} at {params.tolist()}") from error
        curve = _real(returned)
        if curve.shape not in ((), (self._samples,)):
            raise ValueError(f"the function must return shape ({self._samples},), as y has, but gave {curve.shape}")
        return np.broadcast_to(curve, self._samples)


def _real(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"the function must return real numbers, but gave {array.dtype}: {values!r:.60}")
    return array.astype(np.float64, copy=False)
