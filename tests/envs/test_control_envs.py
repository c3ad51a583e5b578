import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitgym.agents import model_of
from fitgym.envs.vector_forms import native_vector_form
from fitgym.solvers.bellman import optimise, reach

NORTH, EAST, SOUTH, WEST = range(4)


@given(st.integers(0, 2**64), st.sampled_from([np.random.PCG64, np.random.MT19937, np.random.Philox]))
def test_the_kernels_draw_from_the_envs_own_generator(seed, kind):
    env, twin = gym.make("CartPoleTrack-v0"), np.random.Generator(kind(seed))
    env.np_random = np.random.Generator(kind(seed))
    env.reset()
    assert env.unwrapped.state.tolist() == twin.uniform(-0.05, 0.05, 4).tolist()
    assert env.np_random.random() == twin.random()


def test_a_walk_through_a_layout_earns_the_papers_rewards():
    env = gym.make("GridWorld-v0", layout=["S..#", ".#.G"], success=1)
    assert env.reset()[0].tolist() == [0, 0, 1, 1]
    steps = [env.step(action)[1:3] for action in (NORTH, EAST, SOUTH, EAST, EAST, SOUTH, EAST)]
    assert [reward for reward, _ in steps] == pytest.approx([-1, 5**-0.5, -1, 2**-0.5, -1, 1, 100])
    assert [ended for _, ended in steps] == [False] * 6 + [True]
    assert env.unwrapped.position == env.unwrapped.goal == (1, 3)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("GridWorld-v0", {"size": 5, "goal": (0, 0)}, {"start": (0, 1)}),
        ("GridWorld-v0", {"layout": ["...", ".#.", "..."], "goal": "moving"}, {"start": (0, 1), "goal": (1, 2)}),
        ("CartPoleTrack-v0", {}, {"state": [1, 0.5, 0.1, 0]}),
    ],
)
def test_the_model_gives_the_envs_own_chances(name, settings, options):
    envs = gym.make_vec(name, 20_000, **settings)
    model, state = model_of(envs), envs.reset(seed=0, options=options)[0][:1]
    outcomes = model.outcomes(model.states_of(state.astype(float)))
    for action in range(model.actions):
        envs.reset(options=options)
        observations, rewards, terminated, _, _ = envs.step(np.full(20_000, action))
        after = model.states_of(observations.astype(float))
        for branch in outcomes.states[0]:
            alike = np.isclose(outcomes.states[0], branch).all(axis=1)
            share = np.isclose(after, branch, atol=1e-6).all(axis=1).mean()
            assert share == pytest.approx(outcomes.probabilities[action, alike].sum(), abs=0.012)
        assert rewards.mean() == pytest.approx(outcomes.rewards[0, action], abs=4 * rewards.std() / 141 + 1e-6)
        assert terminated.mean() == pytest.approx(outcomes.probabilities[action] @ outcomes.terminated[0], abs=0.01)


def test_a_slip_goes_each_other_way_equally():
    envs = gym.make_vec("GridWorld-v0", 30_000, size=5)
    envs.reset(seed=0, options={"start": (2, 2)})
    cells, counts = np.unique(envs.step(np.full(30_000, EAST))[0][:, :2] * 4, axis=0, return_counts=True)
    assert cells.tolist() == [[1, 2], [2, 1], [2, 3], [3, 2]]
    assert counts / 30_000 == pytest.approx([0.05 / 3, 0.05 / 3, 0.95, 0.05 / 3], abs=0.004)


@pytest.mark.parametrize("gamma", [0.9, 0.99])
@pytest.mark.parametrize("goal", [None, (4, 5)])
def test_entering_the_goal_beats_hovering_beside_it(gamma, goal):
    shares = []
    for goal_reward in (100, 5):
        mdp = model_of(gym.make("GridWorld-v0", size=12, goal=goal, goal_reward=goal_reward)).mdp()
        shares.append(reach(mdp, optimise(mdp, gamma).policy))
    assert shares == [1, 0]


def test_random_starts_and_goals_cover_the_connected_cells_and_never_meet():
    observations, _ = gym.make_vec("GridWorld-v0", 2000, layout=["..#.", "..#."], goal="random").reset(seed=0)
    pairs = np.unique(observations, axis=0)
    assert len(pairs) == 4 * 3
    assert pairs[:, [1, 3]].max() < 0.5


def test_classic_cart_pole_is_gymnasiums_seed_for_seed():
    ours, theirs = gym.make("CartPoleTrack-v0", classic=True), gym.make("CartPole-v1")
    rng, lengths = np.random.default_rng(0), []
    for episode, seed in enumerate([5, None, None, 6, None]):
        observation = ours.reset(seed=seed)[0]
        assert np.array_equal(observation, theirs.reset(seed=seed)[0])
        for length in range(1, 501):
            action = rng.integers(2) if episode % 2 else int(observation @ [0.1, 0.3, 4, 0.8] > 0)
            (observation, *result), (expected, *expected_result) = ours.step(action), theirs.step(action)
            assert (observation.tolist(), result[:3]) == (expected.tolist(), expected_result[:3])
            if result[1] or result[2]:
                lengths.append(length)
                break
    assert min(lengths) < 100 < max(lengths) == 500


def test_the_track_pays_its_position_and_a_fall_costs_one():
    env = gym.make("CartPoleTrack-v0", track=4.4)
    for state, reward, ended in [
        ([2.2, 1, 0, 0], 2.22 / 4.4, False),
        ([4.39, 1, 0, 0], -1, True),
        ([0, 0, 0.2, 1], -1, True),
    ]:
        env.reset(options={"state": state})
        assert env.step(0)[1:3] == (pytest.approx(reward), ended)


@pytest.mark.parametrize(
    ("name", "settings", "options", "scales"),
    [
        ("GridWorld-v0", {"size": 9, "goal": (3, 3)}, {"start": (5, 5)}, [1, 1, 1, 1]),
        ("CartPoleTrack-v0", {}, {"state": [0, 0, 0, 0]}, [2.4, 2.5, 0.2094, 2.5]),
    ],
)
def test_observation_noise_has_its_size_and_leaves_the_state_alone(name, settings, options, scales):
    envs = gym.make_vec(name, 5000, observation_noise=0.03, **settings)
    assert envs.reset(seed=0, options=options)[0].std(axis=0) / scales == pytest.approx(0.03, rel=0.05)
    assert len(np.unique(envs.episodes.states, axis=0)) == 1


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("GridWorld-v0", {"layout": ["S..", ".G"]}, "ragged: row 1 has 2 cells"),
        ("GridWorld-v0", {"layout": ["S.xG"]}, "has 'X'"),
        ("GridWorld-v0", {"layout": ["S.."]}, "no G"),
        ("GridWorld-v0", {"layout": ["G.G"]}, "2 cells marked G"),
        ("GridWorld-v0", {"layout": ["S#.G"]}, "cut the start off"),
        ("GridWorld-v0", {"layout": []}, "height"),
        ("GridWorld-v0", {"layout": [[0, 1]]}, "rows of text"),
        ("GridWorld-v0", {"layout": [".#."], "goal": (0, 1)}, "is a wall"),
        ("GridWorld-v0", {"layout": ["S."], "goal": (0, 0)}, "same cell"),
        ("GridWorld-v0", {"layout": ["SG"], "size": 3}, "not both"),
        ("GridWorld-v0", {"size": 1}, "two connected"),
        ("GridWorld-v0", {"size": 2.5}, "whole number"),
        ("GridWorld-v0", {"size": 10**6}, "from 1 to 2,000"),
        ("GridWorld-v0", {"goal": (3, 10)}, "goal's column"),
        ("GridWorld-v0", {"goal": "far"}, "choose from 'random'"),
        ("GridWorld-v0", {"success": np.nan}, "success"),
        ("GridWorld-v0", {"sise": 4}, "unexpected keyword argument 'sise'"),
        ("CartPoleTrack-v0", {"track": -1}, "track"),
        ("CartPoleTrack-v0", {"observation_noise": -1}, "observation_noise"),
    ],
)
def test_bad_settings_name_their_cause(name, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        gym.make(name, **settings)


def test_the_carts_state_and_physics_can_be_set_as_gymnasiums_can():
    physics = {"gravity": 3.7, "masscart": 2.0, "masspole": 0.3, "length": 0.8, "force_mag": 6.0, "tau": 0.01}
    theirs = gym.make("CartPole-v1").unwrapped
    vars(theirs).update(physics, total_mass=2.3, polemass_length=0.3 * 0.8)
    made, changed = gym.make("CartPoleTrack-v0", success=1, **physics), gym.make("CartPoleTrack-v0", success=1)
    envs = gym.make_vec("CartPoleTrack-v0", 2, success=1)
    for env in (theirs, made, changed, envs):
        env.reset(seed=0)
        env.unwrapped.state = np.array([0.5, -1, 0.1, 0.2])
    for name, value in physics.items():
        setattr(changed.unwrapped, name, value)
        setattr(envs, name, value)
    for action in [0, 1, 1, 0, 1]:
        for env in (theirs, made, changed):
            env.step(action)
        envs.step([action] * 2)
    states = [made.unwrapped.state, changed.unwrapped.state, *envs.state]
    assert np.array(states) == pytest.approx(np.tile(theirs.state, (4, 1)), rel=1e-13)
    assert model_of(changed) == model_of(made) == model_of(native_vector_form(changed, 2))
    with pytest.raises(ValueError, match="masscart"):
        changed.unwrapped.masscart = 0
