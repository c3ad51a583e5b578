"""How well a test can determine a material."""

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, check_between
from fitgym.kvfd.materials.kelvin_voigt import NAMES, checked_theta, relaxation_modulus
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.protocols import Test

_STEP = 1e-5


def cramer_rao(
    test: Test | str, theta: ArrayLike, noise: float, reference_time: float | None = None
) -> dict[str, Floats]:
    """How well a test can determine a material at best: the Cramér-Rao bound.

    Args:
        test: The planned test, or the name of one of the paper's.
        theta: The material, `[E0 in Pa, alpha, tau in s]`, or an array (..., 3) of them.
        noise: The standard deviation of white Gaussian noise, in the curve's unit.
        reference_time: The seconds at which `E_ref` is taken, by default a tenth of the test's length.

    Returns:
        For "E0", "alpha", "tau" and "E_ref", the least standard deviation of any unbiased estimate, as a share of the
            true value.
    """
    test = as_test(test)
    theta = checked_theta("theta", theta)
    check_between("noise", noise, 0)
    if len(test.times) < 3:
        raise ValueError("a test needs at least 3 times to determine 3 parameters")
    time = test.time_scale if reference_time is None else reference_time
    below = theta[..., None, :] * np.exp(-_STEP * np.eye(3))
    above = np.minimum(theta[..., None, :] * np.exp(_STEP * np.eye(3)), [np.inf, 1 - 1e-15, np.inf])
    widths = np.log(np.diagonal(above / below, axis1=-2, axis2=-1))
    axes, singular_values, _ = np.linalg.svd(
        (test.response(above) - test.response(below)) / widths[..., None], full_matrices=False
    )
    spread = noise * axes / singular_values[..., None, :]
    slope = np.log(relaxation_modulus(above, time) / relaxation_modulus(below, time)) / widths
    deviations = np.linalg.norm(np.concatenate([spread, slope[..., None, :] @ spread], axis=-2), axis=-1)
    return dict(zip((*NAMES, "E_ref"), np.moveaxis(deviations, -1, 0), strict=True))
