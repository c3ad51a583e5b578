"""The power law, `E(t) = E_ref (t / t_ref)**-alpha`, and its limit, the elastic solid."""

import math
from typing import ClassVar

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import rgamma

from fitgym.common.arrays import Complexes, Floats
from fitgym.common.jit import kernel
from fitgym.common.priors import Prior
from fitgym.kvfd.materials.base import ALPHA, MODULUS, Material

# 1 / Gamma(2 - alpha) to 1e-13, several times as fast as SciPy's.
_RGAMMA = Chebyshev.interpolate(lambda alpha: rgamma(2 - alpha), 12, (0, 1)).convert(kind=Polynomial).coef[::-1].copy()
_POWER_LAW_PRIOR = Prior(modulus=MODULUS, alpha=ALPHA)
_ELASTIC_PRIOR = Prior(modulus=MODULUS)


class PowerLaw(Material):
    """A fractional dashpot, whose complex modulus is `modulus` in size at the time scale. KVFD adds a spring."""

    label = "power law"
    formula = "E(t) = E_ref (t / t_ref)^-alpha"
    parameters: ClassVar[tuple[str, ...]] = ("alpha",)
    mode_spacing = 0.9

    def default_prior(self) -> Prior:
        return _POWER_LAW_PRIOR

    def parts(self, params: Floats) -> Floats:
        """The spring's modulus, alpha, and the dashpot's modulus at the time scale, as (3, ...)."""
        return np.array([0 * params[..., 0], params[..., 1], params[..., 0]])

    def values(self, params: Floats) -> list[Floats]:
        return [params[..., 1]]

    def complex_modulus(self, params: Floats, s: Complexes) -> Complexes:
        spring, alpha, dashpot = (part[..., None] for part in self.parts(params))
        return np.asarray(spring + dashpot * np.exp(alpha * np.log(s * self.time_scale)))

    def reference_values(self, params: Floats, time: float) -> tuple[Floats, Floats]:
        spring, alpha, dashpot = self.parts(params)
        viscous = _inverse_gamma(np.ravel(alpha)).reshape(alpha.shape)
        viscous *= dashpot
        viscous *= np.exp(alpha * math.log(self.time_scale / time))
        modulus = spring + viscous
        return modulus, alpha * viscous / modulus

    def spectrum(self, params: Floats, rates: Floats) -> Floats:
        return power_law_spectrum(self.parts(params), rates, self.time_scale)


class Elastic(PowerLaw):
    """A spring alone, which results show for comparison."""

    label = "elastic"
    formula = "E(t) = E_ref"
    parameters = ()

    def default_prior(self) -> Prior:
        return _ELASTIC_PRIOR

    def parts(self, params: Floats) -> Floats:
        return np.array([params[..., 0], np.full_like(params[..., 0], 0.5), 0 * params[..., 0]])

    def values(self, params: Floats) -> list[Floats]:
        return []


@kernel
def _inverse_gamma(alpha: Floats) -> Floats:
    """`1 / Gamma(1 - alpha)`."""
    result = np.empty(len(alpha))
    for n in range(len(alpha)):
        total = 0.0
        for coefficient in _RGAMMA:
            total = total * alpha[n] + coefficient
        result[n] = total * (1 - alpha[n])
    return result


@kernel
def power_law_spectrum(parts: Floats, rates: Floats, time_scale: float) -> Floats:
    """Weights (N, modes) for `E(t) = spring + dashpot (t / time_scale)**-alpha / Gamma(1 - alpha)`.

    This is the trapezoid rule on `sin(pi alpha) / pi * integral r**alpha exp(-r t) d log r`. The end modes also carry
    the tails beyond them: the slow tail's weight and first moment, and the fast tail's viscosity.
    """
    spring = parts[0]
    alpha = parts[1]
    dashpot = parts[2]
    log_slowest = math.log(rates[1] * time_scale)
    step = rates[2] / rates[1]
    spacing = math.log(step)
    weights = np.empty((len(alpha), len(rates)))
    for n in range(len(alpha)):
        order = alpha[n]
        growth = math.exp(order * spacing)
        slowest = dashpot[n] * math.sin(math.pi * order) / math.pi * spacing * math.exp(order * log_slowest)
        weights[n, 1] = slowest
        for mode in range(2, len(rates)):
            weights[n, mode] = weights[n, mode - 1] * growth
        moment = slowest / (growth * step - 1)
        weights[n, 0] = spring[n] + slowest / (growth - 1) - moment
        weights[n, 1] += moment
        weights[n, -1] /= 1 - growth / step
    return weights
