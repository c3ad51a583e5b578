"""Small envs and measures whose answers are known."""

import gymnasium as gym
import numpy as np

from fitgym.agents import FiniteMDP, model_of
from fitgym.solvers.bellman import evaluate, optimise, reach


class Loop(gym.Env):
    """States 5, then 6 for ever. Action 11 pays 1 and action 10 nothing, with the given flags after each step."""

    def __init__(self, terminated=False, truncated=True):
        self.observation_space, self.action_space = gym.spaces.Discrete(2, start=5), gym.spaces.Discrete(2, start=10)
        self.flags = terminated, truncated
        self.P = {s: {a: [(1.0, 6, a - 10, terminated)] for a in (10, 11)} for s in (5, 6)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.choice([5, 6])), {}

    def step(self, action):
        assert action in (10, 11)
        return 6, float(action - 10), *self.flags, {}


def grid_score(env, agent, gamma, goal=None):
    """The agent's exact mean value over the optimum's, and the share of starts from which it gets to the goal."""
    grid = model_of(env)
    mdp, actions = grid.mdp(goal), agent.predict(grid.observations_of(grid.states(goal)))[0]
    return evaluate(mdp, actions, gamma).mean() / optimise(mdp, gamma).values.mean(), reach(mdp, actions)


def play(envs, agent, gamma=1.0):
    """The mean return of one episode in each env, and the last info."""
    observations, info = envs.reset(seed=1000)
    going, total, discount = np.ones(envs.num_envs, dtype=bool), 0.0, 1.0
    while going.any():
        observations, rewards, terminated, truncated, info = envs.step(agent.predict(observations)[0])
        total, discount = total + discount * rewards[going].mean() * going.mean(), discount * gamma
        going &= ~(terminated | truncated)
    return total, info


def table_score(env, agent):
    """On an env with a table P, the agent's exact value from state 0 over the optimum's."""
    mdp = FiniteMDP.from_table(env.unwrapped.P)
    return evaluate(mdp, agent.predict(np.arange(mdp.count))[0], 0.99)[0] / optimise(mdp, 0.99).values[0]
