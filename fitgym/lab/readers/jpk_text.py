"""JPK's text export: for each segment, a header of `# name: value` lines and then columns."""

import re

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.units import quantity_of, si_factor
from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Calibration, Recording, segment_starts

HEIGHTS = (
    "measuredHeight",
    "capacitiveSensorHeight",
    "strainGaugeHeight",
    "smoothedMeasuredHeight",
    "smoothedCapacitiveSensorHeight",
    "smoothedStrainGaugeHeight",
    "head-height",
    "height",
)
"""JPK's channels of height, best first. The last two are the piezo's drive, not a sensor."""
_TIPS = ("tipSampleSeparation", "verticalTipPosition")
_HEADER_BLOCK = re.compile(r"((?:^#.*\n\s*)+)", re.MULTILINE)
_ENTRY = re.compile(r"^#\s*([\w.-]+):[ \t]*(.*?)\s*$", re.MULTILINE)
_PLANNED_TIMES = {"extend": "traceScanTime", "retract": "retraceScanTime", "pause": "pauseAtEnd"}
Header = dict[str, str]


def is_jpk_text(text: str) -> bool:
    return bool(re.search(r"^#\s*columns:.*\bvDeflection\b", text[:100_000], re.MULTILINE))


def read_jpk_text(text: str, calibration: Calibration) -> Recording:
    curves: list[list[tuple[Header, str]]] = []
    pieces, header = _HEADER_BLOCK.split(text + "\n")[1:], dict[str, str]()
    for block, body in zip(pieces[::2], pieces[1::2], strict=True):
        own = dict(_ENTRY.findall(block))
        if not curves or own.get("index", header.get("index")) != header.get("index"):
            curves.append([])
        header = header | own
        if body.strip():
            curves[-1].append((header, body))
    curves = [segments for segments in curves if segments]
    return Recording(len(curves), lambda index: _curve(curves[index], calibration))


def _curve(segments: list[tuple[Header, str]], calibration: Calibration) -> Curve:
    parts, clock, spring, is_tip = [], 0.0, None, False
    for header, body in segments:
        names, units = header["columns"].split(), header["units"].split()
        table = np.loadtxt(body.replace(",", ".").splitlines(), ndmin=2)
        if not table.shape[1] == len(names) == len(units):
            raise ValueError(f"a segment has {table.shape[1]} columns, {len(names)} names and {len(units)} units")
        columns = dict(zip(names, zip(table.T, units, strict=True), strict=True))
        quantity = quantity_of(columns["vDeflection"][1], ("force", "length", "voltage")) or "force"
        signal = _in_si(columns["vDeflection"], quantity)
        stated = Calibration.stated(header.get("springConstant"), header.get("sensitivity"))
        force, spring = calibration.force(signal, quantity, stated)
        name = next((name for name in (*HEIGHTS[:-2], *_TIPS, *HEIGHTS[-2:]) if name in columns), None)
        if name is None:
            raise ValueError("the export has no height; export it again with the measured height and the series time")
        position, is_tip = -_in_si(columns[name], "length"), name in _TIPS
        if is_tip and stated.spring_constant:  # Back to the base, so that another calibration moves the tip.
            position, is_tip = (
                position + Calibration().force(signal, quantity, stated)[0] / stated.spring_constant,
                False,
            )
        time = _times(header, columns, clock)
        clock = time[-1] + _interval(time) / 2
        parts.append([time, position, force])
    time, position, force = map(np.concatenate, zip(*parts, strict=True))
    starts = segment_starts([header.get("segment", "unknown") for header, _ in segments], [len(p[0]) for p in parts])
    return Curve(time, position, force, "tip" if is_tip else "height", spring, starts)


def _in_si(column: tuple[Floats, str], quantity: str) -> Floats:
    return column[0] * si_factor(column[1], quantity)


def _times(header: Header, columns: dict[str, tuple[Floats, str]], clock: float) -> Floats:
    """`clock` is when the segment begins. A sample's time is the middle of its interval."""
    if "seriesTime" in columns:
        return _in_si(columns["seriesTime"], "time")
    if "time" in columns:
        time = _in_si(columns["time"], "time")
        return np.asarray(clock + time - time[0] + _interval(time) / 2)
    kind = header.get("segment", "")
    points = header.get(f"force-settings.{'extended-pause' if kind == 'pause' else kind}-k-length", "0")
    duration = float(header.get(_PLANNED_TIMES.get(kind, ""), 0))
    if not (duration > 0 and int(points) > 0):
        raise ValueError("the export has no time; export it again with the series time")
    return np.asarray(clock + duration / int(points) * (np.arange(len(columns["vDeflection"][0])) + 0.5))


def _interval(time: Floats) -> float:
    return float(time[-1] - time[0]) / max(len(time) - 1, 1)
