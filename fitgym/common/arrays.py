"""Array types, and the checks that turn bad input into a message that names the cause."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_floats(name: str, values: ArrayLike) -> Floats:
    """`values` as a float64 array, with masked entries as NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:  # The checks would show in the time of one fit.
        return values
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(np.ma.getmaskarray(values), np.nan, np.asarray(values))
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from None


def finite_floats(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise ValueError(f"{name} holds NaN or infinity at index {index}")
    return array


def check_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Require a number strictly between `low` and `high`."""
    if not (isinstance(value, Real) and low < float(value) < high):
        wanted = f"above {low:g}" if high == math.inf else f"above {low:g} and below {high:g}"
        raise ValueError(f"{name} must be a finite number {wanted}, got {value!r}")


def check_within(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Require a finite number from `low` to `high`, both included."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        wanted = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {wanted}, got {value!r}")


def check_count(name: str, value: object, low: int = 1, high: float = math.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        wanted = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {int(high):,}"
        raise ValueError(f"{name} must be a whole number {wanted}, got {value!r}")


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(map(repr, choices))}")
