"""Curves that cannot be fitted, and why."""

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.common.jit import kernel

_FLAT, _OUT_OF_RANGE, _WRONG_SIGN, _MISSING = range(1, 5)
_REASONS = {
    _FLAT: "the curve is flat",
    _OUT_OF_RANGE: "the curve's size is outside 1e-100 to 1e100",
    _WRONG_SIGN: "the curve has the wrong sign; force and depth are positive into the sample",
}


@kernel
def find_faults(curves: Floats, usual_shape: Floats) -> Ints:
    """A number for `describe_fault` for each of `curves` (N, samples), or 0. `usual_shape` is a unit vector."""
    faults = np.zeros(len(curves), np.int64)
    for n in range(len(curves)):
        total_ss = 0.0
        overlap = 0.0
        change = 0.0
        for i in range(curves.shape[1]):
            total_ss += curves[n, i] * curves[n, i]
            overlap += curves[n, i] * usual_shape[i]
            change += abs(curves[n, i] - curves[n, 0])
        if not np.isfinite(total_ss) and not np.isfinite(curves[n]).all():
            faults[n] = _MISSING + np.argmin(np.isfinite(curves[n]))
        elif change <= 1e-12 * curves.shape[1] * abs(curves[n, 0]):
            faults[n] = _FLAT
        elif not 1e-200 < total_ss < 1e200:
            faults[n] = _OUT_OF_RANGE
        elif overlap < -np.sqrt(total_ss / 2):
            faults[n] = _WRONG_SIGN
    return faults


def describe_fault(fault: int) -> str:
    return _REASONS.get(fault) or f"the curve has NaN or infinity, first at index {fault - _MISSING}"


def check_samples(shape: tuple[int, ...], samples: int) -> None:
    if tuple(shape[-1:]) != (samples,):
        raise ValueError(f"curves must have shape (..., {samples}), one value for each sample, got {tuple(shape)}")
