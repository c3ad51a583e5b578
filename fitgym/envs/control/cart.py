"""A cart and pole's rules, which are also its model for planners."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from fitgym.common.arrays import Floats, check_between, check_within
from fitgym.envs.control import kernels
from fitgym.solvers.bellman.dynamics import Outcomes, spread_points


@dataclass(frozen=True)
class Cart:
    """A state is a row [position, speed, angle, angular speed]."""

    track: float = 2.4
    classic: bool = False
    success: float | None = None
    actions: ClassVar[int] = 2

    def __post_init__(self) -> None:
        check_between("track (m)", self.track, 0.05, 1e6)
        if not isinstance(self.classic, bool):
            raise ValueError(f"classic must be True or False, got {self.classic!r}")
        if self.success is not None:
            check_within("success", self.success, 0, 1)

    @property
    def limits(self) -> Floats:
        """How far from zero each part of the state gets in an episode."""
        return np.array([self.track, kernels.TYPICAL_SPEED, kernels.FALLEN_ANGLE, kernels.TYPICAL_SPEED])

    def rules(self, noise: float = 0.0) -> Floats:
        success = (1.0 if self.classic else 0.95) if self.success is None else self.success
        return np.array([success, self.track, self.classic, noise])

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        return (2 * spread_points(count, 4, rng) - 1) * self.limits

    def outcomes(self, states: Floats) -> Outcomes:
        rules = self.rules()
        after, rewards, fallen = kernels.cart_outcomes(rules, states)
        chances = np.where(np.eye(2), rules[0], 1 - rules[0])
        return Outcomes(after, chances, rewards @ chances, fallen)

    def states_of(self, observations: Floats) -> Floats:
        return observations

    def spec(self) -> dict[str, Any]:
        return asdict(self)
