"""A user's `Model` from its file, and fitted to the samples that a measurement has."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fitgym.common.arrays import Bools
from fitgym.common.user_code import load_named
from fitgym.estimation.functions.model import Model
from fitgym.lab.stacks.reading import SampleAxis, Stack

_PROBED_POINTS = 8


@dataclass(frozen=True)
class OwnModel:
    model: Model = field(repr=False)
    fingerprint: str
    """Of what it computes, so that a run is resumed only with the same model."""

    @classmethod
    def load(cls, name: str) -> OwnModel:
        model = load_named(name, "model")
        if not isinstance(model, Model):
            raise ValueError(
                f"{name} must be a fitgym.Model, which has the bounds too; add a line such as "
                "model = fitgym.Model(function, x, {'a': (0, 1), 'tau': (0.1, 100, 'log')}), and give its name"
            )
        curves = model.curves(model.prior.sample(_PROBED_POINTS, 0))
        described = repr((model, model.absolute_sigma, model.units)).encode()
        return cls(model, hashlib.sha256(described + curves.tobytes() + model.weights.tobytes()).hexdigest())

    @property
    def axis(self) -> SampleAxis:
        return SampleAxis((self.model.x_name.lower(), "time", "t"), self.model.samples)

    def apply(self, stack: Stack) -> tuple[Model, Stack]:
        """The model, and the stack with every frame. The model gives no weight to a frame that is lost."""
        frames = np.arange(stack.source.shape[2])
        if len(frames) != self.model.samples:
            raise ValueError(
                f"the model's curves have {self.model.samples} samples, but the stack's have {len(frames)}"
            )
        if stack.coordinate is not None:
            self.model.check_coordinate(stack.coordinate)
        return restricted(self.model, self.model.x, np.isin(frames, stack.frames)), replace(stack, frames=frames)


def restricted(model: Model, x: Any, present: Bools) -> Model:
    """The model at `x`, without the samples that are not `present`."""
    weights = model.weights
    if x is not model.x:
        if np.ptp(weights):
            raise ValueError(f"the model has a sigma for each of its own {model.x_name}, and the table has others")
        weights = weights[:1]
    with np.errstate(divide="ignore"):
        sigma = 1 / (weights * present)
    return Model(model.f, x, model.prior, sigma=sigma, absolute_sigma=model.absolute_sigma, units=model.units)
