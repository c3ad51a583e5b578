"""Parameter fitting as reinforcement learning. Importing this package registers its environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitgym.common.version import __version__ as __version__
from fitgym.envs.registration import register_envs

if TYPE_CHECKING:
    from fitgym import agents, kvfd, networks
    from fitgym.common.errors import FitWarning, LearningWarning, SolveError
    from fitgym.estimation.fitting import fit
    from fitgym.estimation.functions.curve_fitting import curve_fit
    from fitgym.estimation.functions.model import Model
    from fitgym.estimation.raw.curve import Curve
    from fitgym.lab.images import plot_images
    from fitgym.lab.readers import read
    from fitgym.lab.recordings import fit_recording
    from fitgym.lab.regions import compare_regions
    from fitgym.lab.studies.groups import compare_groups

__all__ = [
    "Curve",
    "FitWarning",
    "LearningWarning",
    "Model",
    "SolveError",
    "agents",
    "compare_groups",
    "compare_regions",
    "curve_fit",
    "fit",
    "fit_recording",
    "kvfd",
    "networks",
    "plot_images",
    "read",
]

register_envs()

_HOMES = {
    "fit": "fitgym.estimation.fitting",
    "fit_recording": "fitgym.lab.recordings",
    "Curve": "fitgym.estimation.raw.curve",
    "compare_groups": "fitgym.lab.studies.groups",
    "compare_regions": "fitgym.lab.regions",
    "curve_fit": "fitgym.estimation.functions.curve_fitting",
    "Model": "fitgym.estimation.functions.model",
    "FitWarning": "fitgym.common.errors",
    "LearningWarning": "fitgym.common.errors",
    "SolveError": "fitgym.common.errors",
    "read": "fitgym.lab.readers",
    "plot_images": "fitgym.lab.images",
}


def __getattr__(name: str) -> Any:
    # torch and numba take a second to import, so public names load on first use.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"fitgym.{name}")
    raise AttributeError(f"module 'fitgym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
