"""The Kelvin-Voigt fractional derivative material, `theta = [E0, alpha, tau]`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rgamma

from fitgym.common.arrays import Floats, finite_floats

NAMES = ("E0", "alpha", "tau")


def checked_theta(name: str, theta: ArrayLike) -> Floats:
    """`theta` as a contiguous array (..., 3) of physically possible parameters."""
    array = np.ascontiguousarray(finite_floats(name, theta))
    if array.shape[-1] != 3:
        raise ValueError(f"{name} must have shape (..., 3), as [E0, alpha, tau], got {np.shape(theta)}")
    valid = (array > 0) & (array < (np.inf, 1, np.inf))
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        wanted = "between 0 and 1" if index[-1] == 1 else "positive"
        raise ValueError(f"{NAMES[index[-1]]} must be {wanted}, got {array[index]:g} in {name}")
    return array


def relaxation_modulus(theta: ArrayLike, time: ArrayLike) -> Floats:
    """`E(time)` in Pa. `time`, in seconds, broadcasts against the leading axes of `theta` (..., 3)."""
    checked, times = checked_theta("theta", theta), finite_floats("time", time)
    if (times <= 0).any():
        raise ValueError(f"time must be positive, got {times.min():g}")
    modulus, alpha, tau = np.moveaxis(checked, -1, 0)
    relaxed: Floats = modulus * (1 + tau**alpha / times**alpha * rgamma(1 - alpha))
    return relaxed
