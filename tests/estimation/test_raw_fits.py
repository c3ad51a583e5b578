from dataclasses import replace

import mpmath
import numpy as np
import pytest
from raw_curves import PROBE, simulate
from scipy import optimize, special

import fitgym
from fitgym import Curve, kvfd
from fitgym.estimation.estimate import METHODS
from fitgym.estimation.raw.joint import best_fit
from fitgym.estimation.raw.measurement import Measurement
from fitgym.estimation.raw.preparation import Window, prepare
from fitgym.kvfd import response
from fitgym.kvfd.materials import KVFD, PowerLaw


def fit(curve, probe=PROBE, t_ref=0.3, **options):
    result = fitgym.fit_recording(curve, probe, reference_time=t_ref, **options)
    return {name: value.item() for name, value in result.items()}


def table(test, depth, theta=(900, 0.25, 2)):
    return Curve(test.times, depth, test.response(theta))


@pytest.mark.parametrize("alpha", [0.05, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("probe", [PROBE, kvfd.Cone(0.4)])
def test_ting_on_a_power_law_matches_the_closed_form(probe, alpha):
    times, n = np.linspace(-0.203, 2, 1102), probe.exponent
    times = np.union1d(times[np.abs(times - 1) > 1e-3], [1])
    path = np.minimum(times, 2 - times)
    loaded = np.where(times <= 1, times, times - 2 ** (1 / (1 - alpha)) * np.maximum(times - 1, 0)).clip(0)
    t = times.clip(1e-9)
    exact = (
        n
        * t ** (n - alpha)
        * special.betainc(n, 1 - alpha, loaded / t)
        * special.gamma(n)
        / special.gamma(n + 1 - alpha)
    )
    rates = response.mode_rates(2.2, np.diff(times).min(), PowerLaw.mode_spacing)
    history = response.DepthResponse(times, rates, response.unloading_of(times, path, slowest=0.8))
    law = response.tabulate_law(probe.force(response.law_depths(64)))
    found = history(PowerLaw(1.0).spectrum(np.array([[1, alpha]]), rates), law, path[None]).force[0] / probe.coefficient
    assert np.abs(found - exact).max() < 1e-3 * exact.max()


@pytest.mark.parametrize("kind", ["relaxation", "load-unload"])
def test_drift_ripple_and_a_change_of_rate_leave_the_modulus_and_its_interval_right(kind):
    rng, close, covered = np.random.default_rng(61), [], []
    for _ in range(40):
        curve, theta, _ = simulate(rng, kind)
        row, true = fit(curve), kvfd.relaxation_modulus(theta, 0.3)
        close.append(abs(row["E_ref"] / true - 1) < 0.05)
        covered.append(row["E_ref_low"] < true < row["E_ref_high"])
    assert np.mean(close) >= 0.9
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("probe", [PROBE, kvfd.Cone(0.4), kvfd.Pyramid(0.4), kvfd.FlatPunch(1e-6)])
@pytest.mark.parametrize("kind", ["relaxation", "load-unload"])
def test_every_method_finds_the_material_and_the_contact(kind, probe, method):
    curve, theta, contact = simulate(np.random.default_rng(3), kind, 0, 1e-3, probe=probe, theta=[2e3, 0.3, 0.5])
    row = fit(curve, probe, method=method)
    assert (row["test"], row["status"]) == (kind, "ok")
    assert row["E_ref"] == pytest.approx(kvfd.relaxation_modulus(theta, 0.3), rel=0.01)
    assert [row["alpha"], row["contact_time"]] == pytest.approx([0.3, contact], abs=0.015)
    assert row["r2"] > row["r2_power_law"] > row["r2_elastic"]


def test_the_optimum_is_scipys():
    blocks = prepare(simulate(np.random.default_rng(5), "load-unload", 0)[0], PROBE, Window())
    best = best_fit(Measurement(blocks, PROBE, KVFD(0.1)))
    model, noise, k = best.measurement, best.noise, len(best.point)

    def residuals(values):
        forces = model.response(*model.split(values[None, :k]), noise.height)[0][0] + values[k:] @ noise.background
        return np.concatenate([noise.whiten(forces - noise.force), values[k - 1 :]])  # Drag has a prior too.

    start = np.concatenate([[best.point[0] + 0.01, 0.5, 0.5, 0.05], np.zeros(1 + len(noise.background))])
    low, high = np.full((2, len(start)), [[-np.inf], [np.inf]])
    low[:3], high[:3] = 0, 1
    theirs = optimize.least_squares(residuals, start, bounds=(low, high), x_scale="jac")
    assert best.chi_square == pytest.approx(2 * theirs.cost, abs=0.6)


def test_drag_is_not_taken_for_viscosity():
    rng = np.random.default_rng(2)
    curves = [simulate(rng, "load-unload", 0, 2e-3, drag=0.08, theta=[2e3, 0.2, 0.5])[0] for _ in range(9)]
    assert np.median([fit(curve)["alpha"] for curve in curves]) == pytest.approx(0.2, abs=0.02)


def test_creep_is_told_from_relaxation():
    times = np.arange(1, 4000) / 500
    depth = kvfd.Creep(PROBE, 2e-9, 1.0, times).response([900, 0.35, 2])
    before = np.arange(-800, 1) / 500
    time, force = np.append(before, times), np.append(0 * before, 2e-9 * np.minimum(times, 1))
    row = fit(Curve(time + 2, np.append(before * 1e-6, depth) + force / 0.02 + 3e-6, force - 4e-9, "height", 0.02))
    assert (row["test"], row["contact_position"] * 1e6) == ("creep", pytest.approx(3, abs=0.01))
    assert row["E_ref"] == pytest.approx(kvfd.relaxation_modulus([900, 0.35, 2], 0.3), rel=0.02)


@pytest.mark.parametrize("signs", [(1, -1), (-1, 1), (-1, -1)])
def test_a_tables_signs_and_offsets_do_not_matter(signs):
    curve = replace(simulate(np.random.default_rng(8))[0], segments=())
    changed = replace(curve, position=signs[0] * curve.position + 2e-5, force=signs[1] * curve.force + 1e-9)
    assert fit(changed)["E_ref"] == pytest.approx(fit(curve)["E_ref"], rel=1e-3)


@pytest.mark.parametrize("measure", ["height", "depth"])
@pytest.mark.parametrize("seed", range(8))
def test_a_curve_that_starts_in_contact_is_flagged(seed, measure):
    rng = np.random.default_rng(seed)
    curve, _, contact = simulate(rng, baseline=1.0)
    kept = curve.time > contact * rng.uniform(1.05, 1.5)
    position = curve.position - (measure == "depth") * curve.force / curve.spring_constant
    cut = Curve(
        curve.time[kept] - curve.time[kept][0], position[kept], curve.force[kept], measure, curve.spring_constant
    )
    row = fit(cut)
    assert row["status"] == "poor-fit"
    assert "may start in contact" in row["message"]


@pytest.mark.parametrize(
    ("probe", "times", "corners", "depths", "kind"),
    [
        (PROBE, np.arange(0, 20_000) / 1000, [0, 0.2], [0, 1e-6], "relaxation"),
        (PROBE, np.geomspace(0.05, 100, 60), [0, 0.05], [0, 1e-6], "relaxation"),
        (PROBE, np.arange(3, 200) / 100, [0, 1, 2], [0, 1e-6, 0], "load-unload"),
        (PROBE, np.arange(0, 400) / 100, [0, 1, 1.5, 2.5, 3, 4], [0, 1e-6, 4e-7, 1e-6, 4e-7, 9e-7], "cyclic"),
        (kvfd.Plate(), np.arange(0, 400) / 100, [0, 1, 3, 4], [0, 0.1, -0.1, 0], "cyclic"),
        (kvfd.Plate(), np.arange(0, 400) / 100, [0, 0.5, 1], [0, 0, -0.1], "relaxation"),
    ],
)
def test_a_table_that_counts_from_contact_is_taken_at_its_word(probe, times, corners, depths, kind):
    depth = np.interp(times, corners, depths)
    curve = table(kvfd.Measured(probe, times, depth), depth)
    row = fit(replace(curve, measure="strain" if isinstance(probe, kvfd.Plate) else "depth"), probe)
    assert row["test"] == kind
    assert row["contact_time_low"] - 1e-9 <= corners[np.flatnonzero(depths)[0] - 1] <= row["contact_time_high"] + 1e-9
    assert [row["E0"], row["alpha"]] == pytest.approx([900, 0.25], rel=0.02)


def test_too_deep_a_sphere_is_named():
    times = np.arange(0, 200) / 50
    for radius, named in ((1e-6, True), (5e-6, False)):
        test = kvfd.Relaxation(kvfd.Sphere(radius), 1e-6, 1, times)
        assert ("too large" in fit(table(test, np.minimum(times, 1) * 1e-6), test.probe)["message"]) == named


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: {"force": np.random.default_rng(0).normal(size=len(c.time)) * 1e-10}, "no contact"),
        (lambda c: {"force": c.force * np.nan}, "too little is left"),
        (lambda c: {"spring_constant": None}, "give --spring-constant"),
        (lambda c: {"force": c.spring_constant * c.position}, "too stiff"),
        (lambda c: {"force": c.force * 1e15, "spring_constant": 1e15}, "modulus would be"),
    ],
)
def test_a_curve_that_cannot_be_fitted_names_the_cause(change, cause):
    curve = simulate(np.random.default_rng(1))[0]
    with pytest.raises(ValueError, match=cause):
        fit(replace(curve, **change(curve)))


@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.9, 0.99])
def test_the_zener_modulus_is_the_inverse_of_its_transform(alpha):
    times = np.array([0.01, 0.7, 2, 30])
    exact = [mpmath.invertlaplace(lambda s: s ** (alpha - 1) / (s**alpha + 2**-alpha), t) for t in times]
    assert kvfd.zener_modulus(times, 3, 5, alpha, 2) == pytest.approx(3 + 5 * np.array(exact, float), abs=1e-4)


def test_a_relaxation_time_is_a_poor_fit_that_the_zener_model_mends():
    times, fine = np.arange(0, 1500) / 100, (np.arange(400) + 0.5) / 400
    ramped = np.minimum(times[1:], 0.5)
    lags = times[1:, None] - ramped[:, None] * fine
    grid = np.geomspace(1e-6, 20, 600)
    moduli = np.interp(np.log(lags), np.log(grid), kvfd.zener_modulus(grid, 500, 1500, 0.9, 2.0))
    stress = np.append(0, moduli.mean(axis=1) * 0.1 * ramped) + np.random.default_rng(0).normal(0, 0.1, len(times))
    row = fit(Curve(times, 0.1 * np.minimum(times, 0.5), stress, "strain"), kvfd.Plate(), zener=True)
    assert (row["status"], row["better_model"]) == ("poor-fit", "zener")
    found = [row[f"{name}_zener"] for name in ("E0", "E1", "alpha", "tau")]
    assert found == pytest.approx([500, 1500, 0.9, 2.0], rel=0.02)


@pytest.mark.parametrize("kind", ["relaxation", "load-unload"])
def test_the_zener_model_is_not_preferred_on_a_kvfd_curve(kind):
    assert fit(simulate(np.random.default_rng(4), kind, 0)[0], zener=True)["better_model"] == "kvfd"
