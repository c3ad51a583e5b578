"""Least squares, the posterior and their intervals, against independent answers."""

import math

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import fitgym
from fitgym import kvfd

PRIOR, NOISE = kvfd.PAPER_PRIOR, 1e-7
NAMES = ["E0", "alpha", "tau"]


def theta(result, end=""):
    return np.stack([result[name + end] for name in NAMES], axis=-1)


def simulated(name, count, seed=0):
    rng, test = np.random.default_rng(seed), kvfd.paper_test(name)
    truth = PRIOR.sample(count, rng)
    return test, truth, test.response(truth), NOISE * rng.standard_normal((count, 250))


@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_least_squares_is_the_global_optimum(name):
    test, truth, clean, noise = simulated(name, 5000)
    found = theta(fitgym.fit(test, clean + noise, "least-squares", prior=PRIOR))
    misfit = ((test.response(found) - clean - noise) ** 2).sum(axis=1)
    assert (misfit <= (noise**2).sum(axis=1)).all()
    # Optima on the wall of E0 are the hard ones.
    for row in [0, 1, *np.flatnonzero(found[:, 0] > 99_999)[:6]]:
        for start in PRIOR.to_unit(np.array([found[row], truth[row]])):
            peer = least_squares(
                lambda unit, row=row: (test.response(PRIOR.from_unit(unit)) - clean[row] - noise[row]) / NOISE,
                start,
                bounds=(0, 1),
            )
            assert misfit[row] / NOISE**2 <= 2 * peer.cost * (1 + 1e-6)
    exact = theta(fitgym.fit(test, clean[:500], "least-squares", prior=PRIOR))
    assert (np.abs(exact / truth[:500] - 1) < 1e-5).all(axis=1).mean() >= 0.99


@pytest.mark.parametrize("bounds", [kvfd.Uniform, kvfd.LogUniform])
@pytest.mark.parametrize("name", ["relaxation", "creep"])
def test_bayes_matches_a_posterior_on_a_dense_grid(name, bounds):
    test, noise = kvfd.paper_test(name), 6e-7
    prior = kvfd.Prior(E0=bounds(1e4, 3e4), alpha=bounds(0.1, 0.5), tau=bounds(1, 100))
    curve = test.response([2.4e4, 0.25, 12]) + noise * np.random.default_rng(1).standard_normal(250)
    cells = (np.arange(120) + 0.5) / 120
    grid = prior.from_unit(np.stack(np.meshgrid(cells, cells, cells, indexing="ij"), axis=-1))
    shapes = test.response(grid[0]) / grid[0, ..., :1] ** test.modulus_power
    amplitudes = grid[..., 0] ** test.modulus_power
    misfit = curve @ curve - 2 * amplitudes * (shapes @ curve) + amplitudes**2 * (shapes**2).sum(axis=-1)
    weights = (misfit / misfit.min()) ** -125.0  # The noise level is integrated out.
    result = fitgym.fit(test, curve, prior=prior)
    for axis in range(3):
        marginal = weights.sum(axis=tuple({0, 1, 2} - {axis})) / weights.sum()
        ends = np.interp([0.025, 0.975], np.cumsum(marginal), cells + 0.5 / 120)
        found = [prior.to_unit(theta(result, end))[axis] for end in ("", "_low", "_high")]
        assert found[0] == pytest.approx(marginal @ cells, abs=0.02 * np.ptp(ends))
        assert found[1:] == pytest.approx(ends, abs=0.08 * np.ptp(ends))


@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
@pytest.mark.parametrize(
    ("method", "correlation", "least"), [("bayes", 0, 0.93), ("bayes", 0.8, 0.9), ("least-squares", 0, 0.9)]
)
def test_intervals_cover_the_truth(name, method, correlation, least):
    test, truth, clean, noise = simulated(name, 3000)
    result = fitgym.fit(test, clean + lfilter([1], [1, -correlation], noise), method, prior=PRIOR)
    covered = ((theta(result, "_low") <= truth) & (truth <= theta(result, "_high"))).mean(axis=0)
    # A flat profile covers the whole prior, so least squares may cover more.
    assert least < covered.min() <= covered.max() < (0.97 if method == "bayes" else 0.997)
    assert (result.status == "poor-fit").mean() < 0.01


@pytest.mark.parametrize("method", ["bayes", "least-squares", "dqmp", "q-learning"])
def test_a_well_determined_interval_is_the_cramer_rao_bound(method):
    test, truth, noise = kvfd.paper_test("relaxation"), [2e4, 0.5, 5], 1e-9
    curves = test.response(truth) + noise * np.random.default_rng(0).standard_normal((50, 250))
    result = fitgym.fit(test, curves, method)
    for name, bound in kvfd.cramer_rao(test, truth, noise).items():
        assert np.median(np.log(result[f"{name}_high"] / result[f"{name}_low"])) == pytest.approx(
            3.92 * bound, rel=0.08
        )


@pytest.mark.parametrize(
    ("name", "bounds"), [("relaxation", [30, 15, 279]), ("load-unload", [26, 20, 251]), ("creep", [53, 26, 488])]
)
def test_cramer_rao_check_values(name, bounds):
    found = kvfd.cramer_rao(name, [[20000, 0.2, 50]], NOISE)
    assert [100 * found[each].item() for each in NAMES] == pytest.approx(bounds, abs=0.6)


@pytest.mark.parametrize("kind", [kvfd.Relaxation, kvfd.LoadUnload, kvfd.Creep])
@pytest.mark.parametrize("alpha", [0.05, 0.6])
def test_a_pure_power_law_is_within_reach(kind, alpha):
    test = kind(kvfd.Sphere(5e-6), 1e-6, 1, np.arange(1, 61) / 30)
    curve = test.solver(np.array([[0, alpha, 700.0]]), by_strength=True)[0]
    for method in ("least-squares", "bayes"):
        result = fitgym.fit(test, curve, method, reference_time=1)
        assert [result.alpha, result.E_ref] == pytest.approx([alpha, 700 / math.gamma(1 - alpha)], rel=1e-4)
        assert 1e-3 * result.E_ref > result.E0
        assert result.status == "tau-unidentified"


@pytest.mark.parametrize("method", ["bayes", "least-squares"])
@pytest.mark.parametrize("kind", [kvfd.Relaxation, kvfd.Creep])
def test_scaling_the_force_or_the_time_scales_the_answer_and_nothing_else(kind, method):
    def fitted(stiffer, slower):
        test = kind(kvfd.Plate(), 0.01, slower, slower * np.arange(1, 101) / 20)
        curves = test.response(np.array([[900, 0.3, 2], [900, 0.1, 1e6], [900, 0.6, 0.1]]) * [stiffer, 1, slower])
        noise = 0.01 * np.random.default_rng(0).standard_normal(curves.shape)
        return fitgym.fit(test, curves * (1 + noise), method)

    plain, scaled = fitted(1, 1), fitted(3e4, 1e-3)
    assert (plain.status == scaled.status).all()
    for name in list(plain)[:-2]:
        factor = {"Pa": 3e4, "s": 1e-3, "1": 1}[plain[name].units]
        assert scaled[name].values == pytest.approx(factor * plain[name].values, rel=1e-4)


def test_a_wrong_shape_is_a_poor_fit_however_high_r2_is():
    test = kvfd.paper_test("relaxation")
    two_springpots = test.response([5e3, 0.05, 1e5]) + test.response([5e3, 0.7, 1])
    result = fitgym.fit(test, two_springpots + 5e-10 * np.random.default_rng(0).standard_normal(250))
    assert result.r2 > 0.9999
    assert result.status == "poor-fit"


def test_a_one_sided_bound_on_tau_is_named():
    test = kvfd.paper_test("relaxation")
    result = fitgym.fit(
        test, test.response([1, 0.3, 1e14]) + NOISE * np.random.default_rng(0).standard_normal(250), "least-squares"
    )
    assert "bounds tau from below only" in result.message.item()
    assert (result.tau_high, result.E0_low) == (np.inf, 0)
    assert result.alpha_low < 0.3 < result.alpha_high < 0.5


@pytest.mark.parametrize("method", ["bayes", "least-squares"])
@pytest.mark.parametrize("prior", [PRIOR, kvfd.WIDE_PRIOR])
def test_any_finite_curve_gets_ordered_numbers_or_fails(method, prior):
    rng = np.random.default_rng(0)
    curves = rng.standard_normal((3, 200, 250)) * 10 ** rng.uniform(-30, 30, (3, 200, 1))
    curves[1], curves[2, :, 1:] = curves[1].cumsum(axis=1), 0
    result = fitgym.fit("creep", curves, method, prior=prior)
    fitted = (result.status != "failed").values
    for name in [*NAMES, "E_ref"]:
        low, value, high = (result[name + end].values[fitted] for end in ("_low", "", "_high"))
        assert ((low >= 0) & (low <= value) & (value <= high)).all()
    assert (result.status == "ok").mean() < 0.02


@pytest.mark.parametrize("name", ["relaxation", "creep"])
@pytest.mark.parametrize("share", [1e-4, 1e-2])
def test_under_the_default_prior_least_squares_is_as_good_as_the_truth(name, share):
    model, rng = kvfd.Model(name, kvfd.WIDE_PRIOR), np.random.default_rng(0)
    clean = model.response(model.prior.sample(20_000, rng))
    noise = share * clean.max(axis=1, keepdims=True) * rng.standard_normal(clean.shape)
    unexplained = 1 - fitgym.fit(name, clean + noise, "least-squares").r2.values
    excess = 250 * (unexplained * (clean + noise).var(axis=1) / (noise**2).mean(axis=1) - 1)
    # A nearly elastic curve has one optimum at each end of alpha, and noise cannot tell them apart.
    assert excess.max() < 2
    assert (excess > 0.02).sum() <= 5


def test_a_profile_interval_ends_where_chi_square_has_risen_by_3_84():
    test, _, clean, noise = simulated("creep", 60, seed=3)
    result, rises = fitgym.fit(test, clean + noise, "least-squares", prior=PRIOR), []
    for curve, best, *ends in zip(
        clean + noise, theta(result), result.tau_low.values, result.tau_high.values, strict=True
    ):
        lowest = (((test.response(best) - curve) / NOISE) ** 2).sum()
        for tau in (end for end in ends if 1.001 < end < 999):

            def residual(rest, curve=curve, tau=tau):
                return (test.response([np.exp(rest[0]), rest[1], tau]) - curve) / NOISE

            refit = least_squares(residual, [np.log(best[0]), best[1]], bounds=([2, 0.009], [np.log(100_001), 0.99001]))
            rises.append((2 * refit.cost / lowest - 1) * 247)
    assert len(rises) > 30
    assert np.array(rises) == pytest.approx(4.3, abs=1)  # Chance correlation widens a few.
