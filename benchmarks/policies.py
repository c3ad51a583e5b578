"""Scoring policies, and the trivial ones that stand beside every agent."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from fitgym.agents import model_of
from fitgym.solvers.bellman import evaluate, optimise, reach

Policy = Callable[[np.ndarray], np.ndarray]


def acting(agent: object) -> Policy:
    return lambda observations: agent.predict(observations)[0]


def no_planning(env: gym.Env) -> Policy:
    """Takes the action with the best immediate reward."""
    model = model_of(env)
    return lambda seen: model.outcomes(model.states_of(np.asarray(seen, float).reshape(len(seen), -1))).rewards.argmax(
        1
    )


def random_policy(env: gym.Env) -> Policy:
    rng = np.random.default_rng(2027)
    return lambda observations: rng.integers(env.action_space.n, size=len(observations))


def grid_score(env: gym.Env, policy: Policy, gamma: float, goal: tuple[int, int] | None = None) -> tuple[float, float]:
    """The policy's exact mean value over the optimum's, and the share of starts from which it gets to the goal."""
    grid = model_of(env)
    mdp, actions = grid.mdp(goal), policy(grid.observations_of(grid.states(goal)))
    return evaluate(mdp, actions, gamma).mean() / optimise(mdp, gamma).values.mean(), reach(mdp, actions)


def play(name: str, policy: Policy, episodes: int, gamma: float = 1.0, **settings: object) -> tuple[float, dict]:
    """The mean return of one episode in each of `episodes` envs, and the last info."""
    envs = gym.make_vec(name, episodes, **settings)
    observations, info = envs.reset(seed=100_000)
    going, total, discount = np.ones(episodes, dtype=bool), 0.0, 1.0
    while going.any():
        observations, rewards, terminated, truncated, info = envs.step(policy(observations))
        total, discount = total + discount * rewards[going].sum(), discount * gamma
        going &= ~(terminated | truncated)
    return total / episodes, info


class FirstAction:
    """An outside agent that costs nothing, so that a comparison's time is all fitgym's own."""

    def __init__(self, env: gym.Env, seed: int | None = None) -> None:
        self.action = env.action_space.start

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, None]:
        return np.full(len(observations), self.action), None
