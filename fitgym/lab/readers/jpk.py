"""JPK's zip containers: single curves, force maps and QI files.

afmformats decodes the channels. The rest is here because its reader takes time that grows with the square of a
map's size, and refuses any order of segments that it does not know.
"""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from afmformats.errors import AFMFileFormatError
from afmformats.formats.fmt_jpk.jpk_data import load_dat_raw

from fitgym.common.arrays import Floats
from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Calibration, Grid, Place, Recording, check_size, reading, segment_starts
from fitgym.lab.readers.jpk_text import HEIGHTS

Properties = dict[str, str]
_PROPERTY = re.compile(r"^([^#=\n]+)=([^\r\n]*)", re.MULTILINE)  # A general parser would take longer than the fit.
_SEGMENT = re.compile(r"(|index/\d+/)segments/(\d+)/segment-header\.properties")
_HEADER = "force-segment-header."
_CONVERSION = "channel.{}.conversion-set.conversion.{}."
_LONGEST_CHAIN = 8


def read_jpk(path: Path, calibration: Calibration) -> Recording:
    archive = _Archive(path, calibration)
    return Recording(len(archive.folders), archive.curve, archive.place, archive.grid)


class _Archive:
    def __init__(self, path: Path, calibration: Calibration) -> None:
        self._zip, self._calibration = zipfile.ZipFile(path), calibration
        self._segments: dict[str, list[int]] = defaultdict(list)
        for match in filter(None, map(_SEGMENT.fullmatch, self._zip.namelist())):
            self._segments[match[1]].append(int(match[2]))
        self.folders = sorted(self._segments, key=lambda folder: (len(folder), folder))
        self._shared: dict[tuple[str, str], Properties] = defaultdict(dict)
        if "shared-data/header.properties" in self._zip.NameToInfo:
            for key, value in self._properties("shared-data/header.properties").items():
                if key.count(".") >= 2:
                    kind, number, name = key.split(".", 2)
                    self._shared[kind, number][name] = value
        header = self._properties("header.properties")
        self._pattern = {key.partition(".position-pattern.")[2]: value for key, value in header.items()}
        self.grid = None
        if "grid.ilength" in self._pattern:
            rows, columns, height, width = (float(self._pattern[f"grid.{axis}length"]) for axis in "jivu")
            self.grid = Grid((int(rows), int(columns)), (height / rows, width / columns))

    def _bytes(self, name: str) -> bytes:
        check_size(self._zip.getinfo(name).file_size)
        return self._zip.read(name)

    def _properties(self, name: str) -> Properties:
        return dict(_PROPERTY.findall(self._bytes(name).decode("latin-1")))

    def place(self, index: int) -> Place | None:
        if self.grid is None:
            return None
        with reading():
            header = self._bytes(f"{self.folders[index]}header.properties")
            # A map that was cut short or thinned out keeps each curve's number in the whole grid.
            number = int(re.findall(rb"header\.position-index=(\d+)", header)[0])
        rows, columns = self.grid.shape
        row, column = divmod(number, columns)
        backward = self._pattern.get("back-and-forth") == "true" and row % 2 == 1
        return Place(row, columns - 1 - column if backward else column) if row < rows else None

    def curve(self, index: int) -> Curve:
        folder, clock, kinds, parts, spring = self.folders[index], 0.0, [], [], None
        for number in sorted(self._segments[folder]):
            segment = f"{folder}segments/{number}/"
            header = self._segment_header(segment)
            duration = float(header.get(f"{_HEADER}duration", 0))
            if int(header.get(f"{_HEADER}num-points", 0)) > 0 and header.get("channels.list"):
                force, spring = self._force(segment, header)
                height = self._height(segment, header)
                if len(height) != len(force):
                    raise ValueError(f"segment {number} has {len(height)} heights but {len(force)} forces")
                # A sample is the mean over its interval, so its time is the middle of that.
                parts.append([clock + duration / len(force) * (np.arange(len(force)) + 0.5), -height, force])
                kinds.append(header.get(f"{_HEADER}settings.style", "unknown"))
                check_size(4 * sum(len(part[0]) for part in parts))
            clock += duration
        if not parts:
            raise ValueError("the measurement was aborted: no segment holds data")
        time, position, force = map(np.concatenate, zip(*parts, strict=True))
        return Curve(time, position, force, "height", spring, segment_starts(kinds, [len(part[0]) for part in parts]))

    def _segment_header(self, segment: str) -> Properties:
        """With what it refers to in the shared header, as `channel.height.lcd-info.*=2` does."""
        header = self._properties(f"{segment}segment-header.properties")
        for key in [key for key in header if key.endswith(".*")]:
            owner, kind, _ = key.rsplit(".", 2)
            header = {f"{owner}.{name}": value for name, value in self._shared[kind, header[key]].items()} | header
        return header

    def _force(self, segment: str, header: Properties) -> tuple[Floats, float | None]:
        if "vDeflection" not in header["channels.list"].split():
            raise ValueError("the curve was saved without its vertical deflection")
        factors = {
            slot: header.get(f"{_CONVERSION.format('vDeflection', slot)}scaling.multiplier")
            for slot in ("force", "distance")
        }
        stated = Calibration.stated(*factors.values())
        slot, quantity = ("distance", "length") if stated.sensitivity else ("volts", "voltage")
        slot, quantity = ("force", "force") if stated.spring_constant else (slot, quantity)
        return self._calibration.force(self._channel(segment, header, "vDeflection", slot), quantity, stated)

    def _height(self, segment: str, header: Properties) -> Floats:
        for name in (name for name in HEIGHTS if name in header["channels.list"].split()):
            for slot in ("calibrated", "nominal"):
                if header.get(f"{_CONVERSION.format(name, slot)}defined") == "true":
                    return self._channel(segment, header, name, slot)
        raise ValueError(f"the curve has no calibrated height among its channels, {header['channels.list']}")

    def _channel(self, segment: str, header: Properties, name: str, slot: str) -> Floats:
        prefix = f"channel.{name}."
        raw = self._bytes(segment + header.get(f"{prefix}data.file.name", f"channels/{name}.dat"))
        if header.get(f"{prefix}type", header.get(f"{prefix}data.type", "")).startswith("float"):
            values = np.frombuffer(raw, ">f4").astype(np.float64)  # afmformats decodes integers only.
        else:
            values = _decoded(raw, name, {key: value for key, value in header.items() if "encoder." in key})
        factor, offset = _conversion(header, name, slot)
        return factor * values + offset


def _decoded(raw: bytes, name: str, encoder: Properties) -> Floats:
    settings = {
        key: float(value) if key.endswith((".multiplier", ".offset")) else value for key, value in encoder.items()
    }
    try:
        return np.asarray(load_dat_raw(io.BytesIO(raw), name, settings))
    except AFMFileFormatError:  # It is no Exception, and would stop a whole batch.
        raise ValueError(f"the file does not say how its channel {name} is encoded") from None


def _conversion(header: Properties, name: str, slot: str) -> tuple[float, float]:
    """Each calibration builds on another, down to the stored values."""
    factor, offset = 1.0, 0.0
    for _ in range(_LONGEST_CHAIN):
        if slot == header[f"channel.{name}.conversion-set.conversions.base"]:
            return factor, offset
        step = _CONVERSION.format(name, slot)
        offset += factor * float(header[f"{step}scaling.offset"])
        factor, slot = factor * float(header[f"{step}scaling.multiplier"]), header[f"{step}base-calibration-slot"]
    raise ValueError(f"the calibrations of the channel {name} refer to each other in a circle")
