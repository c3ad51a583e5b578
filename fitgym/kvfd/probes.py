"""Probes. Each is its elastic law: the force at a depth, on a sample whose Young's modulus is 1 Pa."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.polynomial.polynomial import polyval

from fitgym.common.arrays import Floats, check_between, check_choice, check_within

# The force on a bonded layer over that on a half-space, as a series in a width over the thickness.
# From Garcia and Garcia 2018, doi:10.1016/j.bpj.2018.05.012.
_SPHERE_SERIES = (1, 1.133, 1.497, 1.469, 0.755)
_CONE_SERIES = (1, 0.721, 0.650, 0.491, 0.225)
_PUNCH_SERIES = (1, 1.133, 1.283, 0.598, -0.291)
_WIDEST_PUNCH = 2.0  # Thicknesses. Past this the punch's series turns over.
_NEWTON_STEPS = 6
_BISECTIONS = 52


class Probe(ABC):
    """`coefficient * depth**exponent` is the law on a half-space: exactly if `is_power_law`, and otherwise roughly."""

    exponent: ClassVar[float]
    bonded: ClassVar[bool] = False
    """Whether it can pull on the sample."""

    @property
    @abstractmethod
    def coefficient(self) -> float: ...

    @property
    def is_power_law(self) -> bool:
        return True

    def force(self, depth: Floats) -> Floats:
        """In newtons for each pascal of the modulus.

        Args:
            depth: In metres.
        """
        return self.coefficient * depth**self.exponent

    def depth(self, force: Floats) -> Floats:
        """In metres: the inverse of `force`.

        Args:
            force: In newtons for each pascal of the modulus.
        """
        if not self.is_power_law:
            return np.asarray(np.exp(self._log_depth(np.log(np.maximum(force, 1e-100)))) * (force > 0))
        if self.exponent == 1:
            return force / self.coefficient
        return np.abs(force / self.coefficient) ** (1 / self.exponent)

    @cached_property
    def _log_depth(self) -> Any:
        from scipy.interpolate import PchipInterpolator

        depths = np.geomspace(1e-24, 1e6, 12_000)
        return PchipInterpolator(np.log(self.force(depths)), np.log(depths))


class Indenter(Probe):
    """A probe that presses into a half-space, or into a layer `thickness` metres thick on a rigid base."""

    poisson: float
    thickness: float | None

    def __post_init__(self) -> None:
        check_within("poisson", self.poisson, 0, 0.5)
        if self.thickness is not None:
            check_between("thickness (m)", self.thickness, 0)

    @property
    def is_power_law(self) -> bool:
        return self.thickness is None

    def force(self, depth: Floats) -> Floats:
        force = self.half_space_force(depth)
        return force if self.thickness is None else force * self.layer_factor(depth, 1 / self.thickness)

    def half_space_force(self, depth: Floats) -> Floats:
        return self.coefficient * depth**self.exponent

    def layer_factor(self, depth: Floats, inverse_thickness: Floats | float) -> Floats:
        """The force on a layer over that on a half-space."""
        # The series hold for poisson = 0.5. This scales them so that their first term is Dimitriadis's for any other.
        confinement = (1.2876 - 1.4678 * self.poisson + 1.3442 * self.poisson**2) / (1 - self.poisson) / 1.7795
        return self._layer_series(depth, confinement * inverse_thickness)

    @abstractmethod
    def _layer_series(self, depth: Floats, inverse_thickness: Floats | float) -> Floats: ...

    @abstractmethod
    def contact_width(self, depth: float) -> float:
        """About the contact's radius. A layer matters once it is under some 20 times as thick."""


@dataclass(frozen=True)
class Sphere(Indenter):
    """A sphere by Hertz's law, which is exact for a paraboloid. For a bead that is pressed deep, use `Bead`.

    Args:
        radius: In metres.
        poisson: The sample's Poisson ratio.
        convention: With "paper", moduli are the DQMP paper's, which are smaller than Young's by a factor of 1.5.
        thickness: Of the sample, in metres. By default it is a half-space.
    """

    radius: float
    poisson: float = 0.5
    convention: Literal["young", "paper"] = "young"
    _: KW_ONLY
    thickness: float | None = None
    exponent: ClassVar[float] = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("radius (m)", self.radius, 0)
        check_choice("convention", self.convention, ("young", "paper"))
        if self.convention == "paper" and self.poisson != 0.5:
            raise ValueError("the paper's convention holds for poisson = 0.5 only")

    @property
    def coefficient(self) -> float:
        if self.convention == "paper":
            return 8 * math.sqrt(self.radius) / 3
        return 4 * math.sqrt(self.radius) / (3 * (1 - self.poisson**2))

    def _layer_series(self, depth: Floats, inverse_thickness: Floats | float) -> Floats:
        return np.asarray(polyval(np.sqrt(self.radius * depth) * inverse_thickness, _SPHERE_SERIES))

    def contact_width(self, depth: float) -> float:
        return math.sqrt(self.radius * depth)


@dataclass(frozen=True)
class Bead(Sphere):
    """A sphere by Sneddon's exact law, which holds at any depth. It takes the arguments of `Sphere`."""

    @property
    def is_power_law(self) -> bool:
        return False

    def half_space_force(self, depth: Floats) -> Floats:
        # With a contact radius of R tanh(u), the depth is R u tanh(u).
        relative = np.maximum(depth / self.radius, 1e-300)
        u = np.sqrt(relative * (1 + relative))
        for _ in range(_NEWTON_STEPS):
            tanh = np.tanh(u)
            u = u - (u * tanh - relative) / (tanh + u * (1 - tanh**2))
        tanh = np.tanh(u)
        shallow = relative**1.5 * (1 - relative / 10)  # The exact form cancels there.
        exact = 0.75 * ((1 + tanh**2) * u - tanh)
        return np.asarray(self.coefficient * self.radius**1.5 * np.where(relative < 1e-4, shallow, exact) * (depth > 0))


@dataclass(frozen=True)
class Cone(Indenter):
    """A cone.

    Args:
        angle: In radians, between the axis and the side: half the full opening.
        poisson: The sample's Poisson ratio.
        apex_radius: In metres, of a rounded apex. By default it is sharp.
        thickness: Of the sample, in metres. By default it is a half-space.
    """

    angle: float
    poisson: float = 0.5
    _: KW_ONLY
    apex_radius: float | None = None
    thickness: float | None = None
    exponent: ClassVar[float] = 2.0
    shape_factor: ClassVar[float] = 2 / math.pi
    """The force over `tan(angle) depth**2 E / (1 - poisson**2)`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("angle (radians)", self.angle, 0, math.pi / 2)
        if self.apex_radius is not None:
            check_between("apex_radius (m)", self.apex_radius, 0)

    @property
    def coefficient(self) -> float:
        return self.shape_factor * math.tan(self.angle) / (1 - self.poisson**2)

    @property
    def is_power_law(self) -> bool:
        return self.thickness is None and self.apex_radius is None

    def half_space_force(self, depth: Floats) -> Floats:
        if self.apex_radius is None:
            return super().half_space_force(depth)
        radius = self._contact_radius(depth, self.apex_radius)
        rim, beyond, side_angle = self._beyond_the_cap(radius, self.apex_radius)
        cap = (radius**3 - beyond**3) / (3 * self.apex_radius)
        side = self._side_slope * (radius**2 * side_angle - rim * beyond) / 2
        return np.asarray(2 * (depth * radius - cap - side) / (1 - self.poisson**2))

    @property
    def _side_slope(self) -> float:
        """Of the cone that meets the same force."""
        return 2 / (math.pi * self.shape_factor * math.tan(self.angle))

    def _beyond_the_cap(self, radius: Floats, apex_radius: float) -> tuple[float, Floats, Floats]:
        rim = apex_radius * math.cos(self.angle)
        beyond = np.sqrt(np.maximum(radius**2 - rim**2, 0))
        return rim, beyond, np.arctan2(beyond, rim)

    def _contact_radius(self, depth: Floats, apex_radius: float) -> Floats:
        """Briscoe's blunted cone: a paraboloid out to where the sides would touch the apex's sphere."""
        low = np.zeros_like(depth)
        high = np.sqrt(apex_radius * depth) + depth / self._side_slope
        for _ in range(_BISECTIONS):
            radius = (low + high) / 2
            rim, beyond, side_angle = self._beyond_the_cap(radius, apex_radius)
            cap = np.minimum(radius, rim) ** 2 / (apex_radius * (radius + beyond) + 1e-300)
            too_deep = radius * (cap + self._side_slope * side_angle) > depth
            low = np.where(too_deep, low, radius)
            high = np.where(too_deep, radius, high)
        return high

    def _layer_series(self, depth: Floats, inverse_thickness: Floats | float) -> Floats:
        if self.apex_radius is None:
            return np.asarray(polyval(depth * math.tan(self.angle) * inverse_thickness, _CONE_SERIES))
        # No series is published for a rounded apex, so the cap's and the sides' are blended by their shares.
        radius = self._contact_radius(depth, self.apex_radius)
        on_cap = np.minimum(self.apex_radius * math.cos(self.angle) / (radius + 1e-300), 1)
        cap = polyval(radius * inverse_thickness, _SPHERE_SERIES)
        sides = polyval(radius * inverse_thickness / self.shape_factor, _CONE_SERIES)
        return np.asarray(on_cap * cap + (1 - on_cap) * sides)

    def contact_width(self, depth: float) -> float:
        return max(depth * math.tan(self.angle), math.sqrt((self.apex_radius or 0) * depth))


@dataclass(frozen=True)
class Pyramid(Cone):
    """A four-sided pyramid, with the arguments of `Cone`. `angle` is between the axis and a face, not an edge."""

    shape_factor: ClassVar[float] = 1 / math.sqrt(2)


@dataclass(frozen=True)
class ThreeSidedPyramid(Cone):
    """By Bilodeau's law, with the arguments of `Cone`. `angle` is between the axis and a face, not an edge."""

    shape_factor: ClassVar[float] = 0.8887


@dataclass(frozen=True)
class FlatPunch(Indenter):
    """A flat-ended cylinder.

    Args:
        radius: In metres.
        poisson: The sample's Poisson ratio.
        thickness: Of the sample, in metres, and at least half the radius. By default it is a half-space.
    """

    radius: float
    poisson: float = 0.5
    _: KW_ONLY
    thickness: float | None = None
    exponent: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("radius (m)", self.radius, 0)
        if self.thickness is not None and self.radius > _WIDEST_PUNCH * self.thickness:
            raise ValueError(
                "the thickness must be at least half the punch's radius; a thinner sample is under a plate"
            )

    @property
    def coefficient(self) -> float:
        return 2 * self.radius / (1 - self.poisson**2)

    def _layer_series(self, depth: Floats, inverse_thickness: Floats | float) -> Floats:
        return np.asarray(polyval(np.full_like(depth, self.radius) * inverse_thickness, _PUNCH_SERIES))

    def contact_width(self, depth: float) -> float:
        return self.radius


@dataclass(frozen=True)
class Plate(Probe):
    """A plate bonded to the sample: "depth" is strain, "force" is stress in Pa, and both may be negative."""

    exponent: ClassVar[float] = 1.0
    bonded: ClassVar[bool] = True

    @property
    def coefficient(self) -> float:
        return 1.0


@dataclass(frozen=True)
class Platen(Probe):
    """A test frame's platen or grip, which loads a whole sample along its length. It takes force and displacement.

    Args:
        area: Of the sample's cross-section, in square metres.
        length: Of the sample along the load, in metres.
    """

    area: float
    length: float
    exponent: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        check_between("area (m2)", self.area, 0)
        check_between("length (m)", self.length, 0)

    @property
    def coefficient(self) -> float:
        return self.area / self.length


PROBES = (Sphere, Bead, Cone, Pyramid, ThreeSidedPyramid, FlatPunch, Plate, Platen)


def check_probe(probe: object) -> None:
    if not isinstance(probe, Probe):
        raise ValueError(f"probe must be one of {', '.join(kind.__name__ for kind in PROBES)}, got {probe!r}")


def on_layer(probe: Probe, thickness: float | None) -> Probe:
    """`probe` on a sample of `thickness` metres, if that is given."""
    if thickness is None:
        return probe
    if not isinstance(probe, Indenter):
        raise ValueError("a plate takes no thickness: its strain already allows for it")
    layered: Probe = replace(probe, thickness=thickness)  # type: ignore[type-var]
    return layered
