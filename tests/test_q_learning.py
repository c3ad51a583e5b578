import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toy_envs import Loop, grid_score, play

from fitgym import kvfd
from fitgym.agents import AQP, Bins, QLearning, load
from fitgym.agents.q_learning.kernels import explore


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(("flags", "value"), [((False, True), 10), ((True, False), 1), ((True, True), 1)])
def test_it_bootstraps_on_truncation_only_and_never_learns_from_a_reset(mode, flags, value):
    env = Loop(*flags) if mode is None else SyncVectorEnv([lambda: Loop(*flags)] * 2, autoreset_mode=mode)
    agent = QLearning(env, gamma=0.9, seed=0, learning_rate=0.5).learn(1500)
    assert agent.action_values([5, 6]) == pytest.approx(np.array([[value - 1, value]] * 2), abs=1e-3)
    assert agent.predict(5)[0] == 11
    assert agent.visits.sum() == agent.num_timesteps == 1500


def test_exploration_breaks_ties_evenly():
    actions = explore(np.array([[1.0, 0, 1, 1]]), np.zeros(8000, int), 0.2, np.random.default_rng(0).random(8000))
    assert np.bincount(actions) / 8000 == pytest.approx(np.array([1, 0, 1, 1]) * 0.8 / 3 + 0.05, abs=0.02)


@pytest.mark.parametrize("count", [None, 256])
def test_it_solves_a_grid(count):
    env = gym.make_vec("GridWorld-v0", count) if count else gym.make("GridWorld-v0")
    assert grid_score(env, QLearning(env, seed=0).learn(), 0.9)[0] > 0.98


def test_a_start_from_aqp_saves_the_search():
    env = gym.make("GridWorld-v0", size=20)
    cold, warm = (QLearning(env, seed=0, start=start).learn(30_000) for start in (None, AQP(env, seed=0).learn()))
    assert grid_score(env, cold, 0.9)[0] < 0.98 < grid_score(env, warm, 0.9)[0]


def test_a_start_from_aqp_works_on_continuous_states():
    envs = gym.make_vec("CartPole-v1", 10)
    assert play(envs, QLearning(envs, start=AQP(envs, seed=0).learn()))[0] > 200


def test_it_balances_a_pole():
    agent = QLearning(gym.make_vec("CartPoleTrack-v0", 64, classic=True), seed=0).learn()
    assert play(gym.make_vec("CartPole-v1", 20), agent)[0] > 200


def test_it_fits_parameters():
    envs = gym.make_vec("KVFDFit-v0", 64)
    info = play(envs, QLearning(envs, seed=0).learn())[1]
    assert kvfd.PAPER_PRIOR.box_error(info["theta"], info["true_theta"]) < 0.33  # A random policy has 0.41.


def seen_as(space, function):
    return gym.wrappers.TransformObservation(Loop(), function, space)


@pytest.mark.parametrize(
    ("space", "function"),
    [
        (gym.spaces.MultiDiscrete([2, 3], start=[5, -1]), lambda s: np.array([s, 0])),
        (gym.spaces.Tuple([gym.spaces.Discrete(9)] * 2), lambda s: (s, 1)),
        (gym.spaces.Box(0, 9, (1, 2), int), lambda s: np.array([[s, s]])),
        (gym.spaces.Box(0, 9, (2,)), lambda s: np.float32([s, 1])),
        (gym.spaces.Box(-np.inf, np.inf, (2,)), lambda s: np.float32([s, 1])),
    ],
)
def test_every_kind_of_observation_gets_cells_of_its_own(space, function):
    agent = QLearning(seen_as(space, function), gamma=0.5, seed=0, learning_rate=0.5).learn(500)
    assert np.count_nonzero(agent.visits.any(axis=1)) == 2
    assert agent.action_values(function(5)) == pytest.approx([1, 2], abs=1e-3)


def test_a_users_discretiser_may_return_any_key(tmp_path):
    def cell(observation):
        return np.rint(observation[:2] * 3).astype(int), "cell"

    env = gym.make("GridWorld-v0", size=4)
    agent = QLearning(env, seed=0, discretiser=cell).learn(10_000)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="pass it again"):
        load(tmp_path / "agent")
    assert grid_score(env, load(tmp_path / "agent", discretiser=cell), 0.9) == grid_score(env, agent, 0.9)
    assert grid_score(env, agent, 0.9)[0] > 0.98
    assert not agent.action_values([9, 9, 9, 9]).any()


def test_a_loaded_agent_learns_on(tmp_path):
    QLearning(Loop(), seed=0).learn(100).save(tmp_path / "agent")
    assert load(tmp_path / "agent", env=Loop()).learn(50).visits.sum() == 150


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: QLearning(gym.make("Pendulum-v1")), "Discrete actions"),
        (lambda: QLearning(seen_as(gym.spaces.Box(0, 1, (30,)), print)), "pass a discretiser"),
        (lambda: QLearning(gym.make("GridWorld-v0", size=300, goal="random")), "past the limit of 50,000,000"),
        (lambda: QLearning(seen_as(gym.spaces.MultiDiscrete([10**6] * 9), print)), "past the limit"),
        (lambda: QLearning(Loop(), gamma=1), "gamma"),
        (lambda: QLearning(Loop(), epsilon=2), "epsilon"),
        (lambda: QLearning(Loop(), discretiser=Bins([0, 0], 1, 3)), "2 axes"),
        (lambda: QLearning(Loop(), gamma=0.5, start=AQP(Loop()).learn()), "for gamma 0.99"),
        (lambda: QLearning(gym.make("GridWorld-v0"), start=AQP(Loop()).learn()), "other observations or actions"),
        (lambda: QLearning(gym.wrappers.TransformReward(Loop(), lambda r: np.nan)).learn(5), "reward that is NaN"),
        (lambda: QLearning(seen_as(gym.spaces.Box(0, 1), lambda s: np.float32([np.nan]))).learn(5), "holds NaN"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
