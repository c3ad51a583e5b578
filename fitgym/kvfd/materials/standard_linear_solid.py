"""The standard linear solid, `E(t) = E0 + E1 exp(-t / tau)`."""

import numpy as np

from fitgym.common.arrays import Complexes, Floats
from fitgym.common.priors import LogUniform, Prior
from fitgym.kvfd.materials.base import MODULUS, RATIO, Material


class StandardLinearSolid(Material):
    """A spring beside a Maxwell arm. `modulus` and `ratio` are the sum and the ratio of the two at the time scale."""

    label = "standard linear solid"
    formula = "E(t) = E0 + E1 exp(-t / tau)"
    parameters = ("E0", "E1", "tau")

    def default_prior(self) -> Prior:
        return Prior(modulus=MODULUS, ratio=RATIO, tau=LogUniform(1e-4 * self.time_scale, 1e2 * self.time_scale))

    def values(self, params: Floats) -> list[Floats]:
        modulus, ratio, tau = np.unstack(params, axis=-1)
        spring = modulus / (1 + ratio)
        return [spring, spring * ratio * (1 + self.time_scale / tau), tau]

    def complex_modulus(self, params: Floats, s: Complexes) -> Complexes:
        spring, arm, tau = (value[..., None] for value in self.values(params))
        return np.asarray(spring + arm * s / (s + 1 / tau))
