"""AQP on envs whose model it must learn, and the check of a built-in model."""

import os
import pickle
import signal
import threading

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from minari.data_collector import EpisodeBuffer
from small_envs import RiverSwim
from stable_baselines3.common.monitor import Monitor
from toy_envs import grid_score, play, table_score

from fitgym import LearningWarning
from fitgym.agents import AQP, DQMP, FiniteMDP, load, model_of
from fitgym.agents.aqp.regression import RegressionModel
from fitgym.envs.experience import Transitions


class Flipped(CartPoleEnv):
    def step(self, action):
        return super().step(1 - action)


def flipping(env):
    class Flipping(gym.Wrapper):
        def step(self, action):
            return self.env.step((action + self.action_space.n // 2) % self.action_space.n)

    return Flipping(env)


def changed(env, **attributes):
    vars(env.unwrapped).update(attributes)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.wrappers.RepeatAction(gym.make("CartPole-v1"), 2),
        lambda: gym.wrappers.TimeLimit(Flipped(), 500),
        lambda: changed(gym.make("CartPole-v1"), total_mass=1.2),
        lambda: changed(gym.make("Acrobot-v1"), LINK_MASS_2=1.1),
        lambda: gym.make("CartPole-v1", sutton_barto_reward=True),
        lambda: flipping(gym.make("CartPoleTrack-v0")),
        lambda: flipping(gym.make("GridWorld-v0", observation_noise=0.1)),
        lambda: flipping(gym.make("FrozenLake-v1")),
        lambda: gym.wrappers.TransformReward(gym.make("GridWorld-v0"), abs),
        lambda: gym.wrappers.TransformReward(gym.make("Taxi-v4"), lambda reward: max(reward, -1)),
        lambda: gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2),
        lambda: gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPoleTrack-v0", 4)),
    ],
)
def test_a_built_in_model_that_does_not_reproduce_the_envs_steps_is_not_used(make):
    with pytest.raises(ValueError, match="the built-in one is wrong"):
        model_of(make())
    assert AQP(make()).learns_model


@pytest.mark.parametrize(
    "make",
    [
        lambda: changed(gym.make("CartPole-v1"), gravity=3.7),
        lambda: gym.make_vec("CartPole-v1", 4),
        lambda: gym.make_vec("Acrobot-v1", 2),
        lambda: gym.wrappers.TransformReward(gym.make("CliffWalkingSlippery-v1"), float),
        lambda: gym.make("Taxi-v4", is_rainy=True),
        lambda: gym.make("GridWorld-v0", size=3, goal="moving", observation_noise=0.1),
        lambda: gym.make("CartPoleTrack-v0", observation_noise=0.1),
        lambda: gym.make("KVFDFit-v0"),
        lambda: gym.make("KVFDSearch-v0"),
        lambda: gym.make("CurveFit-v0", function="two-tones", steps="whitened"),
    ],
)
def test_a_right_model_passes_its_check_and_the_env_is_left_alone(make, tmp_path):
    env = make()
    if isinstance(env, gym.Env):
        env = Monitor(env, str(tmp_path / "log"))
    twin = make()
    for each in (env, twin):
        each.reset(seed=0)
    agent = AQP(env)
    assert (agent.learns_model, agent.num_timesteps >= 150) == (False, True)
    assert all(len(log.read_text().splitlines()) == 2 for log in tmp_path.iterdir())  # The Monitor's header alone.
    env.action_space.seed(0)
    action = env.action_space.sample()
    assert np.array_equal(env.step(action)[0], twin.step(action)[0])
    env.close()


def test_it_balances_a_flipped_pole_within_its_budget_and_keeps_its_model(tmp_path):
    env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(Flipped(), 200), 1000)
    agent = AQP(env, seed=0).learn(3000)
    assert agent.num_timesteps == 3000 >= sum(env.length_queue)
    agent.save(tmp_path / "agent")
    envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Flipped(), 200)] * 10)
    returns = [play(envs, each)[0] for each in (agent, load(tmp_path / "agent"), pickle.loads(pickle.dumps(agent)))]
    assert returns[0] == returns[1] == returns[2] > 180


def test_it_finds_the_mountain_cars_goal():
    agent = AQP(gym.make("MountainCar-v0"), seed=0, samples=1500, attempts=1).learn(15_000)
    assert play(gym.make_vec("MountainCar-v0", 10), agent)[0] > -150


def test_the_regression_keeps_a_sine_and_cosine_on_their_circle():
    rng = np.random.default_rng(0)
    angles, actions = rng.uniform(-3, 3, 2000), rng.integers(2, size=2000)
    before, after = (np.column_stack([np.cos(each), np.sin(each)]) for each in (angles, angles + 0.3 * actions - 0.1))
    model = RegressionModel.fit(Transitions(before, actions, after[:, 0], after, after[:, 1] > 0.9), before, 2, rng)
    states = np.array([[np.cos(-2), np.sin(-2)]])
    for _ in range(15):
        outcomes = model.outcomes(states)
        states = outcomes.states[:, 1]
    assert states[0] == pytest.approx([np.cos(1), np.sin(1)], abs=1e-3)
    assert outcomes.rewards[0] == pytest.approx(np.cos([0.7, 1]), abs=1e-2)
    assert model.outcomes(states).probabilities[0, :, -1] == pytest.approx([0, 1], abs=0.01)
    assert np.linalg.norm(model.made_possible(1.03 * before), axis=1) == pytest.approx(1, abs=3e-3)


def test_counts_find_a_distant_reward(tmp_path):
    env = RiverSwim(10)
    AQP(env, seed=0, model="learned").learn(10_000).save(tmp_path / "agent")
    assert table_score(env, load(tmp_path / "agent")) > 0.99


def test_discrete_states_in_a_box_are_counted_too():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    boxed = gym.wrappers.TransformObservation(env, lambda s: np.float32(divmod(s, 4)) / 3, gym.spaces.Box(0, 1, (2,)))
    agent = AQP(boxed, seed=0).learn(6000)
    assert agent.action_values([0, 0]).max() == pytest.approx(0.99**5)


def random_episodes(env, count):
    env.action_space.seed(0)
    for seed in range(count):
        episode = EpisodeBuffer(observations=[env.reset(seed=seed)[0]], actions=[])
        while not any(episode.terminations[-1:] + episode.truncations[-1:]):
            episode.actions.append(env.action_space.sample())
            lists = episode.observations, episode.rewards, episode.terminations, episode.truncations
            for values, value in zip(lists, env.step(episode.actions[-1]), strict=False):
                values.append(value)
        yield episode


def as_arrays(episodes):
    log = {
        n: np.concatenate([getattr(e, n) for e in episodes])
        for n in ("actions", "rewards", "terminations", "truncations")
    }
    log["observations"] = np.concatenate([each.observations[:-1] for each in episodes])
    return log | {"next_observations": np.concatenate([each.observations[1:] for each in episodes])}


@pytest.mark.filterwarnings("ignore:.*(is set to None|is not provided|Installation of).*")
def test_it_learns_from_a_minari_dataset_and_from_arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make("CartPole-v1")
    dataset = minari.create_dataset_from_buffers("pole/random-v0", list(random_episodes(env, 100)), env)
    assert play(gym.make_vec("CartPole-v1", 10), AQP.from_log(dataset, seed=0))[0] > 150
    lake = gym.make("FrozenLake-v1")
    log = as_arrays(list(random_episodes(lake, 3000)))
    for agent in (AQP.from_log(log), AQP(lake, model="learned").learn_from(log)):
        assert table_score(lake, agent) > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda log: {name: np.delete(column, 3, axis=0) for name, column in log.items()},
            "gap: step 3 does not begin",
        ),
        (lambda log: log | {"rewards": log["rewards"][1:]}, "has gaps: each array needs one row"),
        (lambda log: log | {"rewards": np.where(np.arange(len(log["rewards"])) == 5, np.nan, 1)}, "missing at step 5"),
        (lambda log: log | {"actions": log["actions"] + 0.3}, "continuous"),
        (lambda log: log | {n: log[n][:, :, None] for n in ("observations", "next_observations")}, "images"),
        (lambda log: {"observations": log["observations"]}, "a dict of arrays named"),
    ],
)
def test_a_bad_log_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        AQP.from_log(change(as_arrays(list(random_episodes(gym.make("CartPole-v1"), 2)))))


def test_continuous_actions_and_images_are_refused():
    with pytest.raises(ValueError, match="needs Discrete actions"):
        AQP(gym.make("Pendulum-v1"))
    with pytest.raises(ValueError, match="gives images"):
        AQP(gym.wrappers.AddRenderObservation(gym.make("GridWorld-v0", render_mode="rgb_array")))


def test_it_warns_when_it_is_no_better_than_random():
    with pytest.warns(LearningWarning, match="AQP learned nothing clearly better than random"):
        AQP(gym.wrappers.TransformReward(gym.make("MountainCar-v0", max_episode_steps=30), float), seed=0).learn(600)


@pytest.mark.parametrize(
    ("name", "settings"), [("CartPole-v1", {}), ("Taxi-v4", {}), ("GridWorld-v0", {}), ("KVFDFit-v0", {"samples": 200})]
)
def test_the_default_route_gives_the_answer_of_osqp_and_lp_rounds(name, settings):
    quick, literal = (
        AQP(gym.make(name), seed=0, attempts=1, rounds=1, backend=backend, **settings).learn()
        for backend in ("direct", "osqp")
    )
    assert [each.solver for each in literal.result.rounds] == ["OSQP", "HiGHS"]
    assert quick.result.rounds[0].solver == {"Taxi-v4": "HiGHS", "GridWorld-v0": "OSQP"}.get(name, "Newton")
    observations = quick.sample_observations(200)
    expected = literal.action_values(observations)
    assert quick.action_values(observations) == pytest.approx(expected, abs=2e-3 * np.abs(expected).max())


def test_that_route_has_lp_rounds_where_the_default_has_none():
    agent = AQP(gym.make("FrozenLake-v1"), backend="osqp", model="learned", seed=0).learn(20_000)
    assert [each.solver for each in agent.result.rounds][:2] == ["OSQP", "HiGHS"]


@pytest.mark.parametrize("seed", range(5))
def test_a_discount_near_one_is_solved_as_cvxpy_solves_it(seed):
    rng = np.random.default_rng(seed)
    mdp = FiniteMDP.from_arrays(rng.dirichlet(np.full(40, 0.2), (40, 3)), rng.normal(size=(40, 3)))
    features = rng.normal(size=(40, 8))
    ours, theirs = (AQP(mdp, 0.999, features=features, rounds=0, backend=name).learn() for name in ("direct", "cvxpy"))
    assert ours.action_values(np.arange(40)) == pytest.approx(theirs.action_values(np.arange(40)), rel=1e-4)


def test_a_discount_near_one_is_solved_on_a_grid():
    env = gym.make("GridWorld-v0", size=50, goal_reward=1000)
    assert grid_score(env, AQP(env, 0.999, seed=0).learn(), 0.999)[0] > 0.99


def test_ctrl_c_inside_osqp_stops_the_solve(monkeypatch):
    import osqp

    solve = osqp.OSQP.solve

    def interrupted(self, **keywords):
        self.update_settings(max_iter=10**9, eps_abs=1e-300)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        return solve(self, **keywords)

    monkeypatch.setattr(osqp.OSQP, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        AQP(gym.make("GridWorld-v0"), seed=0, time_limit=20).learn()


@pytest.mark.parametrize("name", ["GridWorld-v0", "CartPole-v1", "FrozenLake-v1", "KVFDSearch-v0"])
def test_an_agent_with_a_given_model_pickles(name):
    agent = AQP(gym.make(name), seed=0, samples=200).learn()
    observations = agent.sample_observations(20)
    assert np.array_equal(
        pickle.loads(pickle.dumps(agent)).action_values(observations), agent.action_values(observations)
    )


def test_a_loaded_agent_takes_its_own_env_and_names_a_mismatch(tmp_path):
    AQP(gym.make("GridWorld-v0"), seed=0).learn().save(tmp_path / "grid")
    DQMP(gym.make("KVFDFit-v0")).save(tmp_path / "dqmp")
    assert load(tmp_path / "grid", env=gym.make("GridWorld-v0")).model.actions == 4
    assert load(tmp_path / "dqmp", env=gym.make("KVFDFit-v0")).problem.steps == "percent"
    with pytest.raises(ValueError, match=r"learned with the actions Discrete\(4\), but .* has Discrete\(2\)"):
        load(tmp_path / "grid", env=gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="trained for another test"):
        load(tmp_path / "dqmp", env=gym.make("KVFDFit-v0", test="creep"))


def test_a_huge_grid_is_refused_before_its_table_is_built(monkeypatch):
    env = gym.make("GridWorld-v0", size=1100)
    monkeypatch.delattr(type(model_of(env)), "mdp")
    with pytest.raises(ValueError, match="past the limit of 200,000,000"):
        AQP(env)
