"""What an env's episodes are judged by."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from fitgym.common.arrays import Floats

LONGEST_EPISODE = 1000  # An env with no time limit is judged on this many steps.


@dataclass(frozen=True)
class Measure:
    """An env declares one as its attribute `measure`, and gives its value for the episode so far in `info[name]`.

    Attributes:
        name: The key in `info`, and the column in tables.
        is_error: Whether lower is better. Errors are pooled over episodes by their RMS, and the rest by their mean.
        discount: That of the rewards, if it is a return.
        ceiling: Whose score no agent can expect to beat, where that can be computed.
    """

    name: str
    is_error: bool = False
    discount: float = 1.0
    ceiling: Literal["optimal policy", "posterior mean"] | None = None

    def pooled(self, values: Floats) -> float:
        """One score from the values of several episodes."""
        return float(np.sqrt(np.mean(values**2)) if self.is_error else np.mean(values))


RETURN = Measure("return")


def declared(env: Any, name: str, default: Any) -> Any:
    """An attribute of a single or a vector env, through any wrappers."""
    env = env.unwrapped
    if isinstance(env, gym.vector.SyncVectorEnv):
        env = env.envs[0].unwrapped
    return getattr(env, name, default)


def measure_of(env: Any) -> Measure:
    """The env's own measure, or the return if it declares none."""
    measure = declared(env, "measure", None)
    return measure if isinstance(measure, Measure) else RETURN
