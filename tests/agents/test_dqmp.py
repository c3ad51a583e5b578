import copy
import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import least_squares
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from fitgym import kvfd
from fitgym.agents import DQMP, Agent, load
from fitgym.agents.dqmp.lookahead import converge, q_values
from fitgym.agents.interface import own_generator
from fitgym.envs.fitting.search import Problem
from fitgym.solvers.fitting.basis import Basis

PRIOR = kvfd.PAPER_PRIOR


def whitened(name="relaxation", **settings):
    return DQMP(gym.make("KVFDFit-v0", test=name, steps="whitened"), **settings)


def simulated(name, count, noise):
    rng = np.random.default_rng(11)
    truth = PRIOR.sample(count, rng)
    return truth, kvfd.paper_test(name).response(truth) + noise * rng.standard_normal((count, 250))


@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_noise_free_curves_give_back_their_parameters(name):
    truth, curves = simulated(name, 100, 0)
    found = whitened(name).fit(curves)
    assert (np.abs(found.theta / truth - 1) < 1e-4).all(axis=1).mean() >= 0.95
    assert found.converged.mean() >= 0.98


@pytest.mark.parametrize(("name", "limit"), [("relaxation", 0.1), ("load-unload", 0.1), ("creep", 0.19)])
def test_the_hidden_reward_beats_the_curve_reward_alone_under_noise(name, limit):
    truth, curves = simulated(name, 600, 1e-7)
    ours, baseline = (PRIOR.box_error(whitened(name, global_weight=w).fit(curves).theta, truth) for w in (None, 0))
    assert ours < limit
    assert ours < 0.75 * baseline


def test_without_the_hidden_reward_it_finds_least_squares_even_at_a_wall():
    test, (_, curves) = kvfd.paper_test("creep"), simulated("creep", 25, 1e-7)
    found = whitened("creep", global_weight=0).fit(curves).theta
    assert (np.abs(PRIOR.to_unit(found) - 0.5) > 0.4999).any()
    for theta, curve in zip(found, curves, strict=True):

        def residual(unit, curve=curve):
            return (test.response(PRIOR.from_unit(unit)) - curve) / 1e-7

        polished = least_squares(residual, PRIOR.to_unit(theta), bounds=(0, 1))
        assert (residual(PRIOR.to_unit(theta)) ** 2).sum() < 2 * polished.cost + 0.3


@pytest.mark.parametrize(("lookahead", "tolerance"), [("exact", 1e-12), ("linear", 1e-4)])
def test_q_values_are_algorithm_1_played_out_on_the_env(lookahead, tolerance):
    env = gym.make("KVFDFit-v0", reward="blended", start=[25000, 0.22, 70]).unwrapped
    env.reset(seed=0, options={"true_theta": [20000, 0.2, 50]})
    expected = []
    for action in range(8):
        after = copy.deepcopy(env)
        reward = after.step(action)[1]
        future = max(copy.deepcopy(after).step(second)[1] for second in range(8))
        expected.append(reward + 0.6 * (reward + 0.5 * future - reward))
    problem, search = env.episodes.problem, env.episodes.search
    q, _ = q_values(problem, search, problem.frame(search), DQMP(problem, lookahead=lookahead).settings)
    assert q[0] == pytest.approx(expected, abs=tolerance)


def play(envs, agent, steps):
    observations, info = envs.reset(seed=4)
    start = info["theta"]
    for _ in range(steps):
        observations, _, _, _, info = envs.step(agent.predict(observations)[0])
    return start, info["theta"], info["true_theta"]


def test_playing_the_env_from_observations_ends_where_fitting_does():
    envs = gym.make_vec("KVFDFit-v0", 30, steps="whitened", start="din")
    agent = DQMP(envs).learn()
    _, played, _ = play(envs, agent, 120)
    assert PRIOR.box_error(played, agent.fit(envs.episodes.curves).theta) < 0.005


def test_playing_recovers_noise_free_parameters():
    envs = gym.make_vec("KVFDFit-v0", 20, steps="whitened", noise_level=0)
    _, played, truth = play(envs, DQMP(envs), 250)
    assert (np.abs(played / truth - 1) < 1e-4).all(axis=1).mean() >= 0.9


def test_it_solves_the_default_env():
    envs = gym.make_vec("KVFDFit-v0", 40)
    start, played, truth = play(envs, DQMP(envs), 300)
    assert PRIOR.box_error(played, truth) < 0.35 * PRIOR.box_error(start, truth)


class Polynomial:
    """A model with any number of parameters."""

    code_limit = 16
    has_twins = False
    series = None

    def __init__(self, k):
        self.x, self.prior = np.linspace(-1, 1, 40), kvfd.Prior(**{f"c{i}": (0.1, 10) for i in range(k)})

    def response(self, params):
        return params @ np.vander(self.x, len(self.prior)).T


@pytest.mark.parametrize("k", [1, 2, 5])
def test_the_search_works_for_any_number_of_parameters(k):
    model = Polynomial(k)
    problem = Problem(Basis.of(model), "whitened", None, 0.0)
    truth, start = model.prior.sample(10, 0), model.prior.sample(10, 1)
    found, _, converged = converge(
        problem, problem.begin(*problem.basis.split(model.response(truth)), start), DQMP(problem).settings
    )
    assert set(map(tuple, problem.signs)) == set(itertools.product([-1, 1], repeat=k))
    assert converged.all()
    assert found == pytest.approx(truth, rel=1e-6)


def test_a_search_that_runs_out_of_steps_says_so():
    found = whitened(max_steps=5).fit(simulated("relaxation", 4, 0)[1].reshape(2, 2, 250))
    assert found.steps.tolist() == [[5, 5], [5, 5]]
    assert not found.converged.any()


def test_predict_follows_sb3s_convention():
    env = Monitor(gym.make("KVFDFit-v0", max_episode_steps=20))
    agent, observation = DQMP(env, seed=0).learn(total_timesteps=10), env.reset(seed=0)[0]
    action, state = agent.predict(observation)
    assert isinstance(agent, Agent)
    assert (action.shape, state) == ((), None)
    assert agent.predict(np.stack([observation] * 3), deterministic=False)[0].tolist() == [action] * 3
    scores = [(env.reset(seed=1), evaluate_policy(agent, env, 2)[0])[1] for _ in range(2)]
    assert scores[0] == scores[1] > 0


def test_ties_are_broken_evenly_unless_deterministic():
    env = gym.make("KVFDFit-v0")
    agent = DQMP(env, global_weight=0, gamma=0, seed=0)
    observation = env.reset(seed=0)[0]
    observation[20] = 5  # Noise this large hides every difference between actions.
    counts = np.bincount(agent.predict(np.tile(observation, (800, 1)), deterministic=False)[0], minlength=8)
    assert counts.min() > 60


def test_an_agent_does_not_share_the_random_stream_of_an_env_with_its_seed():
    env = gym.make("KVFDFit-v0")
    truth = PRIOR.to_unit(env.reset(seed=7)[1]["true_theta"])
    assert np.random.default_rng(7).random(3) == pytest.approx(truth)
    assert own_generator(7).random(3) != pytest.approx(truth)


def test_a_saved_agent_needs_nothing_but_its_file(tmp_path, monkeypatch):
    test = kvfd.LoadUnload(kvfd.Cone(0.3), 1e-6, 1, np.arange(1, 41) / 20)
    envs = gym.make_vec("KVFDFit-v0", 50, test=test, steps="whitened", noise_level=1e-10)
    agent, observations = DQMP(envs, global_weight=0.3, gamma=0.9), envs.reset(seed=0)[0]
    agent.save(tmp_path / "agent")
    monkeypatch.setenv("FITGYM_CACHE", str(tmp_path / "empty"))
    for again in (load(tmp_path / "agent"), DQMP.load(str(tmp_path / "agent"))):
        assert (again.settings, again.weights) == (agent.settings, {"global_weight": 0.3, "hidden_weight": 0.6})
        assert np.array_equal(again.predict(observations)[0], agent.predict(observations)[0])
    assert [path.name for path in tmp_path.iterdir()] == ["agent"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DQMP(gym.make("CartPole-v1")), "needs a fitting env"),
        (lambda: whitened(gamma=2), "gamma"),
        (lambda: whitened(global_weight=np.nan), "global_weight"),
        (lambda: whitened().predict(np.zeros(21)), r"shape \(22,\)"),
        (lambda: whitened().predict(np.full(22, np.nan)), "NaN"),
        (lambda: whitened().predict(np.full(22, 9)), "outside the env's observation space"),
        (lambda: whitened().fit([np.arange(250), np.zeros(250)]), "curve 1: the curve is flat"),
        (lambda: load(__file__), "is damaged, or is no fitgym agent"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
