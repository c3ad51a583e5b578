"""Image stacks on disk, read a few rows at a time."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
import xarray as xr
from numpy.typing import NDArray
from PIL import Image

from fitgym.common.arrays import Floats, Ints, check_choice
from fitgym.common.units import si_factor
from fitgym.kvfd.protocols import MAX_SAMPLES
from fitgym.lab.readers.curves import reading
from fitgym.lab.stacks.tiff_metadata import stack_details

MAX_PIXELS = 20_000_000
_GLIMPSE = 24  # Pixels along each axis that a quick look samples.


class SampleAxis(NamedTuple):
    """How to know the axis along which a stack's curves run."""

    names: tuple[str, ...] = ("time", "t")
    """In lower case."""
    length: int | None = None
    """If it is not known, the curves are taken to start from rest."""


_TIME = SampleAxis()


@dataclass(frozen=True)
class RawArray:
    """An array in a file. It is mapped anew for each read, so that what was read leaves memory."""

    path: Path
    offset: int
    dtype: np.dtype[Any]
    stored_shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[axis] for axis in self.axes)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.stored_shape).transpose(self.axes)[key])


@dataclass(frozen=True)
class Stack:
    """Curves (rows, columns, frames). Slicing reads them, in SI units once `scale` is set."""

    source: Any
    frames: Ints
    """Which of the source's frames are used."""
    scale: float = 1.0
    offset: float = 0.0
    frame_time: float | None = None
    """In seconds, if the file has one."""
    pixel_size: float | None = None
    """In metres, if the file has one."""
    unit: str | None = None
    times: Floats | None = None
    """Of all the source's frames, in seconds, if the file has them."""
    coordinate: xr.DataArray | None = None
    """Along the frames, as the file has it."""
    coords: dict[str, Any] = field(default_factory=dict)
    dims: tuple[str, str] = ("row", "column")
    dtype = np.dtype(np.float64)
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.source.shape[:2], len(self.frames))

    def __getitem__(self, key: Any) -> Floats:
        key = key if isinstance(key, tuple) else (key,)
        block = np.asarray(self.source[key[:2]])
        if len(self.frames) < block.shape[-1]:
            block = block[..., self.frames]
        curves: Floats = np.multiply(block, self.scale, dtype=np.float64, order="C")[(..., *key[2:])]
        return curves + self.offset if self.offset else curves

    def glimpse(self) -> Floats:
        """The curves of a coarse grid of pixels."""
        rows, columns = (max(1, length // _GLIMPSE) for length in self.shape[:2])
        return np.stack([self[row : row + 1, ::columns][0] for row in range(0, self.shape[0], rows)])


@contextmanager
def open_stack(
    path: Path, scratch: Path, time_axis: str | None = None, variable: str | None = None, axis: SampleAxis = _TIME
) -> Iterator[Stack]:
    """The stack in a NumPy, TIFF or NetCDF file. `scratch` is a folder for unpacking a compressed TIFF."""
    check_choice("time axis", time_axis, (None, "first", "last"))
    if path.suffix.lower() in (".nc", ".nc4"):
        try:
            with reading():
                dataset = xr.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False)
        except (ValueError, OSError) as error:
            raise ValueError(f"{path} is damaged, or is no NetCDF file: {str(error).splitlines()[0]}") from None
        with dataset:
            with reading():
                stack = _without_lost_frames(_from_netcdf(dataset, variable, time_axis, axis))
            yield stack
        return
    is_numpy = path.suffix.lower() == ".npy"
    try:
        with reading():
            array, stated_axis, details = (_numpy_array(path), 2, {}) if is_numpy else _tiff_array(path, scratch)
        if array.path.stat().st_size < array.offset + np.prod(array.shape) * array.dtype.itemsize:
            raise ValueError("it is cut short")
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a stack: {error}") from None
    _check_array(array.shape, array.dtype)
    if time_axis is None and axis.length is not None:
        time_axis = _end_with_length(array.shape, axis.length, stated_axis if not is_numpy else None)
    axes = list(array.axes)
    axes.append(axes.pop({"first": 0, "last": 2, None: stated_axis}[time_axis]))
    stack = _stack(replace(array, axes=tuple(axes)), **details)
    if is_numpy and time_axis is None and _time_seems_first(stack.glimpse()):
        raise ValueError(
            f"{path} starts from rest along its first axis, not its last; say which is time with --time-axis"
        )
    yield _without_lost_frames(stack)


def _end_with_length(shape: tuple[int, ...], length: int, stated_axis: int | None) -> str | None:
    """Which end of the shape has that length, or None if the axis that the file states has it."""
    if stated_axis is not None and shape[stated_axis] == length:
        return None
    if shape[0] == shape[-1] == length:
        raise ValueError(
            f"the stack's first and last axes both have {length} samples; say which it is with --time-axis"
        )
    return "first" if shape[0] == length else "last"


def _check_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 3 or 0 in shape or dtype.kind not in "fiu":
        raise ValueError(f"a stack is real numbers over rows, columns and time, but this is {dtype} of shape {shape}")


def _check_size(rows: int, columns: int, frames: int) -> None:
    if rows * columns > MAX_PIXELS or frames > MAX_SAMPLES:
        limits = f"{MAX_PIXELS:,} pixels and {MAX_SAMPLES:,} frames"
        raise ValueError(f"the stack's {rows} by {columns} pixels and {frames:,} frames are past the limit of {limits}")


def _stack(source: Any, **details: Any) -> Stack:
    _check_size(*source.shape)
    return Stack(source, np.arange(source.shape[2]), **details)


def _numpy_array(path: Path) -> RawArray:
    mapped = np.lib.format.open_memmap(path, "r")
    axes = tuple(range(mapped.ndim))
    if mapped.flags.c_contiguous:
        return RawArray(path.resolve(), mapped.offset, mapped.dtype, mapped.shape, axes)
    return RawArray(path.resolve(), mapped.offset, mapped.dtype, mapped.shape[::-1], axes[::-1])


def _tiff_array(path: Path, scratch: Path) -> tuple[RawArray, int, dict[str, Any]]:
    """With its axis of time, and what else the file says of the stack."""
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        one_series = len(file.series) == 1
        shape, dtype = series.shape if one_series else (len(file.pages), *series.shape), np.dtype(series.dtype)
        if len(shape) != 3 or (series.axes.endswith("S") and shape[-1] in (3, 4)):
            raise ValueError(f"it must hold one grey image for each time, but has shape {shape}")
        time_axis = max(series.axes.find("T"), 0) if one_series else 0
        details = stack_details(file)
        if one_series and series.dataoffset is not None:
            stored = RawArray(path.resolve(), series.dataoffset, dtype.newbyteorder(file.byteorder), shape, (0, 1, 2))
            return stored, time_axis, details
        rows, columns = (length for axis, length in enumerate(shape) if axis != time_axis)
        _check_size(rows, columns, shape[time_axis])
        if math.prod(shape) * dtype.itemsize > shutil.disk_usage(scratch).free:
            raise ValueError("the output folder has no room to unpack it")
        with (scratch / "frames").open("wb") as unpacked:
            for page in file.pages:
                if page.shape != file.pages[0].shape:
                    raise ValueError("its images differ in size")
                page.asarray().astype(dtype).tofile(unpacked)
    return RawArray((scratch / "frames").resolve(), 0, dtype, shape, (0, 1, 2)), time_axis, details


def _from_netcdf(dataset: xr.Dataset, variable: str | None, time_axis: str | None, axis: SampleAxis) -> Stack:
    names = [str(name) for name, array in dataset.data_vars.items() if array.ndim == 3]
    if variable is None and len(names) != 1:
        raise ValueError(
            f"the file has {len(names)} variables with three dimensions, {names}; choose one with --variable"
        )
    check_choice("variable", variable or names[0], names)
    array = dataset[variable or names[0]]
    _check_array(array.shape, array.dtype)
    named = [dim for dim in array.dims if str(dim).lower() in axis.names]
    if not named:
        named = [dim for dim, length in array.sizes.items() if length == axis.length]
    if time_axis is None and len(named) != 1:
        raise ValueError(
            f"none of the dimensions {array.dims} is called {axis.names[0]}; say which it is with --time-axis"
        )
    time = named[0] if time_axis is None else array.dims[0 if time_axis == "first" else -1]
    array, times = array.transpose(..., time), None
    coordinate = array[time].load() if time in array.coords else None
    unit = None if coordinate is None else coordinate.attrs.get("units")
    if axis.length is None and unit is not None and " since " not in unit:
        times = array[time].to_numpy() * si_factor(unit, "time")
    coords = {str(name): coord.variable.load() for name, coord in array.coords.items() if time not in coord.dims}
    dims = (str(array.dims[0]), str(array.dims[1]))
    return _stack(
        array.variable, unit=array.attrs.get("units"), times=times, coordinate=coordinate, coords=coords, dims=dims
    )


def _time_seems_first(glimpse: Floats) -> bool:
    """A response starts near zero, so the first slice across time is far smaller than the largest."""
    sizes = np.abs(np.nan_to_num(glimpse, posinf=0, neginf=0))
    first, last = sizes.mean(axis=(1, 2)), sizes.mean(axis=(0, 1))
    return bool(
        first[0] < 0.5 * first.max() and last[0] * first.max() > first[0] * last.max() and last[0] > 0.3 * last.max()
    )


def _without_lost_frames(stack: Stack) -> Stack:
    """A frame that is missing everywhere is left out, or every pixel would fail."""
    present = np.isfinite(stack.glimpse()).any(axis=(0, 1))
    for row in range(stack.shape[0]):
        if present.all():
            break
        present |= np.isfinite(stack[row : row + 1]).any(axis=(0, 1))
    if not present.any():
        raise ValueError("the stack holds nothing but NaN")
    return replace(stack, frames=np.flatnonzero(present))


@reading()
def read_image(path: Path) -> NDArray[Any]:
    """One grey or colour picture."""
    if path.suffix.lower() == ".npy":
        picture = np.array(np.lib.format.open_memmap(path, "r"))
    elif path.suffix.lower() in (".tif", ".tiff"):
        picture = tifffile.imread(path)
    else:
        with Image.open(path) as image:
            picture = np.array(image.convert("RGB") if image.mode in ("P", "LA", "CMYK") else image)
    if picture.ndim != 2 and not (picture.ndim == 3 and picture.shape[2] in (3, 4)):
        raise ValueError(f"{path} must be one picture, but has shape {picture.shape}")
    return picture
