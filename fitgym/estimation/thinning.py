"""A long test at fewer times, between which its curves are nearly straight. A table can be built from that."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats, Ints
from fitgym.kvfd.materials import Material

LONG_TEST = 1000
"""Samples. A shorter one gains too little."""
_EVEN_SAMPLES = 256
_STRAIGHT = 5e-5  # Of a curve's peak.
_TYPICAL_CURVES = 8


def thinned_codes(test: kvfd.Test, material: Material, vectors: Floats) -> Callable[[Floats], Floats]:
    """From parameters (N, k) to about `curves @ vectors`, at a cost that does not grow with the test's length."""
    typical = test.response_of(material)(material.prior.sample(_TYPICAL_CURVES, 0))
    kept = _bends(test.times, np.vstack([test.drive, typical]))
    depth = {"depth": test.depth[kept]} if isinstance(test, kvfd.Measured) else {}
    response = replace(test, times=test.times[kept], **depth).response_of(material)  # type: ignore[type-var]
    # Each sample's row of `vectors` is shared between its two kept neighbours, by the weights of interpolation.
    before, share = _places(test.times, kept)
    folded = np.zeros((len(kept), vectors.shape[1]))
    np.add.at(folded, before, (1 - share[:, None]) * vectors)
    np.add.at(folded, before + 1, share[:, None] * vectors)
    return lambda params: response(params) @ folded


def _places(times: Floats, kept: Ints) -> tuple[Ints, Floats]:
    """For each time: which interval between the kept ones it is in, and how far along that."""
    knots = times[kept]
    before = np.minimum(np.searchsorted(knots, times, side="right") - 1, len(kept) - 2)
    return before, (times - knots[before]) / np.diff(knots)[before]


def _bends(times: Floats, curves: Floats) -> Ints:
    """Douglas and Peucker's samples: each interval is split where it is furthest from straight."""
    curves = curves / np.abs(curves).max(axis=1, keepdims=True)
    kept = np.union1d([1], np.linspace(0, len(times) - 1, _EVEN_SAMPLES).astype(np.int64))
    while True:
        before, share = _places(times, kept)
        straight = curves[:, kept[before]] * (1 - share) + curves[:, kept[before + 1]] * share
        errors = np.abs(straight - curves).max(axis=0)
        furthest = (errors > _STRAIGHT) & (errors == np.maximum.reduceat(errors, kept[:-1])[before])
        if not furthest.any():
            return kept
        kept = np.union1d(kept, np.flatnonzero(furthest))
