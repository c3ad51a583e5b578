"""The fractional Zener material, `E(t) = E0 + E1 MittagLeffler_alpha(-(t / tau)**alpha)`.

Unlike KVFD it is finite at t = 0 and has a relaxation time. Long after that time it becomes KVFD.
"""

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, as_floats, check_between, finite_floats

_PARTS = (np.arange(8) + 0.5) / 8
_SPACING, _MARGIN = 0.1, 16.0  # In log rate.


def zener_weights(alpha: Floats, tau: Floats, rates: Floats) -> Floats:
    """Weights (N, modes) whose `sum(weights * exp(-rates * t))` is the Mittag-Leffler term, for geometric rates.

    Near alpha = 1 the spectrum is a spike between two rates, so its mass is shared out, not sampled.
    """
    logs, angle = np.log(rates), np.pi * alpha[:, None, None]
    between = logs[:-1, None] + (logs[1] - logs[0]) * _PARTS
    powers = np.exp(alpha[:, None, None] * (between + np.log(tau)[:, None, None]))
    slower = (np.arctan2(powers * np.sin(angle), 1 + powers * np.cos(angle)) / angle).mean(axis=2)
    weights = np.diff(slower, prepend=0, append=1)
    # Sharing blurs the spectrum, and this undoes the blur to second order.
    flow = np.diff(weights[:, 1:-1]) / 12
    weights[:, 1:-2] -= flow
    weights[:, 2:-1] += flow
    return np.asarray(weights)


def zener_modulus(time: ArrayLike, E0: float, E1: float, alpha: float, tau: float) -> Floats:
    """The relaxation modulus at `time`, to about 1e-5 of E1. It has the form that `fitgym.curve_fit` takes."""
    times = finite_floats("time", time)
    check_between("alpha", alpha, 0, 1)
    check_between("tau", tau, 0)
    if times.size == 0 or times.min() <= 0:
        raise ValueError("time must be positive")
    rates = np.exp(np.arange(-np.log(times.max()) - _MARGIN, -np.log(times.min()) + 4, _SPACING))
    weights = zener_weights(as_floats("alpha", [alpha]), as_floats("tau", [tau]), rates)[0]
    return np.asarray(E0 + E1 * (np.exp(-times[..., None] * rates) @ weights))
