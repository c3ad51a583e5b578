"""What fitgym is measured against: the direct ways of doing its jobs."""

import numpy as np
import torch
from scipy import optimize, special

from fitgym import kvfd
from fitgym.common.arrays import Floats

PRIOR = kvfd.PAPER_PRIOR


def special_function_curves(test: kvfd.Relaxation, theta: Floats) -> Floats:
    """Ramp-relaxation under a sphere for parameters (N, 3), from the incomplete beta function."""
    modulus, alpha, tau = theta.T[:, :, None]
    t = test.times
    share = np.minimum(test.ramp / t, 1)
    viscous = (t / tau) ** -alpha * special.rgamma(1 - alpha) * 1.5 * special.beta(1.5, 1 - alpha)
    load = share**1.5 + viscous * special.betainc(1.5, 1 - alpha, share)
    return test.probe.coefficient * modulus * (test.depth * t / test.ramp) ** 1.5 * load


class PlainFitEnvs:
    """The steps of `count` fitting envs, as arrays. They have no wrapper, reset, observation or info to pay for.

    The reward is the fit of the curve or, `with_network`, the output of a 3 by 64 LSTM over the 250 residuals.
    """

    def __init__(self, count: int, with_network: bool) -> None:
        self.test = kvfd.paper_test("relaxation")
        self.lstm = torch.nn.LSTM(1, 64, 3, batch_first=True).requires_grad_(False) if with_network else None
        self.theta = PRIOR.sample(count, 0)
        self.curves = special_function_curves(self.test, PRIOR.sample(count, 1))

    def step(self, actions: np.ndarray) -> Floats:
        signs = (actions[:, None] >> np.arange(3) & 1) * 2 - 1
        self.theta = PRIOR.clip(self.theta * (1 + 0.01 * signs))
        residuals = (special_function_curves(self.test, self.theta) - self.curves) / self.curves[:, -1:]
        if self.lstm is None:
            return -np.log10(np.vecdot(residuals, residuals))
        states, _ = self.lstm(torch.from_numpy(residuals.astype(np.float32)[..., None]))
        return states[np.arange(len(actions)), -1, actions].sigmoid().numpy()


def _residual(unit: Floats, test: kvfd.Test, curve: Floats) -> Floats:
    """In units of the noise, from fitgym's own compiled response, which is quicker than one on scipy.special."""
    theta = PRIOR.low + unit * (PRIOR.high - PRIOR.low)
    return (test.solver(theta[None])[0] - curve) / 1e-7


def scipy_loop(test: kvfd.Test, curves: Floats, start: Floats = (0.5, 0.5, 0.5), **options: str) -> Floats:
    """`least_squares` on each curve, with the parameters scaled to the unit box."""
    fits = [optimize.least_squares(_residual, start, bounds=(0, 1), args=(test, y), **options).x for y in curves]
    return PRIOR.from_unit(np.array(fits))


def minpack_loop(test: kvfd.Test, curves: Floats) -> Floats:
    """MINPACK's Levenberg-Marquardt, from the box's centre. It takes no bounds, so it moves the angle of a sine."""

    def residual(angles: Floats, curve: Floats) -> Floats:
        return _residual((1 + np.sin(angles)) / 2, test, curve)

    angles = [optimize.leastsq(residual, np.zeros(3), args=(curve,), full_output=True)[0] for curve in curves]
    return PRIOR.from_unit((1 + np.sin(angles)) / 2)


def lmfit_loop(test: kvfd.Test, curves: Floats) -> Floats:
    """lmfit's default method, from the centre of the box."""
    import lmfit

    def residual(params: lmfit.Parameters, curve: Floats) -> Floats:
        return _residual(np.array([each.value for each in params.values()]), test, curve)

    start = lmfit.create_params(**{name: {"value": 0.5, "min": 0, "max": 1} for name in PRIOR.names})
    fits = [lmfit.minimize(residual, start, args=(curve,), calc_covar=False).params for curve in curves]
    return PRIOR.from_unit(np.array([list(params.valuesdict().values()) for params in fits]))


def posterior_mean(test: kvfd.Test, curves: Floats, noise: float, nodes: int = 96) -> Floats:
    """The exact Bayes estimate under the paper's prior, by brute force.

    Each curve gets a grid over (alpha, log tau) that zooms in on its posterior. Every response is an
    amplitude times a shape, so E0 is integrated on its own grid around the best amplitude at each node.
    """
    power = -1 / test.probe.exponent if isinstance(test, kvfd.Creep) else 1.0
    limits = np.sort(np.array([PRIOR.low[0], PRIOR.high[0]]) ** power)
    whole = np.array([[PRIOR.low[1], np.log(PRIOR.low[2])], [PRIOR.high[1], np.log(PRIOR.high[2])]])
    cells, fine = (np.arange(nodes) + 0.5) / nodes, (np.arange(32) + 0.5) / 32
    means = []
    for curve in curves:
        box = whole
        for _ in range(8):
            alpha, log_tau = (x.ravel() for x in np.meshgrid(*(box[0] + cells[:, None] * (box[1] - box[0])).T))
            shapes = test.response(np.column_stack([np.ones_like(alpha), alpha, np.exp(log_tau)]))
            energy = np.vecdot(shapes, shapes)
            best, width = shapes @ curve / energy, noise / np.sqrt(energy)
            low = np.clip(np.clip(best, *limits) - 6 * width, *limits)
            high = np.clip(np.clip(best, *limits) + 6 * width, *limits)
            log_span = np.log(high / low)[:, None]
            amplitude = low[:, None] * np.exp(fine * log_span)
            modulus = amplitude ** (1 / power)
            log_weight = ((best / width)[:, None] ** 2 - ((amplitude - best[:, None]) / width[:, None]) ** 2) / 2
            log_weight += np.log(modulus * log_span) + log_tau[:, None]
            # The alpha profile decides the zoom, with a wide margin because a coarse grid can miss the ridge.
            profile = log_weight.max(axis=1)
            kept = np.column_stack([alpha, log_tau])[profile >= min(profile.max() - 14, np.sort(profile)[-40])]
            margin = 3 * (box[1] - box[0]) / nodes
            zoomed = np.clip([kept.min(axis=0) - margin, kept.max(axis=0) + margin], *whole)
            if ((zoomed[1] - zoomed[0]) > 0.7 * (box[1] - box[0])).all():
                break
            box = zoomed
        weight = np.exp(log_weight - log_weight.max())
        weight /= weight.sum()
        means.append([(weight * modulus).sum(), weight.sum(axis=1) @ alpha, weight.sum(axis=1) @ np.exp(log_tau)])
    return np.array(means)
