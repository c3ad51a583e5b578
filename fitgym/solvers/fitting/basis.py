"""Curves as short codes.

A model's curves span few dimensions. A curve's projection on them, with the size of what is left
over, holds all that it says about the parameters under white noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.solvers.fitting.model import CurveModel

SHORTEST_CODE = 16
MIN_SAMPLES = 8
_SURVEY = 16  # Curves for each direction that a code may have.
_SPANNED = 1e-5  # A longer code is needed only for directions that are stronger than this.
_ROUNDING = 1e-11  # Weaker directions are rounding error, and would differ between machines.
_BLOCK = 1 << 17  # Samples that are computed at once, so that they stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal `vectors` (samples, size) for a model's curves. Unused columns are zero."""

    model: CurveModel
    vectors: Floats

    @classmethod
    def of(cls, model: CurveModel) -> Basis:
        if len(model.x) < MIN_SAMPLES:
            raise ValueError(f"a fit needs at least {MIN_SAMPLES} samples in a curve, got {len(model.x)}")
        # Crowd the survey toward the walls, where the most unusual curves are.
        unit = np.sin(np.pi / 2 * np.random.default_rng(0).random((_SURVEY * model.code_limit, len(model.prior)))) ** 2
        curves = model.response(model.prior.from_unit(unit))
        shapes = curves / (np.linalg.norm(curves, axis=1, keepdims=True) + 1e-300)
        directions, strengths, weights = np.linalg.svd(shapes.T, full_matrices=False)  # A tall matrix is quicker.
        needed = int(np.count_nonzero(strengths > _SPANNED * strengths[0]))
        size = min(max(SHORTEST_CODE, needed + needed % 2), model.code_limit)
        # Half the samples stay outside the code, to measure the noise, unless the model's curves need them.
        room = (
            len(model.x) // 2
            if model.code_limit == SHORTEST_CODE
            else max(len(model.x) // 2, min(needed, len(model.x) - 2))
        )
        rank = min(size, room, int(np.count_nonzero(strengths > _ROUNDING * strengths[0])))
        vectors = np.zeros((len(model.x), size))
        vectors[:, :rank] = directions[:, :rank] * np.copysign(1, weights[:rank, 0])
        return cls(model, vectors)

    @property
    def size(self) -> int:
        """Of a code."""
        return int(self.vectors.shape[1])

    @property
    def directions(self) -> Floats:
        """The vectors that are used, as rows."""
        return np.ascontiguousarray(self.vectors.T[self.vectors.any(axis=0)])

    @property
    def spare_dimensions(self) -> int:
        return len(self.vectors) - int(np.count_nonzero(self.vectors.any(axis=0)))

    def split(self, curves: Floats) -> tuple[Floats, Floats]:
        """The codes (N, size) of curves (N, samples), and the sums of squares (N,) that they leave out."""
        codes = curves @ self.vectors
        outside = codes @ self.vectors.T
        outside -= curves
        return codes, squared_norm(outside)

    def codes(self, params: Floats) -> Floats:
        """The codes (..., size) of the model's curves at `params` (..., k)."""
        rows = np.ascontiguousarray(params).reshape(-1, params.shape[-1])
        weights, projection = self._factors
        if 0 < len(rows) * len(projection) <= _BLOCK:
            block: Floats = weights(rows) @ projection
            return block.reshape(*params.shape[:-1], -1)
        codes = np.empty((len(rows), self.size))
        for some in _blocks(len(rows), len(projection)):
            np.matmul(weights(rows[some]), projection, out=codes[some])
        return codes.reshape(*params.shape[:-1], self.size)

    @cached_property
    def _factors(self) -> tuple[Callable[[Floats], Floats], Floats]:
        """A code is `weights(params) @ projection`. A model that is a short series need not compute whole curves."""
        if self.model.series is None:
            return self.model.response, self.vectors
        weights, terms = self.model.series
        return weights, terms @ self.vectors

    def blocks(self, curves: int) -> list[slice]:
        return _blocks(curves, len(self.vectors))


def _blocks(rows: int, length: int) -> list[slice]:
    size = max(1, _BLOCK // length)
    return [slice(start, start + size) for start in range(0, rows, size)]


def squared_norm(vectors: Floats) -> Floats:
    norms: Floats = np.vecdot(vectors, vectors)
    return norms
