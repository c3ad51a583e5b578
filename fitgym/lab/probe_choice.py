"""The probe, from the user's options and from what a file says."""

from dataclasses import dataclass

from fitgym import kvfd
from fitgym.common.arrays import check_choice

_ROUND = {"sphere": kvfd.Sphere, "flat-punch": kvfd.FlatPunch}
_POINTED = {"cone": kvfd.Cone, "pyramid": kvfd.Pyramid}


@dataclass(frozen=True)
class ProbeChoice:
    """In SI units. What is None may come from the file."""

    name: str | None = None
    radius: float | None = None
    angle: float | None = None
    poisson: float = 0.5

    def __post_init__(self) -> None:
        if self.name is not None:
            check_choice("probe", self.name, [*_ROUND, *_POINTED, "plate"])
        if self.name is not None or self.angle is not None:
            self.resolve(kvfd.Sphere(1.0) if self.name == "sphere" else None)

    def resolve(self, stated: kvfd.Probe | None) -> kvfd.Probe:
        name, radius = self.name, self.radius
        if isinstance(stated, kvfd.Sphere) and name in (None, "sphere"):
            name, radius = "sphere", stated.radius if radius is None else radius
        if name is None:
            raise ValueError("the probe is not known; give it, as in --probe sphere --radius 5um")
        for option, value, shapes in (("--radius", radius, _ROUND), ("--angle", self.angle, _POINTED)):
            if (value is None) == (name in shapes):
                raise ValueError(f"--probe {name} {'needs' if value is None else 'takes no'} {option}")
        if radius is not None:
            probe: kvfd.Probe = _ROUND[name](radius, self.poisson)
            return probe
        return kvfd.Plate() if self.angle is None else _POINTED[name](self.angle, self.poisson)
