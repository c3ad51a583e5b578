"""The curves that `fit` is given: arrays in memory, on disk or in Dask, and labelled ones with units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fitgym import kvfd
from fitgym.common.arrays import as_floats
from fitgym.solvers.fitting.faults import check_samples

_SAME_TIMES = 0.02  # Of the interval beside each sample.
_MEASURED = {"force (N)": "force", "stress (Pa)": "stress", "depth (m)": "length", "strain": "strain"}


@dataclass(frozen=True)
class GivenCurves:
    array: Any
    """Has a shape and slices, and loads nothing that is on disk or in Dask until it is sliced."""
    scale: float
    """To SI units."""
    dims: tuple[Any, ...]
    """Of the leading axes."""
    coords: dict[Any, Any]


def given_curves(curves: Any, test: kvfd.Test) -> GivenCurves:
    if not isinstance(curves, xr.DataArray):
        on_demand = hasattr(curves, "shape") and hasattr(curves, "dtype") and not hasattr(curves, "iloc")
        array = curves if on_demand else as_floats("curves", curves)
        check_samples(array.shape, len(test.times))
        axes = len(array.shape) - 1
        dims = {1: ("curve",), 2: ("row", "column")}.get(axes, tuple(f"dim_{axis}" for axis in range(axes)))
        return GivenCurves(array, _scale(getattr(curves, "units", None), test), dims, {})
    along = [dim for dim in curves.dims if str(dim).lower() in ("time", "t")]
    curves = curves.transpose(..., *along[:1])
    check_samples(curves.shape, len(test.times))
    time = curves.dims[-1]
    for name, coordinate in curves.coords.items():
        if coordinate.dims == (time,) and str(name).lower() in ("time", "t"):
            _check_times(coordinate, test)
    coords = {name: coordinate for name, coordinate in curves.coords.items() if time not in coordinate.dims}
    array = curves.variable if curves.chunks is None else curves.data
    return GivenCurves(array, _scale(curves.attrs.get("units"), test), curves.dims[:-1], coords)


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
