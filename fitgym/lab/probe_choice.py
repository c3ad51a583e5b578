"""The probe, from the user's options and from what a file says."""

from dataclasses import dataclass

from fitgym import kvfd
from fitgym.common.arrays import check_choice

_ROUND = {"sphere": kvfd.Sphere, "bead": kvfd.Bead, "flat-punch": kvfd.FlatPunch}
_POINTED = {"cone": kvfd.Cone, "pyramid": kvfd.Pyramid, "three-sided-pyramid": kvfd.ThreeSidedPyramid}
_SPHERICAL = ("sphere", "bead")


@dataclass(frozen=True)
class ProbeChoice:
    """In SI units. What is None may come from the file. For a cone or a pyramid, the radius is its apex's."""

    name: str | None = None
    radius: float | None = None
    angle: float | None = None
    poisson: float = 0.5
    thickness: float | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            check_choice("probe", self.name, [*_ROUND, *_POINTED, "plate"])
        # Whatever is wrong without a file is wrong with any.
        stated = kvfd.Sphere(1.0) if self.name in _SPHERICAL or (self.name is None and self.angle is None) else None
        self.resolve(stated)

    def resolve(self, stated: kvfd.Probe | None) -> kvfd.Probe:
        name = self.name
        radius = self.radius
        if isinstance(stated, kvfd.Sphere) and name in (None, *_SPHERICAL):
            name = name or "sphere"
            radius = stated.radius if radius is None else radius
        if name is None:
            raise ValueError("the probe is not known; give it, as in --probe sphere --radius 5um")
        if name in _POINTED:
            if self.angle is None:
                raise ValueError(f"--probe {name} needs --angle")
            return _POINTED[name](self.angle, self.poisson, apex_radius=radius, thickness=self.thickness)
        if self.angle is not None:
            raise ValueError(f"--probe {name} takes no --angle")
        if name in _ROUND:
            if radius is None:
                raise ValueError(f"--probe {name} needs --radius")
            probe: kvfd.Probe = _ROUND[name](radius, self.poisson, thickness=self.thickness)
            return probe
        unused = {"--radius": radius, "--thickness": self.thickness, "--poisson": None if self.poisson == 0.5 else 1}
        for option, value in unused.items():
            if value is not None:
                raise ValueError(f"--probe plate takes no {option}")
        return kvfd.Plate()
