"""How far a fit can be trusted."""

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.moves import Frame

_MISFIT_SHARE = 0.01  # Of the curve's variance.
_TAU_FACTOR = 10.0


def diagnose(
    basis: Basis, model: kvfd.Model, curves: Floats, theta: Floats, converged: Bools
) -> tuple[Floats, list[str], list[str]]:
    """R squared, the status and a message for each of `curves` (N, samples), fitted as `theta` (N, 3)."""
    params = model.prior.clip(model.params(theta))
    fitted = model.response(params)
    residuals = curves - fitted
    misfit, variation = squared_norm(residuals), curves.var(axis=1) * curves.shape[1]
    # White noise cancels in the products of neighbouring residuals; a wrong shape does not.
    systematic = np.vecdot(residuals[:, 1:], residuals[:, :-1])
    wrong_shape = (systematic > _MISFIT_SHARE * variation) & (systematic > 4 * misfit / curves.shape[1] ** 0.5)
    frame = Frame.at(model.prior, params, fitted @ basis.vectors, basis.codes)
    loose = 1.96 * _log_tau_deviation(model, params, frame, misfit / (curves.shape[1] - 3)) > np.log(_TAU_FACTOR)
    at_bound = np.abs(model.prior.to_unit(params) - 0.5) > 0.4999

    statuses, messages = [], []
    for row in range(len(curves)):
        status, notes = (
            "ok",
            [f"{model.prior.names[i]} is at the prior's bound" for i in np.flatnonzero(at_bound[row])],
        )
        if not converged[row]:
            status, notes = "poor-fit", ["the search did not converge", *notes]
        elif wrong_shape[row]:
            share = systematic[row] / variation[row]
            status, notes = ("poor-fit", [f"the model misses the curve's shape by {share:.1%} of its variance", *notes])
        elif loose[row] or at_bound[row, 2]:
            reason = f"the curve does not fix tau within a factor of {_TAU_FACTOR:g}; rely on E_ref, not on E0 or tau"
            status, notes = "tau-unidentified", [reason, *notes]
        statuses.append(status)
        messages.append("; ".join(notes))
    return 1 - misfit / variation, statuses, messages


def _log_tau_deviation(model: kvfd.Model, params: Floats, frame: Frame, noise_variance: Floats) -> Floats:
    """The Cramér-Rao standard deviation of log tau under white noise."""
    step = 1e-6
    nudged = model.theta(params[:, None] * np.exp(step * np.eye(3)))[..., 2]
    slope = np.log(nudged / model.theta(params)[:, 2:]) / step
    with np.errstate(divide="ignore", over="ignore"):
        return np.sqrt(noise_variance * squared_norm(np.matvec(frame.axes, slope) / frame.gains))
