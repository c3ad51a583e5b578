"""The text files of Optics11's Piuma, Chiaro and Pavone: settings, and then a table."""

import re
from dataclasses import replace

from fitgym.common.units import si_factor
from fitgym.estimation.raw.curve import Curve
from fitgym.kvfd.probes import Sphere
from fitgym.lab.readers.curves import Calibration, Hints, Place, Recording
from fitgym.lab.readers.tables import entries_in

SUMMARY = re.compile(r".*(vs[ _]XY[ _]position|E-eff[ _]vs.*)\.txt|position\.txt", re.IGNORECASE)
"""The names of the files that the instrument saves beside a scan's curves."""
_TABLE = re.compile(r"^Time \(\w+\)\W+Load \(.*\bPiezo \(", re.MULTILINE | re.IGNORECASE)


def is_optics11(text: str) -> bool:
    return bool(_TABLE.search(text[:100_000]))


def read_optics11(text: str, hints: Hints) -> Recording:
    settings = _TABLE.split(text, maxsplit=1)[0]

    def setting(name: str) -> list[str]:
        found = re.search(rf"(?:^|\t){name}[\s:;]+([-+\d.,eE]+)", settings, re.MULTILINE | re.IGNORECASE)
        return [text.replace(",", ".") for text in found.groups()] if found else []

    def load(_: int) -> Curve:
        stated = Calibration.stated(next(iter(setting(r"k \(N/m\)")), None))
        # The column of indentation is zero until the instrument's own guess of contact.
        curve = entries_in(text.splitlines(), hints, stated, ignored=("depth",))[0].load()
        radius = setting(r"Tip radius \((\S+)\)")
        if radius and float(radius[1]) > 0:
            return replace(curve, probe=Sphere(float(radius[1]) * si_factor(radius[0], "length")))
        return curve

    row = setting(r"Y \(#\)")
    column = setting(r"X \(#\)")
    place = Place(int(row[0]) - 1, int(column[0]) - 1) if row and column and "0" not in row + column else None
    return Recording(1, load, lambda _: place, scan="".join(setting(r"Scan \(#\)")))
