"""An agent's score over seeds, with an interval that allows for the luck of both the seeds and the episodes."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from fitgym.common.arrays import Floats


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def interquartile_mean(values: Floats) -> Floats:
    """Along the last axis: the mean without the lowest and the highest quarter, rounded down."""
    return np.asarray(stats.trim_mean(values, 0.25, axis=-1))


def interval(scores: Floats, by_episode: Floats | None = None, is_error: bool = False) -> Interval:
    """The interquartile mean of the seeds' `scores`, and its 95% interval. One seed has none.

    The seeds' part is Yuen's, from the winsorised variance, since a bootstrap of five seeds is far too narrow. All
    seeds play the same episodes, so those episodes' luck is a second part that more seeds do not shrink. Welch's rule
    joins the two.

    Args:
        scores: One for each seed.
        by_episode: The values (seeds, episodes) behind them, unless they are exact.
        is_error: Whether a score is the RMS of its episodes' values, and not their mean.
    """
    value = float(interquartile_mean(scores))
    count = len(scores)
    if count < 2 or not math.isfinite(value):
        return Interval(value, math.nan, math.nan)
    middle = np.argsort(scores)[count // 4 : count - count // 4]
    winsorised = scores.clip(scores[middle[0]], scores[middle[-1]])
    variances = [count * winsorised.var() / (len(middle) * (len(middle) - 1))]
    freedoms = [len(middle) - 1]
    squared = by_episode is not None and is_error and value > 0
    if by_episode is not None and by_episode.shape[1] > 1:
        # The RMS changes by half as much as the mean square, relatively.
        influence = (by_episode**2 / (2 * value) if squared else by_episode)[middle].mean(axis=0)
        variances.append(influence.var(ddof=1) / len(influence))
        freedoms.append(len(influence) - 1)
    variance = sum(variances)
    if variance == 0:
        return Interval(value, value, value)
    freedom = 1 / sum((part / variance) ** 2 / each for part, each in zip(variances, freedoms, strict=True))
    margin = float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    if squared:  # An error is positive and its estimate skewed, so its interval is even on a log scale.
        return Interval(value, value * math.exp(-margin / value), value * math.exp(margin / value))
    return Interval(value, value - margin, value + margin)
