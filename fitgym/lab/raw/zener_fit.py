"""The fractional Zener model on a prepared curve, beside KVFD."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.kvfd.zener import zener_weights
from fitgym.lab.raw.joint import ODDS, Fitted, Joint, noise_of
from fitgym.lab.results import ENDS, ZENER_NAMES, Row
from fitgym.solvers.fitting.ridge import Ridge, Target

_SPACING = 0.4
_STARTS = 5
# One more parameter gains far less from noise, even correlated noise. The other limit is for curves with none.
_CLEAR_RATIO, _LEAST_GAIN = 1.5, 1.0


def zener_fit(joint: Joint, kvfd: Fitted) -> tuple[Fitted, Row]:
    """Its points are `[E1 / (E0 + E1), alpha, surface, log(tau / duration)]`."""
    joint = copy(joint)
    # Both models unload by rings here, so that the verdict is on the material and not on the arithmetic.
    joint.history = replace(joint.history, spacing=_SPACING, uses_ting=False)
    history, prepared = joint.history, joint.prepared

    def shapes(points: Floats) -> Floats:
        spectrum = partial(zener_weights, points[:, 1], np.exp(points[:, 3]))
        forces = history.forces_of_spectrum(
            1 - points[:, 0], lambda rates: points[:, :1] * spectrum(rates), points[:, 2]
        )
        return joint.placed(forces)

    shortest = np.log(np.diff(history.times).min() / history.duration)
    low, high = np.append(kvfd.ridge.low, shortest), np.append(kvfd.ridge.high, np.log(30))
    ridge, surface = Ridge(shapes, kvfd.ridge.target, low, high), kvfd.solution.point[2]
    trials = [
        ridge.descend(np.array([0.6, 0.6, surface, log_tau]), tolerance=0.05)
        for log_tau in np.linspace(shortest, 0, _STARTS)
    ]
    first = Fitted(ridge, min(trials, key=lambda solution: solution.misfit), prepared)
    target = Target(prepared.force, noise_of(first, joint.peak), prepared.background)
    ridge = replace(ridge, target=target)
    best, slices = ridge.explore(ridge.descend(first.solution.point), ODDS)
    fitted = Fitted(ridge, best, prepared)

    def parameters(points: Floats) -> Floats:
        modulus = np.exp(points[0])
        return np.array(
            [modulus * (1 - points[1]), modulus * points[1], points[2], history.duration * np.exp(points[4])]
        )

    estimate = parameters(np.append(np.log(best.amplitude), best.point))
    allowed = np.column_stack([parameters(ridge.profile(slices, ODDS)), estimate])
    values = np.column_stack([estimate, allowed.min(axis=1), allowed.max(axis=1)]).ravel().tolist()
    row: Row = dict(zip((f"{name}{end}" for name in ZENER_NAMES for end in ENDS), values, strict=True))
    ridge = replace(kvfd.ridge, shapes=joint.shapes, target=target)
    rival, tested = Fitted(ridge, ridge.descend(kvfd.solution.point), prepared), ~prepared.off_contact
    r2 = fitted.r2(tested)
    better = 1 - rival.r2(tested) > _CLEAR_RATIO * (1 - r2) and rival.solution.misfit > best.misfit + _LEAST_GAIN
    return fitted, row | {"r2_zener": r2, "better_model": "zener" if better else "kvfd"}
