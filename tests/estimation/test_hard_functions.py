"""`curve_fit` on awkward scales and origins, and on functions that are not safe to broadcast."""

import threading

import numpy as np
import pytest
from scipy import integrate, optimize

import fitgym
from fitgym.solvers.fitting.function import Batched

X = np.linspace(0.1, 4, 40)


def noise(size, level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(size)


def line(x, slope, offset):
    return slope * x + offset


def gaussian(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def errors(covariance):
    return np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("p0", [None, [0, 0], [0.02, -3e7]])
@pytest.mark.parametrize(("origin", "spacing", "size"), [(1.7e9, 10, 1), (1.7e12, 1e3, 1), (0, 1, 1e10), (5, 1, 1e-14)])
def test_a_line_has_its_closed_form_at_any_origin_and_size(origin, spacing, size, p0):
    x = spacing * np.arange(60.0)
    y = size * (0.1 / spacing * x + 3 + noise(60, 0.05))
    exact, covariance = np.polyfit(x, y, 1, cov=True)
    found, spread = fitgym.curve_fit(line, origin + x, y, p0)
    assert found[0] == pytest.approx(exact[0], rel=1e-5, abs=0)
    assert errors(spread)[0] == pytest.approx(errors(covariance)[0], rel=1e-3, abs=0)


@pytest.mark.parametrize(("centre", "width"), [(1.7e9, 600), (6563, 0.01), (-4e-7, 1e-13)])
def test_a_peak_far_from_zero_is_as_with_x_counted_from_it(centre, width):
    x = width * np.linspace(-4, 4, 80)
    y = gaussian(x, 2, 0, width) + noise(80, 0.03)
    near, near_spread = optimize.curve_fit(gaussian, x / width, y, [1.5, 0.3, 1.3])
    far, far_spread = fitgym.curve_fit(gaussian, centre + x, y, [1.5, centre + 0.3 * width, 1.3 * width])
    assert (far - [0, centre, 0]) / [1, width, width] == pytest.approx(near, abs=1e-5)
    assert errors(far_spread) / [1, width, width] == pytest.approx(errors(near_spread), rel=1e-3)


@pytest.mark.parametrize("rate", [0.04, -0.02, 0.1])
def test_growth_against_the_year_reaches_the_optimum(rate):
    year = np.arange(1990.0, 2021)
    y = 5 * np.exp(rate * (year - 2005)) * (1 + noise(31, 0.02))
    exact = optimize.curve_fit(lambda t, a, b: a * np.exp(b * t), year - 2005, y, [5, rate])[0]
    found, _ = fitgym.curve_fit(lambda t, a, b: a * np.exp(b * t), year, y, [1, 0.001])
    assert found[1] == pytest.approx(exact[1], rel=1e-4)


def test_a_start_at_which_nothing_changes_is_not_converged():
    with pytest.raises(fitgym.SolveError, match="stalled"):
        fitgym.curve_fit(lambda x, centre: np.exp(-((x - centre) ** 2)), X, gaussian(X, 1, 2, 0.7), [-1e6])


def test_of_equal_optima_the_one_at_the_start_wins():
    found, _ = fitgym.curve_fit(lambda x, a: np.sin(x + a), X, np.sin(X), p0=6.5, bounds=(-9, 9))
    assert found == pytest.approx([2 * np.pi])


def normalised(x, size, rate):
    shape = x * np.exp(-rate * x)
    return size * shape / shape.max()


class Refilling:
    def __init__(self):
        self.out = np.empty(len(X))

    def __call__(self, x, size, rate):
        self.out[:] = size * np.exp(-rate * x)
        return self.out


class Stateful:
    def __call__(self, x, size, rate):
        self.size, self.rate = size, rate
        return self.evaluate(x)

    def evaluate(self, x):
        return self.size * np.exp(-self.rate * x)


def branching(x, size, rate):
    try:
        fast = bool(rate > 1)
    except TypeError, ValueError:
        fast = False
    return size * np.exp(-rate * x) + (rate - 1) * fast


def solved_roughly(x, size, rate):
    return integrate.solve_ivp(lambda _, y: -rate * y, (0, 4), [size], t_eval=x, rtol=1e-6, atol=1e-9).y[0]


def single_precision(x, size, rate):
    return (size * np.exp(-rate * x)).astype(np.float32)


def kinked(x, size, rate):
    return size * np.abs(x - rate)


@pytest.mark.parametrize(
    "function", [normalised, Refilling(), Stateful(), branching, solved_roughly, single_precision, kinked]
)
def test_an_awkward_function_gets_scipys_result(function):
    y = np.array(function(X, 2.0, 1.3), float) + noise(len(X), 0.02)
    theirs = optimize.least_squares(lambda p: function(X, *p) - y, [2.1, 1.2], "3-point", diff_step=1e-3)
    spread = np.linalg.inv(theirs.jac.T @ theirs.jac) * 2 * theirs.cost / (len(X) - 2)
    found, covariance = fitgym.curve_fit(function, X, [y, y], [1.5, 1.7])
    assert found[1] == pytest.approx(theirs.x, rel=2e-4)
    assert errors(covariance[1]) == pytest.approx(errors(spread), rel=0.02)


def test_a_function_is_never_called_from_another_thread_or_with_arrays():
    model, calls = Stateful(), set()

    def watched(x, size, rate):
        calls.add((threading.get_ident(), isinstance(size, np.ndarray)))
        return model(x, size, rate)

    truth = np.random.default_rng(0).uniform(1, 2, (6000, 2))
    found, _ = fitgym.curve_fit(watched, X, truth[:, :1] * np.exp(-truth[:, 1:] * X), [1.5, 1.5])
    assert found == pytest.approx(truth)
    assert calls == {(threading.get_ident(), False)}


def summed(x, size, rate):
    total = np.zeros_like(x)
    total += np.where(x > rate, size, 0.5) * np.exp(-rate * x)
    return total


@pytest.mark.parametrize(
    ("function", "broadcasts"), [(line, True), (summed, True), (normalised, False), (branching, False)]
)
def test_only_elementwise_functions_are_broadcast(function, broadcasts):
    params = np.random.default_rng(0).uniform(0.5, 2, (9, 2))
    batched = Batched(function, X, len(X), 2).check(params / 3)
    assert batched.broadcasts == broadcasts
    assert batched(params) == pytest.approx(np.array([function(X, *row) for row in params]))
