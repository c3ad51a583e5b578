"""Materials. To add one, subclass `Material` and name it in `MATERIALS`."""

from fitgym.common.arrays import check_choice
from fitgym.kvfd.materials.base import Material
from fitgym.kvfd.materials.kelvin_voigt import KVFD
from fitgym.kvfd.materials.power_law import PowerLaw
from fitgym.kvfd.materials.standard_linear_solid import StandardLinearSolid
from fitgym.kvfd.materials.zener import FractionalZener

__all__ = ["KVFD", "MATERIALS", "FractionalZener", "Material", "PowerLaw", "material_named"]

MATERIALS: dict[str, type[Material]] = {
    "kvfd": KVFD,
    "power-law": PowerLaw,
    "sls": StandardLinearSolid,
    "zener": FractionalZener,
}


def material_named(name: str) -> type[Material]:
    """By its key, or by its label with hyphens, such as "standard-linear-solid"."""
    spelled_out = {kind.label.lower().replace(" ", "-"): kind for kind in MATERIALS.values()}
    if isinstance(name, str) and name.lower() in spelled_out:
        return spelled_out[name.lower()]
    key = name.lower() if isinstance(name, str) else name
    check_choice("model", key, MATERIALS)
    return MATERIALS[key]
