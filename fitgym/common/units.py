"""Units as people write them, converted to SI."""

import math
import re
from contextlib import suppress
from functools import cache
from typing import Any

_GRAM_FORCE = 9.80665e-3  # Newtons.
# For each quantity: its SI unit, then the others that are recognised whatever their letter case. Pint knows the rest,
# but takes longer to load than a file does to fit.
_USUAL_UNITS: dict[str, dict[str, float]] = {
    "time": {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "sec": 1, "min": 60, "h": 3600},
    "length": {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12, "Å": 1e-10},
    "area": {"m2": 1, "cm2": 1e-4, "mm2": 1e-6, "um2": 1e-12},
    "force": {"N": 1, "kN": 1e3, "mN": 1e-3, "uN": 1e-6, "nN": 1e-9, "pN": 1e-12, "fN": 1e-15, "gf": _GRAM_FORCE},
    "stress": {"Pa": 1, "mPa": 1e-3, "kPa": 1e3, "MPa": 1e6, "GPa": 1e9},
    "compliance": {"1/Pa": 1, "1/kPa": 1e-3, "1/MPa": 1e-6, "1/GPa": 1e-9},
    "strain": {"dimensionless": 1, "": 1, "-": 1, "1": 1, "%": 0.01, "strain": 1},
    "angle": {"rad": 1, "deg": math.pi / 180},
    "voltage": {"V": 1, "mV": 1e-3},
    "stiffness": {"N/m": 1, "mN/m": 1e-3, "pN/nm": 1e-3, "nN/nm": 1, "nN/um": 1e-3},
    "sensitivity": {"m/V": 1, "nm/V": 1e-9, "um/V": 1e-6},
}
_EXAMPLES = {
    "time": "1.5s",
    "length": "2.5um",
    "area": "50mm2",
    "angle": "22.5deg",
    "force": "5nN",
    "stress": "800Pa",
    "strain": "2%",
    "stiffness": "0.05N/m",
    "sensitivity": "50nm/V",
}
# The micro sign in either case, also as it looks when UTF-8 is read as Windows text.
_MICRO = re.compile("^(\N{MICRO SIGN}|Âµ|Î¼)", re.IGNORECASE)
_SPELLINGS = str.maketrans({"°": "deg", "²": "2", "^": "", "⁻": "-", "¹": "1", "\N{ANGSTROM SIGN}": "Å"})
_PLAIN_UNIT = re.compile(r"([^\W\d]+2?|1)(/[^\W\d]+2?)?")
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S+)\s*")


class AmbiguousUnitError(ValueError):
    """The unit is of the right quantity, but its size is in doubt."""


def _spelled(unit: str) -> str:
    written = _MICRO.sub("u", unit.strip()).translate(_SPELLINGS)
    return re.sub(r"^([^\W\d]+)-1$", r"1/\1", written)


def is_usual_unit(unit: str) -> bool:
    return any(_spelled(unit) in units for units in _USUAL_UNITS.values())


@cache
def si_factor(unit: str, quantity: str) -> float:
    """What turns a value of `quantity` in `unit` into SI."""
    usual = _USUAL_UNITS[quantity]
    written = _spelled(unit)
    if unit.isupper():
        written = written.lower()
    if written in usual and unit.strip() != "MN":
        return float(usual[written])
    alike = [name for name in usual if name.lower() == written.lower()]
    if len(alike) > 1 or (alike and unit.strip() == "MN"):
        raise AmbiguousUnitError(f"the unit {unit!r} could mean milli or mega; write it as {alike[-1]!r}")
    if alike:
        return float(usual[alike[0]])
    if _PLAIN_UNIT.fullmatch(written) and not is_usual_unit(unit):
        import pint

        is_word = written.istitle() and len(written) > 2  # As in "Seconds".
        for name in (written, written.lower()) if is_word else (written,):
            with suppress(pint.PintError, ValueError):
                si_unit = next(iter(usual))
                return float(_registry().Quantity(1.0, name.replace("2", "**2")).m_as(si_unit.replace("2", "**2")))
    raise ValueError(f"{unit!r} is no unit of {quantity}; use one such as {', '.join(filter(None, usual))}")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def quantity_of(unit: str, quantities: tuple[str, ...]) -> str | None:
    """Which of `quantities` has this unit, if any."""
    for quantity in quantities:
        try:
            si_factor(unit, quantity)
        except AmbiguousUnitError:
            return quantity
        except ValueError:
            continue
        return quantity
    return None


def parse_quantity(text: str, quantity: str) -> float:
    """A number with its unit, such as "150nm", in SI."""
    match = _QUANTITY.fullmatch(text)
    if not match or not (match[2][0].isalpha() or match[2] in "°%") or re.fullmatch(r"[eE][-+]?\d+", match[2]):
        raise ValueError(f"{text!r} must be a number with its unit, such as {_EXAMPLES[quantity]}")
    return float(match[1]) * si_factor(match[2], quantity)
