"""What a table's columns hold, from their names and units."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from fitgym.common.units import quantity_of, si_factor
from fitgym.estimation.raw.curve import ModulusKind


class _Kind(NamedTuple):
    quantities: tuple[str, ...]
    """That its unit may have."""
    names: str


_KINDS = {
    "time": _Kind(("time",), "time|t"),
    "depth": _Kind(
        ("length",),
        "depth|h|indentation|indentation depth|penetration|penetration depth|displacement|disp|tip displacement|"
        "extension|deformation|travel|stroke|crosshead|compression",
    ),
    "tip": _Kind(("length",), "tip position|position|separation|tip-sample separation"),
    "height": _Kind(("length",), "height|height sensor|piezo|z|z sensor"),
    "force": _Kind(("force",), "force|f|fz|load"),
    "deflection": _Kind(("force", "length", "voltage"), "deflection|deflection error|defl|cantilever"),
    "strain": _Kind(("strain",), "strain|\N{GREEK SMALL LETTER GAMMA}|\N{LATIN SMALL LETTER GAMMA}|ε"),
    "stress": _Kind(("stress",), "stress|\N{GREEK SMALL LETTER SIGMA}|τ"),
    "modulus": _Kind(("stress",), "modulus|relaxation modulus|g|e"),
    "compliance": _Kind(("compliance",), "compliance|creep compliance|j|d"),
}
# The forms of a test, best first. Each needs a time, and one column of each group, of which the first is the best.
INDENTATION = (("depth", "tip", "height"), ("force", "deflection"))
PLATE = (("strain",), ("stress",))
_FORMS = (PLATE, INDENTATION, (("modulus",),), (("compliance",),))
Form = tuple[tuple[str, ...], ...]

_STEP_CLOCKS = ("step", "interval", "action", "segment", "seg")
_SECOND_CHOICES = ("true", "normal")
_QUALIFIERS = (
    *_STEP_CLOCKS,
    *_SECOND_CHOICES,
    *("shear", "compressive", "tensile", "axial", "uniaxial", "vertical", "engineering", "nominal", "standard"),
    *("measured", "elapsed", "series", "running", "test", "total", "sample", "crosshead"),
)
_KIND_OF_NAME = {name: kind for kind, each in _KINDS.items() for name in each.names.split("|")}
_NAMES = "|".join(sorted(_KIND_OF_NAME, key=len, reverse=True)).replace(" ", r"[\s_]?")
_QUALIFIER = "|".join(_QUALIFIERS)
_TITLE = re.compile(
    rf"(?P<before>(?:(?:{_QUALIFIER})[\s_-]*){{0,3}})(?P<name>{_NAMES})"
    rf"(?P<after>(?:,?\s+(?:{_NAMES})(?=\s*[(\[]|$)|_seg|\s*\((?:t|z|extension|displacement|{_QUALIFIER})\)){{0,2}}?)"
    r"(?:\s*[(\[](?!(?:t|z|extension|displacement)\)$)(?P<bracketed>[^)\]]*)[)\]]|(?:\s*[_/,]\s*|\s+in\s+)(?P<suffix>[^\s_(]+))?",
    re.IGNORECASE,
)
_KIND_OF_NAME = {name.replace(" ", ""): kind for name, kind in _KIND_OF_NAME.items()}
_SHEARED = re.compile(
    "shear|^[\N{GREEK SMALL LETTER GAMMA}\N{LATIN SMALL LETTER GAMMA}τg]\\b|\\bg ?\\(t\\)", re.IGNORECASE
)
_STRETCHED = re.compile(r"compress|tensile|axial|^[εed]\b|\b[ed] ?\(t\)", re.IGNORECASE)
_TWISTED = re.compile("shear|torque|angular", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    kind: str
    qualifiers: tuple[str, ...]
    unit: str | None

    @property
    def quantity(self) -> str | None:
        """None if the unit is missing, or is not one that this kind of column has."""
        if self.unit is None and self.kind != "strain":
            return None
        return quantity_of(self.unit or "", _KINDS[self.kind].quantities)

    @property
    def counts_from_its_step(self) -> bool:
        return any(word in _STEP_CLOCKS for word in self.qualifiers)

    @property
    def factor(self) -> float:
        """To SI units."""
        if self.unit is None and self.kind != "strain":
            example = {"time": "s", "stress": "Pa", "modulus": "Pa", "compliance": "1/Pa", "force": "nN"}
            unit = example.get(self.kind, "um")
            raise ValueError(
                f"the column {self.title!r} has no unit; write it in brackets, as in '{self.title} ({unit})', "
                f"or give it with --unit {unit}"
            )
        try:
            return si_factor(self.unit or "", self.quantity or _KINDS[self.kind].quantities[0])
        except ValueError as error:
            raise ValueError(f"in the column {self.title!r}, {error}") from None


def named_columns(titles: Sequence[str], ignored: Collection[str] = ()) -> list[Column]:
    """Those whose titles are known."""
    columns = (_column(index, title) for index, title in enumerate(titles) if len(title) < 80)
    return [column for column in columns if column is not None and column.kind not in ignored]


@lru_cache(maxsize=1024)
def _column(index: int, title: str) -> Column | None:
    match = _TITLE.fullmatch(title)
    kind = match and _KIND_OF_NAME.get(re.sub(r"[\s_]", "", match["name"].lower()))
    if not match or not kind:
        return None
    # A second name may only repeat the first, as in "Relaxation modulus G(t)".
    if any(_KIND_OF_NAME.get(word, kind) != kind for word in re.findall(r"\s(\w+)", match["after"].lower())):
        return None
    qualifiers = tuple(re.findall(_QUALIFIER, f"{match['before']} {match['after']}".lower()))
    return Column(index, title, kind, qualifiers, (match["bracketed"] or match["suffix"] or "").strip() or None)


def forms_among(columns: Collection[Column]) -> list[Form]:
    """The tests that these columns could describe, best first."""
    kinds = {column.kind for column in columns}
    return [form for form in _FORMS if "time" in kinds and not any(map(kinds.isdisjoint, form))]


def lacking(columns: Collection[Column]) -> str:
    """What is missing for the nearest form."""
    kinds = {column.kind for column in columns}
    if kinds & {"modulus", "compliance"}:
        return "time"
    form = PLATE if kinds & {"strain", "stress"} and not kinds & {*INDENTATION[0], *INDENTATION[1]} else INDENTATION
    return " or ".join(group[0] for group in (("time",), *form) if kinds.isdisjoint(group))


def with_units(columns: list[Column], below: Sequence[str], given: Sequence[str]) -> list[Column]:
    """With the units from a row `below` the names, and else the one of the `given` units that suits each."""
    completed = []
    for column in columns:
        unit = below[column.index].strip("()[] ") if column.index < len(below) else ""
        if unit not in ("", "-"):
            if column.quantity and column.unit and replace(column, unit=unit).factor != column.factor:
                raise ValueError(f"the column {column.title!r} has another unit, {unit!r}, below its name")
            column = replace(column, unit=unit)
        if column.unit is None:
            suitable = (each for each in given if replace(column, unit=each).quantity)
            column = replace(column, unit=next(suitable, None))
        completed.append(column)
    return completed


def usable_forms(columns: list[Column]) -> list[Form]:
    """A column whose unit is of another quantity, as in "T (°C)", does not count while another can serve."""
    return forms_among([column for column in columns if column.quantity]) or forms_among(columns)


def choose(columns: list[Column], form: Form) -> list[Column]:
    """The time, and one column for each of the form's groups."""
    chosen = []
    for group in (("time",), *form):
        candidates = [column for column in columns if column.kind in group]
        ranks = [_rank(column, group, is_bare=len(form) == 1) for column in candidates]
        best = [column for column, rank in zip(candidates, ranks, strict=True) if rank == min(ranks)]
        if len(best) > 1 and best[0].quantity:
            raise ValueError(f"both {best[0].title!r} and {best[1].title!r} could be {group[0]}; rename one")
        chosen.append(best[0])
    return chosen


def _rank(column: Column, group: tuple[str, ...], is_bare: bool) -> tuple[int, ...]:
    # A bare modulus or compliance counts from its step, and several steps need one clock.
    wrong_clock = column.counts_from_its_step != is_bare
    second_choice = any(word in _SECOND_CHOICES for word in column.qualifiers)
    return column.quantity is None, group.index(column.kind), wrong_clock, second_choice, len(column.qualifiers)


def modulus_kind(chosen: list[Column], titles: Sequence[str]) -> ModulusKind:
    """Whether a stress over a strain is a shear modulus or Young's, as far as the titles say."""
    own = [column.title for column in chosen[1:]]
    if any(map(_SHEARED.search, own)):
        return "shear"
    if any(map(_STRETCHED.search, own)):
        return "young"
    return "shear" if any(map(_TWISTED.search, titles)) else "unstated"
