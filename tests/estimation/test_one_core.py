"""One curve gets one answer through every entry, for every material, and its status and message are honest."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fitgym
from fitgym import Curve, kvfd
from fitgym.estimation import engines
from fitgym.estimation.estimate import summarise
from fitgym.kvfd.materials import KVFD

TIMES = np.arange(1, 201) / 50
SPHERE = kvfd.Sphere(5e-6)
RELAXATION = kvfd.Relaxation(SPHERE, 1e-6, 1, TIMES)
CREEP = kvfd.Creep(kvfd.Plate(), 800, 0.25, np.arange(1, 101) / 25)
THETA = [2000, 0.3, 0.5]
COMPARED = [f"{name}{end}" for name in ("E_ref", "alpha_ref", "alpha", "E0") for end in ("", "_low", "_high")]


def noisy(curves, share, seed=0):
    return curves + share * curves.max() * np.random.default_rng(seed).standard_normal(curves.shape)


def assert_same(first, *others):
    for other in others:
        assert np.ravel(other["status"])[0] == first["status"]
        for name in COMPARED:
            assert np.ravel(other[name])[0] == pytest.approx(float(first[name]), rel=1e-3)


FORCES = {
    "right": RELAXATION.response(THETA),
    "wrong": RELAXATION.response(THETA) * (1 + 0.06 * np.sin(5 * TIMES)),
    "layer": kvfd.Relaxation(kvfd.Sphere(5e-6, thickness=5e-6), 1e-6, 1, TIMES).response(THETA),
}


@pytest.mark.parametrize("method", ["bayes", "least-squares"])
@pytest.mark.parametrize(("name", "usable"), [("right", True), ("wrong", False), ("layer", True)])
def test_an_ideal_relaxation_gets_one_answer(command, name, usable, method):
    force, depth = noisy(FORCES[name], 0.003), 1e-6 * np.minimum(TIMES, 1)
    np.savetxt("a.csv", np.column_stack([TIMES, depth, force]), delimiter=",", header="time (s),depth (m),force (N)")
    np.save("a.npy", force[None, None])
    options = ["--probe", "sphere", "--radius", "5um", "--reference-time", "1s", "--method", method]
    command("fit", "a.csv", *options, "--plots", "0", "--out", "table")
    ramp = ["--test", "relaxation", "--load", "1um", "--ramp", "1s", "--frame-time", "20ms", "--unit", "N"]
    command("fit", "a.npy", *options, *ramp, "--out", "stack")
    result = fitgym.fit(RELAXATION, force, method, reference_time=1)
    assert (result.status != "poor-fit") == usable
    assert not usable or result.E_ref_low < kvfd.relaxation_modulus(THETA, 1) < result.E_ref_high
    assert_same(
        result,
        fitgym.fit(kvfd.Measured(SPHERE, TIMES, depth), force, method, reference_time=1),
        fitgym.fit_recording(Curve(TIMES, depth, force), SPHERE, method=method, reference_time=1),
        pd.read_csv("table/fits.csv"),
        pd.read_csv("stack/fits.csv"),
    )


def test_an_ideal_creep_gets_one_answer():
    strain = noisy(CREEP.response(THETA), 0.01)
    table = Curve(CREEP.times, strain, CREEP.drive, "strain")
    assert_same(fitgym.fit(CREEP, strain, reference_time=1), fitgym.fit_recording(table, CREEP.probe, reference_time=1))


@pytest.mark.parametrize("test", [RELAXATION, kvfd.LoadUnload(SPHERE, 1e-6, 2.1, TIMES)], ids=["hold", "unload"])
def test_a_noisy_history_gets_one_answer_which_is_right(test):
    results = []
    for seed in range(8):
        depth, force = noisy(test.drive, 0.004, seed), noisy(test.response(THETA), 0.002, seed + 50)
        results.append(fitgym.fit(kvfd.Measured(SPHERE, TIMES, depth), force, reference_time=1))
        assert_same(results[-1], fitgym.fit_recording(Curve(TIMES, depth, force), SPHERE, reference_time=1))
    assert sum(bool(each.alpha_low < 0.3 < each.alpha_high) for each in results) >= 7


@pytest.mark.parametrize("method", ["bayes", "least-squares"])
def test_the_table_is_only_a_fast_way_to_the_general_estimate(method):
    curves = noisy(np.tile(RELAXATION.response(THETA), (20, 1)), 0.01)
    table = engines.engine_for(RELAXATION, KVFD(RELAXATION.time_scale), ())
    ours, general = (
        np.log(summarise(engine(curves, np.zeros(20)), method, 1.0).values)
        for engine in (table, engines._Searched(table.family))
    )
    assert np.median(np.abs(ours - general) / (ours[:, 2:] - ours[:, 1:2]), axis=2).max() < 0.05


def plate_relaxation(modulus, times, ramp):
    """Stress for a strain that ramps to 1, by Gauss quadrature of E(t) in the cube root of the lag."""
    nodes, weights = np.polynomial.legendre.leggauss(60)
    low, high = np.maximum(times - ramp, 0)[:, None] ** (1 / 3), times[:, None] ** (1 / 3)
    roots = (low + high) / 2 + (high - low) / 2 * nodes
    return (modulus(roots**3) * 3 * roots**2 * (high - low) / 2) @ weights / ramp


MODULI = {
    "power-law": (lambda t: 900 * t**-0.25, {"alpha": 0.25}),
    "sls": (lambda t: 500 + 1500 * np.exp(-t / 0.6), {"E0": 500, "E1": 1500, "tau": 0.6}),
    "zener": (lambda t: kvfd.zener_modulus(t, 500, 1500, 0.8, 0.4), {"E0": 500, "E1": 1500, "alpha": 0.8, "tau": 0.4}),
}


@pytest.mark.parametrize("method", ["bayes", "least-squares"])
@pytest.mark.parametrize("model", MODULI)
def test_each_material_is_recovered_from_prepared_and_raw_curves(model, method):
    modulus, truth = MODULI[model]
    at = modulus(np.array([0.999, 1, 1.001]))
    truth = truth | {"E_ref": at[1], "alpha_ref": (at[0] - at[2]) / 0.002 / at[1]}
    test = kvfd.Relaxation(kvfd.Plate(), 0.1, 0.3, TIMES)
    stress = noisy(np.tile(0.1 * plate_relaxation(modulus, TIMES, 0.3), (30, 1)), 0.003)
    prepared = fitgym.fit(test, stress, method, model=model, reference_time=1)
    strain = noisy(np.tile(test.drive, (12, 1)), 0.001, seed=1)
    tables = [Curve(TIMES, *pair, "strain") for pair in zip(strain, stress, strict=False)]
    raw = fitgym.fit_recording(tables, test.probe, model=model, method=method, reference_time=1)
    for result in (prepared, raw):
        assert set(result.status.values) == {"ok"}
        for name, value in truth.items():
            assert result[name].median() == pytest.approx(value, rel=0.02)
            assert ((result[f"{name}_low"] < value) & (value < result[f"{name}_high"])).mean() > 0.8


def test_the_standard_linear_solid_creeps_as_its_closed_form_in_a_stack(command):
    retardation, times = 0.6 * 2000 / 500, CREEP.times

    def ramped(lag):
        return lag / 500 + (1 / 500 - 1 / 2000) * retardation * np.expm1(-lag / retardation)

    np.save(
        "a.npy", noisy(np.tile(800 / 0.25 * (ramped(times) - ramped(np.maximum(times - 0.25, 0))), (2, 3, 1)), 1e-4)
    )
    test = ["--probe", "plate", "--test", "creep", "--load", "800Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
    assert command("fit", "a.npy", *test, "--model", "standard-linear-solid", "--out", "out")[0] == 0
    assert pd.read_csv("out/fits.csv")[["E0", "E1", "tau"]].mean().tolist() == pytest.approx(
        [500, 1500, 0.6], rel=0.005
    )


def test_alpha_ref_is_the_log_slope_of_the_modulus():
    result = fitgym.fit(RELAXATION, RELAXATION.response(THETA), reference_time=2)
    before, after = kvfd.relaxation_modulus(THETA, 2 * np.exp([-1e-4, 1e-4]))
    assert float(result.alpha_ref) == pytest.approx(np.log(before / after) / 2e-4, rel=1e-4)


@pytest.mark.parametrize("kind", [kvfd.Relaxation, kvfd.Creep])
def test_a_prepared_curve_of_a_deep_bead_reaches_the_true_modulus(kind):
    level = 4e-6 if kind is kvfd.Relaxation else 1e-7
    curves = noisy(np.tile(kind(kvfd.Bead(5e-6), level, 1, TIMES).response(THETA), (20, 1)), 0.02)
    result, true = (
        fitgym.fit(kind(SPHERE, level, 1, TIMES), curves, reference_time=1),
        kvfd.relaxation_modulus(THETA, 1),
    )
    assert (0.96 * true > result.E_ref).all()
    assert ((true < result.E_ref_high) & (result.status != "poor-fit")).mean() > 0.85


def test_creep_on_a_layer_of_known_thickness_is_recovered():
    curve = kvfd.Creep(kvfd.Sphere(5e-6, thickness=4e-6), 2e-8, 1, TIMES).response(THETA)
    result = fitgym.fit(kvfd.Creep(SPHERE, 2e-8, 1, TIMES), noisy(curve, 1e-5), thickness=4e-6)
    assert [float(result[name]) for name in ("E0", "alpha", "tau")] == pytest.approx(THETA, rel=0.01)


@pytest.mark.parametrize("model", ["kvfd", "sls"])
def test_dead_pixels_and_curves_that_are_no_response_are_never_usable(model):
    rng = np.random.default_rng(0)
    dead = 1e-3 * rng.standard_normal((100, 100))
    constant = 0.03 * (1 + 0.01 * rng.standard_normal((20, 100)))
    result = fitgym.fit(CREEP, np.vstack([dead, constant, noisy(CREEP.response(THETA), 0.01)[::-1]]), model=model)
    assert set(result.status.values) <= {"poor-fit", "failed"}


def test_a_modulus_that_is_hardly_known_is_never_ok():
    curves = noisy(np.tile(CREEP.response([2000, 0.9, 0.5]), (200, 1)), 0.3)
    result = fitgym.fit(CREEP, curves, reference_time=1e-5)
    loose = (result.E_ref_high > 10 * result.E_ref_low).values
    assert loose.any()
    assert "ok" not in result.status.values[loose]


def test_a_message_names_only_what_is_determined():
    test = kvfd.LoadUnload(SPHERE, 1e-6, 2, TIMES)
    curves = np.vstack(
        [noisy(np.tile(test.response([10, 0.15, 1e15]), (20, 1)), share) for share in (0.001, 0.03, 0.2, 0.6)]
    )
    result = fitgym.fit(test, curves)
    named = [message.partition("rely on ")[2].split(";")[0].split(", ") for message in result.message.values]
    for name in ("alpha", "alpha_ref"):
        relied = np.array([name in each for each in named])
        assert 0 < relied.sum() < len(relied)
        assert ((result[f"{name}_high"] - result[f"{name}_low"]).values[relied] < 0.2).all()


def test_a_data_arrays_units_are_converted_and_its_times_checked():
    force = noisy(RELAXATION.response(THETA), 0.01)
    labelled = xr.DataArray(force * 1e9, {"time": ("time", TIMES * 1e3, {"units": "ms"})}, attrs={"units": "nN"})
    assert_same(fitgym.fit(RELAXATION, force), fitgym.fit(RELAXATION, labelled))
    with pytest.raises(ValueError, match="'nm' is no unit of force"):
        fitgym.fit(RELAXATION, labelled.assign_attrs(units="nm"))
    with pytest.raises(ValueError, match=r"time coordinate is 0\.04 s"):
        fitgym.fit(RELAXATION, labelled.assign_coords(time=2 * TIMES))


@pytest.mark.parametrize("test", [RELAXATION, CREEP, kvfd.Measured(SPHERE, TIMES, noisy(RELAXATION.drive, 1e-3, 9))])
def test_an_offset_and_a_drift_can_be_fitted(test):
    count = 12 if isinstance(test, kvfd.Measured) else 200
    clean = (RELAXATION if isinstance(test, kvfd.Measured) else test).response(THETA)
    curves = noisy(np.tile(clean, (count, 1)), 0.003) + 0.01 * clean.max() * (1 - 2 * test.times / test.times[-1] - 2)
    true = kvfd.relaxation_modulus(THETA, 1)
    plain, with_terms = (fitgym.fit(test, curves, reference_time=1, baseline=terms) for terms in (False, True))
    assert ((plain.E_ref_low < true) & (true < plain.E_ref_high)).mean() < 0.7
    assert ((with_terms.E_ref_low < true) & (true < with_terms.E_ref_high)).mean() > 0.88


@pytest.mark.parametrize("contrast", [0.001, 0.002, 0.004, 0.008])
@pytest.mark.parametrize("slope", [0, 1])
def test_intervals_beside_a_faint_edge_allow_for_its_blur(contrast, slope):
    rows, columns = np.mgrid[:40, :40] - 19.5
    distance = columns + slope * rows + 0.1
    theta = np.multiply(THETA, np.where(distance[..., None] > 0, [1 + contrast, 1, 1], 1))
    result = fitgym.fit(CREEP, noisy(CREEP.response(theta), 0.01), pool=4, reference_time=1)
    true = kvfd.relaxation_modulus(theta, 1)
    missed = ~((result.E_ref_low < true) & (true < result.E_ref_high)).values
    assert missed[np.abs(distance) < 2].mean() <= 0.15
    far = np.abs(distance) > 9 * (1 + slope)
    assert np.median((result.E_ref_high / result.E_ref_low).values[far]) < 1.002
