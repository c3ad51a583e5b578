"""The posterior of any function's parameters, by incremental mixture importance sampling (Raftery and Bao, 2010).

Nodes are drawn from a mixture of Student distributions, each shaped by the Jacobian at its centre. Wherever a few
nodes carry too much of the weight, the mixture gains components, until the nodes are worth enough independent draws.
Parameters are in the unit box, where the prior is flat. Each curve's result is the same in any batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri
from scipy.stats import qmc

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.common.jit import lean_kernel
from fitgym.solvers.fitting.adaptive_differences import AdaptiveDifferences, StepSizes
from fitgym.solvers.fitting.lanes import WIDTH, keep_loops_plain, load, spread, store
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Solution, levenberg_marquardt
from fitgym.solvers.fitting.problems import CurveProblems

FIRST_COMPONENTS = 8
_NODES = 64  # Of each component.
_ROUNDS = (4, 4, 4, 4, 8, 8, 8, 16, 16, 16, 32, 32, 32, 64)  # The components that each adds.
_ENOUGH_DRAWS = 250.0
_MOST_TRIES = 24 * _NODES  # Draws outside the bounds cost little, and are only counted.
_STANDARD_DRAWS = 2**14
_PRIOR_PRECISION = 12.0  # That of a uniform distribution from 0 to 1.
# A component may reach as far as the prior does, or less far where a ridge bends. In prior precisions.
_TIGHTNESS = (1.0, 4.0, 1.0, 30.0, 1.0, 4.0, 200.0, 30.0)
_FIRST_STEPS = 8
_LATER_STEPS = 3
_SETTLED = 0.3  # In chi-square: what a component's centre may be short of its optimum.
_MOST_NODES = 100_000  # Of all the curves that are held at once.


class Likelihood(NamedTuple):
    """For N curves with Gaussian noise. Each field is (N,)."""

    variance: Floats
    """Of a sample: known, or estimated at the best fit."""
    least_ss: Floats
    """At the best fit."""
    freedom: Floats
    """The degrees of freedom of that estimate. Infinite if the variance is known."""

    def log(self, rows: Ints, residual_ss: Floats, k: int) -> Floats:
        """At sums of squares (rows, M), relative to the best fit. An unknown variance is integrated out."""
        chi_square = (residual_ss - self.least_ss[rows, None]) / self.variance[rows, None]
        freedom = np.minimum(self.freedom[rows, None], 1e12)
        logs = -(freedom + k) / 2 * np.log1p(np.maximum(chi_square / freedom, 1e-12 - 1))
        return np.asarray(np.fmax(logs, -np.inf))  # NaN is where the function is not defined.


class Posterior(NamedTuple):
    """For n of the curves."""

    rows: Ints
    nodes: Floats
    """(n, M, k)."""
    weights: Floats
    """(n, M), which sum to 1."""
    effective_draws: Floats
    likeliest: Floats
    """(n, k): the node that fits best."""


@dataclass
class _Mixture:
    """For n curves, with C components and M nodes each. Indexing selects some of the curves."""

    rows: Ints
    centres: Floats
    """(n, C, k)."""
    factors: Floats
    """(n, C, k, k): the upper triangle whose square is the inverse of a component's scale matrix."""
    heights: Floats
    """(n, C): the density at the centre, times the number of draws."""
    nodes: Floats
    """(n, k, M)."""
    log_likelihood: Floats
    density: Floats
    """(n, M): the whole mixture's."""

    def __getitem__(self, some: Bools | slice) -> _Mixture:
        return _Mixture(*(array[some] for array in vars(self).values()))


def sample_posterior(problems: CurveProblems, likelihood: Likelihood, rows: Ints, seeds: Floats) -> Iterator[Posterior]:
    """The posteriors of the curves `rows`, a group at a time.

    `seeds` (N, FIRST_COMPONENTS, k) hold the optima that are known, and other points from which to descend.
    """
    count, _, k = seeds.shape
    nothing = np.empty((count, 0))
    empty = _Mixture(
        rows, np.empty((count, 0, k)), np.empty((count, 0, k, k)), nothing, np.empty((count, k, 0)), nothing, nothing
    )
    yield from _refine(problems, likelihood, empty, seeds, 0)


def _refine(
    problems: CurveProblems, likelihood: Likelihood, mixture: _Mixture, anchors: Floats, rounds_done: int
) -> Iterator[Posterior]:
    together = max(1, _MOST_NODES // (mixture.nodes.shape[2] + anchors.shape[1] * _NODES))
    for first in range(0, len(anchors), together):
        some = slice(first, first + together)
        grown = _grown(
            problems, likelihood, mixture[some], anchors[some], _LATER_STEPS if rounds_done else _FIRST_STEPS
        )
        weights = np.exp(grown.log_likelihood - grown.log_likelihood.max(axis=1, keepdims=True)) / grown.density
        weights /= weights.sum(axis=1, keepdims=True)
        effective_draws = 1 / np.vecdot(weights, weights)
        done = ~(effective_draws < _ENOUGH_DRAWS) | (rounds_done == len(_ROUNDS))
        if done.any():
            nodes = grown.nodes[done].mT
            likeliest = nodes[np.arange(len(nodes)), grown.log_likelihood[done].argmax(axis=1)]
            yield Posterior(grown.rows[done], nodes, weights[done], effective_draws[done], likeliest)
        if not done.all():
            grown = grown[~done]
            heavy = _heavy_nodes(weights[~done], _ROUNDS[rounds_done])
            next_anchors = np.take_along_axis(grown.nodes, heavy[:, None], axis=2).mT
            yield from _refine(problems, likelihood, grown, next_anchors, rounds_done + 1)


def _heavy_nodes(weights: Floats, count: int) -> Ints:
    """The heaviest node in each of `count` interleaved sets, which differ more than the heaviest of all would."""
    return np.asarray(weights.reshape(len(weights), -1, count).argmax(axis=1) * count + np.arange(count))


def _grown(problems: CurveProblems, likelihood: Likelihood, mixture: _Mixture, anchors: Floats, steps: int) -> _Mixture:
    """With a component, and its nodes, beside each of `anchors` (n, added, k)."""
    count, added, k = anchors.shape
    known = mixture.centres.shape[1]
    tightness = np.resize(np.roll(_TIGHTNESS, -known), added)
    local = _anchored_optima(
        problems, likelihood, mixture.rows.repeat(added), anchors.reshape(-1, k), np.tile(tightness, count), steps
    )
    nodes = np.empty((count * added, _NODES, k))
    heights = np.empty(count * added)
    found = np.empty(count * added, np.int64)
    offsets = np.tile(np.arange(known, known + added), count) * (_MOST_TRIES // 2 + _NODES)
    _draw(local.params, local.factor, _standard_draws(k), offsets, nodes, heights, found)
    residual_ss = problems.residual_ss(nodes.reshape(-1, k), mixture.rows.repeat(added * _NODES))
    residual_ss[(np.arange(_NODES) >= found[:, None]).ravel()] = np.inf

    def joined(old: Floats, new: Floats, axis: int = 1) -> Floats:
        return np.concatenate([old, new.reshape(count, -1, *old.shape[2:]) if axis == 1 else new], axis)

    grown = _Mixture(
        mixture.rows,
        joined(mixture.centres, local.params),
        joined(mixture.factors, local.factor),
        joined(mixture.heights, heights),
        np.ascontiguousarray(joined(mixture.nodes, nodes.reshape(count, -1, k).mT, axis=2)),
        joined(mixture.log_likelihood, likelihood.log(mixture.rows, residual_ss.reshape(count, -1), k)),
        joined(mixture.density, np.full(len(residual_ss), 1e-300)),
    )
    _add_densities(grown.centres, grown.factors, grown.heights, grown.nodes, known, _half_power(k), grown.density)
    return grown


def _anchored_optima(
    problems: CurveProblems, likelihood: Likelihood, rows: Ints, anchors: Floats, tightness: Floats, steps: int
) -> Solution:
    """The best fits under a Gaussian prior about each anchor, in units of the noise."""
    k = anchors.shape[1]
    samples = problems.data.shape[1]
    if problems.has_derivatives:
        plain = problems.exact_linearisation(rows)
    else:
        plain = AdaptiveDifferences(problems, rows, StepSizes.guessed(problems, np.ones_like(anchors)), False)
    precision = 1 / np.sqrt(likelihood.variance[rows])
    pull = np.sqrt(_PRIOR_PRECISION * tightness)

    def linearise(points: Floats, searches: Ints) -> Linearisation:
        at = plain(points, searches)
        count = len(searches)
        residuals = np.empty((count, samples + k))
        jacobian = np.empty((count, k, samples + k))
        np.multiply(at.residuals, precision[searches, None], out=residuals[:, :samples])
        np.multiply(at.jacobian, precision[searches, None, None], out=jacobian[..., :samples])
        residuals[:, samples:] = (anchors[searches] - points) * pull[searches, None]
        jacobian[..., samples:] = np.eye(k) * pull[searches, None, None]
        return Linearisation(residuals, jacobian, np.zeros((count, k)), at.longest_moves, np.zeros(count))

    return levenberg_marquardt(
        linearise,
        anchors,
        problems.low,
        problems.high,
        absolute_tolerance=_SETTLED,
        max_steps=steps,
        first_radius=np.inf,
    )


def _half_power(k: int) -> int:
    """Half of k plus the degrees of freedom, which are 5 or 6, so that a density needs no root."""
    return k // 2 + 3


@cache
def _standard_draws(k: int) -> Floats:
    """Evenly spread draws (count, k) with a density in proportion to `(1 + |z|**2 / freedom)**-half_power`."""
    freedom = 2 * _half_power(k) - k
    unit = qmc.Sobol(k + 1, rng=0).random(_STANDARD_DRAWS).clip(1e-9, 1 - 1e-9)
    return np.ascontiguousarray(ndtri(unit[:, 1:]) * np.sqrt(freedom / chdtri(freedom, unit[:, :1])))


@lean_kernel
def _draw(
    centres: Floats, factors: Floats, standard: Floats, offsets: Ints, nodes: Floats, heights: Floats, found: Ints
) -> None:
    """Fill in each component's `nodes` inside the box, how many were `found`, and its height."""
    keep_loops_plain()
    count, wanted, k = nodes.shape
    for n in range(count):
        height = 1.0
        for j in range(k):
            height *= factors[n, j, j]
        tries = 0
        kept = 0
        while kept < wanted and tries < _MOST_TRIES and height > 0:
            draw = (offsets[n] + tries) & (_STANDARD_DRAWS - 1)
            tries += 1
            inside = True
            for j in range(k - 1, -1, -1):
                rest = standard[draw, j]
                for later in range(j + 1, k):
                    rest -= factors[n, j, later] * (nodes[n, kept, later] - centres[n, later])
                value = centres[n, j] + rest * (1 / factors[n, j, j])
                nodes[n, kept, j] = value
                inside &= (value > 0) & (value < 1)
            kept += inside
        found[n] = kept
        heights[n] = height * tries
        for spare in range(kept, wanted):
            for j in range(k):
                nodes[n, spare, j] = centres[n, j]


@lean_kernel
def _add_densities(
    centres: Floats, factors: Floats, heights: Floats, nodes: Floats, known: int, half_power: int, density: Floats
) -> None:
    """Add what is missing: the components after the first `known` at all nodes, and those at the new nodes."""
    keep_loops_plain()
    count, k, length = nodes.shape
    per_freedom = 1 / (2 * half_power - k)
    for n in range(count):
        for component in range(centres.shape[1]):
            node = known * _NODES if component < known else 0
            while node < length:
                distance = spread(0.0)
                for j in range(k):
                    along = spread(0.0)
                    for i in range(j, k):
                        offset = load(nodes, (n * k + i) * length + node) - centres[n, component, i]
                        along = along + offset * factors[n, component, j, i]
                    distance = distance + along * along
                falloff = 1.0 / (distance * per_freedom + 1.0)
                share = spread(heights[n, component])
                for _ in range(half_power):
                    share = share * falloff
                store(density, n * length + node, load(density, n * length + node) + share)
                node += WIDTH
