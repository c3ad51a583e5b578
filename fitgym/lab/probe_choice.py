"""The probe, from the user's options and from what a file says."""

from dataclasses import dataclass

from fitgym import kvfd
from fitgym.common.arrays import check_choice
from fitgym.estimation.raw.curve import Curve

_ROUND = {"sphere": kvfd.Sphere, "bead": kvfd.Bead, "flat-punch": kvfd.FlatPunch}
_POINTED = {"cone": kvfd.Cone, "pyramid": kvfd.Pyramid, "three-sided-pyramid": kvfd.ThreeSidedPyramid}
_SPHERICAL = ("sphere", "bead")
_USUAL_POISSON = 0.5


@dataclass(frozen=True)
class ProbeChoice:
    """In SI units. What is None may come from the file. For a cone or a pyramid, the radius is its apex's."""

    name: str | None = None
    radius: float | None = None
    angle: float | None = None
    poisson: float = _USUAL_POISSON
    thickness: float | None = None
    area: float | None = None
    length: float | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            check_choice("probe", self.name, [*_ROUND, *_POINTED, "plate"])
        # Whatever is wrong without a file is wrong with any.
        may_be_a_sphere = self.name in _SPHERICAL or (self.name is None and self.angle is None)
        self.resolve(kvfd.Sphere(1.0) if may_be_a_sphere else None)

    def __call__(self, curve: Curve) -> kvfd.Probe:
        probe = self.resolve(curve.probe)
        if isinstance(probe, kvfd.Plate) and curve.measure != "strain":
            raise ValueError("under a plate, force and displacement need the sample's --area and --length")
        if isinstance(probe, kvfd.Platen) and curve.measure == "strain" and curve.as_indentation is None:
            raise ValueError("the table holds strain and stress already, so it takes no --area and --length")
        return probe

    def resolve(self, stated: kvfd.Probe | None) -> kvfd.Probe:
        name = self.name
        radius = self.radius
        if self.area is not None or self.length is not None:
            if name not in (None, "plate"):
                raise ValueError(f"--probe {name} takes no --area or --length; a sample's height is its --thickness")
            if self.area is None or self.length is None:
                raise ValueError("a whole sample under a plate needs both --area and --length")
            name = "plate"
        if isinstance(stated, kvfd.Sphere) and name in (None, *_SPHERICAL):
            name = name or "sphere"
            radius = stated.radius if radius is None else radius
        if name is None and not isinstance(stated, kvfd.Plate):
            raise ValueError(
                "the probe is not known; give it, as in --probe sphere --radius 5um, or give --area and --length"
            )
        if name in _POINTED:
            if self.angle is None:
                raise ValueError(f"--probe {name} needs --angle")
            return _POINTED[name](self.angle, self.poisson, apex_radius=radius, thickness=self.thickness)
        if self.angle is not None:
            raise ValueError(f"--probe {name or 'plate'} takes no --angle")
        if name in _ROUND:
            if radius is None:
                raise ValueError(f"--probe {name} needs --radius")
            probe: kvfd.Probe = _ROUND[name](radius, self.poisson, thickness=self.thickness)
            return probe
        given = {
            "--radius": radius is not None,
            "--thickness": self.thickness is not None,
            "--poisson": self.poisson != _USUAL_POISSON,
        }
        if any(given.values()):
            raise ValueError(f"--probe plate takes no {max(given, key=given.__getitem__)}")
        return kvfd.Plate() if self.area is None or self.length is None else kvfd.Platen(self.area, self.length)
