from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fitgym.agents import model_of
from fitgym.solvers.bellman import FiniteMDP, Simulator, SolveError, aqp, direct, evaluate, optimise, plain
from fitgym.solvers.bellman.features import laplacian_features, whitening
from fitgym.solvers.bellman.programs import Limits, Program

BACK_ENDS = ["direct", "cvxpy"]


def random_arrays(seed, states=30, actions=3):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(states, 0.1), (states, actions)), rng.normal(size=(states, actions))


def samples_of(mdp, count=6):
    features = np.column_stack([np.ones(mdp.count), np.random.default_rng(0).normal(size=(mdp.count, count - 1))])
    return aqp.BellmanSamples(features, mdp.transitions @ features, mdp.rewards)


def value_iteration(chances, rewards, gamma):
    values = np.zeros(len(rewards))
    for _ in range(round(30 / (1 - gamma))):
        values = (rewards + gamma * chances @ values).max(axis=1)
    return values


@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.9, 0.99]))
def test_the_exact_solver_and_one_hot_aqp_match_value_iteration(seed, gamma):
    chances, rewards = random_arrays(seed, 12)
    mdp, expected = FiniteMDP.from_arrays(chances, rewards), value_iteration(chances, rewards, gamma)
    best = optimise(mdp, gamma)
    assert best.values == pytest.approx(expected, abs=1e-8)
    assert evaluate(mdp, best.policy, gamma) == pytest.approx(expected, abs=1e-8)
    assert aqp.solve(aqp.BellmanSamples(None, mdp.transitions, mdp.rewards), gamma).weights == pytest.approx(
        expected, abs=1e-4
    )


def test_a_corridor_has_its_closed_form():
    mdp = model_of(gym.make("GridWorld-v0", layout=["...G"], success=1)).mdp()
    assert optimise(mdp, 0.9).values == pytest.approx([0.5 + 0.9 + 81, 91, 100])
    assert evaluate(mdp, [0, 0, 0], 0.9) == pytest.approx(-10)


def test_a_tables_terminated_flag_is_honoured():
    # CliffWalking's goal leads on to other cells, so only the flag ends the 13 steps from the start.
    assert optimise(model_of(gym.make("CliffWalking-v1")), 0.9).values[36] == pytest.approx(-(1 - 0.9**13) / 0.1)


def test_every_form_of_arrays_gives_one_mdp():
    chances, rewards = random_arrays(0, 5)
    by_action, stacked = [sparse.csr_matrix(chances[:, a]) for a in range(3)], chances.reshape(15, 5)
    each = np.broadcast_to(rewards[..., None], chances.shape)
    for given_ in [
        (chances.tolist(), rewards.tolist()),
        (by_action, each),
        (sparse.coo_array(stacked), sparse.csr_array(rewards)),
        (stacked, rewards),
    ]:
        mdp = FiniteMDP.from_arrays(*given_)
        assert mdp.transitions.toarray() == pytest.approx(stacked)
        assert mdp.rewards == pytest.approx(rewards)
    ended = FiniteMDP.from_arrays([[[0, 1]], [[0, 0]]], [[3], [7]], terminal=[1])
    assert optimise(ended, 0.9).values.tolist() == [3, 0]


def test_a_finite_mdp_gives_outcomes_like_any_model():
    mdp, values = model_of(gym.make("FrozenLake-v1")), np.arange(16.0)
    states = mdp.sample_states(40, np.random.default_rng(0))
    outcomes = mdp.outcomes(states)
    q = outcomes.rewards + 0.9 * outcomes.expected(lambda rows: values[rows])[..., 0]
    assert outcomes.probabilities.sum(axis=2) == pytest.approx(1)
    assert q == pytest.approx(mdp.action_values(values, 0.9)[states[:, 0]])


@pytest.mark.parametrize(
    "settings",
    [{}, {"robustness": 5.0}, {"slack": 3.0}, {"slack": 30.0, "robustness": 1.0}, {"whiten": False, "shift": False}],
)
def test_the_fast_back_end_matches_cvxpy_in_every_round(settings):
    samples = samples_of(FiniteMDP.from_arrays(*random_arrays(1, 150)))
    fast, readable = (aqp.solve(samples, 0.9, aqp.SolverSettings(backend=name, **settings)) for name in BACK_ENDS)
    assert fast.status == readable.status == "solved"
    for ours, theirs in zip(fast.rounds, readable.rounds, strict=True):
        assert ours.weights == pytest.approx(theirs.weights, abs=3e-3)


def test_the_programs_are_the_papers_equations():
    import cvxpy as cp

    samples = samples_of(FiniteMDP.from_arrays(*random_arrays(2)))
    theta = cp.Variable(6)
    errors = (samples.features.repeat(3, axis=0) - 0.9 * samples.next_features) @ theta - samples.rewards.ravel()
    cp.Problem(cp.Minimize(cp.sum_squares(theta)), [errors >= 0]).solve(cp.CLARABEL)
    first, greedy = theta.value, np.arange(30) * 3 + errors.value.reshape(30, 3).argmin(axis=1)
    for robustness in (0, 20):
        cp.Problem(cp.Minimize(cp.sum(errors[greedy]) + robustness / 2 * cp.sum_squares(theta)), [errors >= 0]).solve(
            cp.CLARABEL
        )
        result = aqp.solve(samples, 0.9, aqp.SolverSettings(1, robustness, whiten=False, shift=False))
        assert result.rounds[0].weights == pytest.approx(first, abs=2e-3)
        assert result.rounds[1].weights == pytest.approx(theta.value, abs=2e-3)


def test_rounds_lower_the_bellman_error_and_the_best_score_wins():
    mdp = FiniteMDP.from_arrays(*random_arrays(3, 100))
    samples, scores = samples_of(mdp, 20), iter([-3, -1, -2, -2])
    result = aqp.solve(samples, 0.9, aqp.SolverSettings(rounds=3), lambda weights: next(scores))
    errors, values = [each.bellman_error for each in result.rounds], samples.features @ result.weights
    assert (result.best, set(result.seconds)) == (1, {"setup", "solve", "evaluation"})
    assert errors[1] == pytest.approx(np.abs(values - mdp.action_values(values, 0.9).max(axis=1)).mean())
    assert errors[0] > errors[1] >= errors[-1] - 1e-6
    assert (values >= optimise(mdp, 0.9).values - 1e-3).all()


def test_negative_rewards_need_the_shift():
    samples = aqp.BellmanSamples(np.ones((1, 1)), np.ones((1, 1)), np.array([[-1.0]]))
    values = [aqp.solve(samples, 0.9, aqp.SolverSettings(rounds=0, shift=shift)).weights[0] for shift in (False, True)]
    assert values == pytest.approx([0, -10], abs=1e-3)


@pytest.mark.parametrize("backend", BACK_ENDS)
def test_infeasible_and_timed_out_solves_raise(backend):
    # The one feature cannot be positive in both states.
    hopeless = aqp.BellmanSamples(np.array([[1.0], [-1.0]]), np.zeros((2, 1)), np.ones((2, 1)))
    for samples, limit, status in [
        (hopeless, 60, "infeasible"),
        (replace(hopeless, features=np.ones((2, 1))), 1e-9, "timed-out"),
    ]:
        with pytest.raises(SolveError, match=status) as caught:
            aqp.solve(samples, 0.9, aqp.SolverSettings(backend=backend, time_limit=limit))
        assert caught.value.status == status


@pytest.mark.parametrize("backend", [direct, plain])
@pytest.mark.parametrize(("rows", "status"), [([[1.0]], "unbounded"), ([[1.0], [-1.0]], "infeasible")])
def test_a_hopeless_lp_raises(backend, rows, status):
    program = Program(np.array(rows), np.ones(len(rows)), 1, np.array([-1.0]), None)
    with pytest.raises(SolveError, match=status):
        backend.solve(program, np.zeros(1), Limits(1e-6, 1e9))


def test_a_solvers_wrong_answer_is_never_returned(monkeypatch):
    samples, solve = samples_of(FiniteMDP.from_arrays(*random_arrays(1))), direct.solve
    monkeypatch.setattr(
        direct, "solve", lambda program, *rest: (solve(program, *rest)[0] * (program.ridge is not None), "")
    )
    result = aqp.solve(samples, 0.9)
    assert (len(result.rounds), result.status) == (1, "stopped at round 1, which ended inaccurate")
    monkeypatch.setattr(direct, "solve", lambda program, start, limits: (0 * start, ""))
    with pytest.raises(SolveError, match="inaccurate"):
        aqp.solve(samples, 0.9)


def test_whitening_drops_dependent_features():
    features = np.random.default_rng(0).normal(size=(50, 3)) @ [[1, 0, 0, 1], [0, 100, 0, 1], [1, 1, 0.1, 1]]
    white = features @ whitening(features)
    assert white.T @ white / 50 == pytest.approx(np.eye(3), abs=1e-6)


@pytest.mark.parametrize("length", [20, 200])
def test_laplacian_features_of_a_path_are_cosines(length):
    features = laplacian_features(sparse.eye_array(length, k=1, format="csr"), 4, np.random.default_rng(0))
    cosines = np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(4)) / length)
    assert features @ (features.T @ cosines) == pytest.approx(cosines, abs=1e-5)


GOOD = np.full((2, 1, 2), 0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: FiniteMDP.from_arrays(GOOD * [1, 0.8], [[0], [0]]), "sums to 0.9, not 1, for state 0 and action 0"),
        (lambda: FiniteMDP.from_arrays(GOOD * [3, -1], [[0], [0]]), "negative"),
        (lambda: FiniteMDP.from_arrays(GOOD * np.nan, [[0], [0]]), "P holds NaN"),
        (lambda: FiniteMDP.from_arrays(GOOD, [[0], [np.nan]]), "R holds NaN"),
        (lambda: FiniteMDP.from_arrays(GOOD, [[0, 0, 0]]), "R must have shape"),
        (lambda: FiniteMDP.from_arrays(np.ones((3, 2, 2)) / 2, [[0], [0]]), r"P is \(S, A, S\)"),
        (lambda: FiniteMDP.from_table({0: {0: [(0.5, 0, 0, False)]}}), "sums to 0.5"),
        (lambda: optimise(FiniteMDP.from_arrays(GOOD, [[0], [0]]), 1.0), "gamma"),
        (lambda: evaluate(FiniteMDP.from_arrays(GOOD, [[0], [0]]), [0, 1], 0.9), "policy"),
        (lambda: aqp.solve(aqp.BellmanSamples(np.ones((1, 1)), np.full((1, 1), np.nan), np.ones((1, 1))), 0.9), "NaN"),
        (lambda: Simulator(lambda s, a: (s * np.nan, 0, False), 0, 1, 2).outcomes(np.zeros((1, 1))), "NaN"),
        (lambda: Simulator(lambda s, a: (s, 0), 0, 1, 2).outcomes(np.zeros((1, 1))), "must return"),
        (lambda: Simulator(print, 1, 0, 2), "low below high"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
