"""The Kelvin-Voigt fractional derivative (KVFD) model: probes, tests, responses and priors."""

from fitgym.common.priors import LogUniform, Prior, Uniform
from fitgym.kvfd.bounds import cramer_rao
from fitgym.kvfd.material import relaxation_modulus
from fitgym.kvfd.model import WIDE_PRIOR, Model
from fitgym.kvfd.paper import PAPER_PRIOR, PAPER_TESTS, paper_test
from fitgym.kvfd.probes import Cone, FlatPunch, Plate, Probe, Pyramid, Sphere
from fitgym.kvfd.protocols import Creep, LoadUnload, Measured, Relaxation, Test
from fitgym.kvfd.zener import zener_modulus

__all__ = [
    "PAPER_PRIOR",
    "PAPER_TESTS",
    "WIDE_PRIOR",
    "Cone",
    "Creep",
    "FlatPunch",
    "LoadUnload",
    "LogUniform",
    "Measured",
    "Model",
    "Plate",
    "Prior",
    "Probe",
    "Pyramid",
    "Relaxation",
    "Sphere",
    "Test",
    "Uniform",
    "cramer_rao",
    "paper_test",
    "relaxation_modulus",
    "zener_modulus",
]
