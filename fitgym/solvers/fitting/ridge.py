"""Least squares and the posterior for one curve whose model is too costly to tabulate.

The curve is an amplitude times a shape, plus a linear background. The shape's first parameter is a share from 0 to 1,
along which good fits form a long ridge. Across the ridge the misfit is nearly quadratic.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fitgym.common.arrays import Floats
from fitgym.solvers.fitting.newton import PROBE, newton_step, probes_at
from fitgym.solvers.fitting.separable.solver import CHI_SQUARE_95

_NEGLIGIBLE = 13.0  # A rise in chi-square past which the ridge holds no probability to speak of.
_LONGEST_STRIDE = 1.4  # In the log of the odds of the share.
_NODES, _GENERATORS = 509, (1, 151, 225, 95, 61)


@dataclass(frozen=True)
class Solution:
    amplitude: float
    point: Floats
    misfit: float
    """Chi-square."""
    covariance: Floats
    """Of the log of the amplitude and the parameters that were free."""


class Target:
    """`data` with independent errors of size `noise`, on a background of `columns` (m, samples).

    Each column's coefficient has a standard normal prior, and is eliminated exactly.
    """

    def __init__(self, data: Floats, noise: Floats, columns: Floats) -> None:
        self.data, self.weights, self._columns = data, 1 / noise, columns
        weighted = columns * self.weights
        self._inverse = np.linalg.inv(np.linalg.cholesky(weighted @ weighted.T + np.eye(len(columns))))
        self.directions = self._inverse @ weighted

    def coefficients(self, curve: Floats) -> Floats:
        """Of the background that best completes `curve`."""
        best: Floats = self.directions @ ((self.data - curve) * self.weights) @ self._inverse
        return best


@dataclass(frozen=True)
class Ridge:
    """`shapes` maps points (N, k) between `low` and `high` to curves. Equal bounds fix a parameter."""

    shapes: Callable[[Floats], Floats]
    target: Target
    low: Floats
    high: Floats

    def descend(self, point: Floats, fixed: int = 0, tolerance: float = 1e-3) -> Solution:
        """Gauss-Newton over all but the first `fixed` parameters, until chi-square can fall by `tolerance` at most."""
        free = fixed + np.flatnonzero((self.high > self.low)[fixed:])
        point, lowest, target = point.clip(self.low, self.high), math.inf, self.target
        for _ in range(60):
            probes = probes_at(point, free, self.low, self.high)
            misfit, gain, amplitude, goal, covariance = newton_step(
                self.shapes(probes), probes, free, self.low, self.high, target.data, target.weights, target.directions
            )
            if misfit < lowest:
                lowest, start, here = misfit, point, (amplitude, covariance)
                if gain <= tolerance:
                    return Solution(amplitude[1], goal, max(misfit - gain, 0.0), covariance)
                point, promised = goal, gain
            elif lowest == math.inf:
                raise ValueError("the model gives no finite curve here")
            else:
                point, promised = start + (point - start) / 3, promised / 3
                if promised < tolerance:
                    break
        return Solution(here[0][0], start, lowest, here[1])

    def tangents(self, solution: Solution) -> Floats:
        """The curve, and how it would change across the range of each parameter that is not fixed."""
        probes = probes_at(solution.point, np.flatnonzero(self.high > self.low), self.low, self.high)
        curves = solution.amplitude * self.shapes(probes)
        return np.vstack([curves[0], (curves[1:] - curves[0]) / PROBE])

    def explore(self, best: Solution, odds: "Odds") -> tuple[Solution, "Slices"]:
        """The ridge through `best`, and its lowest point, which may prove to be another."""
        found = self._follow(best, odds)
        lowest = min(found, key=lambda solution: solution.misfit)
        if lowest.misfit < best.misfit - 0.2:
            best = self.descend(lowest.point)
            found = self._follow(best, odds)
        return best, Slices.of(found, odds)

    def _follow(self, best: Solution, odds: "Odds") -> list[Solution]:
        """The best fits at fixed shares, in rising order, as far to both sides as the data allow."""
        centre = self.descend(best.point, fixed=1, tolerance=0.1)
        origin, lowest = odds.log(centre.point[0]), min(best.misfit, centre.misfit)
        deviation = math.sqrt(best.covariance[1, 1]) / odds.slope(centre.point[0])
        lean = np.zeros(len(best.point))
        lean[self.high > self.low] = best.covariance[1, 1:] / best.covariance[1, 1]
        found = [centre]
        for sign, wall in ((-1, odds.log(self.low[0])), (1, odds.log(self.high[0]))):
            last, place, stride, slope = centre, origin, min(1.1 * deviation, _LONGEST_STRIDE), lean
            for _ in range(40):
                if sign * (wall - place) < 1e-9 or last.misfit > lowest + _NEGLIGIBLE:
                    break
                ahead = place + sign * stride if sign * (wall - place) > 1.3 * stride else wall
                share = odds.share(ahead)
                guess = last.point + slope * (share - last.point[0])
                guess[0] = share
                here = self.descend(guess, fixed=1, tolerance=0.4)
                rise = math.sqrt(max(here.misfit - lowest, 0)) - math.sqrt(max(last.misfit - lowest, 0))
                if rise > 2.5 and stride > 1e-6:  # The ridge ends more steeply than it began.
                    stride /= min(rise, 5)
                    continue
                slope = (here.point - last.point) / (here.point[0] - last.point[0] + 1e-300)
                stride = min(stride / min(max(rise, 0.6), 1.5), _LONGEST_STRIDE)
                last, place, lowest = here, ahead, min(lowest, here.misfit)
                found.append(here)
        return sorted(found, key=lambda solution: solution.point[0])

    def posterior(self, slices: "Slices", odds: "Odds", sharpness: float = 1.0) -> Floats:
        """Equally likely points (1 + k, nodes): the log of the amplitude, and then the parameters.

        The noise's variance is taken as `sharpness` times smaller than it was for the slices.
        """
        places, rises, centres, factors = slices
        rises, factors = rises * sharpness, factors / math.sqrt(sharpness)
        coarse = np.union1d(np.linspace(places[0], places[-1], 200), places)
        held = np.flatnonzero(_rise(coarse, places, rises) < 2 * _NEGLIGIBLE)
        fine = np.linspace(coarse[max(held[0] - 1, 0)], coarse[min(held[-1] + 1, len(coarse) - 1)], 300)
        volume = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        mass = np.cumsum(np.exp(np.interp(fine, places, volume - volume.max()) - _rise(fine, places, rises) / 2))
        levels, normals = _lattice()
        return self._points(np.interp(levels * mass[-1], mass, fine), normals, places, centres, factors, odds)

    def profile(self, slices: "Slices", odds: "Odds") -> Floats:
        """Such points on the edge of the region that the likelihood allows at 95%."""
        places, rises, centres, factors = slices
        fine = np.union1d(np.linspace(places[0], places[-1], 400), places)
        inside = fine[_rise(fine, places, rises) <= CHI_SQUARE_95]
        where = np.linspace(inside[0], inside[-1], _NODES)
        normals = _lattice()[1][: factors.shape[1]]
        radii = np.sqrt(np.maximum(CHI_SQUARE_95 - _rise(where, places, rises), 0))
        return self._points(where, radii * normals / np.linalg.norm(normals, axis=0), places, centres, factors, odds)

    def _points(
        self, where: Floats, offsets: Floats, places: Floats, centres: Floats, factors: Floats, odds: "Odds"
    ) -> Floats:
        between = np.array([np.interp(where, places, unit) for unit in np.eye(len(places))])
        points = centres.T @ between
        moved = [0, *(2 + np.flatnonzero((self.high > self.low)[1:]))]
        spread = (factors.reshape(len(places), -1).T @ between).reshape(len(moved), len(moved), -1)
        points[moved] += (spread * offsets[: len(moved)]).sum(axis=1)
        points[1] = odds.share(where)
        points[1:] = points[1:].clip(self.low[:, None], self.high[:, None])
        return np.asarray(points)


class Slices(NamedTuple):
    """The best fits at fixed shares, as arrays."""

    places: Floats
    """The log of each share's odds."""
    rises: Floats
    """In chi-square."""
    centres: Floats
    factors: Floats
    """Of each covariance, by Cholesky."""

    @classmethod
    def of(cls, solutions: list[Solution], odds: "Odds") -> "Slices":
        misfits = np.array([each.misfit for each in solutions])
        centres = np.array([[math.log(each.amplitude), *each.point] for each in solutions])
        places = np.array([odds.log(share) for share in centres[:, 1]])
        factors = np.linalg.cholesky(np.array([each.covariance for each in solutions]))
        return cls(places, misfits - misfits.min(), centres, factors)

    def open_ends(self, walls: tuple[float, float]) -> tuple[bool, bool]:
        """Whether the likelihood allows the lowest and the highest share, whose places are `walls`."""
        low, high = (np.abs(self.places[[0, -1]] - walls) < 1e-6) & (self.rises[[0, -1]] <= CHI_SQUARE_95)
        return bool(low), bool(high)


@dataclass(frozen=True)
class Odds:
    """The coordinate in which a share's prior is flat: the log of `share / (whole - share)`."""

    whole: float

    def log(self, share: float) -> float:
        return math.log(share / (self.whole - share))

    def share(self, log: Floats | float) -> Floats:
        return np.asarray(self.whole / (1 + np.exp(-log)))

    def slope(self, share: float) -> float:
        return share * (1 - share / self.whole)


def _rise(where: Floats, places: Floats, rises: Floats) -> Floats:
    """Chi-square between slices. Its signed root is straight where it is a parabola."""
    roots = np.sqrt(rises) * np.sign(np.arange(len(rises)) - rises.argmin())
    return np.asarray(np.interp(where, places, roots) ** 2)


@cache
def _lattice() -> tuple[Floats, Floats]:
    unit = (np.outer(_GENERATORS, np.arange(_NODES)) % _NODES + 0.5) / _NODES
    return unit[0], ndtri(unit[1:])
