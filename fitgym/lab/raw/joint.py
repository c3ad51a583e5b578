"""The material, the surface and the background of one prepared curve, fitted together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.kvfd.open_model import log_quantities
from fitgym.kvfd.unknown_surface import UnknownSurface
from fitgym.lab.raw.preparation import Prepared
from fitgym.lab.raw.ripple import find_ripple
from fitgym.solvers.fitting.ridge import Odds, Ridge, Solution, Target
from fitgym.solvers.fitting.separable.residuals import Residuals

PRIOR = kvfd.WIDE_PRIOR
ODDS = Odds(1 + 1 / PRIOR.high[2])
"""A point is `[the dashpot's share of the modulus, alpha, surface]`, and these odds are the prior's `ratio`."""
_LEAD_IN = 8  # Knots on the way from contact to a table's first sample.
_QUIETEST = 1e-4  # Of the peak: the error of the model's own arithmetic.
_STIFFEST = 3.0  # Times force over depth, for an elastic sample. A viscous one is stiffer against quick changes.
_FIRST_NOISE = 0.01


class Joint:
    """Points are as `ODDS` says, with the surface as a place on the prepared path."""

    def __init__(self, prepared: Prepared, probe: kvfd.Probe) -> None:
        self.prepared = prepared
        times, path = prepared.time[: prepared.knots], prepared.path[: prepared.knots]
        self.path, given = path, prepared.contact_time
        self.time_scale = float(times[-1] - self.contact_time(0.0)) / 10
        self.peak = float(np.abs(prepared.force).max())
        self._added = 0
        if given is not None and times[0] - given > 1e-9 * self.time_scale:
            self._added, lead = _LEAD_IN, np.arange(_LEAD_IN) / _LEAD_IN
            times, path = np.append(given + lead * (times[0] - given), times), np.append(lead * path[0], path)
        elif given is not None:
            path = np.append(0, path[1:])
        bonded = prepared.kind in ("relaxation", "creep", "load")
        self.history = UnknownSurface(probe, times, path, prepared.length, bonded)
        self.surfaces = (0.0, 0.0) if given is not None else (max(float(path[0]), -3.0), 0.9)

    def contact_time(self, surface: Floats | float) -> Floats:
        prepared = self.prepared
        if prepared.contact_time is not None:
            return np.full_like(surface, prepared.contact_time, dtype=np.float64)
        path = self.path[: int(self.path.argmax()) + 1]
        # The last time that the tip was behind each place, so that a pause before the approach does not count.
        return np.asarray(np.interp(surface, np.minimum.accumulate(path[::-1])[::-1], prepared.time[: len(path)]))

    def placed(self, forces: Floats) -> Floats:
        """Forces at the history's knots, at the prepared blocks."""
        if self._added == 0 and self.prepared.knots == len(self.prepared.time):
            return forces
        placed = np.zeros((len(forces), len(self.prepared.time)))
        placed[:, : self.prepared.knots] = forces[:, self._added :]
        return placed

    def shapes(self, points: Floats) -> Floats:
        """Forces (N, blocks) at a modulus of 1 Pa."""
        material = points.copy()
        material[:, 0] = 1 - points[:, 0]
        material[:, 2] = points[:, 0] * (self.time_scale / self.history.duration) ** points[:, 1]
        return self.placed(self.history.forces(material, points[:, 2].copy()))

    def ridge(self, noise: Floats) -> Ridge:
        low = np.array([ODDS.share(np.log(PRIOR.low[2])), PRIOR.low[1], self.surfaces[0]])
        high = np.array([1.0, PRIOR.high[1], self.surfaces[1]])
        return Ridge(self.shapes, Target(self.prepared.force, noise, self.prepared.background), low, high)

    def log_quantities(self, points: Floats, t_ref: float) -> list[Floats]:
        """For `[log modulus, share, alpha, ...]` (1 + k, N)."""
        with np.errstate(divide="ignore"):
            log_ratio = np.log(points[1] / (ODDS.whole - points[1]))
        return log_quantities(PRIOR, self.time_scale, points[0], points[2], log_ratio, t_ref)

    def follow(self, fitted: "Fitted", measured: Prepared) -> None:
        """Take the tip's path from a fit. `measured` is the curve as it was prepared.

        Only a real force bends the cantilever, so the tip was further in by the background. And noise in the force
        is noise in the path, which a model with a lower alpha would pass on less, and so seem to fit better. So the
        model gets a smooth path, and what the fit makes of the difference is taken from the force instead.
        """
        if not measured.compliance or measured.height is None:
            return
        bend, knots = measured.compliance / measured.length, measured.knots
        background = fitted.coefficients[:-1] @ measured.background[:-1]  # The last column is drag, which is real.
        rough, point = (measured.path + bend * background)[:knots], fitted.solution.point[None]
        self.path = self.history.path = rough
        before = self.shapes(point)[0]
        limit = 4 * bend * measured.noise / np.sqrt(measured.counts[:knots])
        roughness = _roughness(measured, measured.height[:knots], rough, before[:knots])
        self.history.path = rough + roughness.clip(-limit, limit)
        shift = fitted.solution.amplitude * (self.shapes(point)[0] - before)
        self.prepared = replace(measured, force=measured.force + shift)


def _roughness(prepared: Prepared, height: Floats, path: Floats, model: Floats) -> Floats:
    """What a cubic on each of the ramp and the part after it leaves of the deflection."""
    deflection, roughness, touch = height - path, np.zeros(len(path)), int(np.argmax(model > 0))
    if prepared.kind == "cyclic":
        return roughness
    unloads = prepared.kind == "load-unload"
    corner = int(height.argmax() if unloads else np.argmax(model >= 0.99 * model.max())) + 1
    for piece, by_time in ((slice(touch, corner), True), (slice(corner, len(model)), unloads)):
        if len(x := prepared.time[piece] if by_time else np.arange(piece.start, piece.stop)) > 12:
            powers = np.vander((x - x[0]) / (x[-1] - x[0]) - 0.5, 4)
            weighted = powers.T * prepared.counts[piece]
            roughness[piece] = deflection[piece] - powers @ np.linalg.solve(
                weighted @ powers, weighted @ deflection[piece]
            )
    return roughness


@dataclass(frozen=True)
class Fitted:
    """One model's best curve."""

    ridge: Ridge
    solution: Solution
    prepared: Prepared

    @cached_property
    def curve(self) -> Floats:
        return np.asarray(self.solution.amplitude * self.ridge.shapes(self.solution.point[None])[0])

    @cached_property
    def coefficients(self) -> Floats:
        return self.ridge.target.coefficients(self.curve)

    @cached_property
    def measured(self) -> Floats:
        """The force without its background."""
        return self.prepared.force - self.coefficients @ self.prepared.background

    def r2(self, blocks: Bools) -> float:
        measured, shares = self.measured[blocks], self.prepared.shares[blocks]
        variation = shares @ (measured - np.average(measured, weights=shares)) ** 2
        # Under a constant load, the force has no variance to explain.
        return float(1 - shares @ (measured - self.curve[blocks]) ** 2 / max(variation, 1e-4 * shares @ measured**2))


def best_fits(joint: Joint) -> tuple[Fitted, Fitted]:
    """The KVFD fit and the pure power law, weighted by the noise that a first fit leaves."""
    prepared = joint.prepared
    ridge = joint.ridge(_FIRST_NOISE * joint.peak / np.sqrt(prepared.shares))
    power_law = ridge.descend(np.array([1.0, 0.25, 0.0]), fixed=1, tolerance=0.5)
    first = Fitted(ridge, ridge.descend(power_law.point, tolerance=0.2), prepared)
    if (waves := _ripple(first, joint.peak)) is not None:
        joint.prepared = prepared = replace(prepared, background=np.vstack([waves, prepared.background]))
        ridge = joint.ridge(1 / ridge.target.weights)
        first = Fitted(ridge, ridge.descend(first.solution.point, tolerance=0.02), prepared)
    for tolerance in (0.1, 1e-3):
        noise = noise_of(first, joint.peak)
        joint.follow(first, prepared)
        ridge = joint.ridge(noise)
        first = Fitted(ridge, ridge.descend(first.solution.point, tolerance=tolerance), joint.prepared)
    best = first.solution
    power_law = best if best.point[0] == 1 else ridge.descend(power_law.point, fixed=1, tolerance=0.1)
    return first, Fitted(ridge, power_law, joint.prepared)


def _white_variances(prepared: Prepared, peak: float) -> Floats:
    return prepared.noise**2 / prepared.counts + (_QUIETEST * peak) ** 2


def _ripple(fitted: Fitted, peak: float) -> Floats | None:
    prepared, weights = fitted.prepared, fitted.ridge.target.weights
    if prepared.height is None:
        return None
    tangents = np.vstack([fitted.ridge.tangents(fitted.solution), prepared.background])
    explained = Target(prepared.force, 1 / weights, tangents).directions
    white = _white_variances(prepared, peak)
    return find_ripple(prepared.height, fitted.measured - fitted.curve, weights, explained, white, prepared.off_contact)


def elastic_fit(fitted: Fitted) -> Fitted:
    ridge = replace(fitted.ridge, low=np.append(0, fitted.ridge.low[1:]))
    start = np.append(0, fitted.solution.point[1:])
    return replace(fitted, solution=ridge.descend(start, fixed=2, tolerance=max(0.1, 1e-3 * fitted.solution.misfit)))


def noise_of(fitted: Fitted, peak: float) -> Floats:
    """The white noise that would leave the fit as uncertain as its residuals do, in contact and out of it."""
    prepared, residuals = fitted.prepared, fitted.measured - fitted.curve
    white, variances = _white_variances(prepared, peak), np.empty(len(residuals))
    split = prepared.off_contact if prepared.off_contact.sum() >= 12 else np.zeros(len(residuals), dtype=bool)
    for blocks, parameters in ((~split, 4), (split, 2)):
        if blocks.any():
            shares = prepared.shares[blocks]
            spread = white[blocks] + np.mean(shares * (residuals[blocks] ** 2 - white[blocks])).clip(0) / shares
            scaled = residuals[blocks] / np.sqrt(spread)
            variances[blocks] = spread * Residuals.of_one(scaled, parameters).variance
    # Slow noise enters twice: as force, and through the depth, on a sample that is stiffest where it was pressed most.
    depth = np.maximum.accumulate(prepared.path - fitted.solution.point[2]).clip(0.05) * prepared.length
    stiffness = (
        _STIFFEST
        / (1 - min(fitted.solution.point[1], 0.7))
        * np.where(prepared.held, fitted.curve, np.maximum.accumulate(fitted.curve))
        / depth
    )
    doubled = white * (1 + prepared.compliance * stiffness * ~prepared.off_contact) ** 2
    return np.asarray(np.sqrt(np.maximum(variances, doubled if prepared.compliance else (_QUIETEST * peak) ** 2)))
