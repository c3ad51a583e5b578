"""How much each residual of a raw curve counts, given noise in both channels, a false background and misfit.

Noise in the height reaches the force through the sensitivity T, so residuals have the covariance `S_F + T S_z T'`.
The model is expanded about a smooth reference height, and the measured height's departure from that is carried
through T. Smoothing therefore adds no bias, and a model gains nothing by passing less noise on.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fitgym.common.arrays import Bools, Floats
from fitgym.common.jit import kernel, side_by_side, summed
from fitgym.estimation.raw.blocks import Blocks
from fitgym.estimation.raw.signals import departures
from fitgym.solvers.fitting.residuals import Residuals

QUIETEST = 1e-4
"""Of the peak force: the error of the model's own arithmetic, and of block means."""
_FIRST_MODEL_ERROR = 0.01  # Of the peak force.
_UNRESOLVED = 0.3  # Of a bend in the force from one block to the next: what happens within a block is not known.
_LEFT_OUT = 1e12  # Times the variance.
_CLEAR_EXCESS = 3.5  # Standard deviations of a mean square.
_FEWEST_IN_GROUP = 12  # Blocks.
_STIFFEST = 10.0  # Against quick changes, in peak forces a travel.
_NEGLIGIBLE_SHARE = 0.05  # Of the variance.
_MOST_BENDS = 16
_CLEAR_BEND = 10.0  # In chi-square.
_FURTHEST_DEPARTURE = 4.0  # Standard deviations of a block's height.


@dataclass(frozen=True)
class Noise:
    """The terms of `background` each have a standard normal prior, and are eliminated exactly."""

    height: Floats
    """The reference, at which the model is taken."""
    force: Floats
    """Less what the measured height's departure from the reference explains."""
    whitening: Floats
    """A weight for each block, or a matrix to multiply rows by."""
    background: Floats
    variance: Floats
    """Of each block by itself."""
    misfits: bool = False
    """Whether the residuals in contact are clearly more than noise."""

    def whiten(self, forces: Floats) -> Floats:
        return forces * self.whitening if self.whitening.ndim == 1 else forces @ self.whitening

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """The whitened terms, and the map from whitened residuals to their best sizes."""
        terms = np.ascontiguousarray(self.whiten(self.background))
        return terms, np.asarray(np.linalg.solve(terms @ terms.T + np.eye(len(terms)), terms), np.float64)

    def residuals(self, forces: Floats, spare: int) -> Floats:
        """For model forces (N, blocks): the whitened residuals after the best background, and then its sizes.

        `spare` columns follow, for the caller to fill.
        """
        terms, to_sizes = self._terms
        residuals = np.empty((len(forces), sum(terms.shape) + spare))
        _remove_background(self.whiten(self.force - forces), terms, to_sizes, residuals)
        return residuals

    def false_force(self, forces: Floats) -> Floats:
        """The background that best completes `forces`."""
        return np.asarray(self._terms[1] @ self.whiten(self.force - forces) @ self.background)


@kernel
def _remove_background(left: Floats, terms: Floats, to_sizes: Floats, residuals: Floats) -> None:
    count, blocks = left.shape
    for n in range(count):
        for i in side_by_side(blocks):
            residuals[n, i] = left[n, i]
        for term in range(len(terms)):
            size = 0.0
            for i in side_by_side(blocks):
                size += summed(left[n, i] * to_sizes[term, i])
            for i in side_by_side(blocks):
                residuals[n, i] -= size * terms[term, i]
            residuals[n, blocks + term] = size


def white_variance(blocks: Blocks) -> Floats:
    return blocks.force_variance + (QUIETEST * blocks.peak) ** 2


def first_noise(blocks: Blocks) -> Noise:
    """For a first fit, before any residuals are known."""
    variance = white_variance(blocks) + (_FIRST_MODEL_ERROR * blocks.peak) ** 2 / blocks.shares
    return Noise(blocks.height, blocks.force, _weights(blocks, variance), blocks.background, variance)


def _weights(blocks: Blocks, variance: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(np.where(blocks.fitted, variance, _LEFT_OUT * variance)))


def height_noise_matters(blocks: Blocks, residuals: Floats) -> bool:
    """Beside the force's own noise and the smooth misfit in `residuals`."""
    tested = blocks.tested
    stiffest = 1 / (blocks.compliance + 1 / (_STIFFEST * blocks.peak))
    smooth = max(float(residuals[tested][1:] @ residuals[tested][:-1]), 0)
    others = white_variance(blocks)[tested].sum() + smooth
    return bool(stiffest**2 * blocks.height_variance[tested].sum() > _NEGLIGIBLE_SHARE * others)


def reference_height(blocks: Blocks) -> Floats:
    """Straight pieces, with a bend wherever the measured height clearly asks for one."""
    time = blocks.time[: blocks.knots] - blocks.time[0]
    errors = np.sqrt(blocks.height_variance[: blocks.knots]) + 1e-12
    bends = np.maximum(time - time[:-1, None], 0) / (time[-1] * errors)
    left = blocks.height[: blocks.knots] / errors
    direction = 1 / errors
    for number in range(_MOST_BENDS + 2):
        direction = direction / np.linalg.norm(direction)
        left = left - direction * (direction @ left)
        bends -= np.outer(bends @ direction, direction)
        lengths = np.vecdot(bends, bends)
        gains = (bends @ left) ** 2 / (lengths + 1e-20 * lengths.max() + 1e-300)
        if number and gains.max() < _CLEAR_BEND:
            break
        direction = bends[gains.argmax() if number else 0]
    height = blocks.height.copy()
    height[: blocks.knots] -= errors * left.clip(-_FURTHEST_DEPARTURE, _FURTHEST_DEPARTURE)
    return height


def weighed(blocks: Blocks, earlier: Noise, forces: Floats, yielding: Floats, sensitivity: Floats | None) -> Noise:
    """The noise that a fit shows, whose `forces` and `sensitivity` were taken at the `earlier` reference height.

    What noise does not explain is an error in the sample's force, which reaches the reading `yielding` times smaller.
    """
    shares = blocks.shares * yielding**2
    variance = white_variance(blocks)
    inner = np.arange(1, blocks.knots - 1)
    variance[inner] += (_UNRESOLVED * departures(blocks.time, forces, inner)) ** 2
    force = blocks.force
    passed = np.zeros((len(force), 0))
    if sensitivity is not None:
        knots = blocks.knots
        passed = np.zeros((len(force), knots))
        passed[:knots] = sensitivity
        force = force - passed @ (blocks.height - earlier.height)[:knots]
        passed *= np.sqrt(blocks.height_variance[:knots])
    residuals = force - forces - earlier.false_force(forces + earlier.force - force)
    passed_variance = np.vecdot(passed, passed)
    groups = [blocks.tested, blocks.fitted & blocks.off_contact]
    if groups[1].sum() < _FEWEST_IN_GROUP:
        groups = [blocks.fitted]
    excesses = [_excess(residuals, variance + passed_variance, shares, each) for each in groups]
    for group, excess in zip(groups, excesses, strict=True):
        variance[group] += excess / shares[group]
    whitening = _weights(blocks, variance)
    if sensitivity is not None:
        factor = cholesky(np.diag(whitening**-2) + passed @ passed.T, lower=True, check_finite=False)
        whitening = solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False).T
    whitened = residuals * whitening if sensitivity is None else residuals @ whitening
    inflation = _inflation(whitened, groups if any(excesses) else [blocks.fitted])
    # Residuals can be smaller than the model's own error, but the result is then no more certain.
    inflation = np.maximum(inflation, (QUIETEST * blocks.peak) ** 2 / variance)
    total = (variance + passed_variance) * inflation
    return Noise(earlier.height, force, whitening / np.sqrt(inflation), earlier.background, total, excesses[0] > 0)


@kernel
def _excess(residuals: Floats, variance: Floats, shares: Floats, group: Bools) -> float:
    """The variance of the model's error in a block of full weight, or 0 if noise explains the group's residuals."""
    count = chi_square = excess = 0.0
    for i in range(len(group)):
        if group[i]:
            count += 1
            chi_square += residuals[i] ** 2 / variance[i]
            excess += shares[i] * residuals[i] ** 2
    if chi_square < count + _CLEAR_EXCESS * math.sqrt(2 * count):
        return 0.0
    excess /= count
    for _ in range(6):  # Blocks that are very noisy, as in ringing, say little of it.
        total = trusted = 0.0
        for i in range(len(group)):
            if group[i]:
                trust = (excess / (shares[i] * variance[i] + excess)) ** 2
                total += trust * shares[i] * (residuals[i] ** 2 - variance[i])
                trusted += trust
        excess = max(total / trusted, excess / 100)
    return excess


def _inflation(whitened: Floats, groups: list[Bools]) -> Floats:
    """The factor on each block's variance that leaves a fit as uncertain as its residuals do."""
    inflation = np.ones(len(whitened))
    for group, parameters in zip(groups, (7,) if len(groups) == 1 else (4, 2), strict=False):
        fitted = min(parameters, int(group.sum()) // 3)
        inflation[group] = Residuals.of_one(whitened[group], fitted).variance
    return inflation
