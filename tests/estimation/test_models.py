"""`fitgym.fit` on a `Model`."""

import dask.array
import numpy as np
import pytest
import xarray as xr
from curve_fit import Counted
from scipy import stats

import fitgym
from fitgym.networks import Recipe

T = np.linspace(0, 3, 20)
BOUNDS = {"size": (0.2, 2), "rate": (0.1, 10, "log")}


def decay(t, size, rate):
    return size * np.exp(-rate * t)


def peaks(x, height1, centre1, height2, centre2):
    return height1 * np.exp(-8 * (x - centre1) ** 2) + height2 * np.exp(-8 * (x - centre2) ** 2)


DECAY = fitgym.Model(decay, T, BOUNDS)


def simulated(model, count, noise, seed=0):
    rng = np.random.default_rng(seed)
    truths = model.prior.sample(count, rng)
    return truths, model.f(model.x, *truths.T[:, :, None]) + noise * rng.standard_normal((count, model.samples))


def values(result, model, end=""):
    return np.stack([result[name + end] for name in model.prior.names], axis=-1)


def test_a_line_has_students_intervals():
    y = 1 + 2 * T + np.random.default_rng(0).normal(0, 0.1, len(T))
    exact = stats.linregress(T, y)
    result = fitgym.fit(fitgym.Model(lambda t, offset, slope: offset + slope * t, T, (-10, 10)), y)
    reach = stats.t.ppf(0.975, len(T) - 2) * exact.stderr
    found = [result[f"slope{end}"].item() - exact.slope for end in ("_low", "", "_high")]
    assert found == pytest.approx([-reach, 0, reach], abs=0.1 * reach)
    assert result["status"] == "ok"


@pytest.mark.parametrize("is_compiled", [True, False])
def test_the_estimate_is_the_posterior_mean_on_a_grid(is_compiled):
    _, curves = simulated(DECAY, 12, 0.3)
    unit = np.stack(np.meshgrid(*[(np.arange(200) + 0.5) / 200] * 2), axis=-1).reshape(-1, 2)
    on_grid = decay(T, *DECAY.prior.from_unit(unit).T[:, :, None])
    weights = np.array([((on_grid - curve) ** 2).sum(axis=1) ** (-len(T) / 2) for curve in curves])
    exact = weights @ unit / weights.sum(axis=1, keepdims=True)
    model = DECAY if is_compiled else fitgym.Model(Counted(decay), T, BOUNDS)
    assert np.abs(model.prior.to_unit(values(fitgym.fit(model, curves), model)) - exact).max() < 0.02
    assert np.abs(model.prior.to_unit(values(fitgym.fit(model, curves, "least-squares"), model)) - exact).max() > 0.05


@pytest.mark.parametrize("noise", [0.01, 0.3])
@pytest.mark.parametrize("is_known", [False, True])
def test_intervals_cover_the_truth_as_often_as_they_say(noise, is_known):
    errors = noise * (0.3 + T / 2)
    model = fitgym.Model(decay, T, BOUNDS, sigma=errors if is_known else 7 * errors, absolute_sigma=is_known)
    truths, curves = simulated(model, 1000, errors)
    result = fitgym.fit(model, curves)
    covered = (values(result, model, "_low") <= truths) & (truths <= values(result, model, "_high"))
    assert covered.mean(axis=0) == pytest.approx([0.95, 0.95], abs=0.022)
    assert (result["status"] == "poor-fit").mean() < 0.01


def test_the_status_names_what_the_data_leave_open():
    model = fitgym.Model(lambda t, slope, late: slope * t + late * (t > 5), T, (0, 1))
    result = fitgym.fit(model, 0.4 * T + np.random.default_rng(0).normal(0, 0.01, len(T)))
    assert result["status"] == "late-unidentified"
    assert "rely on slope" in result["message"].item()


@pytest.mark.parametrize(
    ("curve", "cause"), [(1 + 0.5 * np.sin(2 * T), "residuals have a shape"), (decay(T, 2.3, 1), "size beyond")]
)
def test_a_curve_that_the_model_cannot_give_is_a_poor_fit(curve, cause):
    result = fitgym.fit(DECAY, curve + np.random.default_rng(0).normal(0, 0.01, len(T)))
    assert result["status"] == "poor-fit"
    assert cause in result["message"].item()


def test_a_wrong_shape_shows_in_samples_of_any_order():
    t = np.random.default_rng(0).permutation(T)
    assert fitgym.fit(fitgym.Model(decay, t, BOUNDS), 1 + 0.5 * np.sin(2 * t))["status"] == "poor-fit"


def test_peaks_that_can_swap_are_reported_in_order_and_never_averaged():
    model = fitgym.Model(peaks, np.linspace(0, 3, 40), ([0.2, 0, 0.2, 0], [2, 3, 2, 3]))
    curves = peaks(model.x, 0.6, 2.1, 1.5, 0.8) + np.random.default_rng(0).normal(0, 0.03, (20, 40))
    result = fitgym.fit(model, curves)
    assert np.allclose(values(result, model), [1.5, 0.8, 0.6, 2.1], atol=0.07)
    assert (result["centre1_high"] - result["centre1_low"] < 0.05).all()


def test_the_intervals_of_two_decays_cover_them_in_the_order_of_their_rates():
    bounds = {"a": (0, 1), "slow": (0.1, 10, "log"), "b": (0, 1), "fast": (0.1, 10, "log")}
    model = fitgym.Model(lambda t, a, slow, b, fast: decay(t, a, slow) + decay(t, b, fast), T, bounds)
    truths, curves = simulated(model, 400, 0.01)
    truths = np.where(truths[:, [1]] < truths[:, [3]], truths, truths[:, [2, 3, 0, 1]])
    result = fitgym.fit(model, curves)
    covered = (values(result, model, "_low") <= truths) & (truths <= values(result, model, "_high"))
    assert covered.mean() > 0.91


def test_peaks_at_one_centre_keep_their_own_widths():
    def pair(x, centre1, width1, centre2, width2):
        return np.exp(-(((x - centre1) / width1) ** 2)) + np.exp(-(((x - centre2) / width2) ** 2))

    model = fitgym.Model(pair, np.linspace(-3, 3, 60), ([-1, 0.1] * 2, [1, 2] * 2))
    result = fitgym.fit(model, pair(model.x, 0, 0.3, 0, 1.5) + np.random.default_rng(0).normal(0, 0.03, (20, 60)))
    assert np.allclose(np.sort(values(result, model)[:, [1, 3]]), [0.3, 1.5], atol=0.08)


def test_where_only_a_product_counts_the_estimate_still_fits():
    model = fitgym.Model(lambda t, a, b: a * b * t, T, (0.1, 10))
    result = fitgym.fit(model, 3 * T + np.random.default_rng(0).normal(0, 0.01, len(T)))
    assert (result["a"] * result["b"]).item() == pytest.approx(3, rel=0.005)
    assert result["status"] == "a-b-unidentified"


@pytest.mark.parametrize(
    "function",
    [lambda t, a, b: (a + b) * t, lambda t, a, b: np.sqrt(2 + a - b) * t, lambda t, a, b: np.exp(a - 2 * b - t)],
)
def test_where_only_a_sum_counts_the_intervals_span_the_ridge(function):
    model = fitgym.Model(function, T, (0, 1))
    truths, curves = simulated(model, 200, 0.01)
    result = fitgym.fit(model, curves)
    covered = (values(result, model, "_low") <= truths) & (truths <= values(result, model, "_high"))
    assert covered.mean() > 0.92


def test_a_phase_near_its_seam_is_not_averaged_across_it():
    model = fitgym.Model(lambda t, size, phase: size * np.sin(5 * t + phase), T, ([0.5, -np.pi], [2, np.pi]))
    curves = np.sin(5 * T + np.pi - 0.01) + np.random.default_rng(0).normal(0, 0.1, (20, len(T)))
    assert (np.abs(fitgym.fit(model, curves)["phase"]) > np.pi - 0.15).all()


def test_a_function_of_the_whole_x_gets_one_set_at_a_time():
    def normalised(t, size, rate):
        curve = np.cumsum(np.exp(-rate * t))
        return size * curve / curve.max()

    model = fitgym.Model(normalised, T, BOUNDS)
    curves = np.array([normalised(T, 1.5, 0.7), normalised(T, 0.5, 3)])
    assert np.allclose(values(fitgym.fit(model, curves), model), [[1.5, 0.7], [0.5, 3]], rtol=1e-4)


def test_an_image_keeps_its_labels_pools_and_has_regions_and_a_lazy_form():
    rates = np.where(np.arange(12) < 6, 0.5, 2.0) * np.ones((10, 1))
    stack = decay(T, 1.0, rates[..., None]) + np.random.default_rng(0).normal(0, 0.08, (10, 12, len(T)))
    stack[0, 0] = np.nan
    model = fitgym.Model(decay, T, BOUNDS, units={"rate": "1/s"})
    labelled = xr.DataArray(stack, {"y": np.arange(10) * 0.1, "t": T}, ["y", "x", "t"]).transpose("t", ...)
    plain = fitgym.fit(model, labelled)
    pooled = fitgym.fit(model, labelled, pool=2)
    assert plain["rate"].dims == ("y", "x")
    assert plain["rate_high"].attrs["units"] == "1/s"
    assert plain["status"][0, 0] == "failed"
    assert np.abs(pooled["rate"] / rates - 1).mean() < 0.5 * np.abs(plain["rate"] / rates - 1).mean()
    regions = fitgym.compare_regions(plain, rates < 1, rates > 1)
    assert regions.loc["rate", "difference_low"] < 1.5 < regions.loc["rate", "difference_high"]
    assert "rate (1/s)" in fitgym.plot_images(plain).axes[1].get_title()
    lazy = fitgym.fit(model, dask.array.from_array(stack, (5, 6, -1)))
    assert np.allclose(lazy["rate"].compute(), plain["rate"], rtol=0.01, equal_nan=True)


def test_dqmp_finds_the_parameters():
    truths, curves = simulated(DECAY, 20, 0.005)
    result = fitgym.fit(DECAY, curves, "dqmp", networks=Recipe(samples=20_000, epochs=2, width=16))
    assert DECAY.prior.box_error(values(result, DECAY), truths) < 0.02


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fitgym.Model(decay, T, (0, np.inf)), "finite"),
        (lambda: fitgym.Model(decay, T[:2], BOUNDS), "need at least 3 samples"),
        (lambda: fitgym.Model(decay, T, BOUNDS, sigma=[1, 2]), "sigma must be"),
        (lambda: fitgym.Model(lambda t, r2: r2 * t, T, (0, 1)), "cannot be called 'r2'"),
        (lambda: fitgym.fit(DECAY, np.ones(7)), "20"),
        (lambda: fitgym.fit(DECAY, T, thickness=1e-6), "is for a viscoelastic test"),
        (lambda: fitgym.fit(DECAY, xr.DataArray(T, {"t": 2 * T})), "not the model's x"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
