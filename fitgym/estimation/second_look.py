"""Which prepared curves may come from a thin layer or a later contact. Only those are worth the measurement model."""

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.estimation.engines import CurveFamily

_STEP = 1e-5
_LEAST_SHARE = 0.4  # Of the residuals' sum of squares. Slow noise puts a tenth or so along any three shapes.


def looks_stiffer_with_depth(family: CurveFamily, curves: Floats, params: Floats) -> Bools:
    """Whether the residuals of the fits `params` to `curves` lie mostly along what either cause would add."""
    test = family.test
    k = params.shape[1]
    neighbours = params[:, None] * (1 - _STEP * np.eye(k + 1, k, -1))
    fitted = family.full_response(neighbours.reshape(-1, k)).reshape(len(params), k + 1, -1)
    best = fitted[:, 0]
    depth = best if isinstance(test, kvfd.Creep) else np.broadcast_to(np.maximum(test.drive, 0), best.shape)
    width = (depth / depth.max(axis=1, keepdims=True)) ** (test.probe.exponent - 1)
    causes = np.stack([best * width, best * width**2, np.gradient(best, test.times, axis=1)], axis=1)
    shapes = family.without_baseline(np.concatenate([fitted[:, 1:] - best[:, None], causes], axis=1))
    beyond_the_model = np.linalg.qr(shapes.mT)[0][..., k:]
    residuals = family.without_baseline(curves - best)
    explained = np.vecmat(residuals, beyond_the_model)
    return np.asarray(np.vecdot(explained, explained) > _LEAST_SHARE * np.vecdot(residuals, residuals))
