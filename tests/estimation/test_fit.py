import numpy as np
import pytest
import xarray as xr

import fitgym
from fitgym import kvfd
from fitgym.estimation import engines

TEST = kvfd.paper_test("relaxation")
METHODS = ["bayes", "least-squares", "dqmp", "q-learning"]
NAMES = ["E0", "alpha", "tau"]


def noisy(curves, share):
    return curves + share * curves.max(axis=-1, keepdims=True) * np.random.default_rng(0).standard_normal(curves.shape)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_the_default_prior_holds_brain_rubber_and_bone(name, method):
    truth = np.array([[30, 0.2, 5], [2e6, 0.6, 0.01], [2e10, 0.1, 1e-3], [500, 0.9, 40]])
    result = fitgym.fit(name, kvfd.paper_test(name).response(truth), method, reference_time=2)
    assert result[NAMES].to_dataarray().T.values == pytest.approx(truth, rel=1e-4)
    assert result.E_ref.values == pytest.approx(kvfd.relaxation_modulus(truth, 2), rel=1e-6)
    assert result.r2.values == pytest.approx(1)
    assert set(result.status.values) == {"ok"}


@pytest.mark.parametrize("alpha", [0.08, 0.3, 0.7])
@pytest.mark.parametrize("method", METHODS)
def test_a_power_law_gives_alpha_and_the_modulus_but_no_tau(alpha, method):
    theta = [1e-9, alpha, 1e12 ** (1 / alpha)]
    result = fitgym.fit(TEST, noisy(TEST.response(theta), 0.002), method)
    assert result.status == "tau-unidentified"
    assert float(result.alpha) == pytest.approx(alpha, abs=0.015)
    assert float(result.E_ref) == pytest.approx(kvfd.relaxation_modulus(theta, 0.5), rel=0.01)


def test_a_wrong_shape_is_a_poor_fit_and_plain_noise_is_not():
    curve = TEST.response([1e4, 0.3, 10])
    result = fitgym.fit(TEST, [curve * (1 + 0.1 * np.sin(4 * TEST.times)), noisy(curve, 0.3)])
    assert result.status.values.tolist() == ["poor-fit", "tau-unidentified"]


def test_a_prior_that_is_too_narrow_is_named():
    result = fitgym.fit(TEST, TEST.response([1e7, 0.3, 10]), prior=kvfd.PAPER_PRIOR)
    assert result.status == "poor-fit"
    assert "E0 is at the prior's bound" in result.message.item()


@pytest.mark.parametrize("method", METHODS)
def test_bad_curves_fail_with_a_reason_and_leave_the_rest_alone(method):
    truth = kvfd.PAPER_PRIOR.sample(8, 0)
    curves = np.ma.array(TEST.response(truth))
    curves[0, 7], curves[1], curves[2], curves[3, 9], curves[4, 3] = np.nan, 0, -curves[2], np.inf, np.ma.masked
    result = fitgym.fit(TEST, curves.reshape(2, 4, 250), method, prior=kvfd.PAPER_PRIOR)
    assert result.status.values.ravel().tolist() == ["failed"] * 5 + ["ok"] * 3
    for message, cause in zip(result.message.values.flat, ["index 7", "flat", "sign", "infinity", "NaN"], strict=False):
        assert cause in message
    assert np.isnan(result.E_ref.values.flat[:5]).all()
    assert result.tau.values[1, 1:] == pytest.approx(truth[5:, 2], rel=1e-4)


def test_batches_with_nothing_to_fit():
    assert fitgym.fit(TEST, np.zeros((2, 250))).status.values.tolist() == ["failed"] * 2
    assert fitgym.fit(TEST, np.zeros((0, 250))).sizes == {"curve": 0}


def test_labelled_curves_keep_their_labels():
    curves = xr.DataArray(TEST.response([[1e3, 0.2, 5], [2e3, 0.4, 5]]).T, {"time": TEST.times, "x": [10, 20]})
    assert float(fitgym.fit(TEST, curves).alpha.sel(x=20)) == pytest.approx(0.4)


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_measured_load_and_unload_is_fitted_with_ting(method):
    times = np.arange(1, 81) / 40
    test = kvfd.Measured(kvfd.Sphere(5e-6), times, 1e-6 * np.sin(np.pi * times / 2.05))
    result = fitgym.fit(test, test.response([800, 0.35, 0.3]), method)
    assert result.status == "ok"
    assert result[NAMES].to_dataarray().values == pytest.approx([800, 0.35, 0.3], rel=0.01)


@pytest.mark.parametrize(
    ("curves", "settings", "cause"),
    [
        (np.ones((3, 100)), {}, r"shape \(..., 250\)"),
        (np.ones(250), {}, "flat"),
        (np.full(250, np.nan), {}, "NaN"),
        ([[1, 2], [3]], {}, "regular array"),
        (TEST.times, {"method": "magic"}, "choose from 'bayes'"),
        (TEST.times, {"reference_time": 0}, "reference_time"),
        (TEST.times, {"prior": "paper"}, "kvfd.Prior"),
    ],
)
def test_bad_input_names_its_cause(curves, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fitgym.fit(TEST, curves, **settings)


@pytest.mark.parametrize("kind", [kvfd.Relaxation, kvfd.LoadUnload, kvfd.Creep, kvfd.Measured])
def test_a_long_test_is_fitted_through_a_thinned_table_as_through_the_whole_one(kind, monkeypatch):
    times = np.linspace(0.001, 1.9, 1200)
    drive = (times, 1e-6 * np.sin(times / 2)) if kind is kvfd.Measured else (1e-6, 1.0, times)
    test = kind(kvfd.Sphere(5e-6), *((1e-9, 1.0, times) if kind is kvfd.Creep else drive))
    clean = test.response([2000, 0.3, 1.0])
    curves = clean + clean.max() * np.array([[0], [1e-3], [0.05]]) * np.random.default_rng(0).normal(size=len(times))
    thinned = fitgym.fit(test, curves)
    monkeypatch.setattr(engines, "LONG_TEST", len(times))
    engines.engine_for.cache_clear()
    whole = fitgym.fit(test, curves)
    assert [thinned[name][0].item() for name in ("E0", "alpha", "tau")] == pytest.approx([2000, 0.3, 1.0], rel=1e-4)
    for name in ("alpha", "alpha_low", "alpha_high"):
        assert (abs(thinned[name] - whole[name]) < 0.02 * (whole.alpha_high - whole.alpha_low))[1:].all()
