"""What fitgym is measured against: the direct ways of doing its jobs."""

import numpy as np
import torch
from scipy import optimize, special

from fitgym import kvfd
from fitgym.common.arrays import Floats

PRIOR = kvfd.PAPER_PRIOR


def special_function_curve(test: kvfd.Relaxation, theta: Floats) -> Floats:
    """Ramp-relaxation under a sphere, from the incomplete beta function."""
    modulus, alpha, tau = theta
    t, share = test.times, np.minimum(test.ramp / test.times, 1)
    viscous = (t / tau) ** -alpha * special.rgamma(1 - alpha) * 1.5 * special.beta(1.5, 1 - alpha)
    load = share**1.5 + viscous * special.betainc(1.5, 1 - alpha, share)
    return test.probe.coefficient * modulus * (test.depth * t / test.ramp) ** 1.5 * load


class DirectEnv:
    """Each step computes one scipy.special curve and runs a 3 x 64 LSTM over the 250 residuals."""

    def __init__(self) -> None:
        self.test = kvfd.paper_test("relaxation")
        self.lstm, self.head = torch.nn.LSTM(1, 64, 3, batch_first=True), torch.nn.Linear(64, 8)
        truth, self.theta = PRIOR.sample(2, 0)
        self.curve = special_function_curve(self.test, truth)

    def step(self, action: int) -> float:
        signs = np.array([action & 1, action >> 1 & 1, action >> 2]) * 2 - 1
        self.theta = PRIOR.clip(self.theta * (1 + 0.01 * signs))
        residual = (special_function_curve(self.test, self.theta) - self.curve) / self.curve.max()
        with torch.inference_mode():
            states, _ = self.lstm(torch.tensor(residual, dtype=torch.float32).view(1, -1, 1))
            return float(torch.sigmoid(self.head(states[0, -1]))[action])


def scipy_loop(
    test: kvfd.Test, curves: Floats, special_functions: bool = False, start: Floats = (0.5, 0.5, 0.5)
) -> Floats:
    """`least_squares` on each curve from the centre of the box, with fitgym's own fast response unless told."""

    def residual(unit: Floats, curve: Floats) -> Floats:
        theta = PRIOR.low + unit * (PRIOR.high - PRIOR.low)
        model = special_function_curve(test, theta) if special_functions else test.solver(theta[None])[0]
        return (model - curve) / 1e-7

    fits = [optimize.least_squares(residual, start, bounds=(0, 1), args=(curve,)).x for curve in curves]
    return PRIOR.from_unit(np.array(fits))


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
