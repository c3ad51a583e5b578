"""`fitgym.fit` on a `Model` beside the exact posterior mean, and on diffusion MRI beside other methods.

python benchmarks/model_accuracy.py posterior [CURVES] | diffusion OSIPI/generic.json   [--publish]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from report import row, seconds, table
from scipy import optimize

import fitgym

SEED = 86_243
NOISE_LEVELS = (0.01, 0.1)
CURVES_FOR_COVERAGE = 2000
PARTICLES = 800
MOVES = 20
LAST_MOVES = 150


def dose_response(dose, top, midpoint, slope):
    return top / (1 + (midpoint / dose) ** slope)


def two_decays(t, fast, fast_rate, slow, slow_rate, offset):
    return fast * np.exp(-fast_rate * t) + slow * np.exp(-slow_rate * t) + offset


def two_peaks(x, height1, centre1, width1, height2, centre2, width2, offset):
    return (
        height1 * np.exp(-0.5 * ((x - centre1) / width1) ** 2)
        + height2 * np.exp(-0.5 * ((x - centre2) / width2) ** 2)
        + offset
    )


def ivim(b, S0, f, Dp, D):
    return S0 * (f * np.exp(-b * Dp) + (1 - f) * np.exp(-b * D))


MODELS = {
    "Dose response (3)": fitgym.Model(
        dose_response, np.geomspace(0.1, 10, 16), {"top": (0.5, 2), "midpoint": (0.1, 30, "log"), "slope": (0.5, 3)}
    ),
    "Two decays (5)": fitgym.Model(
        two_decays,
        np.linspace(0, 5, 40),
        {
            "fast": (0.1, 1),
            "fast_rate": (1, 10, "log"),
            "slow": (0.1, 1),
            "slow_rate": (0.1, 1, "log"),
            "offset": (0, 0.3),
        },
    ),
    "Two peaks (7)": fitgym.Model(
        two_peaks, np.linspace(0, 10, 50), ([0.2, 2, 0.4, 0.2, 5, 0.4, -0.2], [1.5, 5, 1.5, 1.5, 8, 1.5, 0.2])
    ),
}


def posterior_mean(model: fitgym.Model, curve: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By a population of Markov chains, cooled from the prior, that move along each other's differences.

    It shares no code with fitgym's sampler. The noise level is unknown, with Jeffreys's prior.
    """
    prior = model.prior
    k = len(prior)

    def log_likelihood(unit):
        residuals = model.f(model.x, *prior.from_unit(unit).T[:, :, None]) - curve
        return -len(curve) / 2 * np.log(np.vecdot(residuals, residuals))

    def move(unit, logs, power):
        lengths = 2.38 / np.sqrt(2 * k) * rng.choice([1, 0.3, 0.1], (PARTICLES, 1))
        proposed = unit + lengths * (unit[rng.permutation(PARTICLES)] - unit[rng.permutation(PARTICLES)])
        new_logs = log_likelihood(proposed)
        accepted = (np.abs(proposed - 0.5) < 0.5).all(axis=1) & (
            np.log(rng.random(PARTICLES)) < power * (new_logs - logs)
        )
        unit[accepted] = proposed[accepted]
        logs[accepted] = new_logs[accepted]

    unit = rng.random((PARTICLES, k))
    logs = log_likelihood(unit)
    power = 0.0
    while power < 1:
        rise = min(1 - power, 0.7 / logs.std())
        power = min(power + rise + 1e-12, 1)
        weights = np.exp(rise * (logs - logs.max()))
        chosen = rng.choice(PARTICLES, PARTICLES, p=weights / weights.sum())
        unit = unit[chosen]
        logs = logs[chosen]
        for _ in range(MOVES):
            move(unit, logs, power)
    means = []
    for _ in range(LAST_MOVES):
        move(unit, logs, 1.0)
        means.append(unit.mean(axis=0))
    return prior.from_unit(np.mean(means[LAST_MOVES // 3 :], axis=0))


def values(result, model: fitgym.Model, end: str = "") -> np.ndarray:
    return np.column_stack([result[name + end] for name in model.prior.names])


def simulated(model: fitgym.Model, count: int, noise: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    truths = model.prior.sample(count, rng)
    return truths, model.f(model.x, *truths.T[:, :, None]) + noise * rng.standard_normal((count, model.samples))


def posteriors(count: str = "300") -> None:
    compared = slice(int(count))
    titles = ("Function (parameters)", "Noise", "Box error of MCMC", "`bayes`", "`dqmp`", "`least-squares`")
    with table("functions-posterior", *titles, "Coverage, least and most"):
        for name, model in MODELS.items():
            for noise in NOISE_LEVELS:
                rng = np.random.default_rng(SEED)
                truths, curves = simulated(model, CURVES_FOR_COVERAGE, noise, rng)
                exact = model.prior.box_error(
                    [posterior_mean(model, each, rng) for each in curves[compared]], truths[compared]
                )
                result = fitgym.fit(model, curves)
                fits = [result, *(fitgym.fit(model, curves[compared], method) for method in ("dqmp", "least-squares"))]
                errors = [model.prior.box_error(values(fit, model)[compared], truths[compared]) for fit in fits]
                covered = ((values(result, model, "_low") <= truths) & (truths <= values(result, model, "_high"))).mean(
                    axis=0
                )
                excess = (f"{error / exact - 1:+.1%}" for error in errors)
                row(name, noise, f"{exact:.4f}", *excess, f"{covered.min():.1%}, {covered.max():.1%}")


def diffusion(path: str) -> None:
    tissues = json.loads(Path(path).read_text())
    b = np.array(tissues.pop("config")["bvalues"], float)
    truths = np.repeat([[1, each["f"], each["Dp"], each["D"]] for each in tissues.values()], 60, axis=0)
    clean = ivim(b, *truths.T[:, :, None])
    real, imaginary = np.random.default_rng(SEED).normal(0, 1 / 30, (2, *clean.shape))
    curves = np.hypot(clean + real, imaginary)
    bounds = {"S0": (0.7, 1.3), "f": (0, 1), "Dp": (0.005, 0.2), "D": (0, 0.005)}
    uniform = fitgym.Model(ivim, b, bounds)
    logarithmic = fitgym.Model(ivim, b, bounds | {"Dp": (0.005, 0.2, "log")})
    low = uniform.prior.low
    high = uniform.prior.high
    fitters = {
        "`bayes`, Dp log-uniform": lambda: values(fitgym.fit(logarithmic, curves), logarithmic),
        "`bayes`, Dp uniform": lambda: values(fitgym.fit(uniform, curves), uniform),
        "`least-squares`": lambda: values(fitgym.fit(uniform, curves, "least-squares"), uniform),
        "A loop of SciPy's bounded `curve_fit`, from a typical tissue": lambda: np.array(
            [
                optimize.curve_fit(ivim, b, curve, [1, 0.1, 0.03, 0.001], bounds=(low, high), maxfev=5000)[0]
                for curve in curves
            ]
        ),
    }
    with table("functions-diffusion", "Method", "Box error", "ms a curve"):
        for name, fitter in fitters.items():
            error = np.sqrt(np.mean(((fitter() - truths) / (high - low))[:, 1:] ** 2))
            row(name, f"{error:.3f}", f"{1e3 * seconds(fitter) / len(curves):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"posterior": posteriors, "diffusion": diffusion}[sys.argv[1]](*sys.argv[2:])
