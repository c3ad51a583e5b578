"""The rewards of the DQMP paper's equations 3 and 4."""

from typing import Any

import numpy as np

from fitgym.common.arrays import Floats

GLOBAL_WEIGHT = 0.02  # beta_g
HIDDEN_WEIGHT = 0.6  # beta_theta; beta_c is the rest.
_DECADES = 10  # From e_max = 1 to e_min = 1e-10.


def closeness[Values: Any](offsets: Values, spread: Values | float = 0.0) -> Values:
    """The hidden reward (4-2) for `offsets` (..., k) from the truth in the unit box, as arrays or tensors.

    With `spread`, the truth is only known to about that distance.
    """
    k = offsets.shape[-1]
    reward: Values = 1 - (sum(offsets[..., i] ** 2 for i in range(k)) / k + spread**2) ** 0.5
    return reward


def curve_score(misfit: Floats, energy: Floats) -> Floats:
    """`-log10(RMS residual / RMS curve) / 10` from the two sums of squares, and at most 1.

    Its positive part is the curve reward (4-3). The negative part still ranks hopeless fits.
    """
    score: Floats = np.log10(np.maximum(misfit / energy, 10.0 ** (-2 * _DECADES))) / (-2 * _DECADES)
    return score


def curve_closeness(score: Floats) -> Floats:
    """`1 / (1 + RMS residual / RMS curve)` from `curve_score`. It lies between 0 and 1, and ranks all fits."""
    reward: Floats = 1 / (1 + 10.0 ** (-_DECADES * score))
    return reward


def global_reward(hidden: Floats, curve: Floats, hidden_weight: float = HIDDEN_WEIGHT) -> Floats:
    """Equation 4-1."""
    return hidden_weight * hidden + (1 - hidden_weight) * curve
