"""Many local searches at once, by sign moves in each one's whitened frame, on the curve's misfit alone.

As in DQMP, a step goes one way or the other along every axis of the frame, and looks a second move ahead. The best of
the 2**k sign patterns follows from the Jacobian, so they are not listed. No axis goes further than it can gain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm

_FIRST_REACH, _LONGEST_REACH, _SHORTEST_REACH = 0.1, 0.5, 1e-11  # Along one axis, in units of each parameter's scale.
_ROUNDING = 1e-30  # Of the curve's sum of squares.
_SMALLEST_SCALE = 1e-3  # Of a parameter's start, so that it can pass through zero.
RANK_LIMIT = 1e-10


@dataclass(frozen=True)
class Found:
    params: Floats
    misfit: Floats
    converged: Bools
    weakest: Floats
    """The least change of the curve for a move of 1, which is 0 if a parameter has lost its effect."""

    @classmethod
    def at(cls, params: Floats, misfit: Floats) -> "Found":
        return cls(params, misfit, np.zeros(len(params), dtype=bool), np.zeros(len(params)))

    def __getitem__(self, rows: Ints | Bools) -> "Found":
        return Found(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Ints | Bools, other: "Found") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs


@dataclass(frozen=True)
class Landscape:
    """The misfits of `curves(params)` to the rows of `data`, each times its row of `weights`."""

    curves: Callable[[Floats], Floats]
    data: Floats
    weights: Floats | None
    low: Floats
    high: Floats
    sizes: Floats
    """The typical size (rows, k) of each parameter."""

    def residuals(self, params: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """With their sums of squares, which are infinite where the function is not defined."""
        residuals = self.data[rows] - self.curves(params)
        if self.weights is not None:
            residuals *= self.weights[rows]
        misfit = squared_norm(residuals)
        return residuals, np.where(misfit < 1e300, misfit, np.inf)

    def energies(self, rows: Ints) -> Floats:
        return squared_norm(self.data[rows] if self.weights is None else self.data[rows] * self.weights[rows])

    def scales(self, params: Floats, rows: Ints) -> Floats:
        """What counts as a move of 1: a share of the range between two bounds, and otherwise the value itself."""
        own = np.abs(params) + _SMALLEST_SCALE * self.sizes[rows]
        return np.minimum(own + np.minimum(self._boxed, 100 * own), self.high - self.low)

    @cached_property
    def _boxed(self) -> Floats:
        width = self.high - self.low
        return np.where(np.isfinite(width), np.minimum(width, 1e3 * self.sizes.max(axis=0)) / 4, 0)

    def jacobian(self, params: Floats, rows: Ints, residuals: Floats, central: bool) -> Floats:
        """How the weighted curve changes with each parameter, (N, k, samples)."""
        size = np.minimum(np.abs(params) + _SMALLEST_SCALE * self.sizes[rows], self.high - self.low)
        step = (3e-6 if central else 3e-8) * size
        step = np.where(params + step > self.high, -step, step)
        weights = 1.0 if self.weights is None else self.weights[rows]
        here = self.data[rows] - residuals / weights
        ahead, widths = self._probed(params, here, step)
        if central or not np.isfinite(ahead.sum()):
            behind, back = self._probed(params, here, -step)
            # Beside a region where the function is not defined, one side has to do.
            forward, backward = (np.isfinite(each.sum(axis=2, keepdims=True)) for each in (ahead, behind))
            ahead[~forward[..., 0]] = behind[~backward[..., 0]] = 0
            ahead -= behind
            widths = widths * forward - back * backward
        ahead *= 1 / np.where(widths == 0, np.inf, widths)
        if self.weights is not None:
            ahead *= self.weights[rows, None]
        return np.asarray(ahead if np.abs(ahead).max() < 1e140 else np.nan_to_num(ahead).clip(-1e140, 1e140))

    def _probed(self, params: Floats, here: Floats, step: Floats) -> tuple[Floats, Floats]:
        """The change of the curve from `here` as each parameter takes its `step`, and how far the bounds let it."""
        count, k = params.shape
        moved = np.minimum(np.maximum(params + step, self.low), self.high)
        probes = np.where(np.eye(k, dtype=bool), moved[:, None], params[:, None])
        return self.curves(probes.reshape(-1, k)).reshape(count, k, -1) - here[:, None], (moved - params)[..., None]


def descend(
    land: Landscape, rows: Ints, starts: Floats, tolerance: float, max_steps: int, polish: bool = False
) -> Found:
    """Search from `starts` (N, k), on the curves `rows`, until the misfit can fall by the share `tolerance` at most.

    To `polish` is to take plain Gauss-Newton steps with central differences, and stop at the first that fails.
    """
    params, (residuals, misfit) = starts.copy(), land.residuals(starts, rows)
    found, floor = Found.at(params, misfit), _ROUNDING * land.energies(rows)
    active = np.flatnonzero(np.isfinite(misfit))
    residuals, reach = residuals[active], np.full(len(active), _LONGEST_REACH if polish else _FIRST_REACH)
    for _ in range(max_steps):
        if active.size == 0:
            break
        before = misfit[active]
        frame = _Frame.at(land, params[active], rows[active], residuals, polish)
        pulls = frame.pulls(residuals)
        settled = squared_norm(pulls) <= tolerance * before + floor[active]
        point, length, promised = frame.move(land, params[active], pulls, reach)
        left, reached = land.residuals(point, rows[active])
        # Where the curve bends away from its tangent, a second move comes back to the valley.
        bent = np.flatnonzero((before - reached < 0.8 * promised) & np.isfinite(reached) & ~settled)
        if bent.size:
            second = frame[bent].move(land, point[bent], frame[bent].pulls(left[bent]), length[bent] / 2)[0]
            ends = land.residuals(second, rows[active[bent]])
            won = ends[1] < reached[bent]
            point[bent[won]], left[bent[won]], reached[bent[won]] = second[won], ends[0][won], ends[1][won]
        moved = reached < before
        params[active[moved]], misfit[active[moved]], residuals[moved] = point[moved], reached[moved], left[moved]
        reach = np.minimum(np.minimum(reach, 2 * length) * np.where(moved, 2, 0.25), _LONGEST_REACH)
        found.weakest[active] = frame.gains.min(axis=1)
        found.converged[active] = done = settled | (~moved & (polish | (reach < _SHORTEST_REACH)))
        if done.any():
            active, residuals, reach = active[~done], residuals[~done], reach[~done]
    return found


def _axes_of(jacobian: Floats) -> tuple[Floats, Floats]:
    """The singular values (N, k) and their axes (N, axis, k). The quick way squares the condition number."""
    squares, vectors = np.linalg.eigh(jacobian @ jacobian.mT)
    gains, axes = np.sqrt(np.abs(squares)), vectors.mT
    if (hard := squares[:, 0] <= 1e-9 * squares[:, -1]).any():
        _, gains[hard], axes[hard] = np.linalg.svd(jacobian[hard].mT, full_matrices=False)
    return gains, axes


@dataclass(frozen=True)
class _Frame:
    axes: Floats
    """(N, axis, k), in parameters for a move of 1."""
    gains: Floats
    """How much that move changes the curve, or 0 if too little to measure."""
    jacobian: Floats

    @classmethod
    def at(cls, land: Landscape, params: Floats, rows: Ints, residuals: Floats, central: bool) -> "_Frame":
        jacobian = land.jacobian(params, rows, residuals, central)
        pushes = np.matvec(jacobian, residuals)
        blocked = ((params <= land.low) & (pushes < 0)) | ((params >= land.high) & (pushes > 0))
        scales = land.scales(params, rows) * ~blocked
        gains, axes = _axes_of(jacobian * scales[..., None])
        return cls(axes * scales[:, None], gains * (gains > RANK_LIMIT * gains.max(axis=1, keepdims=True)), jacobian)

    def __getitem__(self, rows: Ints) -> "_Frame":
        return _Frame(self.axes[rows], self.gains[rows], self.jacobian[rows])

    def pulls(self, residuals: Floats) -> Floats:
        """The residual's part along each axis."""
        return np.asarray(
            np.matvec(self.axes, np.matvec(self.jacobian, residuals)) / np.where(self.gains, self.gains, np.inf)
        )

    def move(self, land: Landscape, params: Floats, pulls: Floats, reach: Floats) -> tuple[Floats, Floats, Floats]:
        """Where the best sign pattern leads, the length of its longest axis, and the fall in misfit to expect."""
        urge = np.abs(pulls) * self.gains
        # Axes that the curve hardly feels are held back, or their parameters would run off for no gain.
        damping = np.maximum(urge / (reach[:, None] + 1e-300) - self.gains**2, 1e-300).max(axis=1, keepdims=True)
        lengths = urge / (self.gains**2 + damping)
        goal = np.minimum(np.maximum(params + np.vecmat(np.sign(pulls) * lengths, self.axes), land.low), land.high)
        return goal, lengths.max(axis=1), np.vecdot(lengths, 2 * urge - lengths * self.gains**2)


def covariances(land: Landscape, rows: Ints, params: Floats) -> Floats:
    """`inverse(J.T J)` (N, k, k), and infinity where the curve does not determine every parameter."""
    jacobian = land.jacobian(params, rows, land.residuals(params, rows)[0], central=True)
    norms = np.sqrt(squared_norm(jacobian))
    gains, axes = _axes_of(jacobian / (norms[..., None] + 1e-300))
    spread = axes / gains[..., None] / norms[:, None]
    return np.where(gains.min(axis=1)[:, None, None] > 100 * RANK_LIMIT, spread.mT @ spread, np.inf)
