from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from fitgym.agents import AQP, DQMP, QLearning, load
from fitgym.networks import Recipe

X = np.linspace(0, 4, 40)
TINY = Recipe(samples=2000, epochs=1, width=8)
BOX = ([-3, 0, -1], [3, 3, 1])
SCALE = 1.0


def decay(x, size, rate, offset):
    return SCALE * size * np.exp(-rate * x) + offset


def polynomial(x, *coefficients):
    return np.polynomial.chebyshev.chebval(x / 2 - 1, coefficients)


Y = decay(X, -2, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.05, len(X))


def make(function=decay, bounds=BOX, **settings):
    return gym.make("fitgym:CurveFit-v0", function=function, x=X, bounds=bounds, **settings)


def test_parameters_at_zero_and_below_move_by_a_hundredth_of_their_range():
    env = make(reward="curve")
    env.reset(seed=0, options={"start": [-2, 0, 0]})
    assert env.step(0b011)[4]["theta"] == pytest.approx([-1.94, 0.03, -0.02], abs=5e-4)


@pytest.mark.parametrize("k", [1, 2, 5, 10])
def test_every_size_has_its_actions_and_dqmp_finds_the_parameters(k):
    env = make(polynomial, ([-1] * k, [1] * k), steps="whitened", noise_level=0, networks=TINY, render_mode="rgb_array")
    agent, (observation, info) = DQMP(env, global_weight=0), env.reset(seed=1)
    assert env.action_space == gym.spaces.Discrete(2**k)
    for _ in range(80):
        observation, *_, info = env.step(agent.predict(observation)[0])
    assert info["theta"] == pytest.approx(info["true_theta"], abs=1e-3)
    assert env.render().std() > 0


@pytest.mark.parametrize("kind", [AQP, QLearning])
def test_the_other_agents_cope_with_a_thousand_actions(kind):
    env = make(polynomial, ([-1] * 10, [1] * 10), reward="curve")
    assert kind(env, seed=0).learn(300).predict(env.reset(seed=0)[0])[0] in env.action_space


def test_a_code_is_as_long_as_the_curves_need():
    basis = gym.make("CurveFit-v0", reward="curve").unwrapped.episodes.problem.basis
    codes, rest = basis.split(basis.model.response(basis.model.prior.sample(50, 3)))
    assert (rest < 1e-6 * (codes**2).sum(axis=1)).all()


def test_a_changed_function_never_gets_the_old_networks(monkeypatch, tmp_path):
    first = DQMP(make(networks=TINY))
    first.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="pass it again"):
        load(tmp_path / "agent")
    assert load(tmp_path / "agent", function=decay).fit(Y).theta == pytest.approx(first.fit(Y).theta)
    monkeypatch.setitem(decay.__globals__, "SCALE", 1.0001)
    assert DQMP(make(networks=TINY)).networks.model_spec != first.networks.model_spec
    with pytest.raises(ValueError, match="trained for another function"):
        make(networks=first.networks)
    with pytest.raises(ValueError, match="computes other curves"):
        load(tmp_path / "agent", function=decay)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"function": lambda x, a: np.sqrt(a) * x, "bounds": (-1, 1)}, "NaN or over 1e100, at a = -"),
        ({"function": polynomial, "bounds": ([0] * 11, [1] * 11)}, "from 1 to 10"),
        ({"function": "nothing"}, "unknown function"),
        ({"function": "math:nothing"}, "cannot be loaded"),
        ({"bounds": None}, "its bounds"),
        ({"start": [9, 1, 0]}, "size = 9, outside the prior's -3 to 3"),
    ],
)
def test_a_bad_env_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        make(**settings, reward="curve")


def test_compare_takes_a_function_from_a_file(command):
    Path("model.py").write_text("def line(x, slope, offset):\n    return slope * x + offset\n")
    settings = ["function=model.py:line", f"x={list(range(12))}", "bounds=(-1, 1)", "reward=curve"]
    options = ["--agents", "q-learning,aqp", "--seeds", "1", "--timesteps", "2000", "--episodes", "8", "--workers", "1"]
    code, output = command("compare", "CurveFit-v0", *(f"-e{each}" for each in settings), *options, "--out", "out")
    assert (code, "Curve error" in output) == (0, True), output
    assert "box_error" in Path("out/runs.csv").read_text()
