"""The curves that `fit` is given: arrays in memory, on disk or in Dask, and labelled ones with units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from fitgym import kvfd
from fitgym.common.arrays import Floats, as_floats
from fitgym.solvers.fitting.faults import check_samples

_SAME_TIMES = 0.02  # Of the interval beside each sample.
_MEASURED = {"force (N)": "force", "stress (Pa)": "stress", "depth (m)": "length", "strain": "strain"}


@dataclass(frozen=True)
class GivenCurves:
    array: Any
    """Has a shape and slices, and loads nothing that is on disk or in Dask until it is sliced."""
    scale: float | Floats
    """What to multiply it by: the factor to SI units, or each sample's weight."""
    dims: tuple[Any, ...]
    """Of the leading axes."""
    coords: dict[Any, Any]


def given_curves(curves: Any, test: kvfd.Test) -> GivenCurves:
    """In SI units, and at the test's times."""
    given = along_samples(curves, len(test.times), ("time", "t"), lambda coordinate: _check_times(coordinate, test))
    unit = curves.attrs.get("units") if isinstance(curves, xr.DataArray) else getattr(curves, "units", None)
    return replace(given, scale=_scale(unit, test))


def along_samples(
    curves: Any, samples: int, names: tuple[str, ...], check_coordinate: Callable[[xr.DataArray], None]
) -> GivenCurves:
    """With the samples last. In a DataArray, their dimension and coordinate go by any of the lower-case `names`."""
    if not isinstance(curves, xr.DataArray):
        on_demand = hasattr(curves, "shape") and hasattr(curves, "dtype") and not hasattr(curves, "iloc")
        array = curves if on_demand else as_floats("curves", curves)
        check_samples(array.shape, samples)
        axes = len(array.shape) - 1
        dims = {1: ("curve",), 2: ("row", "column")}.get(axes, tuple(f"dim_{axis}" for axis in range(axes)))
        return GivenCurves(array, 1.0, dims, {})
    along = [dim for dim in curves.dims if str(dim).lower() in names]
    curves = curves.transpose(..., *along[:1])
    check_samples(curves.shape, samples)
    last = curves.dims[-1]
    for name, coordinate in curves.coords.items():
        if coordinate.dims == (last,) and str(name).lower() in names:
            check_coordinate(coordinate)
    coords = {name: coordinate for name, coordinate in curves.coords.items() if last not in coordinate.dims}
    return GivenCurves(curves.variable if curves.chunks is None else curves.data, 1.0, curves.dims[:-1], coords)


def _scale(unit: object, test: kvfd.Test) -> float:
    if unit is None:
        return 1.0
    from fitgym.common.units import si_factor  # Importing it loads pint.

    try:
        return si_factor(str(unit).replace("percent", "%"), _MEASURED[test.quantity])
    except ValueError as error:
        raise ValueError(
            f"the test's response is {test.quantity}, but the curves' units say otherwise: {error}"
        ) from None


def _check_times(coordinate: xr.DataArray, test: kvfd.Test) -> None:
    values = coordinate.to_numpy()
    if values.dtype.kind == "M":  # Dates say nothing of when the test began.
        seconds = (values - values[0]) / np.timedelta64(1, "s") + test.times[0]
    elif values.dtype.kind == "m":
        seconds = values / np.timedelta64(1, "s")
    else:
        seconds = as_floats("the time coordinate", values)
        if "units" in coordinate.attrs:
            from fitgym.common.units import si_factor

            seconds = seconds * si_factor(str(coordinate.attrs["units"]), "time")
    wrong = np.flatnonzero(~(np.abs(seconds - test.times) <= _SAME_TIMES * np.gradient(test.times)))
    if wrong.size:
        index = wrong[0]
        raise ValueError(
            f"the curves' time coordinate is {seconds[index]:g} s at index {index}, but the test's time is "
            f"{test.times[index]:g} s; build the test with the curves' own times"
        )
