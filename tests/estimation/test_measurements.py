"""Raw curves from an independent simulator: noise in both channels, thin layers, deep beads, and missing history."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from instrument import Conditions, simulate
from scipy.special import gamma

import fitgym
from fitgym import Curve, kvfd
from fitgym.estimation.raw.steps import step_onsets
from fitgym.kvfd.materials import MATERIALS

USABLE = ("ok", "tau-unidentified")
SPHERE = kvfd.Sphere(5e-6)
THETA = (2000, 0.3, 0.5)
TRUTH = {"E_ref": float(kvfd.relaxation_modulus(THETA, 1)), "alpha": 0.3}


def fit(curve, probe, **options):
    result = fitgym.fit_recording(curve, probe, **{"reference_time": 1.0} | options)
    return {name: value.item() for name, value in result.items()}


def covers(row, truth, names=("E_ref", "alpha")):
    return all(row[f"{name}_low"] <= truth[name] <= row[f"{name}_high"] for name in names)


def fitted(count, conditions, as_depth=False, knows_thickness=False, kind=kvfd.Sphere):
    """Rows, each with its simulated curve."""
    rng = np.random.default_rng(11)
    for _ in range(count):
        made = simulate(rng, replace(conditions, samples=120))
        curve = Curve(made.time, made.height, made.force, "height", made.spring_constant)
        if as_depth:
            curve = Curve(made.time, made.height - made.force / made.spring_constant, made.force)
        thickness = made.thickness if knows_thickness else None
        yield fit(curve, kind(made.radius), reference_time=made.t_ref, thickness=thickness), made


def assert_right(rows, error=0.03, width=1.15):
    rows = list(rows)
    assert np.mean([row["status"] in USABLE and covers(row, made.truth) for row, made in rows]) >= 0.8
    assert np.median([abs(row["E_ref"] / made.truth["E_ref"] - 1) for row, made in rows]) < error
    errors = [(row["alpha"] - made.truth["alpha"]) / (row["alpha_high"] - row["alpha_low"]) for row, made in rows]
    assert abs(np.median(errors)) < 0.35  # About four standard errors.
    assert np.median([row["E_ref_high"] / row["E_ref_low"] for row, _ in rows]) < width


@pytest.mark.parametrize("test", ["relaxation", "creep", "load-unload"])
@pytest.mark.parametrize(
    "conditions",
    [
        Conditions(deflection=7, force_noise=0.002),
        Conditions(deflection=0.001, force_noise=0.002, height_noise=0.005),
        Conditions(baseline=0.4, drift=0.02),
        Conditions(pull=0.1),
        Conditions(pull=0.1, deflection=2, force_noise=0.002),
    ],
    ids=["soft cantilever", "noisy depth", "short baseline", "pull", "hidden pull"],
)
def test_noise_a_short_baseline_and_a_pull_leave_the_estimate_right(conditions, test):
    # A soft cantilever can hide a pull, which the interval must allow for.
    assert_right(fitted(15, replace(conditions, test=test)), width=1.35 if conditions.deflection in (2, 7) else 1.15)


def test_a_depth_that_shares_the_forces_noise_is_as_good_as_the_height():
    assert_right(fitted(15, Conditions(deflection=3, force_noise=0.003), as_depth=True), width=1.35)


@pytest.mark.parametrize("conditions", [Conditions(layer=(0.01, 0.04)), Conditions(pull=(0.005, 0.02), deflection=4)])
def test_a_layer_or_a_pull_too_faint_to_show_is_inside_the_interval(conditions):
    assert sum(row["E_ref_low"] > made.truth["E_ref"] for row, made in fitted(40, conditions)) <= 3


@pytest.mark.parametrize("test", ["relaxation", "load-unload"])
def test_a_thin_layer_keeps_its_half_space_value_and_reaches_the_true_one(test):
    conditions = Conditions(test, layer=(0.3, 0.8))
    rows = list(fitted(12, conditions))
    assert all(row["status"] in USABLE and row["E_ref"] > 1.5 * made.truth["E_ref"] for row, made in rows)
    assert np.mean([covers(row, made.truth) for row, made in rows]) >= 0.8
    assert np.median([row["E_ref_low"] / made.truth["E_ref"] for row, made in rows]) > 0.7
    assert np.median([row["suggested_thickness"] / made.thickness for row, made in rows]) == pytest.approx(1, abs=0.1)
    assert_right(fitted(12, conditions, knows_thickness=True))


def test_a_half_space_is_seldom_taken_for_a_layer():
    assert sum(row["suggested_thickness"] > 0 for row, _ in fitted(30, Conditions())) <= 3


def test_a_deep_bead_keeps_its_hertz_value_and_reaches_the_true_one():
    conditions = Conditions(depth=1.0, sneddon=True)
    rows = list(fitted(10, conditions))
    assert all(row["status"] in USABLE and row["E_ref"] < 0.93 * made.truth["E_ref"] for row, made in rows)
    assert np.mean([covers(row, made.truth) for row, made in rows]) >= 0.8
    assert_right(fitted(10, conditions, kind=kvfd.Bead), error=0.01)


def noisy(values, share, seed=0):
    return values + share * np.abs(values).max() * np.random.default_rng(seed).standard_normal(len(values))


def plate_stress(times, ramp, strain=0.05):
    """The closed form for a ramp and hold."""
    modulus, alpha, tau = THETA

    def ramped(lag):
        return modulus * (lag + tau**alpha * lag ** (1 - alpha) / gamma(2 - alpha))

    return strain / ramp * (ramped(np.maximum(times, 0)) - ramped(np.maximum(times - ramp, 0)))


def test_noise_in_a_creeping_strain_leaves_alpha_right():
    times = np.arange(1, 951) / 50
    strain = np.append(np.zeros(50), kvfd.Creep(kvfd.Plate(), 100, 0.5, times).response(THETA))
    time, stress = np.arange(1000) / 50, np.append(np.zeros(50), 100 * np.minimum(times / 0.5, 1))
    rows = [fit(Curve(time, noisy(strain, 0.02, seed), stress, "strain"), kvfd.Plate()) for seed in range(12)]
    assert sum(row["status"] == "ok" and covers(row, TRUTH) for row in rows) >= 10
    assert np.mean([row["alpha"] for row in rows]) == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("clock", [0, 60, -0.1, 1.7e9])
@pytest.mark.parametrize(("ramp", "first"), [(0.1, 0.1), (0.01, 0.1), (0.3, 0.5)])
def test_a_ramp_that_was_not_recorded_is_unknown_unless_given(ramp, first, clock):
    times = first + np.arange(600) / 10
    curves = [
        Curve(times + clock, np.full(600, 0.05), noisy(plate_stress(times, ramp), 0.002, seed), "strain")
        for seed in range(5)
    ]
    for given in (None, ramp):
        rows = [fit(curve, kvfd.Plate(), ramp=given) for curve in curves]
        assert sum(row["status"] == "ok" and covers(row, TRUTH) for row in rows) >= 4
        assert max(row["E_ref_high"] / row["E_ref_low"] for row in rows) < 1.2


def test_a_creep_step_that_was_not_recorded_is_not_misleading():
    times = np.arange(1, 601) / 10
    strain = kvfd.Creep(kvfd.Plate(), 100, 0.02, times).response(THETA)
    rows = [
        fit(Curve(times + 30, noisy(strain, 0.002, s), np.full(600, 100.0), "strain"), kvfd.Plate()) for s in range(6)
    ]
    assert sum(row["status"] in USABLE and covers(row, TRUTH) for row in rows) >= 5


def held(baseline, seed=0):
    times = np.arange(500) / 100
    depth = 1e-6 * np.minimum(times - baseline, 1)
    force = np.zeros(500)
    force[times > baseline] = kvfd.Relaxation(SPHERE, 1e-6, 1, times[times > baseline] - baseline).response(THETA)
    return Curve(times, depth, noisy(force, 0.002, seed))


def test_samples_before_the_start_still_count_as_history():
    rows = [fit(held(0.8, seed), SPHERE, start=3.0) for seed in range(8)]
    assert sum(row["status"] in USABLE and covers(row, TRUTH) for row in rows) >= 7
    assert np.median([row["E_ref"] for row in rows]) == pytest.approx(TRUTH["E_ref"], rel=0.03)
    assert rows[0]["alpha_high"] - rows[0]["alpha_low"] > 2 * (fit(held(0.8), SPHERE)["alpha_high"] - 0.3)


def test_a_start_before_contact_drops_a_spoilt_baseline():
    curve = held(2.0)
    spoilt = replace(curve, force=curve.force + 3e-9 * (curve.time < 0.5))
    assert covers(fit(spoilt, SPHERE, start=0.6), TRUTH)


@pytest.mark.parametrize("baseline", [0.03, 0.08])
def test_a_table_whose_depth_starts_at_zero_before_contact_has_its_contact_fitted(baseline):
    curve = held(baseline)
    row = fit(replace(curve, position=curve.position - curve.position[0]), SPHERE)
    assert (row["status"], covers(row, TRUTH)) == ("ok", True)
    assert row["contact_time"] == pytest.approx(baseline, abs=0.01)


@pytest.mark.parametrize("period", [0.027, 0.2])
def test_ringing_at_start_up_does_not_decide_the_fit(period):
    times = np.cumsum(0.01 * 1.02 ** np.arange(240))
    stress = plate_stress(times, 0.04)
    ringing = 30 * stress[-1] * np.exp(-times / 0.15) * np.cos(2 * math.pi * times / period)
    row = fit(Curve(times, 0.05 * np.minimum(times / 0.04, 1), noisy(stress, 0.002) + ringing, "strain"), kvfd.Plate())
    assert row["status"] in USABLE
    assert row["E_ref"] == pytest.approx(TRUTH["E_ref"], rel=0.03)
    assert covers(row, TRUTH)


@pytest.mark.parametrize(("name", "modulus"), [("10", 81.4), ("2", 75.7)])
def test_a_published_rheometer_step_gives_the_instruments_modulus(shared_data, name, modulus):
    path = next(shared_data.glob(f"pyrheo/HC1*_{name}.csv"))
    row = fit(fitgym.read(path, columns="-,time (s),strain (%),stress (Pa)")[0], kvfd.Plate(), reference_time=10.0)
    assert row["status"] in USABLE
    assert [row["E_ref_low"], row["E_ref_high"]] == pytest.approx([modulus] * 2, rel=0.06)


def write(name, curve, position="depth"):
    table = np.column_stack([curve.time, curve.position * 1e9, curve.force * 1e9])
    np.savetxt(name, table, delimiter=",", header=f"time (s),{position} (nm),force (nN)")


OPTIONS = ["--probe", "sphere", "--radius", "5um", "--reference-time", "1s", "--plots", "0", "--out", "out"]


def test_a_displacement_behind_a_cantilever_is_its_height(command):
    curve = held(0.8)
    write("a.csv", replace(curve, position=curve.position + curve.force / 0.03), "displacement")
    assert command("fit", "a.csv", *OPTIONS, "--spring-constant", "0.03N/m")[0] == 0
    assert covers(pd.read_csv("out/fits.csv").iloc[0], TRUTH)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--spring-constant", "0.03N/m"], "would change nothing"),
        (["--sensitivity", "50nm/V"], "cannot be applied"),
        (["--ramp", "1s"], "holds its own ramp"),
        (["--baseline", "offset"], "does not apply to curves"),
        (["--model", "sls", "--method", "dqmp"], "KVFD model only"),
        (["--model", "maxwell"], "unknown model"),
        (["--angle", "20deg"], "takes no --angle"),
        (["--thickness", "0.5um"], "greater than the thickness"),
    ],
)
def test_no_option_is_ignored(command, options, cause):
    write("a.csv", held(0.8))
    assert cause in command("fit", "a.csv", *OPTIONS, *options)[1]


@pytest.mark.parametrize("option", [["--poisson", "0.3"], ["--thickness", "1mm"], ["--radius", "1mm"]])
def test_a_plate_refuses_an_indenters_options(command, option):
    assert f"takes no {option[0]}" in command("fit", ".", "--probe", "plate", *option, "--out", "out")[1]


@pytest.mark.parametrize("model", ["kvfd", "power-law", "sls", "zener"])
def test_fit_recording_gives_what_the_command_gives(command, model):
    write("a.csv", held(0.8))
    options = [each for each in OPTIONS if each not in ("--plots", "0")]
    assert command("fit", "a.csv", *options, "--thickness", "8um", "--model", model)[0] == 0
    table = pd.read_csv("out/fits.csv").fillna({"message": ""})
    result = fitgym.fit_recording(fitgym.read("a.csv"), SPHERE, model=model, reference_time=1.0, thickness=8e-6)
    pd.testing.assert_frame_equal(
        result.to_dataframe(), table[list(result)], check_dtype=False, check_names=False, rtol=1e-3
    )
    assert "alpha_ref" in Path("out/report.html").read_text()


def test_a_recording_with_a_bad_curve_keeps_the_others():
    result = fitgym.fit_recording([held(0.8), replace(held(0.8), force=np.zeros(500))], SPHERE)
    assert result.status.values.tolist() == ["ok", "failed"]
    with pytest.raises(ValueError, match="must be curves"):
        fitgym.fit_recording("a.csv", SPHERE)


def approached(probe, response):
    """Through a baseline to a hold, with `response` as a function of the test."""
    times = np.arange(1, 1001) / 200
    force = np.append(np.zeros(300), response(kvfd.Relaxation(probe, 8e-7, 1, times)))
    time = np.arange(-299, 1001) / 200
    return Curve(time, 8e-7 * np.minimum(time, 1), noisy(force, 0.002))


def test_a_slight_misfit_is_a_poor_fit_if_another_material_would_change_the_answer():
    solid = MATERIALS["sls"](0.5)
    curve = approached(SPHERE, lambda test: test.response_of(solid)(np.array([[3e3, 0.5, 0.5]]))[0])
    row = fit(curve, SPHERE)
    assert (row["status"], row["r2"] > 0.99) == ("poor-fit", True)
    assert "another material" in row["message"]
    assert fit(curve, SPHERE, model="sls")["status"] == "ok"


def test_a_rounded_apex_that_was_not_given_is_a_poor_fit():
    rounded = kvfd.Pyramid(0.4, apex_radius=2e-7)
    curve = approached(rounded, lambda test: test.response(THETA))
    assert "blunter probe" in fit(curve, kvfd.Pyramid(0.4))["message"]
    assert covers(fit(curve, rounded), TRUTH)


def test_steps_are_found_alike_whatever_the_size_of_the_signal():
    time = np.arange(300.0)
    signal = np.interp(time, [0, 10, 150, 160, 300], [0, 0.5, 0.5, 1, 1])
    for size in np.random.default_rng(0).lognormal(0, 5, 300):
        assert step_onsets(time, size * signal, may_fall=False) == [150]


def test_drag_under_force_feedback_leaves_the_slope_inside_its_interval():
    rows = fitted(60, Conditions(test="creep", drift=0.25, retract=False))
    assert sum(not covers(row, made.truth, ["alpha_ref"]) for row, made in rows) <= 10
