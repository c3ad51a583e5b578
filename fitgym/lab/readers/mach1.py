"""Biomomentum's Mach-1 text files: a sequence of functions, each with its settings and its table."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitgym.estimation.raw.curve import Curve
from fitgym.lab.readers.curves import Entry, Hints, Recording
from fitgym.lab.readers.tables import entries_in

_MARK = re.compile(r"^<([^<>\n]+)>[ \t,;]*$", re.MULTILINE)
_TESTS = ("stress relaxation", "creep")
_SAME_PLACE = 2e-6  # Metres.
_AT_REST = 10  # Samples, at most, that show the force before a move.


class _Function(NamedTuple):
    name: str
    settings: str
    table: str


def is_mach1(text: str) -> bool:
    return text.lstrip()[:13].lower() == "<mach-1 file>"


def read_mach1(text: str, hints: Hints) -> Recording:
    """Each relaxation or creep test is a curve, with all its ramps."""
    functions = _functions(text)
    entries: list[Entry] = []
    for before, function in zip([None, *functions], functions, strict=False):
        if function.name.lower() in _TESTS:
            approach = before if before and before.name.lower() == "find contact" else None
            entries.append(Entry(f"{function.name} {len(entries) + 1}", partial(_test, function, approach, hints)))
    if not entries:
        names = ", ".join(dict.fromkeys(function.name for function in functions)) or "nothing"
        raise ValueError(f"the Mach-1 file holds {names}, but only Stress Relaxation and Creep can be fitted")
    return Recording.of(entries)


def _functions(text: str) -> list[_Function]:
    functions: list[_Function] = []
    pieces = _MARK.split(text)
    for mark, body in zip(pieces[1::2], pieces[2::2], strict=True):
        if mark.lower() in ("data", "divider") and functions:
            functions[-1] = functions[-1]._replace(table=functions[-1].table + body.rstrip("\n"))
        elif mark.lower() not in ("mach-1 file", "info", "end info", "end data"):
            functions.append(_Function(mark, body, ""))
    return functions


def _recorded(function: _Function, hints: Hints) -> Curve:
    """The stage's and the load cell's axes that the function used."""
    header, _, rows = function.table.lstrip("\n").partition("\n")
    for setting, usual in (("Stage Axis", "Position (z)"), ("Load Cell Axis", "Fz")):
        axis = re.search(rf"^{setting}:\s*(.*?)\s*$", function.settings, re.MULTILINE | re.IGNORECASE)
        if axis and axis[1].lower() != usual.lower():
            header = header.replace(usual, "-").replace(axis[1], usual)
    return entries_in([header, *rows.split("\n")], hints)[0].load()


def _test(function: _Function, approach: _Function | None, hints: Hints) -> Curve:
    """The load cell is often zeroed for each function, so forces count from where the one before ended."""
    test = _recorded(function, hints)
    moved = test.position - test.position[0]
    resting = int(np.clip(np.argmax(np.abs(moved) > 0), 1, _AT_REST))
    force = test.force - test.force[:resting].mean()
    found = _recorded(approach, hints) if approach else None
    if found is None or abs(found.position[-1] - test.position[0]) > _SAME_PLACE or len(found.time) < 2 * _AT_REST:
        note = "depth and force count from where the test began"
        return replace(test, position=moved, force=force, measure="depth", notes=(*test.notes, note))
    # The search for contact ends inside the sample, and its baseline shows how far. The wait after it is left out.
    start = 2 * found.time[-1] - found.time[-2] - test.time[0]
    return replace(
        test,
        time=np.append(found.time - start, test.time),
        position=np.append(found.position, test.position),
        force=np.append(found.force, force + found.force[-_AT_REST:].mean()),
    )
