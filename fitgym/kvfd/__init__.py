"""The physics: materials such as the Kelvin-Voigt fractional derivative (KVFD), probes, tests and responses."""

from fitgym.common.priors import LogUniform, Prior, Uniform
from fitgym.kvfd.bounds import cramer_rao
from fitgym.kvfd.materials.kelvin_voigt import WIDE_PRIOR, relaxation_modulus
from fitgym.kvfd.materials.zener import zener_modulus
from fitgym.kvfd.model import Model
from fitgym.kvfd.paper import PAPER_PRIOR, PAPER_TESTS, paper_test
from fitgym.kvfd.probes import Bead, Cone, FlatPunch, Plate, Platen, Probe, Pyramid, Sphere, ThreeSidedPyramid
from fitgym.kvfd.protocols import Creep, LoadUnload, Measured, Relaxation, Test

__all__ = [
    "PAPER_PRIOR",
    "PAPER_TESTS",
    "WIDE_PRIOR",
    "Bead",
    "Cone",
    "Creep",
    "FlatPunch",
    "LoadUnload",
    "LogUniform",
    "Measured",
    "Model",
    "Plate",
    "Platen",
    "Prior",
    "Probe",
    "Pyramid",
    "Relaxation",
    "Sphere",
    "Test",
    "ThreeSidedPyramid",
    "Uniform",
    "cramer_rao",
    "paper_test",
    "relaxation_modulus",
    "zener_modulus",
]
