"""What every way of fitting gives, and the values and intervals that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.common.priors import LogUniform
from fitgym.kvfd.materials import Material
from fitgym.solvers.fitting.quadrature import central_interval
from fitgym.solvers.fitting.rewards import GLOBAL_WEIGHT

METHODS = ("bayes", "least-squares", "dqmp", "q-learning")
GLOBAL_WEIGHTS = {"dqmp": GLOBAL_WEIGHT, "q-learning": 0.0}
"""Of the hidden reward, for the methods that an agent's search serves."""
REFERENCE_VALUES = ("E_ref", "alpha_ref")
_POSTERIOR_METHODS = ("bayes", "dqmp")
_POSTERIORS_AT_ONCE = 128  # Their nodes stay in the processor's cache.
_MOST_ON_A_RIDGE = 3  # Parameters. With more, good fits form a sheet, whose corners the posterior's nodes can miss.
_ON_BOUND = 1e-9  # In the unit box.


@dataclass(frozen=True)
class Misfit:
    """What the best fits to N curves leave."""

    r2: Floats
    chi_square: Floats
    """About the number of independent residuals."""
    doubtful: Bools
    """Whether the residuals are clearly not white noise."""
    stands_out: Bools
    """Whether the residuals have a shape that noise does not explain."""
    size: Floats
    """Of that shape, as a share of the curve."""
    explained: Floats
    """What the fit explains beyond no response at all, in variances of one sample."""
    worse_than_constant: Bools
    converged: Bools


@dataclass(frozen=True)
class Estimate:
    """Of a material from N curves. A point holds the prior's parameters, and then any others, such as the contact."""

    material: Material
    best: Floats
    """(N, k)."""
    profile: Floats
    """(N, 2 pairs, k): pairs of points on the edge of the 95% likelihood region, first the ends of the ridge."""
    posterior: Callable[[slice], tuple[Floats, Floats]]
    """The nodes (n, M, k) and weights (n, M) for some of the curves."""
    misfit: Misfit


@dataclass(frozen=True)
class Summary:
    """The quantities are the material's parameters, the `REFERENCE_VALUES`, and then a point's other parameters."""

    material: Material
    values: Floats
    """(quantity, [estimate, low, high], N)."""
    ridge_open: Bools
    """(2, N): whether the likelihood allows the lowest and the highest tau."""
    tau_ratio: Floats
    """Of the ends of its profile interval."""
    at_bound: Bools
    """(2, N): of the prior, for the modulus and for alpha."""

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.values[quantity_names(self.material).index(name)])

    def of_curve(self, index: int) -> Summary:
        one = slice(index, index + 1)
        return Summary(
            self.material, self.values[..., one], self.ridge_open[:, one], self.tau_ratio[one], self.at_bound[:, one]
        )

    def moved_to(self, points: Floats, t_ref: float) -> Summary:
        """With the estimates at `points` (N, k), such as those that an agent found."""
        values = self.values.copy()
        values[:, 0] = _quantities(self.material, t_ref, points)
        _hold_estimates(self.material, values)
        return replace(self, values=values)

    def reaching(self, other: Summary, where: Bools | bool = True) -> Summary:
        """With intervals that also hold those of `other`, for some of the curves."""
        values = self.values.copy()
        np.fmin(values[:, 1], other.values[:, 1], out=values[:, 1], where=where)
        np.fmax(values[:, 2], other.values[:, 2], out=values[:, 2], where=where)
        ridge_open = self.ridge_open | (other.ridge_open & where)
        tau_ratio = np.where(where, np.maximum(self.tau_ratio, other.tau_ratio), self.tau_ratio)
        return replace(self, values=values, ridge_open=ridge_open, tau_ratio=tau_ratio)


def quantity_names(material: Material | type[Material]) -> tuple[str, ...]:
    return (*material.parameters, *REFERENCE_VALUES)


def _quantities(material: Material, t_ref: float, points: Floats) -> list[Floats]:
    params = points[..., : len(material.prior)]
    others = np.unstack(points[..., len(material.prior) :], axis=-1)
    return [*material.values(params), *material.reference_values(params, t_ref), *others]


def _hold_estimates(material: Material, values: Floats) -> None:
    """An interval holds its estimate, and stays inside the prior."""
    values[:, 1] = values[:, :2].min(axis=1)
    values[:, 2] = values[:, ::2].max(axis=1)
    for index, name in enumerate(material.parameters):
        if (bound := material.prior.bounds.get(name)) is not None:
            values[index] = values[index].clip(bound.low, bound.high)


def summarise(estimate: Estimate, method: str, t_ref: float, with_profile: bool = False) -> Summary:
    """The estimates and 95% intervals by `method`. `with_profile`, a posterior's intervals hold the profile's too."""
    material = estimate.material
    prior = material.prior
    quantities = partial(_quantities, material, t_ref)
    points = np.concatenate([estimate.best[None], estimate.profile.swapaxes(0, 1)])
    slope = quantity_names(material).index("alpha_ref")  # It may be zero, and those before it may not.
    values = _from_profile(np.array(quantities(points)), positive=slope)
    values[slope] = np.maximum(values[slope], 0)
    profiled = values.copy()
    tau_ratio = np.ones(len(estimate.best))
    if "tau" in material.parameters:
        _, low, high = values[material.parameters.index("tau")]
        with np.errstate(all="ignore"):
            tau_ratio = high / low
    if method in _POSTERIOR_METHODS:
        for first in range(0, len(estimate.best), _POSTERIORS_AT_ONCE):
            rows = slice(first, first + _POSTERIORS_AT_ONCE)
            values[..., rows] = _from_posterior(material, quantities, *estimate.posterior(rows))
        # A misfit widens the posterior, but is no noise, and must not let the prior move the estimate.
        values[:, 0] = np.where(estimate.misfit.stands_out, profiled[:, 0], values[:, 0])
        if with_profile or len(prior) > _MOST_ON_A_RIDGE:
            values[:, 1] = np.minimum(values[:, 1], profiled[:, 1])
            values[:, 2] = np.maximum(values[:, 2], profiled[:, 2])
    _hold_estimates(material, values)
    unit = prior.to_unit(points[:3, :, : len(prior)])
    on_bound = np.abs(unit - 0.5) > 0.5 - _ON_BOUND
    ridge_open = np.array([unit[1, :, -1] < _ON_BOUND, unit[2, :, -1] > 1 - _ON_BOUND]) & ("tau" in material.parameters)
    alpha_at_bound = on_bound[0][:, np.equal(prior.names, "alpha")].any(axis=1)
    return Summary(material, values, ridge_open, tau_ratio, np.array([on_bound[0, :, 0], alpha_at_bound]))


def _from_profile(at_points: Floats, positive: int) -> Floats:
    """From each quantity at the best point and the profile's. The first `positive` quantities are taken as logs.

    The distances along the ridge and in each direction across it add in squares, which is exact for a linear model.
    """
    with np.errstate(all="ignore"):  # At a power law, E0 and tau have infinite logs.
        scaled = np.concatenate([np.log(at_points[:positive]), at_points[positive:]])
        best = scaled[:, 0]
        values = np.empty((len(best), 3, best.shape[1]))
        for end, sign in ((1, -1), (2, 1)):
            moves = np.maximum(sign * (scaled[:, 1:] - best[:, None]), 0)
            distance = np.sqrt((np.maximum(moves[:, 0::2], moves[:, 1::2]) ** 2).sum(axis=1))
            values[:, end] = sign * np.fmax(sign * best + distance, (sign * scaled).max(axis=1))
        values[:positive, 1:] = np.exp(values[:positive, 1:])
    values[:, 0] = at_points[:, 0]
    return values


def _from_posterior(
    material: Material, quantities: Callable[[Floats], list[Floats]], nodes: Floats, weights: Floats
) -> Floats:
    """The posterior mean in the prior's own coordinates, with central intervals."""
    bounds = list(material.prior.bounds.values())
    mean = np.empty((len(nodes), nodes.shape[-1]))
    for index, values in enumerate(np.unstack(nodes, axis=-1)):
        if index < len(bounds) and isinstance(bounds[index], LogUniform):
            mean[:, index] = np.exp(np.vecdot(weights, np.log(values)))
        else:
            mean[:, index] = np.vecdot(weights, values)
    spread = quantities(nodes)
    means = quantities(mean)
    # The mean of a curved ridge lies beside it, where the reference values are less certain than the curve makes them.
    modulus = len(material.parameters)
    means[modulus] = np.exp(np.vecdot(weights, np.log(spread[modulus])))
    means[modulus + 1] = np.vecdot(weights, spread[modulus + 1])
    return np.array([[mean, *central_interval(values, weights)] for mean, values in zip(means, spread, strict=True)])
