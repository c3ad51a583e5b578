"""How large a raw curve's misfit is, and whether a small one matters.

It does if another material or a blunter probe explains it, and would change the answer.
"""

import numpy as np

from fitgym.common.arrays import Bools
from fitgym.estimation.estimate import Misfit, Summary
from fitgym.estimation.raw.joint import Fit, refit
from fitgym.estimation.raw.linearised import Expansion
from fitgym.estimation.raw.measurement import Nuisance
from fitgym.estimation.status import MEASURED_MODEL_ERROR, Finding

_WORST_HOLD = 0.25  # Of the change in the hold that an elastic sample would not show.
_LEAST_HOLD_MISFIT = 1e-3  # Of the peak force.
_FEWEST_HELD = 8  # Blocks.
_SMOOTH_SHARE = 0.6  # Of the residuals' variance, which neighbours must share for a shape.
_MOST_OF_IT = 0.85  # Of the smooth part of the residuals' sum of squares. Real misfits have several causes at once.
_CLEAR_GAIN = 20.0  # In variances of one block's residual.
_LEAST_CORRELATION = 0.15  # Between neighbouring residuals. Below it no material could gain that much.
# How far outside its interval a value must land.
_MODULUS_MARGIN = 1.01
_SLOPE_MARGIN = 0.01
_BLUNTNESS = Nuisance(0.0, 1.0, start=0.2)
_LEAST_BLUNTNESS = 0.1  # Less moves the modulus by a few percent at most.
_MOST_BY_THE_PROBE = 0.6  # As `_MOST_OF_IT`, for a cause with one parameter, which explains less by chance.


def misfit_of(fit: Fit, closest: Fit, elastic: Fit) -> Misfit:
    """Its size is that of the `closest` geometry. In a hold, it also counts against the change that is viscous."""
    blocks = fit.blocks
    size = _smooth_part(closest, blocks.tested) / blocks.peak
    held = blocks.held & blocks.fitted
    if held.sum() >= _FEWEST_HELD and (in_hold := _smooth_part(closest, held)) > _LEAST_HOLD_MISFIT * blocks.peak:
        viscous = np.sqrt(
            np.cov(((closest.curve - elastic.curve) * closest.yielding)[held], aweights=blocks.shares[held])
        )
        size = max(size, MEASURED_MODEL_ERROR * in_hold / (_WORST_HOLD * float(viscous) + 1e-300))
    tested = blocks.tested
    # The noise that single samples show, since a misfit must not hide the response.
    explained = (fit.measured**2 - fit.residuals**2)[tested] @ (1 / (blocks.force_variance[tested] + 1e-300))
    values = {
        "r2": fit.r2,
        "chi_square": fit.chi_square,
        "doubtful": fit.noise.misfits,
        "stands_out": closest.noise.misfits,
        "size": size,
        "explained": explained,
        "worse_than_constant": False,  # Under a constant load, a constant is the right force.
        "converged": fit.converged,
    }
    return Misfit(**{name: np.array([value]) for name, value in values.items()})


def _smooth_part(fit: Fit, where: Bools) -> float:
    """The RMS of the residuals that neighbours share, if that is more than what they do not."""
    blocks = fit.blocks
    residuals = (fit.residuals * fit.yielding)[where]
    # Blocks that are very noisy, as in ringing, say nothing of a shape.
    weights = blocks.shares[where] / (1 + blocks.force_variance[where] / (MEASURED_MODEL_ERROR * blocks.peak) ** 2)
    shared = weights[1:] @ (residuals[1:] * residuals[:-1]) / weights[1:].sum()
    return float(np.sqrt(shared)) if shared > _SMOOTH_SHARE * weights @ residuals**2 / weights.sum() else 0.0


def other_causes(fit: Fit, expansion: Expansion, summary: Summary, t_ref: float) -> Finding:
    """For the fit that follows the curve most closely, and the intervals that would be reported."""
    tested = fit.blocks.tested
    left = expansion.residuals[: len(tested)][tested]
    total = float(left @ left)
    smooth = float(left[1:] @ left[:-1])
    if smooth <= _LEAST_CORRELATION * total:
        return Finding(0)
    # Without a misfit the weights are the noise's, and less than this could be the model's own arithmetic.
    clear = _CLEAR_GAIN * max(total / len(left), 0 if fit.noise.misfits else 1)
    if _a_blunter_probe(fit, max(_MOST_BY_THE_PROBE * smooth, clear)):
        return Finding.BLUNTER_PROBE
    other = _another_material(fit, expansion, t_ref, max(_MOST_OF_IT * smooth, clear))
    if other is None:
        return Finding(0)
    modulus, slope = other
    _, lowest, highest = summary["E_ref"][:, 0]
    _, flattest, steepest = summary["alpha_ref"][:, 0]
    modulus_holds = lowest / _MODULUS_MARGIN < modulus < highest * _MODULUS_MARGIN
    slope_holds = flattest - _SLOPE_MARGIN < slope < steepest + _SLOPE_MARGIN
    return Finding(0) if modulus_holds and slope_holds else Finding.OTHER_MATERIAL


def _another_material(fit: Fit, expansion: Expansion, t_ref: float, needed: float) -> tuple[float, float] | None:
    """E_ref and alpha_ref under the best spectrum with no negative weight, which any relaxing material has."""
    from scipy.optimize import nnls

    rates = fit.measurement.rates
    modes, contact = np.split(expansion.tangents, [len(rates)])
    rows = np.vstack([modes, expansion.residuals])
    for tangent in contact:
        rows -= np.outer(rows @ tangent, tangent) / (tangent @ tangent + 1e-300)
    norms = np.linalg.norm(rows[:-1], axis=1) + 1e-300
    weights, remaining = nnls(rows[:-1].T / norms, rows[-1] + expansion.spectrum @ rows[:-1], maxiter=50 * len(rates))
    if rows[-1] @ rows[-1] - remaining**2 < needed:
        return None
    terms = weights / norms * np.exp(-rates * t_ref)
    return float(terms.sum()), float(terms @ rates * t_ref / (terms.sum() + 1e-300))


def _a_blunter_probe(fit: Fit, needed: float) -> bool:
    """Whether the force rises with a lower power of the depth than the probe's law has, as under a rounded apex."""
    measurement = fit.measurement
    if measurement.probe.exponent == 1 or "layer" in fit.values:
        return False
    blunter = refit(fit, measurement.changed(bluntness=_BLUNTNESS))
    return fit.chi_square - blunter.chi_square > needed and blunter.values["bluntness"] > _LEAST_BLUNTNESS
