"""Priors as named bounds, each uniform or log-uniform."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, check_between, finite_floats
from fitgym.common.jit import exact_kernel


@dataclass(frozen=True)
class Uniform:
    """Every value from `low` to `high` is equally likely.

    Args:
        low: In the parameter's unit.
        high: Above that.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        check_between("the lower bound", self.low, -math.inf)
        check_between("the upper bound", self.high, self.low)


@dataclass(frozen=True)
class LogUniform:
    """Every decade from `low` to `high` is equally likely.

    Args:
        low: Positive, and in the parameter's unit.
        high: Above that.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        check_between("the lower bound of a log-uniform prior", self.low, 0)
        check_between("the upper bound", self.high, self.low)


Bounds = Uniform | LogUniform | tuple[float, float] | tuple[float, float, str]


class Prior:
    """Independent bounds on k named parameters: `Prior(a=Uniform(0, 1), b=LogUniform(1, 1e3))`.

    The "unit box" maps each parameter to [0, 1] so that the prior is flat.

    Args:
        bounds: By name, in the order of the parameters. A plain pair means `Uniform`, and `(low, high, "log")` means
            `LogUniform`.
    """

    def __init__(self, **bounds: Bounds) -> None:
        if not bounds:
            raise ValueError("a prior needs at least one named parameter")
        self.bounds = {name: _as_distribution(name, bound) for name, bound in bounds.items()}
        self.names = tuple(bounds)
        self.low = np.array([bound.low for bound in self.bounds.values()], dtype=np.float64)
        self.high = np.array([bound.high for bound in self.bounds.values()], dtype=np.float64)
        self._logarithmic = [i for i, b in enumerate(self.bounds.values()) if isinstance(b, LogUniform)]
        self._origin = self._flattened(self.low)
        self._width = self._flattened(self.high) - self._origin
        self._is_log = np.isin(np.arange(len(self.low)), self._logarithmic)
        self._mapping = np.array([self._origin, self._width, self._is_log, self.low, self.high])

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Prior({', '.join(f'{name}={bound}' for name, bound in self.bounds.items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self.spec() == other.spec()

    def __hash__(self) -> int:
        return hash(tuple(self.bounds.items()))

    def _flattened(self, params: Floats) -> Floats:
        if self._logarithmic:
            params = params.copy()
            params[..., self._logarithmic] = np.log(params[..., self._logarithmic])
        return params

    def to_unit(self, params: Floats) -> Floats:
        """The same points in the unit box.

        Args:
            params: (..., k), in their own units.
        """
        rows = np.ascontiguousarray(params, dtype=np.float64)
        if rows.shape[1:] == self.low.shape:  # The envs' case, where reshaping would take as long as the rest.
            return _to_unit(rows, self._mapping)
        return _to_unit(rows.reshape(-1, len(self.names)), self._mapping).reshape(rows.shape)

    def from_unit(self, unit: Floats) -> Floats:
        """The inverse of `to_unit`, kept inside the bounds.

        Args:
            unit: (..., k), from 0 to 1.
        """
        rows = np.ascontiguousarray(unit, dtype=np.float64)
        if rows.shape[1:] == self.low.shape:
            return _from_unit(rows, self._mapping)
        return _from_unit(rows.reshape(-1, len(self.names)), self._mapping).reshape(rows.shape)

    def slopes(self, params: Floats) -> Floats:
        """How fast each parameter changes along the unit box.

        Args:
            params: (..., k), in their own units.
        """
        return np.asarray(np.where(self._is_log, params, 1.0) * self._width)

    def clip(self, params: Floats) -> Floats:
        """The nearest parameters inside the bounds.

        Args:
            params: (..., k), in their own units.
        """
        return np.minimum(np.maximum(params, self.low), self.high)

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Floats:
        """Draws from the prior, as (count, k).

        Args:
            count: How many.
            rng: A generator, or its seed.
        """
        return self.from_unit(np.random.default_rng(rng).random((count, len(self))))

    def box_error(self, estimates: ArrayLike, truths: ArrayLike) -> float:
        """The RMS of the errors in the unit box, over all parameters and curves.

        Args:
            estimates: (..., k), in the parameters' own units.
            truths: The same.
        """
        estimated = finite_floats("estimates", estimates)
        true = finite_floats("truths", truths)
        return float(np.sqrt(np.mean((self.to_unit(estimated) - self.to_unit(true)) ** 2)))

    def check(self, name: str, params: Floats) -> None:
        """Raise ValueError if a parameter lies outside its bounds.

        Args:
            name: What the message calls them.
            params: (..., k), in their own units.
        """
        for values, (parameter, bound) in zip(params.reshape(-1, len(self)).T, self.bounds.items(), strict=True):
            outside = values[~((values >= bound.low) & (values <= bound.high))]
            if outside.size:
                raise ValueError(
                    f"{name} has {parameter} = {outside[0]:g}, outside the prior's {bound.low:g} to {bound.high:g}"
                )

    def spec(self) -> list[Any]:
        """The prior as JSON data."""
        return [[name, type(b).__name__, float(b.low), float(b.high)] for name, b in self.bounds.items()]

    @classmethod
    def from_spec(cls, spec: list[Any]) -> Prior:
        """The inverse of `spec`.

        Args:
            spec: What `spec` returned.
        """
        kinds: dict[str, type[Uniform | LogUniform]] = {"Uniform": Uniform, "LogUniform": LogUniform}
        return cls(**{name: kinds[kind](low, high) for name, kind, low, high in spec})


@exact_kernel
def _to_unit(params: Floats, mapping: Floats) -> Floats:
    unit = np.empty_like(params)
    for j in range(params.shape[1]):
        origin, width, is_log = mapping[0, j], mapping[1, j], mapping[2, j]
        for n in range(len(params)):
            unit[n, j] = ((math.log(params[n, j]) if is_log else params[n, j]) - origin) / width
    return unit


@exact_kernel
def _from_unit(unit: Floats, mapping: Floats) -> Floats:
    params = np.empty_like(unit)
    for j in range(unit.shape[1]):
        origin, width, is_log, low, high = mapping[0, j], mapping[1, j], mapping[2, j], mapping[3, j], mapping[4, j]
        for n in range(len(unit)):
            value = origin + unit[n, j] * width
            if is_log:
                value = math.exp(value)
            params[n, j] = low if value < low else high if value > high else value
    return params


def _as_distribution(name: str, bound: Bounds) -> Uniform | LogUniform:
    if isinstance(bound, Uniform | LogUniform):
        return bound
    if np.shape(bound) == (3,) and bound[-1] == "log":
        return LogUniform(*bound[:2])
    if np.shape(bound) != (2,):
        raise ValueError(
            f"the bounds of {name} must be Uniform, LogUniform, (low, high) or (low, high, 'log'), got {bound!r}"
        )
    return Uniform(*bound[:2])


def as_pair(bound: object) -> list[Any] | None:
    """A distribution as the JSON data that `Prior` takes in its place; None for anything else."""
    if isinstance(bound, LogUniform):
        return [float(bound.low), float(bound.high), "log"]
    return [float(bound.low), float(bound.high)] if isinstance(bound, Uniform) else None
