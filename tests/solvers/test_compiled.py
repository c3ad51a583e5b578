"""A compiled function against NumPy's own values, and against differences of them."""

import numpy as np
import pytest
from scipy import special

import fitgym
from fitgym.solvers.fitting.compiled.expressions import FORMULAS
from fitgym.solvers.fitting.compiled.machine import TILE
from fitgym.solvers.fitting.function import Batched

LOGICAL = (np.bitwise_and, np.bitwise_or, np.logical_and, np.logical_or, np.invert, np.logical_not)
RATE = 1.0


def applied(operation):
    arity = {np.where: 3, np.clip: 3, np.sinc: 1}.get(operation) or operation.nin

    def function(x, a, b):
        operands = [a * x, b * np.cos(3 * x), b + 1 + 0 * x][:arity]
        if operation in LOGICAL:
            operands = [each > 0.1 for each in operands]
        elif operation is np.where:
            operands[0] = operands[0] > 0.1
        return 1.0 * operation(*operands)

    return function


@pytest.mark.parametrize("operation", FORMULAS, ids=lambda operation: operation.__name__)
def test_each_operation_has_numpys_values_and_their_slopes(operation):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.2, 1.2, 37)
    params = rng.uniform(0.3, 2, (9, 2))
    function = applied(operation)
    program = Batched(function, x, len(x), 2).program

    def by_numpy(points):
        with np.errstate(all="ignore"):
            return function(x, *points.T[:, :, None])

    np.testing.assert_allclose(program.curves(params), by_numpy(params), rtol=1e-12, atol=1e-14)
    slopes = np.stack([(by_numpy(params + step) - by_numpy(params - step)) / 2e-7 for step in 1e-7 * np.eye(2)], axis=1)
    defined = np.isfinite(slopes)
    assert defined.mean() > 0.3
    np.testing.assert_allclose(program.jacobians(params)[defined], slopes[defined], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("operation", [np.exp, np.expm1, np.log, np.sqrt, np.tanh, np.sinh, special.expit])
def test_the_extremes_are_numpys(operation):
    sizes = np.array([0, 1e-310, 1e-200, 1e-17, 1e-3, 1, 30, 700, 720, 800, 1e200, np.inf])
    x = np.concatenate([sizes, -sizes[1:], [np.nan]])
    found = Batched(lambda x, a: operation(a * x), x, len(x), 1).program.curves(np.ones((1, 1)))[0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, operation(x), rtol=1e-14, atol=1e-305)


@pytest.mark.parametrize("operation", [np.sin, np.cos])
def test_large_angles_keep_their_phase(operation):
    x = np.random.default_rng(1).uniform(-1e6, 1e6, 500)
    found = Batched(lambda x, a: operation(a * x), x, len(x), 1).program.curves(np.ones((1, 1)))[0]
    np.testing.assert_allclose(found, operation(x), atol=1e-14)


@pytest.mark.parametrize("samples", [2, 7, 8, 9, TILE - 1, TILE, TILE + 1, 3 * TILE + 5])
def test_curves_of_any_length_share_tiles_without_mixing(samples):
    x = np.linspace(0, 1, samples)
    params = np.random.default_rng(2).random((101, 2))
    program = Batched(lambda x, a, b: a * x + b, x, samples, 2).program
    np.testing.assert_allclose(program.curves(params), params[:, :1] * x + params[:, 1:], rtol=1e-15)
    assert np.array_equal(program.jacobians(params), np.broadcast_to([x, x**0], (101, 2, samples)))


def test_a_changed_global_or_array_is_never_stale(monkeypatch):
    x = np.linspace(0, 3, 25)
    shift = np.zeros(25)

    def decay(x, size, rate):
        return size * np.exp(-RATE * rate * x) + shift

    curves = np.tile(2 * np.exp(-x), (50, 1))
    assert fitgym.curve_fit(decay, x, curves, [1, 1])[0][0] == pytest.approx([2, 1])
    monkeypatch.setitem(globals(), "RATE", 4.0)
    shift += np.exp(-x)
    assert fitgym.curve_fit(decay, x, curves, [1, 1])[0][0] == pytest.approx([1, 0.25])
