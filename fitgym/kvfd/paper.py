"""The tests and the parameter box of the DQMP paper (Zhang et al.)."""

from functools import cache

import numpy as np

from fitgym.common.arrays import Floats, check_choice
from fitgym.common.priors import Prior, Uniform
from fitgym.kvfd.probes import Plate, Sphere
from fitgym.kvfd.protocols import Creep, LoadUnload, Relaxation, Test

PAPER_TESTS = ("relaxation", "load-unload", "creep", "plate-creep")
PAPER_PRIOR = Prior(E0=Uniform(10, 100_000), alpha=Uniform(0.01, 0.99), tau=Uniform(1, 1000))


def paper_test(name: str) -> Test:
    """One of the DQMP paper's tests, with 250 even times and the paper's convention for the modulus.

    Args:
        name: "relaxation", "load-unload", "creep" or "plate-creep".
    """
    check_choice("test", name, PAPER_TESTS)
    return _paper_tests()[name]


def as_test(test: Test | str) -> Test:
    return test if isinstance(test, Test) else paper_test(test)


@cache
def _paper_tests() -> dict[str, Test]:
    sphere = Sphere(radius=8.5e-6, convention="paper")
    return {
        "relaxation": Relaxation(sphere, depth=5e-6, ramp=2.0, times=_times(5)),
        "load-unload": LoadUnload(sphere, depth=5e-6, ramp=25.0, times=_times(50), unloading="paper"),
        "creep": Creep(sphere, force=5e-6, ramp=2.0, times=_times(5)),
        "plate-creep": Creep(Plate(), force=833.3, ramp=0.25, times=_times(10)),
    }


def _times(end: float) -> Floats:
    return np.arange(1.0, 251.0) * end / 250
