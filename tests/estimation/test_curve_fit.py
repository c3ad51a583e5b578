import math
import warnings
from contextlib import suppress

import nist
import numpy as np
import pandas as pd
import pytest
from curve_fit import Counted
from scipy import optimize

import fitgym
from fitgym import kvfd
from fitgym.agents import SolveError
from fitgym.envs.fitting.examples import EXAMPLES
from fitgym.networks import Recipe

X = np.linspace(0, 4, 40)
TINY = Recipe(samples=2000, epochs=1, width=8)
BOX = ([-3, 0, -1], [3, 3, 1])


def decay(x, size, rate, offset):
    return size * np.exp(-rate * x) + offset


def polynomial(x, *coefficients):
    return np.polynomial.chebyshev.chebval(x / 2 - 1, coefficients)


Y = decay(X, -2, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.05, len(X))
LAGS = np.abs(np.subtract.outer(X, X))


def test_nists_certified_values(shared_data):
    paths = sorted(shared_data.glob("nist/*.dat"))
    assert len(paths) == 18
    for problem in map(nist.load, paths):
        for start in problem.starts:
            found, covariance = fitgym.curve_fit(problem.function, problem.x, problem.y, start)
            unpolished, _ = fitgym.curve_fit(problem.function, problem.x, problem.y, start, polish=False)
            assert nist.digits(found, problem.certified) >= 4, problem.name
            assert (
                np.allclose((unpolished - problem.certified) / problem.errors, 0, atol=0.002)
                or problem.name == "Lanczos1"
            )
            assert nist.digits(np.sqrt(np.diag(covariance)), problem.errors) >= 3 or problem.name == "Lanczos1"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [0, 0, 0]},
        {"p0": [-1, 1, 0], "sigma": 0.05 + X / 10},
        {"p0": [-1, 1, 0], "sigma": 0.05 + X / 10, "absolute_sigma": True},
        {"p0": [-1, 1, 0], "sigma": 0.01 * np.exp(-LAGS), "absolute_sigma": True},
        {"bounds": BOX},
        {"bounds": BOX, "x_scale": "jac", "loss": "linear"},
        {"bounds": ([-1e6, 0, -1e6], 1e6)},
        {"bounds": (-1e3, 1e3)},
        {"p0": [-1, 1, 0], "bounds": (-1e12, 1e12)},
        {"bounds": ([-3, 0, -1], [3, 1, 1])},
        {"bounds": ([-np.inf, 0, 0], np.inf)},
        {"bounds": optimize.Bounds(*BOX)},
    ],
)
def test_the_result_is_scipys(options):
    ours = fitgym.curve_fit(decay, X.tolist(), Y.tolist(), **options)
    theirs = optimize.curve_fit(decay, X, Y, **options | {"p0": [-1, 0.9, 0.1]}, ftol=1e-14, xtol=1e-14, gtol=1e-14)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-5)
    assert ours[1] == pytest.approx(theirs[1], rel=1e-3)


def test_a_linear_model_has_the_closed_form():
    design = np.polynomial.chebyshev.chebvander(X / 2 - 1, 9)
    exact, misfit = np.linalg.lstsq(design, Y)[:2]
    found, covariance = fitgym.curve_fit(polynomial, X, Y, np.zeros(10))
    assert found == pytest.approx(exact, abs=1e-8)
    assert np.diag(covariance) == pytest.approx(np.diag(np.linalg.inv(design.T @ design)) * misfit / 30, rel=1e-4)


@pytest.mark.parametrize("networks", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_bounds_alone_lead_to_the_global_optimum(name, networks):
    example, rng = EXAMPLES[name], np.random.default_rng(7)
    f, x, truths = example.function, example.x, example.bounds.sample(6, rng)
    clean = f(x, *truths.T[:, :, None])
    curves = clean + rng.normal(0, 0.02, clean.shape)
    found, _ = fitgym.curve_fit(f, x, curves.reshape(2, 3, -1), bounds=example.bounds, networks=networks and TINY)
    misfits = ((f(x, *found.reshape(6, -1).T[:, :, None]) - curves) ** 2).sum(axis=1)
    assert (misfits <= ((clean - curves) ** 2).sum(axis=1)).all()


def test_a_batch_equals_its_curves_and_a_bad_one_is_named():
    curves = np.array([Y, Y * np.nan, 2 * Y])
    with pytest.warns(fitgym.FitWarning, match="1 hold NaN"):
        found, covariance = fitgym.curve_fit(decay, X, curves, [[-1, 1, 0]] * 3, sigma=np.full(curves.shape, 0.1))
    assert np.isnan(found[1]).all()
    assert found[2] == pytest.approx(fitgym.curve_fit(decay, X, 2 * Y)[0], rel=1e-4)
    assert covariance[0] == pytest.approx(fitgym.curve_fit(decay, X, Y)[1], rel=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: a * np.sqrt(b) * x + np.log(b),
        lambda x, a, b: a * math.sqrt(b) * x + math.log(b),
        lambda x, a, b: a * x * np.sqrt(np.max(b)) + np.log(b),
    ],
)
def test_a_region_where_the_function_is_not_defined_is_stepped_around(function):
    y = 3 * 0.1 * X + math.log(0.01)
    assert fitgym.curve_fit(function, X, y, bounds=(-5, 5))[0] == pytest.approx([3, 0.01])
    assert fitgym.curve_fit(function, X, y, [1, 4])[0] == pytest.approx([3, 0.01])


def test_a_search_that_does_not_converge_says_so():
    with pytest.raises(SolveError, match="did not converge"):
        fitgym.curve_fit(decay, X, Y, [100, 50, 9], max_steps=2)
    with pytest.warns(fitgym.FitWarning, match="2 searches did not converge"):
        assert np.isnan(fitgym.curve_fit(decay, X, [Y, Y], [100, 50, 9], max_steps=2)[0]).all()


def test_parameters_that_the_data_cannot_part_have_an_infinite_covariance():
    with pytest.warns(fitgym.FitWarning, match="do not determine"):
        found, covariance = fitgym.curve_fit(lambda x, a, b: a * b * x, X, 6 * X + 0.01 * np.cos(9 * X))
    assert (found.prod(), np.isinf(covariance).all()) == (pytest.approx(6, rel=1e-3), True)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda x, a: x[:3] * a, {}, r"must return shape \(40,\)"),
        (lambda x, a: x * a * 1j, {}, "real numbers"),
        (lambda x, a: None, {}, "real numbers"),
        (lambda x, a: x * np.nan, {}, "returns NaN"),
        (lambda x, a: {}["key"], {}, "raises KeyError"),
        (lambda x, a: math.log(-1), {}, "raises ValueError"),
        (polynomial, {"p0": np.ones(101)}, "from 1 to 100 parameters"),
        (polynomial, {}, "number of parameters is not known"),
        (decay, {"p0": [1, 1]}, "raises TypeError"),
        (decay, {"p0": [9, 1, 0], "bounds": BOX}, "outside of provided bounds"),
        (decay, {"bounds": (1, 0)}, "below its upper bound"),
        (decay, {"bounds": [(0, 1)] * 3}, r"\(lows, highs\)"),
        (decay, {"bounds": {"size": (0, 1), "speed": (0, 1)}}, "the function takes size, rate, offset"),
        (decay, {"sigma": np.zeros(40)}, "sigma must be positive"),
        (decay, {"sigma": -np.eye(40)}, "positive definite"),
        (decay, {"loss": "soft_l1"}, "'loss' is not a supported"),
        (decay, {"networks": True}, "must be finite"),
    ],
)
def test_bad_input_names_its_cause(function, options, cause):
    with pytest.raises(ValueError, match=cause):
        fitgym.curve_fit(function, X, Y, **options)


def test_the_zener_model_is_recovered():
    times = np.geomspace(0.01, 100, 60)
    bounds = kvfd.Prior(E0=(0, 2e3), E1=(0, 5e3), alpha=(0.1, 0.99), tau=kvfd.LogUniform(0.01, 100))
    found, _ = fitgym.curve_fit(kvfd.zener_modulus, times, kvfd.zener_modulus(times, 400, 900, 0.8, 2), bounds=bounds)
    assert found == pytest.approx([400, 900, 0.8, 2], rel=1e-5)


def test_a_hundred_parameters_have_the_closed_form():
    x = 2 + 2 * np.cos(np.linspace(0, np.pi, 300))
    y = np.random.default_rng(1).normal(size=len(x))
    exact = np.linalg.lstsq(np.polynomial.chebyshev.chebvander(x / 2 - 1, 99), y)[0]
    assert fitgym.curve_fit(polynomial, x, y, np.zeros(100))[0] == pytest.approx(exact, abs=1e-7)


def test_a_data_frame_serves_as_x_and_its_empty_rows_can_be_omitted():
    table = pd.DataFrame({"time": X, "dose": np.cos(X)})
    y = 2 * np.exp(-table["time"]) + 3 * table["dose"]
    table.loc[4, "dose"] = np.nan
    found, _ = fitgym.curve_fit(lambda x, a, b: a * np.exp(-x["time"]) + b * x["dose"], table, y, nan_policy="omit")
    assert found == pytest.approx([2, 3])


def test_each_curve_of_a_batch_omits_its_own_samples():
    curves = np.array([Y, Y])
    curves[1, ::3] = np.nan
    found, covariance = fitgym.curve_fit(decay, X, curves, [-1, 1, 0], nan_policy="omit", polish=True)
    for curve, params, matrix in zip(curves, found, covariance, strict=True):
        expected = optimize.curve_fit(decay, X, curve, [-1, 1, 0], nan_policy="omit", ftol=1e-14, xtol=1e-14)
        assert params == pytest.approx(expected[0], rel=1e-5)
        assert matrix == pytest.approx(expected[1], rel=1e-4)


@pytest.mark.parametrize("budget", [60, 300])
@pytest.mark.parametrize("options", [{"p0": [100, 50, 9]}, {"bounds": BOX}])
def test_the_budget_holds_over_all_restarts(options, budget):
    counted = Counted(decay)
    with suppress(SolveError), warnings.catch_warnings(action="ignore"):
        fitgym.curve_fit(counted, X, Y, maxfev=budget, **options)
    assert 0 < counted.calls <= budget


def test_a_linear_problem_of_low_rank_is_not_restarted():
    counted = Counted(lambda x, *params: x * sum(params))
    with pytest.warns(optimize.OptimizeWarning):
        found, _ = fitgym.curve_fit(counted, X, Y, np.ones(5))
    assert found.sum() == pytest.approx(X @ Y / (X @ X))
    assert counted.calls < 150
