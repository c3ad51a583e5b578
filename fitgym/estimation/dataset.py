"""The names in a result, and the one way that results become a Dataset."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Floats, Ints
from fitgym.common.version import __version__
from fitgym.estimation.estimate import Summary, quantity_names
from fitgym.estimation.status import describe
from fitgym.kvfd.materials import Material

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
ENDS = ("", "_low", "_high")
TEXTS = ("status", "message")
Describe = Callable[[int], tuple[str, str]]
"""From flags to the `TEXTS`."""
_UNITS = {"E": "Pa", "tau": "s", "t_ref": "s", "contact_time": "s", "suggested_thickness": "m"}


def interval_names(material: Material | type[Material]) -> tuple[str, ...]:
    return tuple(f"{name}{end}" for name in quantity_names(material) for end in ENDS)


def number_names(material: Material | type[Material]) -> tuple[str, ...]:
    """What every fit of this material gives, besides the `TEXTS`."""
    return (*interval_names(material), "t_ref", "r2", "suggested_thickness")


def packed(summary: Summary, t_ref: float, r2: Floats, thickness: Floats | float, flags: Ints) -> Floats:
    """One row for each curve: its `number_names`, and then its `Finding` flags, or minus its fault."""
    intervals = len(interval_names(summary.material))
    rows = np.empty((len(flags), intervals + 4))
    rows[:, :intervals] = summary.values.reshape(-1, len(flags))[:intervals].T
    for column, values in enumerate((t_ref, r2, thickness, flags), intervals):
        rows[:, column] = values
    return rows


def unpacked(rows: Any, material: Material) -> dict[str, Any]:
    """The variables in `packed` rows (..., columns), which may be a Dask array."""
    return variables_of(rows, number_names(material), partial(describe, modulus_name=material.prior.names[0]))


def unpacked_row(row: Floats, material: Material) -> dict[str, Any]:
    """The same for one row, as plain numbers and texts."""
    *numbers, flags = row.tolist()
    texts = describe(int(flags), material.prior.names[0])
    return dict(zip((*number_names(material), *TEXTS), (*numbers, *texts), strict=True))


def variables_of(rows: Any, names: Sequence[str], describe_flags: Describe) -> dict[str, Any]:
    """From rows that hold the numbers with those `names`, and then the flags that stand for the `TEXTS`."""
    variables = {name: rows[..., index] for index, name in enumerate(names)}
    flags = rows[..., -1]
    for part, name in enumerate(TEXTS):
        if hasattr(flags, "dask"):
            variables[name] = flags.map_blocks(_texts, describe_flags, part, meta=np.empty((0,) * flags.ndim, object))
        else:
            variables[name] = _texts(flags, describe_flags, part)
    return variables


def _texts(flags: NDArray[Any], describe_flags: Describe, part: int) -> NDArray[np.object_]:
    distinct, places = np.unique(flags.astype(np.int64), return_inverse=True)
    texts = np.array([describe_flags(each)[part] for each in distinct.tolist()], dtype=object)
    return texts[places.ravel()].reshape(flags.shape)


def to_dataset(
    variables: Mapping[str, Any],
    dims: tuple[Any, ...],
    coords: Mapping[Any, Any],
    settings: Mapping[str, Any],
    units: Mapping[str, str] | None = None,
) -> "xr.Dataset":
    """With units, the `settings` and the versions as attributes. By default the units are a viscoelastic fit's."""
    import xarray as xr  # Fitting a file of one curve needs none.

    labelled = {name: (dims, values, _attributes(name, values, units)) for name, values in variables.items()}
    versions = {"fitgym_version": __version__, "format_version": FORMAT_VERSION}
    return xr.Dataset(labelled, coords, {**settings, **versions})


def _attributes(name: str, values: Any, units: Mapping[str, str] | None) -> dict[str, str]:
    if units is not None:
        return {"units": units[name]} if name in units else {}
    if values.dtype == object or name in ("contact_position", "max_depth"):  # Those are in metres or are strains.
        return {}
    return {"units": next((unit for start, unit in _UNITS.items() if name.startswith(start)), "1")}
