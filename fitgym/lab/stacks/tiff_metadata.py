"""What ImageJ and OME say of a TIFF stack."""

from typing import Any

import tifffile

from fitgym.common.units import quantity_of, si_factor

_STRAIGHT_LINE = 0  # ImageJ's number for that calibration.
_NO_UNIT = ("gray value", "grey value", "")


def stack_details(file: tifffile.TiffFile) -> dict[str, Any]:
    """As fields of a `Stack`."""
    if file.is_ome:
        image = tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        return {
            "frame_time": _in_si(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), "time"),
            "pixel_size": _in_si(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "um"), "length"),
        }
    imagej = file.imagej_metadata or {}
    if imagej.get("cf", _STRAIGHT_LINE) != _STRAIGHT_LINE:
        raise ValueError(
            "its ImageJ calibration is no straight line; convert it to 32-bit in ImageJ, and save it again"
        )
    unit = str(imagej.get("vunit", ""))
    across, down = file.pages.first.resolution
    length_unit = str(imagej.get("unit", "pixel")).replace("\\u00B5", "u").replace("micron", "um")
    return {
        "offset": float(imagej.get("c0", 0)),
        "scale": float(imagej.get("c1", 1)),
        "unit": None if unit.lower() in _NO_UNIT else unit,
        "frame_time": _in_si(imagej.get("finterval"), imagej.get("tunit", "s"), "time"),
        "pixel_size": _in_si(1 / across, length_unit, "length") if across == down > 0 and "unit" in imagej else None,
    }


def _in_si(value: Any, unit: str, quantity: str) -> float | None:
    if not value or unit.startswith("pixel") or quantity_of(unit, (quantity,)) is None:
        return None
    return float(value) * si_factor(unit, quantity)
