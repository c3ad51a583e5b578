"""Tables from indenters, rheometers and test frames, with units in their headers or given by the user."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.estimation.raw.curve import Curve
from fitgym.kvfd.probes import Plate
from fitgym.lab.readers.curves import Calibration, Entry, Hints
from fitgym.lab.readers.tables.columns import INDENTATION, PLATE, Column, Form, choose, modulus_kind, usable_forms
from fitgym.lab.readers.tables.layout import Table, find_tables, table_with
from fitgym.lab.readers.tables.values import Values, read_values

_NOMINAL_STRAIN = 0.01  # For a bare modulus or compliance, whose own is not known and does not matter.
_FROM_REST = 0.2  # Of the last strain. A step that begins below it is another test.


def entries_in(
    lines: list[str], hints: Hints, stated: Calibration | None = None, ignored: Collection[str] = ()
) -> list[Entry]:
    """One entry for each test. `stated` is the file's own calibration, and `ignored` are kinds of column."""
    if hints.columns is None:
        tables = find_tables(lines, hints.units, ignored)
    else:
        tables = [table_with(lines, hints.columns, hints.units)]
    tests = [[tables[0]]]
    for table in tables[1:]:
        if _continues(lines, tests[-1][-1], table):
            tests[-1].append(table)
        else:
            tests.append([table])
    return [Entry(steps[0].test or "", partial(_curve, lines, steps, hints, stated)) for steps in tests]


def _continues(lines: list[str], earlier: Table, later: Table) -> bool:
    """Whether a table is the next step of the test before it."""
    form = usable_forms(earlier.columns)[0]
    if later.test is not None or len(form) == 1 or form not in usable_forms(later.columns):
        return False
    try:
        columns = choose(later.columns, form)
        before = read_values(lines, earlier, choose(earlier.columns, form)).numbers
        after = read_values(lines, later, columns).numbers
    except ValueError:  # Whichever is damaged will say so, without the other.
        return False
    if after[0, 0] > before[-1, 0]:
        return True
    sizes = np.abs(after[:, 1])
    from_rest = sizes[0] < _FROM_REST * min(abs(before[-1, 1]), sizes.max())
    return (later.is_a_step or columns[0].counts_from_its_step) and not from_rest


def _curve(
    lines: list[str], steps: list[Table], hints: Hints, stated: Calibration | None, form: Form | None = None
) -> Curve:
    forms = usable_forms(steps[0].columns)
    both = PLATE in forms and INDENTATION in forms
    if form is None:
        form = INDENTATION if both and hints.calibration != Calibration() else forms[0]
    columns = choose(steps[0].columns, form)
    parts = [read_values(lines, step, choose(step.columns, form)) for step in steps]
    signals = _joined(parts)
    left_out = sum(part.left_out for part in parts)
    notes = (f"rows with a missing value were left out: {left_out}",) if left_out else ()
    if form == INDENTATION:
        return replace(_indentation(signals, columns, hints.calibration, stated or Calibration()), notes=notes)
    if hints.calibration != Calibration():
        raise ValueError("a table of strain and stress takes no spring constant or sensitivity")
    if form == PLATE:
        curve = Curve(time=signals[0], position=signals[1], force=signals[2], measure="strain")
    else:
        curve = _ideal_step(signals[0], signals[1], columns[1].kind)
    return replace(
        curve,
        probe=Plate(),
        notes=notes,
        modulus_kind=modulus_kind(columns, steps[0].titles),
        as_indentation=partial(_curve, lines, steps, hints, stated, INDENTATION) if both else None,
    )


def _joined(parts: list[Values]) -> list[Floats]:
    """Each column through all the steps, on one clock."""
    end = -np.inf
    for numbers, lines, _ in parts:
        time = numbers[:, 0]
        backward = np.flatnonzero(np.diff(time) <= 0)
        if backward.size:
            row = backward[0]
            raise ValueError(
                f"times must increase, but line {lines[row + 1]} has {time[row + 1]:g} after {time[row]:g}"
            )
        if time[0] <= end:
            time += end if time[0] > 0 else end + time[:2][-1] - 2 * time[0]
        end = time[-1]
    return list(np.concatenate([part.numbers for part in parts]).T.copy())


def _ideal_step(time: Floats, values: Floats, kind: str) -> Curve:
    """A relaxation modulus is the stress after a step of strain, and a compliance the strain after a step of stress."""
    values = values[time > 0]
    time = time[time > 0]
    if not np.any(values > 0):
        raise ValueError(f"the {kind} is nowhere positive after time zero")
    if kind == "modulus":
        strain = np.full(len(time), _NOMINAL_STRAIN)
        return Curve(time, strain, strain * values, "strain", is_ideal_step=True)
    stress = np.full(len(time), _NOMINAL_STRAIN / values.max())
    return Curve(time, stress * values, stress, "strain", is_ideal_step=True)


def _indentation(signals: list[Floats], columns: list[Column], calibration: Calibration, stated: Calibration) -> Curve:
    time, position, signal = signals
    _, moved, pressed = columns
    assert pressed.quantity is not None
    force, spring = calibration.force(signal, pressed.quantity, stated)
    if moved.kind == "tip":
        return Curve(time, position, force, "tip", spring)
    # A "displacement" is the sample's on a test frame, and the piezo's where there is a cantilever.
    if moved.kind == "height" or (calibration.spring_constant and moved.title.lower().startswith("displacement")):
        return Curve(time, position, force, "height", spring)
    if calibration.spring_constant is not None and pressed.quantity == "force":
        raise ValueError(
            f"the spring constant would change nothing, since {moved.title!r} is a depth already; "
            "leave it out, or name that column height if the cantilever's deflection is still in it"
        )
    return Curve(time, position, force, "depth", spring)
