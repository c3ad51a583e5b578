from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from small_envs import RiverSwim
from toy_envs import Loop, grid_score, play, table_score

from fitgym import LearningWarning, kvfd
from fitgym.agents import AQP, Bins, QLearning, load
from fitgym.agents.q_learning.kernels import EXPLOITING, explore
from fitgym.envs.vector_forms import any_vector_form


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(("flags", "value"), [((False, True), 10), ((True, False), 1), ((True, True), 1)])
def test_it_bootstraps_on_truncation_only_and_never_learns_from_a_reset(mode, flags, value):
    env = Loop(*flags) if mode is None else SyncVectorEnv([lambda: Loop(*flags)] * 2, autoreset_mode=mode)
    agent = QLearning(env, gamma=0.9, seed=0, learning_rate=0.5).learn(1500)
    assert agent.action_values([5, 6]) == pytest.approx(np.array([[value - 1, value]] * 2), abs=1e-3)
    assert agent.predict(5)[0] == 11
    assert agent.visits.sum() == agent.num_timesteps == 1500


def test_exploration_breaks_ties_evenly():
    table = np.array([[1.0, 0, 1, 1]])
    actions = explore(
        table, table, np.zeros(8000, int), np.full(8000, EXPLOITING), 0.2, np.random.default_rng(0).random(8000)
    )
    assert np.bincount(actions) / 8000 == pytest.approx(np.array([1, 0, 1, 1]) * 0.8 / 3 + 0.05, abs=0.02)


@pytest.mark.parametrize("count", [None, 256])
def test_it_solves_a_grid(count):
    env = gym.make_vec("GridWorld-v0", count) if count else gym.make("GridWorld-v0")
    assert grid_score(env, QLearning(env, seed=0).learn(), 0.9)[0] > 0.98


def test_a_start_from_aqp_saves_the_search():
    env = gym.make("GridWorld-v0", size=20)
    cold, warm = (QLearning(env, seed=0, start=start).learn(3000) for start in (None, AQP(env, seed=0).learn()))
    assert grid_score(env, cold, 0.9)[0] < 0.98 < grid_score(env, warm, 0.9)[0]


def test_a_start_from_aqp_works_on_continuous_states():
    envs = gym.make_vec("CartPole-v1", 10)
    assert play(envs, QLearning(envs, start=AQP(envs, seed=0).learn()))[0] > 200


def test_it_balances_a_pole_with_bins_that_it_places_itself(tmp_path):
    QLearning(gym.make("CartPole-v1"), seed=0).learn(300_000).save(tmp_path / "agent")
    assert play(gym.make_vec("CartPole-v1", 20), load(tmp_path / "agent"))[0] > 300


def test_it_gets_around_a_wall_and_stops_once_its_policy_stands():
    env = gym.make(
        "GridWorld-v0", layout=["......#.....", "......#..G..", "......#.....", "..#########.", "." * 12, "." * 12]
    )
    agent = QLearning(env, seed=0).learn()
    assert grid_score(env, agent, 0.99)[0] > 0.99
    assert agent.num_timesteps < 900_000


@pytest.mark.parametrize(
    "env", [RiverSwim(12), gym.make("FrozenLake-v1", desc=generate_random_map(16, seed=0), is_slippery=False)]
)
def test_it_finds_a_reward_that_random_actions_never_do(env):
    assert table_score(env, QLearning(env, seed=0).learn(40_000)) > 0.95


def test_it_warns_when_it_is_no_better_than_random():
    with pytest.warns(LearningWarning, match="Q-learning learned nothing clearly better than random"):
        QLearning(gym.make("MountainCar-v0"), seed=0).learn(3000)


def test_a_vector_form_is_used_only_if_it_is_the_same_env():
    heavy = gym.make("CartPole-v1")
    heavy.unwrapped.gravity = 20.0
    wrapped = gym.wrappers.TransformReward(gym.make("GridWorld-v0"), abs)
    assert [any_vector_form(env, 4) is env for env in (heavy, wrapped)] == [True, True]
    assert any_vector_form(gym.make("CartPole-v1"), 4).num_envs == 4


class Tilted(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.pushes = 1
        self.is_windy = False
        self.bias = np.zeros(4)
        self.wind = None


@pytest.mark.parametrize(("name", "value"), [("pushes", 2), ("is_windy", True), ("bias", np.ones(4)), ("wind", 3)])
def test_any_changed_attribute_rules_out_the_vector_form_but_playing_does_not(name, value, monkeypatch):
    monkeypatch.setitem(gym.registry, "Tilted-v0", replace(gym.spec("CartPole-v1"), id="Tilted-v0", entry_point=Tilted))
    env = gym.make("Tilted-v0")
    env.reset(seed=0)
    while not env.step(0)[2]:
        pass
    assert any_vector_form(env, 4).num_envs == 4
    setattr(env.unwrapped, name, value)
    assert any_vector_form(env, 4) is env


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
