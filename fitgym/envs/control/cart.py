"""A cart and pole's rules, which are also its model for planners."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from fitgym.common.arrays import Floats, check_between, check_within
from fitgym.envs.control import kernels
from fitgym.solvers.bellman.dynamics import Outcomes, spread_points

DISCOUNT = 0.99  # The AQP paper's.
PHYSICS = ("gravity", "masscart", "masspole", "length", "force_mag", "tau")


@dataclass(frozen=True)
class Cart:
    """A state is a row [position, speed, angle, angular speed]. The physics have the names of Gymnasium's CartPole."""

    track: float = 2.4
    classic: bool = False
    success: float | None = None
    gravity: float = 9.8
    masscart: float = 1.0
    masspole: float = 0.1
    length: float = 0.5
    force_mag: float = 10.0
    tau: float = 0.02
    actions: ClassVar[int] = 2

    def __post_init__(self) -> None:
        check_between("track (m)", self.track, 0.05, 1e6)
        if not isinstance(self.classic, bool):
            raise ValueError(f"classic must be True or False, got {self.classic!r}")
        if self.success is not None:
            check_within("success", self.success, 0, 1)
        check_within("gravity", self.gravity, 0, 1e6)
        for name in PHYSICS[1:]:
            check_between(name, getattr(self, name), 0, 1e6)

    @property
    def limits(self) -> Floats:
        """How far from zero each part of the state gets in an episode."""
        return np.array([self.track, kernels.TYPICAL_SPEED, kernels.FALLEN_ANGLE, kernels.TYPICAL_SPEED])

    @property
    def success_probability(self) -> float:
        """That a push goes the way asked."""
        if self.success is None:
            return 1.0 if self.classic else 0.95
        return self.success

    def rules(self, noise: float = 0.0) -> Floats:
        """The settings as the kernels take them."""
        settings = vars(self) | {"success": self.success_probability}
        return np.array(kernels.CartRules(noise=noise, discount=DISCOUNT, first_weight=1, **settings), np.float64)

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        return (2 * spread_points(count, 4, rng) - 1) * self.limits

    def sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(-0.05, 0.05, (count, 4))

    def outcomes(self, states: Floats) -> Outcomes:
        after, rewards, fallen = kernels.cart_outcomes(self.rules(), states)
        probabilities = np.where(np.eye(2), self.success_probability, 1 - self.success_probability)
        return Outcomes(after, probabilities, rewards @ probabilities, fallen, rewards)

    def states_of(self, observations: Floats) -> Floats:
        return observations

    def spec(self) -> dict[str, Any]:
        return asdict(self)
