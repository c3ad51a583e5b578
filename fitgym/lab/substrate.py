"""The rigid base under a map of a thin sample, and each pixel's fit on it.

Positions count toward the sample, so a pixel's thickness is the base's position less that of its contact.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.rows import CurveResult, Row
from fitgym.estimation.status import STATUSES

RIGID_AT = "rigid_at"
BARE = "the pixel is bare substrate"
_NO_BASE = "the map shows no bare substrate, so its thickness cannot be measured; give it, or leave the option out"
_MOST_GIVE = 0.15  # The sample's travel over the cantilever's. A sensitivity may be this far off.
_RISE = (0.4, 0.95)  # Of the peak force: the part of the approach that shows how stiff a pixel is.
_CLEAR_RISE = 10.0  # Standard deviations of the baseline.
_FEWEST_PIXELS = 3
_LEAST_ROUGHNESS = 3e-9  # Metres.
_OFF_THE_PLANE = 3.5  # Times the roughness.
_MOSTLY = 0.7  # Of the soft pixels, which must stay above the base even at their deepest.
_MANY_LAYERS = 0.2  # Of the pixels. Noise alone suggests a layer in 2 to 3%.
_THINNEST_GUESS = 0.7  # Of the thickness that the curves alone suggest.
_NEGLIGIBLE = 1.01  # A layer's stiffening.
_SETTLED = 0.01  # Of the thickness.
_ROUNDS = 4


class Floor(NamedTuple):
    """What lies under one pixel."""

    kind: Literal["bare", "measured", "guessed", "none"]
    position: float = 0.0
    contact: float = 0.0
    """By the first fit, or else a guess."""


def rigid_position(curve: Curve) -> float | None:
    """Where the tip meets the surface, if that does not give way."""
    if curve.measure != "height" or not curve.spring_constant:
        return None
    top = int(curve.position.argmax())
    baseline = curve.force[: top // 10 + 2]
    bending = (curve.force[: top + 1] - baseline.mean()) / curve.spring_constant
    peak = bending.max()
    first = int(np.flatnonzero(bending <= _RISE[0] * peak).max(initial=0)) + 1
    stop = max(int(np.argmax(bending >= _RISE[1] * peak)), first + 2)
    if stop > top + 1 or not peak * curve.spring_constant > _CLEAR_RISE * baseline.std():
        return None
    height = curve.position[first:stop]
    rise = bending[first:stop]
    centred = height - height.mean()
    slope = centred @ rise / (centred @ centred + 1e-300)
    return float(height.mean() - rise.mean() / slope) if abs(slope - 1) < _MOST_GIVE * slope else None


def floors_under(rows: Sequence[Row], is_required: bool) -> list[Floor] | None:
    """For the first rows of one map. None if they show no thin sample, unless one `is_required`."""
    places = np.array([[row["row"], row["column"]] for row in rows], dtype=float)
    rigid, contact, depth, suggested = (
        np.array([row.get(name) for row in rows], dtype=float)
        for name in (RIGID_AT, "contact_position", "max_depth", "suggested_thickness")
    )
    soft = np.isfinite(contact) & np.isnan(rigid)
    if np.isfinite(rigid).sum() >= _FEWEST_PIXELS and soft.any():
        base, bare = _lowest_plane(places, rigid)
        if bare.sum() >= _FEWEST_PIXELS and np.mean((contact + depth)[soft] < base[soft]) >= _MOSTLY:
            contact = np.where(np.isfinite(contact), contact, np.where(np.isfinite(rigid), rigid, contact[soft].min()))
            floors = zip(bare.tolist(), base.tolist(), contact.tolist(), strict=True)
            return [Floor("bare" if is_bare else "measured", *positions) for is_bare, *positions in floors]
    if is_required:
        return [Floor("none")] * len(rows)
    layered = suggested > 0
    if layered.sum() < max(_FEWEST_PIXELS, _MANY_LAYERS * np.isfinite(contact).sum()):
        return None
    # The pixels whose own curves hide the layer still lie on it.
    level = float(np.median((contact + suggested)[layered]))
    thickness = _THINNEST_GUESS * np.maximum(level - contact, np.median(suggested[layered]))
    contact = np.nan_to_num(contact)
    return [Floor("guessed", *each) for each in np.column_stack([contact + np.nan_to_num(thickness), contact]).tolist()]


def _lowest_plane(places: Floats, rigid: Floats) -> tuple[Floats, Bools]:
    """Its position under each pixel, and which pixels lie on it. A stiff rim of the sample lies above."""
    on_plane = np.isfinite(rigid)
    for _ in range(20):
        # Centred, so that pixels in one line give no tilt across it.
        design = np.column_stack([np.ones(len(places)), places - places[on_plane].mean(axis=0)])
        plane = design @ np.linalg.lstsq(design[on_plane], rigid[on_plane], rcond=1e-9)[0]
        heights = plane - rigid
        roughness = max(float(np.median(np.abs(heights[on_plane]))) / 0.6745, _LEAST_ROUGHNESS)
        earlier = on_plane
        on_plane = np.abs(heights) < _OFF_THE_PLANE * roughness
        if np.array_equal(on_plane, earlier):
            break
    return plane, on_plane


def row_on(floor: Floor, curve: Curve, fit: Callable[[Curve, float | None], CurveResult], uses_thickness: bool) -> Row:
    """The layer's row if the fit `uses_thickness`, and else the half-space's, with intervals that reach the layer's."""
    if floor.kind in ("bare", "none"):
        raise ValueError(BARE if floor.kind == "bare" else _NO_BASE)
    if uses_thickness:
        return _on_layer(floor, curve, fit)
    result = fit(curve, None)
    row = result.row
    probe = next(iter(result.fits.values())).measurement.probe
    thickness = floor.position - row["contact_position"]
    if getattr(probe, "thickness", 0) is not None:  # The user gave one, or the probe takes none.
        return row
    if thickness > 0 and probe.layer_factor(np.array(row["max_depth"]), 1 / thickness) < _NEGLIGIBLE:  # type: ignore[attr-defined]
        return row
    try:
        layer = _on_layer(floor, curve, fit)
    except ValueError:
        return row | {"status": "poor-fit", "message": "the map shows a sample too thin here for a half-space"}
    for name in [name for name in row if name.endswith("_low")]:
        high = name.removesuffix("_low") + "_high"
        row[name] = min(row[name], layer[name])
        row[high] = max(row[high], layer[high])
    if STATUSES.index(layer["status"]) > STATUSES.index(row["status"]):
        row |= {"status": layer["status"], "message": layer["message"]}
    note = "the map shows a thin sample, so the intervals reach that layer's values"
    if floor.kind == "measured":
        note += ", which --thickness auto gives"
        row["suggested_thickness"] = layer["thickness"]
    elif not row["suggested_thickness"] > 0:
        row["suggested_thickness"] = layer["thickness"] / _THINNEST_GUESS
    return row | {"message": "; ".join(filter(None, [row["message"], note]))}


def _on_layer(floor: Floor, curve: Curve, fit: Callable[[Curve, float | None], CurveResult]) -> Row:
    """The thickness moves the contact that is fitted, which in turn sets the thickness."""
    thickness = floor.position - floor.contact
    for _ in range(_ROUNDS):
        if thickness <= 0:
            raise ValueError("the contact lies at or below the substrate")
        row = fit(curve, thickness).row
        if abs(floor.position - row["contact_position"] - thickness) < _SETTLED * thickness:
            break
        thickness = floor.position - row["contact_position"]
    return row
