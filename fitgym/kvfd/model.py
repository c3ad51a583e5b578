"""A test and a prior together: the function that a search fits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.priors import Prior
from fitgym.kvfd.depth_control import DepthControl
from fitgym.kvfd.materials.kelvin_voigt import NAMES, kvfd_prior
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.protocols import Test, from_spec


class Model:
    """A test's curve as a function of the parameters that a prior bounds. Networks are trained for one of these.

    Args:
        test: A test, or the name of one of the paper's.
        prior: Bounds on E0 (Pa), alpha and tau (s). Or bounds on `modulus = E0 (1 + ratio)`, alpha and
            `ratio = (tau / t)**alpha`, where t is a tenth of the test's length.
    """

    code_limit = 16
    one_signed = True
    has_twins = False

    def __init__(self, test: Test | str, prior: Prior) -> None:
        self.test = as_test(test)
        self.prior = kvfd_prior(prior)
        self.x = self.test.times
        self.labels = ("time (s)", self.test.quantity)
        self.cost = self.test.solver.cost
        self.time_scale = self.test.time_scale
        self.searches_theta = self.prior.names == NAMES
        if not self.searches_theta:
            self._check_tau_is_finite()

    def __repr__(self) -> str:
        return f"{self.test!r} under {self.prior!r}"

    def response(self, params: Floats) -> Floats:
        """The curves (N, samples), in SI units.

        Args:
            params: A contiguous array (N, 3) of the prior's parameters, inside its bounds.
        """
        return self.test.solver(self.theta(params))

    @property
    def series(self) -> tuple[Callable[[Floats], Floats], Floats] | None:
        """`weights` and `terms`, if every curve is `weights(params) @ terms`."""
        solver = self.test.solver
        if isinstance(solver, DepthControl) and solver.series is not None:
            return partial(self._series_weights, solver), solver.series
        return None

    def _series_weights(self, solver: DepthControl, params: Floats) -> Floats:
        return solver.series_weights(self.theta(params))

    def theta(self, params: Floats) -> Floats:
        """Convert to `[E0 in Pa, alpha, tau in s]`.

        Args:
            params: The prior's parameters, (..., 3).
        """
        if self.searches_theta:
            return params
        modulus = params[..., 0]
        alpha = params[..., 1]
        ratio = params[..., 2]
        theta = np.empty_like(params)
        theta[..., 0] = modulus / (1 + ratio)
        theta[..., 1] = alpha
        theta[..., 2] = self.time_scale * ratio ** (1 / alpha)
        return theta

    def params(self, theta: Floats) -> Floats:
        """Convert to the prior's parameters.

        Args:
            theta: `[E0 in Pa, alpha, tau in s]`, as (..., 3).
        """
        if self.searches_theta:
            return theta
        ratio = (theta[..., 2] / self.time_scale) ** theta[..., 1]
        return np.stack([theta[..., 0] * (1 + ratio), theta[..., 1], ratio], axis=-1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and (self.test, self.prior) == (other.test, other.prior)

    def __hash__(self) -> int:
        return hash((self.test, self.prior))

    def spec(self) -> dict[str, Any]:
        """The model as JSON data."""
        return {"test": self.test.spec(), "prior": self.prior.spec()}

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Model:
        """The inverse of `spec`.

        Args:
            spec: Its JSON data.
        """
        return cls(from_spec(spec["test"]), Prior.from_spec(spec["prior"]))

    def _check_tau_is_finite(self) -> None:
        decades = max(abs(math.log10(self.prior.low[2])), abs(math.log10(self.prior.high[2])))
        if decades / self.prior.low[1] + abs(math.log10(self.time_scale)) > 307:
            raise ValueError("tau overflows under this prior; narrow its ratio or raise its lowest alpha")
