"""A model whose prior may reach the pure power law, where E0 is 0 and tau infinite."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import rgamma

from fitgym.common.arrays import Floats
from fitgym.common.priors import Prior
from fitgym.kvfd.material import NAMES
from fitgym.kvfd.model import Model

POWER_LAW_RATIO = 1e3
QUANTITIES = ("E0", "alpha", "tau", "E_ref")
# 1 / Gamma(2 - alpha) to 1e-13, several times as fast as SciPy's.
_RGAMMA = Chebyshev.interpolate(lambda alpha: rgamma(2 - alpha), 12, (0, 1)).convert(kind=Polynomial).coef[::-1]


@dataclass(frozen=True)
class OpenModel:
    """`model` with an upper bound on `ratio` of at least `POWER_LAW_RATIO` standing for infinity.

    The spring's share is lowered by about `1 / bound`, so the prior is log-uniform in the ratio until that share
    is tiny, and then uniform in it down to zero.
    """

    model: Model

    def response(self, params: Floats) -> Floats:
        """Curves (N, samples) for the prior's parameters (N, 3)."""
        if self.model.searches_theta:
            return self.model.response(params)
        modulus, alpha, ratio = params.T
        elastic, viscous = _shares(self.model.prior, ratio)
        strength = modulus * viscous * self.model.time_scale**alpha
        return self.model.test.solver(np.column_stack([modulus * elastic, alpha, strength]), by_strength=True)

    def log_quantities(self, log_first: Floats, alpha: Floats, log_third: Floats, t_ref: float) -> list[Floats]:
        return log_quantities(self.model.prior, self.model.time_scale, log_first, alpha, log_third, t_ref)


def _shares(prior: Prior, ratio: Floats) -> tuple[Floats, Floats]:
    """Of the modulus: the spring's and the dashpot's."""
    bound = prior.high[2]
    reach = 1 / bound if bound >= POWER_LAW_RATIO else 0.0
    return np.maximum(1 - ratio * reach, 0) / (1 + ratio), ratio * (1 + reach) / (1 + ratio)


def log_quantities(
    prior: Prior, time: float, log_first: Floats, alpha: Floats, log_third: Floats, t_ref: float
) -> list[Floats]:
    """The logs of `QUANTITIES`, from the prior's parameters with the first and third as logs. `time` is their scale."""
    inverse_gamma = np.full_like(alpha, _RGAMMA[0])
    for coefficient in _RGAMMA[1:]:
        inverse_gamma *= alpha
        inverse_gamma += coefficient
    inverse_gamma *= 1 - alpha
    if prior.names == NAMES:
        relaxed = np.log1p(np.exp(alpha * (log_third - np.log(t_ref))) * inverse_gamma)
        return [log_first, np.log(alpha), log_third, log_first + relaxed]
    bound = prior.high[2]
    elastic, viscous = _shares(prior, np.where(log_third < np.log(bound) - 1e-12, np.exp(log_third), bound))
    with np.errstate(divide="ignore"):
        log_elastic = np.log(elastic)
    relaxed = np.log(elastic + viscous * np.exp(alpha * np.log(time / t_ref)) * inverse_gamma)
    log_tau = np.log(time) + (np.log(viscous) - log_elastic) / alpha
    return [log_first + log_elastic, np.log(alpha), log_tau, log_first + relaxed]
