"""Asylum Research's force curves, which are Igor binary waves."""

import math
import re
import struct
from pathlib import Path

import numpy as np
from igor2 import binarywave

from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Calibration, Place, Recording, check_size

_KINDS = {1.0: "extend", 0.0: "pause", -1.0: "retract"}
_SIGNALS = {"defl": "length", "deflection": "length", "force": "force", "deflv": "voltage"}
_HEIGHTS = ("zsnsr", "zsensor", "lvdt", "raw", "height")  # Best first: the last two are the piezo's drive.
_HEADER_BYTES = 384
_MAP_NAME = re.compile(r"Line(\d+)Point(\d+)", re.IGNORECASE)


def read_asylum(path: Path, calibration: Calibration) -> Recording:
    check_size(path.stat().st_size)
    named = _MAP_NAME.search(path.stem)
    place = Place(int(named[1]), int(named[2])) if named else None
    scan = path.stem[: named.start()] if named else ""
    return Recording(1, lambda _: _curve(path, calibration), lambda _: place, scan=scan)


def _check_header(header: bytes, file_size: int) -> None:
    """igor2 sets memory aside for whatever sizes a header states, so a damaged one could exhaust it."""
    order = {b"\5\0": "<", b"\0\5": ">"}.get(header[:2])
    if order is None or len(header) < _HEADER_BYTES:
        raise ValueError("the file is no Igor binary wave of version 5, which is what the instrument saves")
    sizes, points = struct.unpack_from(f"{order}13i", header, 4), struct.unpack_from(f"{order}i", header, 76)[0]
    if min(*sizes, points) < 0 or max(sum(sizes), points) > file_size:
        raise ValueError("the file is damaged or incomplete: it is shorter than its header says")
    shape = [length for length in struct.unpack_from(f"{order}4i", header, 132) if length]
    kind = struct.unpack_from(f"{order}h", header, 80)[0]
    if math.prod(shape) != points or sizes[0] != 320 + points * {2: 4, 4: 8}.get(kind, -1):
        raise ValueError("the wave holds no real numbers, or is damaged: the sizes in its header disagree")


def _curve(path: Path, calibration: Calibration) -> Curve:
    with path.open("rb") as file:
        _check_header(file.read(_HEADER_BYTES), path.stat().st_size)
        file.seek(0)
        wave = binarywave.load(file)["wave"]
    data = np.asarray(wave["wData"], dtype=np.float64)
    if data.ndim != 2:
        raise ValueError("the wave is an image or a single channel, not a force curve as the instrument saves it")
    note = dict(re.findall(r"(?:^|[\r\n])([^:\r\n]+):[ \t]*([^\r\n]*)", wave["note"].decode("latin-1")))
    columns = dict(zip((label.decode("latin-1").lower() for label in wave["labels"][1][1:]), data.T, strict=False))
    signal, height = (next((name for name in names if name in columns), None) for names in (_SIGNALS, _HEIGHTS))
    if signal is None or height is None:
        raise ValueError(f"the wave needs a deflection and a height, but holds {', '.join(columns) or 'no names'}")
    stated = Calibration.stated(note.get("SpringConstant"), note.get("InvOLS"))
    force, spring = calibration.force(columns[signal], _SIGNALS[signal], stated)
    time = columns.get("time")  # Saved when a dwell has a sample rate of its own.
    if time is None:
        timed = wave["wave_header"]["dimUnits"][0][0] == b"s"
        time = np.arange(len(data)) * float(wave["wave_header"]["sfA"][0] if timed else 1 / float(note["NumPtsPerSec"]))
    # A segment's direction stands at the index where it ends.
    ends, directions = (re.findall(r"[^,\s]+", note.get(name, "")) for name in ("Indexes", "Direction"))
    segments = tuple(
        (_KINDS.get(float(direction), "unknown"), int(end) + (int(end) > 0))
        for end, direction in zip(ends, directions[1:], strict=False)
    )
    return Curve(np.asarray(time), columns[height], force, "height", spring, segments)
