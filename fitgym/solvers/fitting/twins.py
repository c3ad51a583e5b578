"""Twins: different parameters that give one curve, as when two peaks swap or a width changes its sign."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitgym.common.arrays import Bools, Floats
from fitgym.common.priors import Prior
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.box_fits import EXACT_FITS, SAME_POINT, UnitCurves, exact_refits

_MOST_ROUNDS = 4
_MOST_SYMMETRIES = 200
_SURVEY = 1024
_CHECKED_POINTS = 4
_SAME_CURVE = 1e-5  # Of its size. A symmetry's shift is known only as well as the fits that showed it.
_STEP = 1e-6  # In the unit box.
_DISTINCT_EFFECT = 1e-4  # Of a derivative: what must be new in it, beyond the error of that step.
_COMMON = 0.15  # Of exact fits. Fewer unexplained twins than this are corners where a parameter has lost its effect.
_FAR_TIGHTER = 0.1  # A ratio of variances.
_PRECEDENCE = 1e-3  # How much less the next kind of parameter counts in the order of like terms.


class _Symmetry(NamedTuple):
    """`matrix @ params + shift` gives the same curve as `params`."""

    matrix: Floats
    shift: Floats

    def images(self, prior: Prior, unit: Floats) -> tuple[Floats, Bools]:
        """The twins of points (..., k) of the unit box, and which of them are inside it."""
        params = prior.from_unit(unit) @ self.matrix.T + self.shift
        inside = ((params >= prior.low) & (params <= prior.high)).all(axis=-1)
        return prior.to_unit(prior.clip(params)), np.asarray(inside)


@dataclass(frozen=True)
class Twins:
    """What is known of a function's twins inside its prior. Points are in the unit box."""

    prior: Prior
    symmetries: list[_Symmetry]
    """Swaps, changes of sign and shifts, with their combinations."""
    order: Floats
    """(k,): of twins, the one with the largest product with this is reported."""
    is_circular: Bools
    """(k,): whether a parameter's two bounds give one curve, as a phase's do."""
    has_others: bool
    """Whether twins of some other kind are common, as when only a product counts."""

    @classmethod
    def of(cls, curves_at: UnitCurves, prior: Prior) -> Twins:
        k = len(prior)
        survey = np.random.default_rng(1).random((_SURVEY, k))
        pairs = np.empty((2, 0, k))
        for refits in exact_refits(curves_at, k, _MOST_ROUNDS):
            pairs = np.concatenate([pairs, refits], axis=1)
            if pairs.shape[1] >= EXACT_FITS:
                break
        symmetries: list[_Symmetry] = []
        distinct = pairs[:, (np.abs(pairs[0] - pairs[1]) > SAME_POINT).any(axis=1)]
        for truth, twin in distinct.swapaxes(0, 1):
            if not _explained(symmetries, prior, truth, twin):
                symmetry = _symmetry_between(curves_at, prior, truth, twin)
                if symmetry is not None and _holds(symmetry, curves_at, prior, survey):
                    symmetries = _with_combinations([*symmetries, symmetry], prior, survey)
        others = sum(not _explained(symmetries, prior, *pair) for pair in distinct.swapaxes(0, 1))
        # The curves with each parameter in turn at its lower bound, its middle and its upper bound.
        probes = np.where(
            np.eye(k, dtype=bool)[:, None, None], np.array([0, 0.5, 1])[:, None, None], survey[:_CHECKED_POINTS]
        )
        low, middle, high = curves_at(probes.reshape(-1, k)).reshape(k, 3, -1).swapaxes(0, 1)
        is_circular = _same(low, high)
        is_linear = _same(middle, (low + high) / 2)
        order = _order(symmetries, prior, is_linear, squared_norm(np.nan_to_num(middle - low)))
        return cls(prior, symmetries, order, is_circular, others > _COMMON * pairs.shape[1])

    def in_order(self, points: Floats) -> Floats:
        """Of each point's twins (..., k), the one with its like terms in rising order, and positive signs."""
        chosen = points.copy()
        for symmetry in self.symmetries:
            images, inside = symmetry.images(self.prior, points)
            later = inside & ((self.prior.from_unit(images) - self.prior.from_unit(chosen)) @ self.order > 0)
            chosen[later] = images[later]
        return chosen

    def as_one_mode(self, nodes: Floats, weights: Floats, pivots: Floats, scales: Floats) -> Floats:
        """N posteriors' nodes (N, M, k), in order. Where that would mix two distinct modes, they are `nearest`.

        Two peaks at one centre, say, have no clear order, but one of them is clearly the wider.
        """
        if not self.symmetries:
            return nodes
        ordered = self.in_order(nodes)
        gathered = self.nearest(nodes, pivots, scales)
        mixes_modes = _spread(gathered, weights) < _FAR_TIGHTER * _spread(ordered, weights)
        return np.where(mixes_modes[:, None, None], gathered, ordered)

    def nearest(self, points: Floats, pivots: Floats, scales: Floats) -> Floats:
        """Of the twins of `points` (N, M, k), those nearest to `pivots` (N, k), in distances times `scales`."""
        if not self.symmetries:
            return points
        chosen = points.copy()
        least = squared_norm((points - pivots[:, None]) * scales[:, None])
        for symmetry in self.symmetries:
            images, inside = symmetry.images(self.prior, points)
            distances = squared_norm((images - pivots[:, None]) * scales[:, None])
            nearer = inside & (distances < least)
            chosen[nearer] = images[nearer]
            least[nearer] = distances[nearer]
        return chosen


def _spread(nodes: Floats, weights: Floats) -> Floats:
    """Each posterior's total variance."""
    return np.asarray(np.vecdot(weights, squared_norm(nodes - weights[:, None] @ nodes)))


def _same(curves: Floats, others: Floats) -> Bools:
    return squared_norm(curves - others) <= _SAME_CURVE**2 * squared_norm(curves)


def _explained(symmetries: list[_Symmetry], prior: Prior, truth: Floats, twin: Floats) -> bool:
    return any(np.abs(symmetry.images(prior, truth)[0] - twin).max() <= SAME_POINT for symmetry in symmetries)


def _symmetry_between(curves_at: UnitCurves, prior: Prior, truth: Floats, twin: Floats) -> _Symmetry | None:
    """A guess. By the chain rule, a symmetry's matrix turns the Jacobian at the twin into that at the truth.

    None where twins form a continuous ridge, as when only a sum counts. The intervals must span that.
    """
    jacobians = []
    for point in (twin, truth):
        probes = point + np.eye(len(point) + 1, len(point)) * np.where(point < 0.5, _STEP, -_STEP)
        curves = np.nan_to_num(curves_at(probes))
        jacobians.append((curves[:-1] - curves[-1]).T / np.diag(probes[:-1] - point))
    directions = jacobians[1] / (np.linalg.norm(jacobians[1], axis=0) + 1e-300)
    if np.linalg.matrix_rank(directions, tol=_DISTINCT_EFFECT) < len(truth):
        return None
    params = prior.from_unit(np.array([twin, truth]))
    slopes = prior.slopes(params)
    matrix = np.round(np.linalg.lstsq(jacobians[0], jacobians[1])[0] * slopes[0, :, None] / slopes[1])
    return _Symmetry(matrix, params[0] - matrix @ params[1])


def _holds(symmetry: _Symmetry, curves_at: UnitCurves, prior: Prior, survey: Floats) -> bool:
    if abs(round(np.linalg.det(symmetry.matrix))) != 1:
        return False
    images, inside = symmetry.images(prior, survey)
    checked = np.flatnonzero(inside)[:_CHECKED_POINTS]
    return len(checked) == _CHECKED_POINTS and bool(_same(curves_at(survey[checked]), curves_at(images[checked])).all())


def _with_combinations(generators: list[_Symmetry], prior: Prior, survey: Floats) -> list[_Symmetry]:
    """Those that keep some point of the survey inside the bounds, less the identity."""
    found = [_Symmetry(np.eye(len(prior)), np.zeros(len(prior)))]
    marks = [prior.from_unit(survey[0])]  # Where each takes one point, which tells them apart.
    for known in found:
        for generator in generators:
            combined = _Symmetry(generator.matrix @ known.matrix, generator.matrix @ known.shift + generator.shift)
            mark = combined.matrix @ marks[0] + combined.shift
            is_new = (np.abs(np.array(marks) - mark) > _SAME_CURVE * (prior.high - prior.low)).any(axis=1).all()
            if is_new and len(found) <= _MOST_SYMMETRIES and combined.images(prior, survey)[1].any():
                found.append(combined)
                marks.append(mark)
    return found[1:]


def _order(symmetries: list[_Symmetry], prior: Prior, is_linear: Bools, effects: Floats) -> Floats:
    """Like terms are sorted by the parameter that shapes them most, such as a peak's centre and not its height."""
    k = len(prior)
    alike = sum((symmetry.matrix != 0 for symmetry in symmetries), np.eye(k)) > 0
    moved = sum((np.abs(symmetry.matrix - np.eye(k)).sum(axis=1) for symmetry in symmetries), np.zeros(k)) > 0
    order = np.zeros(k)
    weight = 1.0
    for index in np.lexsort((-effects, is_linear, ~moved)):
        if order[index] == 0:
            kind = np.flatnonzero(alike[index])
            order[kind] = weight * np.arange(1, len(kind) + 1) / (prior.high[kind].max() - prior.low[kind].min())
            weight *= _PRECEDENCE
    return order
