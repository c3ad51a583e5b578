"""The fractional Zener material, `E(t) = E0 + E1 MittagLeffler_alpha(-(t / tau)**alpha)`.

Unlike KVFD it is finite at t = 0 and has a relaxation time. Long after that time it becomes KVFD.
"""

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Complexes, Floats, check_between, finite_floats
from fitgym.common.priors import LogUniform, Prior
from fitgym.kvfd.laplace import contour
from fitgym.kvfd.materials.base import ALPHA, MODULUS, RATIO, Material


class FractionalZener(Material):
    """A spring beside a fractional Maxwell arm. `modulus` and `ratio` are their sum and ratio at the time scale."""

    label = "fractional Zener"
    formula = "E(t) = E0 + E1 MittagLeffler_alpha(-(t / tau)^alpha)"
    parameters = ("E0", "E1", "alpha", "tau")

    def default_prior(self) -> Prior:
        tau = LogUniform(1e-4 * self.time_scale, 1e2 * self.time_scale)
        return Prior(modulus=MODULUS, ratio=RATIO, alpha=ALPHA, tau=tau)

    def values(self, params: Floats) -> list[Floats]:
        modulus, ratio, alpha, tau = np.unstack(params, axis=-1)
        spring = modulus / (1 + ratio)
        return [spring, spring * ratio * (1 + (self.time_scale / tau) ** alpha), alpha, tau]

    def complex_modulus(self, params: Floats, s: Complexes) -> Complexes:
        spring, arm, alpha, tau = (value[..., None] for value in self.values(params))
        return np.asarray(spring + arm * _arm(s, alpha, tau))


def _arm(s: Complexes, alpha: Floats | float, tau: Floats | float) -> Complexes:
    return np.asarray(1 / (1 + np.exp(-alpha * (np.log(s) + np.log(tau)))))


def zener_modulus(time: ArrayLike, E0: float, E1: float, alpha: float, tau: float) -> Floats:
    """A fractional Zener material's stiffness E(t) in Pa, to about 1e-9 of E1. `fitgym.curve_fit` can fit it.

    Args:
        time: In seconds.
        E0: The modulus that remains, in Pa.
        E1: The modulus that relaxes, in Pa.
        alpha: The fractional order, between 0 and 1.
        tau: The relaxation time, in seconds.
    """
    times = finite_floats("time", time)
    check_between("alpha", alpha, 0, 1)
    check_between("tau", tau, 0)
    if times.size == 0 or times.min() <= 0:
        raise ValueError("time must be positive")
    nodes, weights = contour(times.min(), times.max())
    return np.asarray(E0 + E1 * (np.exp(times[..., None] * nodes) @ (weights * _arm(nodes, alpha, tau) / nodes)).real)
