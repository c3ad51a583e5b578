"""What a raw curve's intervals must allow for beyond its posterior."""

import numpy as np

from fitgym import kvfd
from fitgym.estimation.estimate import Summary, quantity_names
from fitgym.estimation.raw import alternatives
from fitgym.estimation.raw.joint import Fit
from fitgym.estimation.status import is_hertzian

# Half widths that are added to intervals, for what residuals do not show: block means, and the form of the baseline.
_LEAST_DOUBTS = {"alpha": 0.002, "alpha_ref": 0.0006}
_LEAST_MODULUS_DOUBT = 0.002  # In its log.
_LEAST_MODULUS_DOUBT_WITH_BASELINE = 0.01
_LEAST_DOUBT_AT_JUMPS = 0.003  # Of both alphas, where the load changes at once between two samples.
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
