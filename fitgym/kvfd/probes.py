"""Probe shapes. On an elastic sample, each gives `force = coefficient * E * depth**exponent`."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from fitgym.common.arrays import check_between, check_choice, check_within


@dataclass(frozen=True)
class Sphere:
    """A sphere of `radius` metres, in Hertz's small-depth form.

    E0 is Young's modulus. With `convention="paper"` it is the DQMP paper's, smaller by a factor of 1.5.
    """

    radius: float
    poisson: float = 0.5
    convention: Literal["young", "paper"] = "young"
    exponent: ClassVar[float] = 1.5

    def __post_init__(self) -> None:
        check_between("radius (m)", self.radius, 0)
        _check_poisson(self.poisson)
        check_choice("convention", self.convention, ("young", "paper"))
        if self.convention == "paper" and self.poisson != 0.5:
            raise ValueError("the paper's convention holds for poisson = 0.5 only")

    @property
    def coefficient(self) -> float:
        if self.convention == "paper":
            return 8 * math.sqrt(self.radius) / 3
        return 4 * math.sqrt(self.radius) / (3 * (1 - self.poisson**2))


@dataclass(frozen=True)
class Cone:
    """A cone whose side is `angle` radians from its axis."""

    angle: float
    poisson: float = 0.5
    exponent: ClassVar[float] = 2.0

    def __post_init__(self) -> None:
        check_between("angle (radians)", self.angle, 0, math.pi / 2)
        _check_poisson(self.poisson)

    @property
    def coefficient(self) -> float:
        return 2 * math.tan(self.angle) / (math.pi * (1 - self.poisson**2))


@dataclass(frozen=True)
class Pyramid(Cone):
    """A four-sided pyramid whose faces are `angle` radians from its axis."""

    @property
    def coefficient(self) -> float:
        return math.tan(self.angle) / (math.sqrt(2) * (1 - self.poisson**2))


@dataclass(frozen=True)
class FlatPunch:
    """A flat-ended cylinder of `radius` metres."""

    radius: float
    poisson: float = 0.5
    exponent: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        check_between("radius (m)", self.radius, 0)
        _check_poisson(self.poisson)

    @property
    def coefficient(self) -> float:
        return 2 * self.radius / (1 - self.poisson**2)


@dataclass(frozen=True)
class Plate:
    """A plate bonded to the sample: "depth" is strain, "force" is stress in Pa, and both may be negative."""

    exponent: ClassVar[float] = 1.0
    coefficient: ClassVar[float] = 1.0


Probe = Sphere | Cone | Pyramid | FlatPunch | Plate


def _check_poisson(poisson: float) -> None:
    check_within("poisson", poisson, 0, 0.5)
