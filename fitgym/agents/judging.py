"""Judging policies by the real episodes that they play while an agent learns."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from fitgym.common.errors import LearningWarning


def standard_error(returns: Sequence[float]) -> float:
    return float(np.std(returns, ddof=1)) / math.sqrt(len(returns)) if len(returns) > 1 else 0.0


def beats(returns: Sequence[float], others: Sequence[float], errors: float = 1.0) -> bool:
    """Whether the first mean is higher by more than that many standard errors of the difference."""
    margin = errors * math.hypot(standard_error(returns), standard_error(others))
    return bool(np.mean(returns) > np.mean(others) + margin)


def warn_unless_better(agent: str, returns: Sequence[float], random_returns: Sequence[float]) -> None:
    """Say so if a learned policy does not clearly beat random actions. Without episodes of both, nothing is known."""
    if len(returns) and len(random_returns) and not beats(returns, random_returns):
        warnings.warn(
            f"{agent} learned nothing clearly better than random actions: its episodes score {np.mean(returns):.4g}, "
            f"and random ones {np.mean(random_returns):.4g}. Give it more steps, or try another agent.",
            LearningWarning,
            stacklevel=3,
        )
