from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fitgym.experiments.aqp_paper import comparators, measurements
from fitgym.solvers.bellman import FiniteMDP, aqp

# Staying pays 1 in state 0 and 2 in state 1; switching pays nothing. At gamma 0.8 the values are 8 and 10.
MDP = FiniteMDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]])
SAMPLES = aqp.BellmanSamples(np.eye(2), MDP.transitions.toarray(), MDP.rewards)


@pytest.mark.parametrize(
    "method", [comparators.ilp, comparators.alp, comparators.lralp, comparators.abp, comparators.palp]
)
def test_each_linear_comparator_finds_the_known_values(method):
    weights = method(SAMPLES, 0.8)
    assert weights == pytest.approx([8, 10], abs=1e-4)
    assert comparators.mean_square_bellman_error(SAMPLES, weights, 0.8) < 1e-8


def test_the_network_finds_the_known_values():
    inputs = np.array([[0.0], [1.0]])
    values = comparators.inn(inputs, lambda fitted: MDP.action_values(fitted(inputs), 0.8).max(axis=1), 10, seed=0)
    assert values(inputs) == pytest.approx([8, 10], abs=0.1)


def test_the_comparators_differ_where_features_are_too_few():
    # With one value v for both states, ALP needs v >= 2 + 0.8 v, and its relaxation only v >= 1.5 + 0.8 v.
    flat = aqp.BellmanSamples(np.ones((2, 1)), np.ones((4, 1)), MDP.rewards)
    found = [method(flat, 0.8).item() for method in (comparators.alp, comparators.lralp, comparators.ilp)]
    assert found == pytest.approx([10, 7.5, 7.5], abs=1e-4)
    assert comparators.mean_square_bellman_error(flat, np.array([10.0]), 0.8) == pytest.approx(0.5)


def test_reproduce_writes_every_figure(command, monkeypatch):
    monkeypatch.setattr(measurements, "SIZES", (10,))
    monkeypatch.setattr(measurements, "TRACKS", (2.4,))
    monkeypatch.setattr(comparators, "inn", partial(comparators.inn, iterations=5))
    assert command("reproduce", "aqp", "--out", "out", "--seeds", "1")[0] == 0
    assert len(list(Path("out").glob("figure_*.png"))) == 5
    errors = pd.read_csv("out/figure_4.csv").pivot(
        index="iteration", columns=["scenario", "size"], values="bellman_error"
    )
    assert (errors.diff().iloc[1:] < 1e-4).all(axis=None)
    deviation = pd.read_csv("out/figure_5.csv").groupby("C").deviation.mean()
    assert deviation[100] < deviation[1e-4]
    table = pd.read_csv("out/table_1.csv")
    assert table["AQP agent"].to_numpy() == pytest.approx(table.optimum.to_numpy(), rel=0.01)
    assert command("reproduce", "aqp", "--out", "out")[0] == 2
