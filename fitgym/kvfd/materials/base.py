"""What every material has: its parameters' names, a prior, and a modulus."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from fitgym.common.arrays import Complexes, Floats
from fitgym.common.priors import LogUniform, Prior, Uniform
from fitgym.kvfd.laplace import contour

MODULUS = LogUniform(1e-2, 1e13)
ALPHA = Uniform(0.01, 0.99)
RATIO = LogUniform(1e-3, 1e3)
"""Of the viscous part of the modulus to the spring's, at the time scale."""
_OUTER_MODES = 3  # At each end of the rates. They serve the frequencies inside, and have none of their own.


class Material(ABC):
    """A linear viscoelastic material, for a test whose `time_scale` is a tenth of its length in seconds.

    `params` (..., k) are always the prior's parameters. The first sets the size of the modulus. Good fits form a
    ridge along the last, which a curve determines least.
    """

    label: ClassVar[str]
    formula: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    """The names of what `values` gives."""
    mode_spacing: ClassVar[float] = 0.4
    """In log rate, of the exponentials that it takes to follow the modulus."""

    def __init__(self, time_scale: float, prior: Prior | None = None) -> None:
        self.time_scale = time_scale
        self.prior = self.default_prior() if prior is None else self.checked_prior(prior)

    @abstractmethod
    def default_prior(self) -> Prior:
        """Wide enough for any real sample."""

    @abstractmethod
    def complex_modulus(self, params: Floats, s: Complexes) -> Complexes:
        """`s` times the Laplace transform of E(t), as (..., len(s))."""

    @abstractmethod
    def values(self, params: Floats) -> list[Floats]:
        """The `parameters` that results report."""

    def checked_prior(self, prior: Prior) -> Prior:
        return ordered_prior(prior, self.label, self.default_prior().names)

    def reference_values(self, params: Floats, time: float) -> tuple[Floats, Floats]:
        """E(time), and its slope `-d log E / d log t`."""
        nodes, weights = contour(time, time)
        transform = self.complex_modulus(params, nodes)
        weights = weights * np.exp(nodes * time)
        modulus = np.maximum((transform @ (weights / nodes)).real, 1e-300)
        return modulus, np.maximum(-time * (transform @ weights).real / modulus, 0)

    def spectrum(self, params: Floats, rates: Floats) -> Floats:
        """Weights w (N, modes) with `E(t) = sum(w exp(-rates t))`. The rates are 0 and then geometric."""
        frequencies, to_weights = _spectrum_fit(rates[2] / rates[1], len(rates))
        transform = np.ascontiguousarray(self.complex_modulus(params, rates[1] * frequencies))
        return np.asarray(transform.view(np.float64) @ to_weights)

    def from_search(self, points: Floats) -> Floats:
        """Parameters from points of the unit box, but with any ratio as a share, in which the modulus is linear."""
        params = self.prior.from_unit(points)
        if "ratio" in self.prior.names:
            index, low, high = self._share_range
            share = low + (high - low) * points[..., index]
            params[..., index] = share / (1 - share)
        return params

    def to_search(self, params: Floats) -> Floats:
        points = self.prior.to_unit(params)
        if "ratio" in self.prior.names:
            index, low, high = self._share_range
            points[..., index] = (params[..., index] / (1 + params[..., index]) - low) / (high - low)
        return points.clip(0, 1)

    @cached_property
    def _share_range(self) -> tuple[int, float, float]:
        bound = self.prior.bounds["ratio"]
        return self.prior.names.index("ratio"), bound.low / (1 + bound.low), bound.high / (1 + bound.high)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and (self.time_scale, self.prior) == (other.time_scale, other.prior)

    def __hash__(self) -> int:
        return hash((self.label, self.time_scale, self.prior))


def ordered_prior(prior: Prior, label: str, *allowed_names: tuple[str, ...]) -> Prior:
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must be a kvfd.Prior, such as kvfd.PAPER_PRIOR, got {prior!r}")
    for names in allowed_names:
        if set(prior.names) == set(names):
            if prior.low.min() <= 0 or ("alpha" in names and prior.bounds["alpha"].high >= 1):
                raise ValueError(f"a {label} prior needs positive bounds, and alpha below 1, got {prior!r}")
            return Prior(**{name: prior.bounds[name] for name in names})
    raise ValueError(f"a {label} prior names {' or '.join(map(str, allowed_names))}, got {prior.names}")


@lru_cache(maxsize=64)
def _spectrum_fit(growth: float, modes: int) -> tuple[Complexes, Floats]:
    """Frequencies, in units of the slowest rate, and the least-squares map from the complex modulus there."""
    rates = np.append(0, growth ** np.arange(modes - 1))
    frequencies = 1j * rates[_OUTER_MODES:-_OUTER_MODES]
    design = (frequencies / (frequencies + rates[:, None])).view(np.float64)
    return frequencies, np.linalg.pinv(design, rcond=1e-9)
