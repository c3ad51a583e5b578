"""Bruker NanoScope's force curves and force volumes: a text header, and then integers for each channel.

A curve is stored as its approach, its retract and any hold. The first two both begin at the deepest point.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.units import si_factor
from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Calibration, Grid, Place, Recording, check_size, segment_starts

Section = dict[str, str]
_LONGEST_HEADER = 400_000  # Bytes.
_ENTRY = re.compile(r"\\(?:@(?:\d+:)?)?([^:]+?)\s*:\s*(.*?)\s*")
# As in "V [Sens. DeflSens] (0.000375 V/LSB) 2.5 V": the name of a sensitivity, the volts for each count, and a value.
_SCALED = re.compile(
    r"V\s*(?:\[(?P<sensitivity>[^\]]*)\])?\s*(?:\((?P<step>[^ )]*)[^)]*\))?\s*(?P<value>\S+)\s*(?P<unit>\S*)"
)
_NOT_MEASURED = (-(2**15), -(2**31))
_DETECTOR_RANGE = 25.0  # Volts, with a margin.
_FIRST_WIDE_VERSION = 0x09200000  # From here on counts have 32 bits, whatever the header says.
_CLEAR_JUMP = 10.0  # Times the usual change from sample to sample.
_WIDEST_GAP = 0.5  # Of the deflection's range, between a hold and the ramps.


class _Storage(NamedTuple):
    """In samples, but for `width`, the bytes of one."""

    approach: int
    retract: int
    hold: int
    retract_start: int
    ramp: int
    """How many samples of the approach cover the whole ramp."""
    width: int

    @property
    def samples(self) -> int:
        return self.retract_start + self.retract + self.hold


@dataclass(frozen=True)
class _Header:
    sections: list[tuple[str, Section]]

    @classmethod
    def of(cls, path: Path) -> _Header:
        with path.open("rb") as file:
            text, end, _ = file.read(_LONGEST_HEADER).decode("latin-1").partition("\\*File list end")
        if not end:
            raise ValueError("the file is damaged or incomplete: its NanoScope header has no end")
        sections: list[tuple[str, Section]] = []
        for line in text.splitlines():
            if line.startswith("\\*"):
                sections.append((line[2:].strip().lower(), {}))
            elif sections and (entry := _ENTRY.fullmatch(line)):
                sections[-1][1].setdefault(entry[1].lower(), entry[2])
        return cls(sections)

    def all(self, name: str) -> list[Section]:
        return [section for title, section in self.sections if title == name]

    def first(self, name: str) -> Section:
        return next(iter(self.all(name)), {})

    def metres_per_volt(self, scaled: str) -> float:
        """The sensitivity that an entry refers to."""
        name = _parts(scaled)["sensitivity"].lower()
        stated = _parts(next((section[name] for _, section in self.sections if name in section), None) or "V 0")
        # Version 9 may leave out the unit, which is then the usual one.
        return float(stated["value"]) * si_factor(stated["unit"].replace("~", "u") or "nm/V", "sensitivity")


def _parts(scaled: str) -> dict[str, str]:
    match = _SCALED.match(scaled)
    if match is None:
        raise ValueError(f"the file is damaged: {scaled[:60]!r} is no scale")
    return match.groupdict("")


def _channel(sections: list[Section], *names: str) -> Section | None:
    for name in names:
        for section in sections:
            if re.search(f'"{name}', section.get("image data", ""), re.IGNORECASE):
                return section
    return None


def is_nanoscope(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"\\\*[\w ]*file list", file.read(40), re.IGNORECASE))


def read_bruker(path: Path, calibration: Calibration) -> Recording:
    file = _File(path, calibration)
    return Recording(file.count, file.curve, file.place, file.grid)


class _File:
    def __init__(self, path: Path, calibration: Calibration) -> None:
        self._path = path
        self._calibration = calibration
        self._header = header = _Header.of(path)
        self._ramp = header.first("ciao force list")
        channels = header.all("ciao force image list")
        scan = header.first("ciao scan list")
        if not channels:
            raise ValueError("the NanoScope file holds images, and no force curves; save it as a ramp or force volume")
        if scan.get("peakforce capture") == "Allow" and scan.get("operating mode") == "Image":
            raise ValueError("fitgym does not read Bruker PeakForce captures; record a force volume instead")
        deflection = _channel(channels, "Defl")
        if deflection is None:
            raise ValueError("the curve was saved without its deflection")
        self._deflection = deflection
        self._sensor = _channel(channels, "Height Sensor", "Z ?Sensor")
        self._image = _channel(header.all("ciao image list"), "Height Sensor", "Height")
        columns = rows = 1
        if header.sections[0][1].get("start context") == "FVOL" or scan.get("operating mode") == "Force Volume":
            columns = int(self._ramp["force/line"])
            pixels = self._image or dict.fromkeys(["number of lines", "samps/line"], str(columns))
            rows = int(pixels["number of lines"]) * columns // int(pixels["samps/line"])
        self._storage = self._find_storage(rows * columns)
        check_size(self._storage.samples * self._storage.width)
        self.count = max(int(deflection["data length"]) // (self._storage.samples * self._storage.width), 1)
        self.grid = None
        if self.count > 1:
            rows = max(rows, -(-self.count // columns))
            size, unit = scan["scan size"].split()[-2:]
            pixel = float(size) * si_factor(unit.replace("~", "u"), "length") / columns
            self.grid = Grid((rows, columns), (pixel, pixel))
        self._shift = 0
        self._shift = self._find_shift()
        self._surface = self._surface_heights()

    def _find_storage(self, curves: int) -> _Storage:
        """The way of storing that explains the data's length."""
        counts = [int(text) for text in self._deflection["samps/line"].split()]
        retract, approach = counts[0], counts[-1]
        hold = int(self._ramp.get("hold samples", 0))
        if min(retract, approach) < 1 or hold < 0:
            raise ValueError("the file is damaged: its curves have no samples")
        length = int(self._deflection["data length"])
        usual = 4 if int(self._header.sections[0][1].get("version", "0"), 16) >= _FIRST_WIDE_VERSION else 2
        for width in (usual, 6 - usual):
            for held in dict.fromkeys([hold, 0]):
                # A trigger makes the approach longer or shorter at one rate, and the length stated is of two retracts.
                if (2 * retract + held) * width * curves == length:
                    return _Storage(approach, retract, held, max(approach, retract), retract, width)
                if (approach + retract + held) * width * curves == length:
                    return _Storage(approach, retract, held, approach, approach, width)
        storage = _Storage(approach, retract, hold, max(approach, retract), retract, usual)
        if curves == 1 or length % (storage.samples * usual):  # A map may have been stopped early.
            raise ValueError(
                f"the file is damaged: {length:,} bytes are not curves of {approach} and {retract} samples"
            )
        return storage

    def _find_shift(self) -> int:
        """An edit of the header can move the data by a byte or so, and counts are then hundreds of times too large."""
        for shift in dict.fromkeys([0, self._path.stat().st_size % self._storage.width]):
            self._shift = shift
            if not (np.abs(self._volts(self._deflection, 0)) > _DETECTOR_RANGE).any():
                return shift
        raise ValueError("the file is damaged: its deflections are beyond any detector's range")

    def _counts(self, section: Section, first: int, count: int, width: int) -> Floats:
        offset = int(section["data offset"]) + self._shift + first * width
        counts = np.fromfile(self._path, f"<i{width}", count, offset=offset)
        if len(counts) < count:
            raise ValueError("the file is damaged or incomplete: it is shorter than its header says")
        return counts.astype(np.float64)

    def _volts(self, channel: Section, index: int) -> Floats:
        """One curve as it is stored, with NaN for padding."""
        storage = self._storage
        counts = self._counts(channel, index * storage.samples, storage.samples, storage.width)
        counts[(counts == _NOT_MEASURED[0]) | (counts == _NOT_MEASURED[1])] = np.nan
        for ramp in (counts[: storage.approach], counts[storage.retract_start :][: storage.retract]):
            _mark_trailing_zeros(ramp)
        return counts * float(_parts(channel["z scale"])["step"])

    def _surface_heights(self) -> Floats | None:
        """The scanner's height at the deepest point of each of a map's curves, in metres."""
        if self.grid is None or self._image is None:
            return None
        shape = int(self._image["number of lines"]), int(self._image["samps/line"])
        length = int(self._image["data length"])
        check_size(length)
        image = self._counts(self._image, 0, shape[0] * shape[1], length // (shape[0] * shape[1])).reshape(shape)
        scale = self._image["z scale"]
        volts = float(_parts(scale)["value"]) / 256 ** int(self._image["bytes/pixel"])
        stride = max(shape[1] // self.grid.shape[1], 1)
        return np.ravel(image[::stride, ::stride] * volts * self._header.metres_per_volt(scale))

    def place(self, index: int) -> Place | None:
        return None if self.grid is None else Place(*divmod(index, self.grid.shape[1]))

    def curve(self, index: int) -> Curve:
        storage = self._storage
        ramp_size = self._deflection.get("ramp size") or self._deflection["z scan size"]
        ramp_volts = float(_parts(ramp_size)["value"])
        stored = self._volts(self._deflection, index)
        order = self._order(stored)
        volts = stored[np.concatenate(list(order.values()))]
        notes = ["the data were read a byte or so from where the header puts them"] if self._shift else []
        if self._sensor is None:
            paths = {
                "extend": 1 - np.arange(storage.approach, 0, -1) / storage.ramp,
                "pause": np.ones(storage.hold),
                "retract": 1 - np.arange(1, storage.retract + 1) / storage.retract,
            }
            position = np.concatenate([paths[kind] for kind in order]) * ramp_volts
            position *= self._header.metres_per_volt(ramp_size)
            if storage.hold and not re.match("z|height", self._ramp.get("hold type", "z"), re.IGNORECASE):
                position[storage.approach :] = np.nan
                notes.append("the hold keeps the force, and was saved without the height sensor, so it was left out")
        else:
            position = self._volts(self._sensor, index)[np.concatenate(list(order.values()))]
            position *= self._header.metres_per_volt(self._sensor["z scale"])
        time = self._times(ramp_volts, order)
        kept = np.isfinite(volts + position)
        sizes = [int(part.sum()) for part in np.split(kept, np.cumsum([len(each) for each in order.values()])[:-1])]
        if sizes[0] < 2:
            raise ValueError("the measurement was aborted: the approach holds no data")
        time, position, volts = time[kept], position[kept], volts[kept]
        deepest = position[sizes[0] - 1]
        if deepest < position[0]:  # Position counts toward the sample.
            position, deepest = -position, -deepest
        if self._surface is not None and index < len(self._surface):  # So that the pixels of a map share one zero.
            position = position - deepest - self._surface[index]
        stated = Calibration.stated(
            self._deflection.get("spring constant"), str(self._header.metres_per_volt(self._deflection["z scale"]))
        )
        force, spring = self._calibration.force(volts, "voltage", stated)
        segments = segment_starts(list(order), sizes)
        return Curve(time - time[0], position, force, "height", spring, segments, notes=tuple(notes))

    def _order(self, stored: Floats) -> dict[str, Ints]:
        """Each segment's stored samples, in the order of time."""
        storage = self._storage
        retract = storage.retract_start + np.arange(storage.retract)
        order = {"extend": np.arange(storage.approach)[::-1]}
        if storage.hold:
            hold = retract[-1] + 1 + np.arange(storage.hold)
            ends = stored[[0, retract[0]]]
            gaps = [np.abs(stored[each[[0, -1]]] - ends).sum() for each in (hold, hold[::-1])]
            if min(gaps) > _WIDEST_GAP * (np.nanmax(stored) - np.nanmin(stored)):
                raise ValueError("the hold does not join the approach and the retract; export the curve as text")
            order["pause"] = hold[::-1] if gaps[1] < gaps[0] else hold
        return order | {"retract": retract}

    def _times(self, ramp_volts: float, order: dict[str, Ints]) -> Floats:
        storage = self._storage
        forward, reverse = (self._ramp_time(ramp_volts, name) for name in ("forward vel.", "reverse vel."))
        held = float((self._ramp.get("hold time") or self._ramp.get("ramp delay") or "0").split()[0])
        top = forward * storage.approach / storage.ramp
        times = {
            "extend": np.arange(storage.approach) * forward / storage.ramp,
            "pause": top + np.arange(storage.hold) * held / max(storage.hold, 1),
            "retract": top + held + np.arange(storage.retract) * reverse / storage.retract,
        }
        return np.concatenate([times[kind] for kind in order])

    def _ramp_time(self, ramp_volts: float, speed: str) -> float:
        volts_a_second = float(self._ramp.get(speed, "0").split()[0])
        return ramp_volts / volts_a_second if volts_a_second > 0 else 0.5 / float(self._ramp["scan rate"])


def _mark_trailing_zeros(counts: Floats) -> None:
    """Zeros at a ramp's far end are padding if the signal jumps to them."""
    if counts[-1] != 0:
        return
    measured = counts[: np.flatnonzero(counts).max(initial=-1) + 1]
    changes = np.abs(np.diff(measured[np.isfinite(measured)]))
    if len(changes) == 0 or not abs(measured[-1]) <= _CLEAR_JUMP * (np.median(changes) + 1):
        counts[len(measured) :] = np.nan
