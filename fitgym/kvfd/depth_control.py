"""The force that a given depth history meets."""

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.kvfd import hereditary
from fitgym.kvfd.orders import tabulate, weighted_terms
from fitgym.kvfd.probes import Plate, Probe

# A retreat by a share d of the peak depth changes the force by about d**2 if the contact is taken as bonded.
_NEGLIGIBLE_RETREAT = 0.01
_RINGS = 32


class DepthControl:
    """Forces at the knots `rows` of a depth that starts at zero and is linear between knots.

    A `bonded` probe pulls on the sample as it retreats; any other lets go.
    """

    def __init__(self, probe: Probe, times: Floats, depth: Floats, rows: Ints, bonded: bool = False) -> None:
        if not isinstance(probe, Plate):
            depth = np.maximum(depth, 0)
        peak = np.abs(depth).max()
        self._duration = float(times[-1] - times[0])
        self._force_scale = probe.coefficient * peak**probe.exponent
        times, depth = (times - times[0]) / self._duration, depth / peak
        rates = mode_rates(times, spacing=0.4, margin=1e13)
        states = hereditary.mode_states(times, depth, probe.exponent, rates)
        series = tabulate(
            lambda alphas: np.array([hereditary.mode_weights(alpha, rates) for alpha in alphas]) @ states[rows].T,
            time_ratio=1 / np.diff(times).min(),
        )
        self._table = self._force_scale * np.vstack([depth[rows] ** probe.exponent, series])
        self._rows = rows
        self._release: _Ting | Rings | None = None
        if not (bonded or isinstance(probe, Plate)) and (release := release_of(times, depth)):
            turn, steady = release
            self._release = (_Ting if steady else Rings)(times, depth, probe.exponent, turn)

    @property
    def cost(self) -> float:
        """The work for one sample, relative to a bonded contact."""
        return 1.0 if self._release is None else self._release.cost

    def __call__(self, theta: Floats, by_strength: bool = False) -> Floats:
        terms = weighted_terms(theta, self._duration, len(self._table) - 1, by_strength)
        forces: Floats = terms @ self._table
        if self._release is not None:
            released = self._release.forces(np.column_stack([theta[:, 0], theta[:, 1], terms[:, 1]]))
            first = np.searchsorted(self._rows, self._release.turn, side="right")
            forces[:, first:] = self._force_scale * released[:, self._rows[first:] - self._release.turn - 1]
        return forces


class _Ting:
    cost = 150.0

    def __init__(self, times: Floats, depth: Floats, exponent: float, turn: int) -> None:
        self.turn = turn
        rates = mode_rates(times, spacing=0.45, margin=1e8)
        load_states = hereditary.mode_states(times, depth, exponent, rates)
        decays = np.exp(-np.outer(np.diff(times), rates)) + hereditary.TINY
        depth_states = hereditary.mode_states(times, depth, 1.0, rates)
        self._history = (times, depth, exponent, turn, rates, decays, depth_states, load_states)

    def forces(self, material: Floats) -> Floats:
        return hereditary.ting_forces(material, *self._history)


class Rings:
    cost = 300.0

    def __init__(self, times: Floats, depth: Floats, exponent: float, turn: int, spacing: float = 1.0) -> None:
        self.turn, self.rates = turn, mode_rates(times, spacing, margin=1e3)
        ages = np.outer(np.diff(times), self.rates)
        self._history = (_ring_reach(depth, exponent), np.exp(-ages) + hereditary.TINY, -np.expm1(-ages) / ages)

    def forces(self, material: Floats) -> Floats:
        return self.forces_of_spectrum(material[:, 0].copy(), power_law_weights(material, self.rates))

    def forces_of_spectrum(self, moduli: Floats, weights: Floats) -> Floats:
        return hereditary.ring_forces(moduli, weights, *self._history)[:, self.turn + 1 :]


def power_law_weights(material: Floats, rates: Floats) -> Floats:
    return np.array([strength * hereditary.mode_weights(alpha, rates) for _, alpha, strength in material.tolist()])


def mode_rates(times: Floats, spacing: float, margin: float) -> Floats:
    """Rates that reach `margin` times beyond the slowest and the fastest change in `times`."""
    rates: Floats = np.exp(np.arange(-np.log(min(margin, 1e9)), np.log(margin / np.diff(times).min()), spacing))
    return rates


def release_of(times: Floats, depth: Floats, slowest: float = 0.8) -> tuple[int, bool] | None:
    """If the probe ever retreats: the knot at which it first does, and whether Ting's solution holds from there.

    It does while the retreat keeps the share `slowest` of its top speed.
    """
    if _retreat(depth).max() <= _NEGLIGIBLE_RETREAT:
        return None
    turn = _turning_point(depth)
    return turn, _withdraws_steadily(times[turn:], depth[turn:], slowest)


def _retreat(depth: Floats) -> Floats:
    return np.maximum.accumulate(depth) - depth


def _turning_point(depth: Floats) -> int:
    """The knot at which the first real retreat begins."""
    beyond = np.argmax(_retreat(depth) > _NEGLIGIBLE_RETREAT)
    return int(np.flatnonzero(np.diff(depth[: beyond + 1]) >= 0)[-1]) + 1


def _withdraws_steadily(times: Floats, depth: Floats, slowest: float) -> bool:
    """Whether a retreat never reloads or slows so much that the recovering sample catches the probe up."""
    if (depth - np.minimum.accumulate(depth)).max() > _NEGLIGIBLE_RETREAT:
        return False
    touching = max(2, int(np.count_nonzero(np.minimum.accumulate(depth) > 0)))
    marks = np.linspace(times[0], times[touching - 1], 12)
    drops = -np.diff(np.interp(marks, times, depth))
    return bool((drops >= slowest * np.maximum.accumulate(drops)).all())


def _ring_reach(depth: Floats, exponent: float) -> Floats:
    """Each ring's share of `depth**exponent`, as (knots, rings)."""
    if exponent == 1:
        return depth[:, None].copy()
    inner = np.minimum(depth[:, None], np.linspace(0, 1, _RINGS + 1) ** (1 / (exponent - 1)))
    return np.diff(inner**exponent + exponent * inner ** (exponent - 1) * (depth[:, None] - inner))
