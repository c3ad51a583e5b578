import copy

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from fitgym import kvfd
from fitgym.envs.fitting.curves import WhiteNoise
from fitgym.envs.fitting.observation import restore

PRIOR, TEST = kvfd.PAPER_PRIOR, kvfd.paper_test("relaxation")
TRUTH, START = [20000, 0.2, 50], [30000, 0.3, 100]


def test_each_action_is_one_sign_pattern_of_one_percent():
    env = gym.make("KVFDFit-v0", start=START)
    for action in range(8):
        env.reset()
        factors = [1.01 if action >> bit & 1 else 0.99 for bit in range(3)]
        assert env.step(action)[4]["theta"] == pytest.approx(np.multiply(START, factors), rel=1e-12)


def test_episodes_end_by_time_only_and_parameters_stop_at_the_bounds():
    env = gym.make("KVFDFit-v0", start=START)
    env.reset(seed=0)
    steps = [env.step(7) for _ in range(300)]
    assert [step[3] for step in steps] == [False] * 299 + [True]
    assert not any(step[2] for step in steps)
    assert steps[-1][4]["theta"].tolist() == PRIOR.high.tolist()


@pytest.mark.parametrize("settings", [{}, {"steps": "whitened", "reward": "blended", "start": "din"}])
def test_observations_and_rewards_depend_on_the_curve_and_not_on_the_truth(settings):
    simulated = gym.make("KVFDFit-v0", **settings)
    observation, info = simulated.reset(seed=0)
    measured = gym.make("KVFDFit-v0", curve=simulated.unwrapped.episodes.curves[0], **settings)
    twin, twin_info = measured.reset(options={"start": info["theta"]})
    assert "true_theta" in info
    assert "true_theta" not in twin_info
    assert np.array_equal(observation, twin)
    for action in range(8):
        ours, theirs = simulated.step(action), measured.step(action)
        assert (ours[0].tolist(), ours[1]) == (theirs[0].tolist(), theirs[1])


def test_the_rewards_follow_equations_3_and_4():
    curve = TEST.response(TRUTH) + WhiteNoise().sample(np.random.default_rng(0), 250)
    rewards = {}
    for kind in ("drn", "curve", "blended"):
        env = gym.make("KVFDFit-v0", reward=kind, curve=curve, start=[21000, 0.21, 60])
        env.reset()
        _, rewards[kind], _, _, info = env.step(3)
    error = np.linalg.norm(TEST.response(info["theta"]) - curve) / np.linalg.norm(curve)
    assert rewards["curve"] == pytest.approx(-np.log10(error) / 10)
    assert rewards["blended"] == pytest.approx(
        0.02 * (0.6 * rewards["drn"] + 0.4 * rewards["curve"]) + 0.98 * rewards["curve"]
    )


@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_the_drn_estimates_the_hidden_reward_and_ranks_actions(name):
    envs = gym.make_vec("KVFDFit-v0", 500, test=name)
    truth = PRIOR.to_unit(envs.reset(seed=0)[1]["true_theta"])
    steps = [copy.deepcopy(envs).step(np.full(500, action)) for action in range(8)]
    learned = np.array([step[1] for step in steps])
    hidden = np.array([1 - np.linalg.norm(PRIOR.to_unit(s[4]["theta"]) - truth, axis=1) / 3**0.5 for s in steps])
    assert np.abs(learned - hidden).mean() < 0.08
    assert (learned.argmax(axis=0) == hidden.argmax(axis=0)).mean() > 0.55


@pytest.mark.parametrize("steps", ["percent", "whitened"])
def test_observations_are_of_unit_scale_and_hold_the_residual(steps):
    envs = gym.make_vec("KVFDFit-v0", 200, steps=steps)
    observations, info = envs.reset(seed=0)
    problem = envs.episodes.problem
    search = restore(problem, observations.astype(float))
    assert np.abs(observations).max() < 2
    assert observations[:, :7].std(axis=0).min() > 0.1
    assert search.params == pytest.approx(info["theta"], rel=1e-4)
    misfit = ((TEST.response(info["theta"]) - envs.episodes.curves) ** 2).sum(axis=1)
    assert ((search.coefficients - search.target) ** 2).sum(axis=1) + search.residual_ss == pytest.approx(
        misfit, 1e-4, 0
    )


@pytest.mark.parametrize(
    ("kind", "deviation", "skew"),
    [("gaussian", 1, 0), ("uniform", 0.2887, 0), ("rayleigh", 0.6551, 0.631), ("exponential", 1, 2)],
)
def test_noise_has_the_papers_size_and_shape(kind, deviation, skew):
    for level, expected in [(None, deviation * 1e-7), (3e-6, 3e-6)]:
        envs = gym.make_vec("KVFDFit-v0", 200, noise=kind, noise_level=level)
        truth = envs.reset(seed=0)[1]["true_theta"]
        noise = (envs.episodes.curves - TEST.response(truth)).ravel() / expected
        assert [noise.mean(), noise.std(), stats.skew(noise) / 5] == pytest.approx([0, 1, skew / 5], abs=0.025)


def test_a_din_start_is_near_the_truth_and_a_random_one_is_not():
    infos = [gym.make_vec("KVFDFit-v0", 300, start=start).reset(seed=0)[1] for start in ("din", "random")]
    assert [PRIOR.box_error(i["theta"], i["true_theta"]) for i in infos] == pytest.approx([0.09, 0.41], abs=0.025)


def test_a_measured_curve_of_another_test_gets_the_wide_prior():
    test = kvfd.Relaxation(kvfd.Cone(0.3), 1e-6, 1, np.arange(1, 60) / 20)
    env = gym.make("KVFDFit-v0", test=test, curve=test.response([3e8, 0.3, 0.1]), reward="curve")
    assert env.reset(options={"start": [3e8, 0.3, 0.1]})[1]["theta"] == pytest.approx([3e8, 0.3, 0.1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"test": "stretch"}, "unknown test"),
        ({"noise": "pink"}, "unknown noise"),
        ({"noise_level": -1}, "noise_level"),
        ({"reward": "true"}, "unknown reward"),
        ({"steps": "big"}, "unknown steps"),
        ({"start": "centre"}, "unknown start"),
        ({"start": [1e9, 0.5, 10]}, r"E0 = 1e\+09, outside"),
        ({"start": [1e3, 0.5]}, "shape"),
        ({"curve": np.ones(250)}, "flat"),
        ({"curve": np.ones(7)}, "shape"),
        ({"curve": np.r_[np.arange(249), np.nan]}, "NaN"),
        ({"nosie": 1}, "unexpected keyword argument 'nosie'"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        gym.make("KVFDFit-v0", **settings)
