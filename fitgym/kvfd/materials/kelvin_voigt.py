"""The Kelvin-Voigt fractional derivative material, `theta = [E0, alpha, tau]`."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rgamma

from fitgym.common.arrays import Floats, finite_floats
from fitgym.common.jit import kernel
from fitgym.common.priors import Prior
from fitgym.kvfd.materials.base import ALPHA, MODULUS, RATIO, ordered_prior
from fitgym.kvfd.materials.power_law import PowerLaw

NAMES = ("E0", "alpha", "tau")
# Most real samples are close to a pure power law, where E0 tends to 0 and tau to infinity. No box in
# (E0, alpha, tau) holds that limit, so this prior bounds the whole modulus and its viscous share.
WIDE_PRIOR = Prior(modulus=MODULUS, alpha=ALPHA, ratio=RATIO)
_POWER_LAW_RATIO = 1e3


class KVFD(PowerLaw):
    """A spring beside a fractional dashpot, under a prior on (E0, alpha, tau) or on (modulus, alpha, ratio).

    An upper bound on `ratio` of at least 1,000 stands for infinity. The spring's share is lowered by about `1 / bound`,
    so the prior is log-uniform in the ratio until that share is tiny, and then uniform in it down to zero.
    """

    label = "KVFD"
    formula = "E(t) = E0 (1 + (t / tau)^-alpha / Gamma(1 - alpha))"
    parameters = NAMES

    def default_prior(self) -> Prior:
        return WIDE_PRIOR

    def checked_prior(self, prior: Prior) -> Prior:
        return kvfd_prior(prior)

    def parts(self, params: Floats) -> Floats:
        if self.prior.names == NAMES:
            spring, alpha, tau = np.unstack(params, axis=-1)
            return np.array([spring, alpha, spring * np.exp(alpha * np.log(tau / self.time_scale))])
        rows = np.ascontiguousarray(params).reshape(-1, 3)
        return _opened_parts(rows, self._opening).reshape(3, *params.shape[:-1])

    @cached_property
    def _opening(self) -> float:
        bound = float(self.prior.high[2])
        return (1 + 1e-12) / bound if bound >= _POWER_LAW_RATIO else 0.0  # Rounding must not miss the limit.

    def values(self, params: Floats) -> list[Floats]:
        if self.prior.names == NAMES:
            return list(np.unstack(params, axis=-1))
        spring, alpha, dashpot = self.parts(params)
        with np.errstate(divide="ignore", over="ignore"):
            return [spring, alpha, self.time_scale * np.exp(np.log(dashpot / spring) / alpha)]

    def params_of(self, theta: Floats) -> Floats:
        """The inverse of `values`."""
        if self.prior.names == NAMES:
            return theta
        ratio = (theta[..., 2] / self.time_scale) ** theta[..., 1]
        opened = ratio / (1 + self._opening * (1 + ratio))
        return np.stack([theta[..., 0] * (1 + ratio), theta[..., 1], opened], axis=-1)


@kernel
def _opened_parts(params: Floats, opening: float) -> Floats:
    parts = np.empty((3, len(params)))
    for n in range(len(params)):
        ratio = params[n, 2]
        spring = params[n, 0] / (1 + ratio)
        parts[0, n] = spring * max(1 - ratio * opening, 0.0)
        parts[1, n] = params[n, 1]
        parts[2, n] = spring * ratio * (1 + opening)
    return parts


def kvfd_prior(prior: Prior) -> Prior:
    return ordered_prior(prior, KVFD.label, NAMES, WIDE_PRIOR.names)


def checked_theta(name: str, theta: ArrayLike) -> Floats:
    """`theta` as a contiguous array (..., 3) of physically possible parameters."""
    array = np.ascontiguousarray(finite_floats(name, theta))
    if array.shape[-1] != 3:
        raise ValueError(f"{name} must have shape (..., 3), as [E0, alpha, tau], got {np.shape(theta)}")
    valid = (array > 0) & (array < (np.inf, 1, np.inf))
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        wanted = "between 0 and 1" if index[-1] == 1 else "positive"
        raise ValueError(f"{NAMES[index[-1]]} must be {wanted}, got {array[index]:g} in {name}")
    return array


def relaxation_modulus(theta: ArrayLike, time: ArrayLike) -> Floats:
    """A KVFD material's stiffness E(t) in Pa, some time after a sudden strain.

    Args:
        theta: The material, `[E0 in Pa, alpha, tau in s]`, or an array (..., 3) of them.
        time: In seconds. It broadcasts against the leading axes of `theta`.
    """
    checked = checked_theta("theta", theta)
    times = finite_floats("time", time)
    if (times <= 0).any():
        raise ValueError(f"time must be positive, got {times.min():g}")
    modulus, alpha, tau = np.moveaxis(checked, -1, 0)
    relaxed: Floats = modulus * (1 + tau**alpha / times**alpha * rgamma(1 - alpha))
    return relaxed
