"""What a raw curve's intervals must allow for beyond its posterior."""

import numpy as np

from fitgym import kvfd
from fitgym.estimation.estimate import REFERENCE_VALUES, Summary, quantity_names
from fitgym.estimation.raw import alternatives
from fitgym.estimation.raw.joint import Fit
from fitgym.estimation.status import is_hertzian
from fitgym.kvfd.probes import Indenter
from fitgym.solvers.fitting.quadrature import CHI_SQUARE_95

# Half widths that are added to intervals, for what residuals do not show: block means, and the form of the baseline.
_LEAST_DOUBTS = {"alpha": 0.002, "alpha_ref": 0.0006}
_LEAST_MODULUS_DOUBT = 0.002  # In its log.
_LEAST_MODULUS_DOUBT_WITH_BASELINE = 0.01
_LEAST_DOUBT_AT_JUMPS = 0.003  # Of both alphas, where the load changes at once between two samples.
_UNSEEN = ("layer", "hidden_pull")
_UNSEEN_RISE = CHI_SQUARE_95
# Times that rise, for E_ref and for alpha_ref. Chi-square seems steeper than it is further off, above all at a pull.
_BENT = (1.6, 1.0)
_KINKED = (3.0, 3.0)
_LAYER_DOUBT = 0.1  # Of the log of its stiffening, which is far from linear in the thickness.
_BOX_PRECISION = 12.0  # One over the variance of a flat prior.
_STEP = 1e-6
_NORMAL_95 = 1.96
_HERTZ_EXCESS = 0.1  # Hertz's force on a bead is too high by this share of the depth in radii.


def add_modulus_error(summary: Summary, fit: Fit) -> None:
    """Raise the upper end of E_ref, in place, by the uncertainty of `fit` itself for the shape that it found."""
    factor = np.delete(fit.factor, np.s_[1 : len(fit.params)], axis=1)
    prior = fit.measurement.material.prior
    shift = np.sqrt(np.linalg.inv(factor.T @ factor + np.eye(factor.shape[1]))[0, 0])
    unit = prior.to_unit(fit.params)
    unit[0] += _NORMAL_95 * shift
    summary["E_ref"][2] *= prior.from_unit(unit)[0] / fit.params[0]


def add_unseen_causes(summary: Summary, fits: list[Fit], t_ref: float) -> None:
    """Lower the reference values' intervals, in place, to what the curve allows under a layer or a pull that it hides.

    Both make a sample seem stiffer and more fluid, and look much like a later contact. `fits` allow for them, under
    one noise.
    """
    best = min(fit.chi_square for fit in fits)
    for fit in fits:
        allowed_rise = _UNSEEN_RISE - (fit.chi_square - best)
        if allowed_rise > 0 and any(name in fit.values for name in _UNSEEN):
            for name, lowest in zip(REFERENCE_VALUES, _lowest_values(fit, allowed_rise, t_ref), strict=True):
                summary[name][1] = np.minimum(summary[name][1], lowest)


def _lowest_values(fit: Fit, allowed_rise: float, t_ref: float) -> tuple[float, float]:
    """The E_ref and the alpha_ref at which chi-square has risen by that much, if the model is linear around the fit."""
    material = fit.measurement.material
    k = len(material.prior)
    unseen = [index for index, name in enumerate(fit.values, k) if name in _UNSEEN]
    steps = np.where(fit.point[:k] < 0.5, _STEP, -_STEP)
    nearby = material.from_search(fit.point[:k] + np.eye(k + 1, k, -1) * steps)
    moduli, slopes = material.reference_values(nearby, t_ref)
    values = np.array([np.log(moduli), slopes])
    gradients = np.zeros((2, len(fit.point)))
    gradients[:, :k] = (values[:, 1:] - values[:, :1]) / steps
    precision = fit.factor.T @ fit.factor + np.diag(np.where(np.arange(len(fit.point)) < k, _BOX_PRECISION, 1.0))
    moves = np.linalg.solve(precision, gradients.T).T
    # A cause that is held at zero by its bound is that much less likely.
    held_back = moves[:, unseen] @ (fit.factor.T @ fit.projected_residual)[unseen]
    rises = allowed_rise * np.array(_KINKED if "pull" in fit.values or "hidden_pull" in fit.values else _BENT)
    falls = np.maximum(np.sqrt(rises * np.vecdot(gradients, moves)) - np.maximum(held_back, 0), 0)
    log_modulus, slope = values[:, 0] - falls
    probe = fit.measurement.probe
    if "layer" in fit.values and isinstance(probe, Indenter):
        stiffening = probe.layer_factor(np.array(fit.depth.max()), 1 / alternatives.thickness_of(fit))
        log_modulus -= _LAYER_DOUBT * np.log(stiffening)
    return float(np.exp(log_modulus)), max(float(slope), 0.0)


def add_least_doubts(summary: Summary, fit: Fit) -> None:
    """Widen the intervals in place."""
    signs = np.array([-1, 1])
    jumps = fit.blocks.kind == "steps" or bool(fit.blocks.step_power)
    for name, doubt in _LEAST_DOUBTS.items():
        if name in quantity_names(summary.material):
            doubt = _LEAST_DOUBT_AT_JUMPS if jumps else doubt
            estimate, *ends = summary[name][:, 0]
            widened = estimate + signs * np.hypot(np.subtract(ends, estimate), doubt)
            bound = summary.material.prior.bounds.get(name)
            summary[name][1:, 0] = widened.clip(0, None) if bound is None else widened.clip(bound.low, bound.high)
    estimate, *ends = np.log(summary["E_ref"][:, 0])
    doubt = _LEAST_MODULUS_DOUBT_WITH_BASELINE if fit.blocks.contact_time is None or jumps else _LEAST_MODULUS_DOUBT
    summary["E_ref"][1:, 0] = np.exp(estimate + signs * np.hypot(np.subtract(ends, estimate), doubt))
    probe = fit.measurement.probe
    if isinstance(probe, kvfd.Sphere) and is_hertzian(probe) and fit.blocks.contact_time is None:
        depth = fit.depth.max() / probe.radius
        if depth <= alternatives.DEEP_BEAD:  # Sneddon's law would only raise the modulus a little.
            summary["E_ref"][2] *= 1 + _HERTZ_EXCESS * depth
