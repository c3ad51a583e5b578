import copy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from toy_envs import Loop, grid_score, play

from fitgym import kvfd
from fitgym.agents import AQP, FiniteMDP, Simulator, SolveError, load, model_of
from fitgym.solvers.bellman import evaluate, optimise

WALLED = ["......#.....", "......#..G..", "......#.....", "..#########.", "............", "............"]


def unplanned(agent):
    """The same agent with its weights at zero, which acts on the immediate reward."""
    twin, plan = copy.copy(agent), agent._plan
    rounds = tuple(replace(each, weights=0 * each.weights) for each in plan.result.rounds)
    values = None if plan.values is None else 0 * plan.values
    twin._adopt(replace(plan, result=replace(plan.result, rounds=rounds), values=values))
    return twin


@pytest.mark.parametrize("settings", [{"size": 10}, {"size": 40}, {"size": (15, 60), "goal": (4, 20)}])
def test_open_grids(settings):
    env = gym.make("GridWorld-v0", **settings)
    agent = AQP(env, gamma=0.9, seed=0).learn()
    value, reached = grid_score(env, agent, 0.9)
    assert (value > 0.995, reached, agent.result.status) == (True, 1, "solved")
    # The reward alone shows the way here, so only the values tell that it has planned.
    assert value_error(agent, None) < 0.1


def value_error(agent, goal):
    """The mean error of its values, over the mean optimal value."""
    grid = agent.model
    optimal = optimise(grid.mdp(goal), agent.gamma).values
    return (
        np.abs(agent.action_values(grid.observations_of(grid.states(goal))).max(axis=1) - optimal).mean()
        / optimal.mean()
    )


@pytest.mark.parametrize("features", ["auto", "sigmoid", "laplacian"])
def test_a_wall_needs_planning(features):
    env = gym.make("GridWorld-v0", layout=WALLED)
    mdp = model_of(env).mdp()
    assert grid_score(env, AQP(env, seed=0, features=features).learn(), 0.99)[0] > 0.98
    assert evaluate(mdp, mdp.rewards.argmax(axis=1), 0.99).mean() < 0.8 * optimise(mdp, 0.99).values.mean()


@pytest.mark.parametrize("settings", [{"size": 20}, {"layout": WALLED}])
def test_one_value_function_serves_every_goal(settings):
    env = gym.make("GridWorld-v0", goal="random", **settings)
    agent = AQP(env, seed=0).learn()
    assert np.mean([grid_score(env, agent, agent.gamma, goal)[0] for goal in [(0, 0), (1, 9), (5, 4), (2, 11)]]) > 0.99
    assert value_error(agent, (5, 4)) < 0.3


def test_the_cat_catches_the_mouse_behind_a_wall():
    envs = gym.make_vec("GridWorld-v0", 100, layout=WALLED, goal="moving", max_episode_steps=60)
    agent = AQP(envs, seed=0).learn()
    assert play(envs, agent)[0] > 100 > play(envs, unplanned(agent))[0]


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"])
@pytest.mark.parametrize("gamma", [0.99, 0.9999])
def test_toy_text_gets_the_optimal_policy(name, gamma):
    agent = AQP(gym.make(name), gamma).learn()
    policy = agent.predict(np.arange(agent.model.count))[0]
    assert evaluate(agent.model, policy, gamma) == pytest.approx(optimise(agent.model, gamma).values, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "gamma", "mark"), [("CartPole-v1", 1, 475), ("Acrobot-v1", 1, -100), ("CartPoleTrack-v0", 0.99, 22)]
)
def test_continuous_states(name, gamma, mark):
    assert play(gym.make_vec(name, 20), AQP(gym.make(name), seed=1).learn(), gamma)[0] > mark


def test_it_fits_parameters():
    envs = gym.make_vec("KVFDFit-v0", 20)
    agent = AQP(envs, seed=0).learn()
    info = play(envs, agent)[1]
    # Acting on the reward does as well, so the values must show the planning: they are near that reward for ever.
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(np.zeros(20, int))
    assert agent.action_values(observations).max(axis=1) == pytest.approx(rewards / (1 - agent.gamma), rel=0.25)
    assert kvfd.PAPER_PRIOR.box_error(info["theta"], info["true_theta"]) < 0.25  # A random policy has 0.41.


def test_the_printed_method_nearly_solves_a_grid_and_drops_the_pole():
    env = gym.make("GridWorld-v0", size=50)
    agent = AQP(env, method="printed", seed=0).learn()
    assert grid_score(env, agent, 0.9)[0] > 0.9
    assert agent.action_values([0, 0, 1, 1]).max() > 0.1  # The reward there is 0.015.
    assert [each.score for each in agent.result.rounds] == [None, None]
    assert play(gym.make_vec("CartPole-v1", 5), AQP(gym.make("CartPole-v1"), method="printed", seed=0).learn())[0] < 475


def slide(state, action):
    """A puck that is pushed left or right. It pays to rest at 0.5, which takes braking in time."""
    position, speed = np.moveaxis(state, -1, 0)
    after = np.stack([position + 0.1 * speed, speed + 0.1 * (2 * action - 1)], axis=-1)
    return after, 1 - np.abs(position - 0.5), np.abs(after[..., 0]) > 1.5


def quadratic(states):
    return np.column_stack([states, states**2, states.prod(axis=1)])


@pytest.mark.parametrize(("batched", "features"), [(True, "auto"), (False, quadratic)])
def test_a_users_simulator_and_features(batched, features, tmp_path):
    simulator = Simulator(slide, [-1.5, -1.5], [1.5, 1.5], actions=2, batched=batched)
    agent, state = AQP(simulator, seed=0, features=features, samples=1000).learn(), np.array([-1.0, 0.0])
    for _ in range(100):
        state = slide(state, agent.predict(state)[0])[0]
    assert state == pytest.approx([0.5, 0], abs=0.25)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="pass it again"):
        load(tmp_path / "agent")
    again = load(tmp_path / "agent", env=simulator, features=None if batched else features)
    assert np.array_equal(again.action_values(state), agent.action_values(state))


@pytest.mark.parametrize("features", ["auto", "laplacian", "sigmoid", np.eye(2), lambda states: states])
def test_a_users_arrays(features):
    # Staying pays 1 in state 0 and 2 in state 1; switching pays nothing.
    mdp = FiniteMDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]])
    agent = AQP(mdp, gamma=0.9, seed=0, features=features).learn()
    assert agent.action_values([0, 1]) == pytest.approx(np.array([[17.2, 18], [20, 16.2]]), abs=1e-2)


@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1)])
def test_discrete_spaces_may_start_anywhere(terminated, value):
    agent = AQP(Loop(terminated), gamma=0.9).learn()
    assert agent.predict(5)[0] == 11
    assert agent.action_values(6).max() == pytest.approx(value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: AQP(gym.make("MountainCar-v0"), model="given"), "needs a model"),
        (lambda: AQP("GridWorld-v0"), "needs a model"),
        (lambda: AQP(gym.make("CartPole-v1"), features="one-hot"), "lists its states"),
        (lambda: AQP(Loop(), gamma=1), "gamma"),
        (lambda: AQP(Loop(), rounds=-1), "rounds must"),
        (lambda: AQP(Loop(), backend="gurobi"), "unknown backend"),
        (lambda: AQP(Loop(), features=np.ones((3, 1))).learn(), "one row for each of 2 states"),
        (lambda: AQP(Loop(), features=[[1], [np.nan]]).learn(), "NaN"),
        (lambda: AQP(Loop()).learn().predict(7), "whole number"),
        (lambda: AQP(Loop()).predict(5), "call learn"),
        (lambda: AQP(gym.make("GridWorld-v0"), time_limit=1e-9).learn(), "timed-out"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, RuntimeError, SolveError), match=cause):
        call()
