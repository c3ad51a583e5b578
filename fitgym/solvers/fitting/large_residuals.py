"""The curvature that Gauss-Newton steps leave out, which makes them crawl where the residuals stay large."""

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.solvers.fitting.basis import squared_norm
from fitgym.solvers.fitting.levenberg_marquardt import Linearisation, Linearise

_SLOW = 0.2  # A step that takes a smaller share off the sum of squares may be held up by large residuals.
_MISPREDICTED = 0.25  # Of the gain that Gauss-Newton expected.


class SecantCurvature:
    """Wraps `linearise` for `count` searches, with the secant estimate of Dennis, Gay and Welsch (1981).

    Where that estimate would have predicted the last step better, its positive part joins the Jacobian as k further
    samples, whose residuals are zero. So the gradient and the sum of squares stay as they are.
    """

    def __init__(self, linearise: Linearise, count: int, k: int, samples: int) -> None:
        self._linearise = linearise
        self._curvatures = np.zeros((count, k, k))
        # At each search's best point so far.
        self._params = np.zeros((count, k))
        self._residuals = np.full((count, samples), np.inf)
        self._jacobians = np.zeros((count, k, samples))
        self._is_curved = np.zeros(count, bool)

    def __call__(self, params: Floats, searches: Ints) -> Linearisation:
        at = self._linearise(params, searches)
        count, k, samples = at.jacobian.shape
        residuals = np.zeros((count, samples + k))
        jacobian = np.zeros((count, k, samples + k))
        residuals[:, :samples] = at.residuals
        jacobian[..., :samples] = at.jacobian
        improved = squared_norm(at.residuals) < squared_norm(self._residuals[searches])
        if improved.any():
            self._learn(searches[improved], params[improved], at.residuals[improved], at.jacobian[improved])
        curved = self._is_curved[searches] & np.isfinite(at.jacobian).all(axis=(1, 2))
        if curved.any():
            jacobian[curved, :, samples:] = _positive_root(self._curvatures[searches[curved]], at.jacobian[curved])
        return at._replace(residuals=residuals, jacobian=jacobian)

    def _learn(self, searches: Ints, params: Floats, residuals: Floats, jacobians: Floats) -> None:
        step = params - self._params[searches]
        before = self._residuals[searches]
        curvatures = self._curvatures[searches]
        wanted = np.matvec(self._jacobians[searches] - jacobians, residuals)
        gradient_change = np.matvec(self._jacobians[searches], before) - np.matvec(jacobians, residuals)
        along = np.vecdot(gradient_change, step)[:, None]
        expected = np.matvec(curvatures, step)
        # The curvature shrinks with the residuals, so an old estimate is first scaled down.
        sizing = np.fmin(1, np.abs(np.vecdot(step, wanted) / np.vecdot(step, expected)))[:, None]
        error = wanted - sizing * expected
        direction = gradient_change / along
        half = (error - np.vecdot(error, step)[:, None] / 2 * direction)[:, :, None] * direction[:, None]
        updated = sizing[:, None] * curvatures + np.where(along[:, None] > 0, half + half.mT, 0)
        self._curvatures[searches] = np.where(np.isfinite(updated).all(axis=(1, 2), keepdims=True), updated, 0)

        linear_ss = squared_norm(before - np.vecmat(step, self._jacobians[searches]))
        shortfall = squared_norm(residuals) - linear_ss
        is_slow = squared_norm(residuals) > (1 - _SLOW) * squared_norm(before)
        is_mispredicted = shortfall > _MISPREDICTED * (squared_norm(before) - linear_ss)
        explains = np.abs(shortfall - np.vecdot(step, expected)) < np.abs(shortfall)
        self._is_curved[searches] = is_slow & explains & (is_mispredicted | self._is_curved[searches])
        self._params[searches] = params
        self._residuals[searches] = residuals
        self._jacobians[searches] = jacobians


def _positive_root(curvatures: Floats, jacobians: Floats) -> Floats:
    """A matrix whose product with its transpose is the positive part, with each parameter scaled by its effect."""
    scales = np.sqrt(squared_norm(jacobians) + np.abs(np.diagonal(curvatures, axis1=1, axis2=2)))[:, :, None]
    scaled = np.nan_to_num(curvatures / scales / scales.mT, posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(scaled)
    return np.asarray(scales * vectors * np.sqrt(np.maximum(values, 0))[:, None])
