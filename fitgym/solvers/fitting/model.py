"""What a search needs to know of the function that it fits."""

from collections.abc import Callable
from typing import Any, Protocol

from fitgym.common.arrays import Floats
from fitgym.common.priors import Prior


class CurveModel(Protocol):
    prior: Prior
    x: Floats
    labels: tuple[str, str]
    cost: float
    """The work for one point of one curve, where 1 is about a nanosecond."""
    code_limit: int
    """The most directions that a curve's code may have."""
    one_signed: bool
    """Whether a curve that is upside down must be a mistake."""

    @property
    def has_twins(self) -> bool:
        """Whether different parameters give one curve."""

    @property
    def series(self) -> tuple[Callable[[Floats], Floats], Floats] | None:
        """`weights` and `terms`, if every curve is `weights(params) @ terms`."""

    def response(self, params: Floats) -> Floats:
        """Curves (N, len(x)) for contiguous parameters (N, k) inside the prior."""

    def theta(self, params: Floats) -> Floats:
        """The prior's parameters (..., k) as users name them."""

    def params(self, theta: Floats) -> Floats:
        """The inverse of `theta`."""

    def spec(self) -> dict[str, Any]:
        """JSON data that tells this model from every other."""
