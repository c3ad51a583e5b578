import itertools
import json
import math

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from fitgym import kvfd

SPHERE = kvfd.Sphere(5e-6)
TIMES = np.arange(1, 101) / 50
CORNERS = [[1e4, alpha, tau] for alpha, tau in itertools.product([0.01, 0.6, 0.99], [1, 1000])]
thetas = st.tuples(st.floats(10, 1e5), st.floats(0.01, 0.99), st.floats(1, 1000))


@pytest.mark.parametrize(
    ("name", "times", "values"),
    [
        ("relaxation", [1, 2, 5], [2.146022659e-06, 5.509169502e-06, 4.244204796e-06]),
        ("load-unload", [10, 25, 40], [1.131182619e-06, 4.013770215e-06, 4.400831611e-07]),
        ("creep", [1, 2, 5], [2.821385937e-06, 4.775402523e-06, 5.502583774e-06]),
        ("plate-creep", [10], [1.861190997e-02]),
    ],
)
def test_check_values(name, times, values):
    test = kvfd.paper_test(name)
    assert test.response([20000, 0.2, 50])[np.searchsorted(test.times, times)] == pytest.approx(values, 1e-9, 0)


@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_paper_tests_match_quadrature_over_the_box(name):
    test = kvfd.paper_test(name)
    turn = np.searchsorted(test.times, test.ramp)
    for theta in [*CORNERS, *kvfd.PAPER_PRIOR.sample(2, 0)]:
        curve = test.response(theta)
        for i in (0, turn, turn + 1, 249):
            if isinstance(test, kvfd.Creep):
                exact = oracles.creep_depth(theta, test.probe, test.force, test.ramp, test.times[i])
            else:
                depths = [0, test.depth, test.depth if name == "relaxation" else 0]
                exact = oracles.bonded_force(theta, test.probe, [0, test.ramp, 50], depths, test.times[i])
            assert abs(curve[i] - exact) < 1e-7 * np.abs(curve).max()


@pytest.mark.parametrize(
    ("probe", "force"),
    [
        (kvfd.Sphere(4e-6), 16 / 9 * 2e-3 * 1e-9),
        (kvfd.Sphere(4e-6, convention="paper"), 8 / 3 * 2e-3 * 1e-9),
        (kvfd.Cone(math.pi / 4, poisson=0), 2 / math.pi * 1e-12),
        (kvfd.Pyramid(math.pi / 4, poisson=0), 1e-12 / math.sqrt(2)),
        (kvfd.FlatPunch(3e-6), 8e-12),
        (kvfd.Plate(), 1e-6),
    ],
)
def test_an_elastic_sample_follows_the_contact_law_both_ways(probe, force):
    elastic = [1.0, 0.9, 1e-14]
    assert kvfd.Relaxation(probe, 1e-6, 1, TIMES).response(elastic)[-1] == pytest.approx(force, 1e-8, 0)
    assert kvfd.Creep(probe, force, 1, TIMES).response(elastic)[-1] == pytest.approx(1e-6, 1e-8, 0)


@pytest.mark.parametrize("probe", [SPHERE, kvfd.Cone(0.4), kvfd.Plate()])
def test_a_measured_history_on_uneven_times_matches_quadrature(probe):
    rng = np.random.default_rng(0)
    times, depth = np.cumsum(10 ** rng.uniform(-4, 0, 9)), np.cumsum(rng.random(9)) * 1e-7
    for theta in ([1e3, 0.05, 3], [1e3, 0.8, 0.01]):
        curve = kvfd.Measured(probe, times, depth).response(theta)
        exact = [oracles.bonded_force(theta, probe, [0, *times], [0, *depth], t) for t in times[::4]]
        assert curve[::4] == pytest.approx(exact, abs=1e-8 * curve.max())


@pytest.mark.parametrize("probe", [SPHERE, kvfd.Cone(0.4), kvfd.FlatPunch(1e-6)])
@pytest.mark.parametrize("theta", [[1e3, 0.05, 1e3], [1e3, 0.5, 0.01], [1e3, 0.7, 1.0]])
def test_unloading_follows_ting(probe, theta):
    curve = kvfd.LoadUnload(probe, 1e-6, 1.0, TIMES).response(theta)
    exact = [oracles.ting_force(theta, probe, 1e-6, 1.0, t) for t in TIMES[50::12]]
    assert curve[50::12] == pytest.approx(exact, abs=1e-6 * curve.max())


@pytest.mark.parametrize("depths", [[0, 1, 0.3, 1.2, 0.6, 0.6], [0, 1, 1, 0.5, 0.5, 0.5]])
@pytest.mark.parametrize("theta", [[1e3, 0.1, 1], [1e3, 0.5, 1], [1e3, 0.9, 0.1]])
def test_a_contact_that_grows_again_matches_a_spring_bed(depths, theta):
    times = np.linspace(0, 4, 481)
    depth = np.interp(times, [0, 1, 1.5, 2.5, 3, 4], depths) * 1e-6
    curve = kvfd.Measured(SPHERE, times[::2], depth[::2]).response(theta)
    assert curve == pytest.approx(oracles.spring_bed_force(theta, SPHERE, times, depth)[::2], abs=0.01 * curve.max())


def test_noise_in_the_depth_hardly_moves_an_unloading_curve():
    depth = np.interp(TIMES, [0, 1, 2], [0, 1e-6, 0])
    noisy = depth + 1e-9 * np.random.default_rng(0).standard_normal(100)
    clean = kvfd.LoadUnload(SPHERE, 1e-6, 1, TIMES).response([1e3, 0.3, 1])
    assert kvfd.Measured(SPHERE, TIMES, noisy).response([1e3, 0.3, 1]) == pytest.approx(clean, abs=0.01 * clean.max())


@pytest.mark.parametrize("clock", [0.0, -7.0, 1000.0])
@pytest.mark.parametrize("first", [-5, 0, 1])
def test_a_measured_ramp_equals_relaxation_wherever_its_record_and_clock_begin(clock, first):
    times = np.arange(first, 201) / 100
    if first == 1 and clock < 0:
        clock = 55.5
    curve = kvfd.Measured(SPHERE, times + clock, np.minimum(times, 1) * 1e-6).response([1e3, 0.4, 2])
    ideal = kvfd.Relaxation(SPHERE, 1e-6, 1, times[times > 0]).response([1e3, 0.4, 2])
    assert curve[times > 0] == pytest.approx(ideal, abs=1e-7 * ideal.max())
    assert not curve[times <= 0].any()


@given(thetas, st.floats(1e-3, 1e3))
def test_the_unit_of_time_does_not_matter(theta, unit):
    for kind, level in [(kvfd.Relaxation, 1e-6), (kvfd.LoadUnload, 1e-6), (kvfd.Creep, 1e-8)]:
        curve = kind(SPHERE, level, 1, TIMES).response(theta)
        scaled = kind(SPHERE, level, unit, TIMES * unit).response(np.multiply(theta, [1, 1, unit]))
        assert scaled == pytest.approx(curve, abs=1e-6 * curve.max())


@given(thetas)
def test_a_hold_relaxes_or_creeps_and_a_probe_never_pulls(theta):
    assert (np.diff(kvfd.paper_test("relaxation").response(theta)[99:]) < 0).all()
    assert (np.diff(kvfd.paper_test("creep").response(theta)) > 0).all()
    assert (kvfd.LoadUnload(SPHERE, 1e-6, 1, TIMES).response(theta) >= 0).all()


def test_responses_keep_leading_axes():
    test, theta = kvfd.paper_test("creep"), kvfd.PAPER_PRIOR.sample(6, 0)
    assert test.response(theta.reshape(2, 3, 3))[1, 2] == pytest.approx(test.response(theta[5]), 1e-10, 0)
    assert test.response(np.empty((0, 3))).shape == (0, 250)


def test_relaxation_modulus():
    assert kvfd.relaxation_modulus([2, 0.5, 4], 1) == pytest.approx(2 * (1 + 2 / math.sqrt(math.pi)))


def test_priors_are_flat_in_their_own_coordinates():
    draws = kvfd.Prior(a=(1, 3), b=kvfd.LogUniform(1, 1e4)).sample(20_000, 0)
    assert np.quantile(draws, 0.25, axis=0) == pytest.approx([1.5, 10], rel=0.08)
    assert kvfd.Prior(b=kvfd.LogUniform(1, 1e4)).box_error([[10]], [[1000]]) == pytest.approx(0.5)


def test_models_survive_json_and_invert_their_parameters():
    model = kvfd.Model(kvfd.Measured(kvfd.Pyramid(0.3, 0.4), TIMES, TIMES * 1e-6), kvfd.WIDE_PRIOR)
    again = kvfd.Model.from_spec(json.loads(json.dumps(model.spec())))
    params = model.prior.sample(50, 0)
    assert (again.test, again.prior) == (model.test, model.prior)
    assert model.params(model.theta(params)) == pytest.approx(params, rel=1e-9)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: kvfd.Sphere(-1), "radius"),
        (lambda: kvfd.Cone(22), "radians"),
        (lambda: kvfd.Sphere(1, poisson=0.7), "poisson"),
        (lambda: kvfd.paper_test("stretch"), "choose from 'relaxation'"),
        (lambda: kvfd.Relaxation("sphere", 1, 1, TIMES), "probe must be"),
        (lambda: kvfd.Relaxation(SPHERE, 1, 1, [1, 3, 2]), r"times\[2\] = 2 follows 3"),
        (lambda: kvfd.Relaxation(SPHERE, 1, 1, [1, np.nan]), "NaN"),
        (lambda: kvfd.Relaxation(SPHERE, 1, 1, [-1, 1]), "start of the ramp"),
        (lambda: kvfd.Creep(SPHERE, 1, 0, TIMES), "ramp"),
        (lambda: kvfd.Creep(SPHERE, 1, 1, np.arange(30_000)), "limit"),
        (lambda: kvfd.Measured(SPHERE, TIMES, TIMES[1:]), "shape"),
        (lambda: kvfd.Measured(SPHERE, TIMES, -TIMES), "never positive"),
        (lambda: kvfd.Measured(SPHERE, [0, 1], [1, 1]), "count from contact"),
        (lambda: kvfd.paper_test("creep").response([1, 1.2, 1]), "alpha must be between 0 and 1"),
        (lambda: kvfd.paper_test("creep").response([-1, 0.2, 1]), "E0 must be positive"),
        (lambda: kvfd.paper_test("creep").response([1, 0.2]), r"shape \(..., 3\)"),
        (lambda: kvfd.LogUniform(0, 1), "above 0"),
        (lambda: kvfd.Prior(a=(2, 1)), "upper bound"),
        (lambda: kvfd.Model("creep", kvfd.Prior(a=(1, 2))), "names"),
        (lambda: kvfd.Model("creep", kvfd.Prior(E0=(1, 2), alpha=(0.1, 1), tau=(1, 2))), "alpha below 1"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_unloading_on_a_noisy_depth_is_continuous_in_the_parameters():
    times = np.arange(1, 301) / 150
    depth = 1e-6 * (1 - np.abs(times - 1)) + 1e-9 * np.random.default_rng(0).standard_normal(300)
    theta = np.column_stack([np.ones(2000), np.linspace(0.5, 0.8, 2000), np.full(2000, 5)])
    curves = kvfd.Measured(SPHERE, times, depth).response(theta)
    assert (np.abs(np.diff(curves, 2, axis=0)) / curves.max(axis=1)[1:-1, None]).max() < 1e-4


def test_a_bead_follows_sneddon_and_begins_as_hertz():
    radius = 5e-6
    contact = radius * np.array([0.001, 0.02, 0.5, 0.9, 0.9999])
    log = np.log((radius + contact) / (radius - contact))
    exact = 4 / 3 * ((radius**2 + contact**2) / 2 * log - contact * radius)
    assert kvfd.Bead(radius).force(contact / 2 * log) == pytest.approx(exact, rel=1e-6, abs=0)


@pytest.mark.parametrize("kind", [kvfd.Cone, kvfd.Pyramid, kvfd.ThreeSidedPyramid])
def test_a_rounded_apex_goes_from_the_sphere_to_the_sharp_tip(kind):
    rounded, depth = kind(0.4, apex_radius=2e-7), np.array([1e-9, 1e-2])
    assert rounded.force(depth) == pytest.approx([kvfd.Sphere(2e-7).force(1e-9), kind(0.4).force(1e-2)], 1e-4, 0)


def test_a_rounded_cone_matches_quadrature_of_its_profile():
    radius, angle, contact = 2e-7, 0.4, 6e-7
    rim = radius * math.cos(angle)

    def gap(x):  # The Abel transform of the profile, as in the method of dimensionality reduction.
        inside = integrate.quad(lambda u: x * math.sin(u) / radius, 0, math.asin(min(rim / x, 1)))[0]
        return x * (inside + math.acos(min(rim / x, 1)) / math.tan(angle))

    exact = 8 / 3 * integrate.quad(lambda x: gap(contact) - gap(x), 1e-15, contact, points=[rim], epsabs=0)[0]
    assert kvfd.Cone(angle, apex_radius=radius).force(np.array(gap(contact))) == pytest.approx(exact, 1e-6, 0)


@pytest.mark.parametrize(
    ("build", "factor"),
    [
        (lambda **layer: kvfd.Sphere(1e-6, **layer), 1 + 1.133 / 2 + 1.497 / 4 + 1.469 / 8 + 0.755 / 16),
        (lambda **layer: kvfd.Pyramid(math.pi / 4, **layer), 1 + 0.721 / 2 + 0.650 / 4 + 0.491 / 8 + 0.225 / 16),
        (lambda **layer: kvfd.FlatPunch(1e-6, **layer), 1 + 1.133 / 2 + 1.283 / 4 + 0.598 / 8 - 0.291 / 16),
    ],
)
def test_a_layer_stiffens_by_the_published_series(build, factor):
    elastic, layered = [1.0, 0.9, 1e-14], build(thickness=2e-6)
    force = kvfd.Relaxation(layered, 1e-6, 1, TIMES).response(elastic)[-1]
    assert force == pytest.approx(factor * build().force(np.array(1e-6)), 1e-4, 0)
    assert kvfd.Creep(layered, force, 1, TIMES).response(elastic)[-1] == pytest.approx(1e-6, 1e-6, 0)


def test_any_exponent_is_taken_as_it_is():
    class Blunt(kvfd.Cone):
        exponent = 1.8

    curve = kvfd.Relaxation(Blunt(0.4), 1e-6, 1, TIMES).response([1e3, 0.4, 2])
    exact = [oracles.bonded_force([1e3, 0.4, 2], Blunt(0.4), [0, 1, 2], [0, 1e-6, 1e-6], t) for t in TIMES[::24]]
    assert curve[::24] == pytest.approx(exact, abs=1e-7 * curve.max())
