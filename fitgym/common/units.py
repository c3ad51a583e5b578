"""Units as people write them, converted to SI."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import pint

# For each quantity: its SI unit, then the others that are recognised whatever their letter case.
_USUAL_UNITS = {
    "time": ("s", "ms", "us", "ns", "min", "h"),
    "length": ("m", "cm", "mm", "um", "nm", "pm"),
    "force": ("N", "kN", "mN", "uN", "nN", "pN", "fN"),
    "stress": ("Pa", "mPa", "kPa", "MPa", "GPa"),
    "strain": ("dimensionless",),
    "angle": ("rad", "deg"),
    "voltage": ("V", "mV"),
    "stiffness": ("N/m", "mN/m", "pN/nm", "nN/nm", "nN/um"),
    "sensitivity": ("m/V", "nm/V", "um/V"),
}
# The micro sign in either case, also as it looks when UTF-8 is read as Windows text.
_MICRO = re.compile("^(\N{MICRO SIGN}|Âµ|Î¼)", re.IGNORECASE)
_PLAIN_UNIT = re.compile(r"[^\W\d]+(/[^\W\d]+(\^?2)?)?|%")
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S+)\s*")


@cache
def _registry() -> Any:
    return pint.UnitRegistry()


@cache
def si_factor(unit: str, quantity: str) -> float:
    """What turns a value of `quantity` in `unit` into SI."""
    usual = _USUAL_UNITS[quantity]
    written = _MICRO.sub("u", unit.strip()).replace("°", "deg").replace("²", "2")
    written = written.lower() if unit.isupper() else written
    if quantity == "strain" and written in ("", "-", "1"):
        return 1.0
    alike = [name for name in usual if name.lower() == written.lower()]
    if written not in alike and (len(alike) > 1 or unit.strip() == "MN"):
        raise ValueError(f"the unit {unit!r} could mean milli or mega; write it in its own case, as {alike[-1]!r}")
    name = written if written in alike or not alike else alike[0]
    try:
        if _PLAIN_UNIT.fullmatch(name):
            return float(_registry().Quantity(1.0, re.sub(r"\^?2$", "**2", name)).m_as(usual[0]))
    except (pint.PintError, ValueError):
        pass
    raise ValueError(f"{unit!r} is no unit of {quantity}; use one such as {', '.join(usual)}")


def quantity_of(unit: str, quantities: tuple[str, ...]) -> str:
    """Which of `quantities` has this unit, or else the first."""
    for quantity in quantities:
        with suppress(ValueError):
            si_factor(unit, quantity)
            return quantity
    return quantities[0]


def parse_quantity(text: str, quantity: str) -> float:
    """A number with its unit, such as "150nm", in SI."""
    match = _QUANTITY.fullmatch(text)
    if not match or not (match[2][0].isalpha() or match[2] in "°%") or re.fullmatch(r"[eE][-+]?\d+", match[2]):
        examples = {
            "time": "1.5s",
            "length": "2.5um",
            "angle": "22.5deg",
            "force": "5nN",
            "stress": "800Pa",
            "strain": "2%",
            "stiffness": "0.05N/m",
            "sensitivity": "50nm/V",
        }
        raise ValueError(f"{text!r} must be a number with its unit, such as {examples[quantity]}")
    return float(match[1]) * si_factor(match[2], quantity)
