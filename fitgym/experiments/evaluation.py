"""Scoring an agent on episodes that are the same for every agent."""

from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.envs.cart_pole import CartEpisodes
from fitgym.envs.grid_world import GridEpisodes
from fitgym.experiments.tasks import Task
from fitgym.solvers.bellman import evaluate, optimise

EVALUATION_SEED = 1_000_000
_MOST_OBSERVATIONS = 100_000
_SCORED_GOALS = 8


class Policy(Protocol):
    def predict(self, observation: Any) -> tuple[Ints, Any]: ...


@dataclass(frozen=True)
class Played:
    """One episode in each env of a vector env."""

    returns: Floats
    discounted_returns: Floats
    last_info: dict[str, Any]


def play(
    envs: gym.vector.VectorEnv[Any, Any, Any], policy: Policy, gamma: float = 1.0, seed: int = EVALUATION_SEED
) -> Played:
    observations, info = envs.reset(seed=seed)
    going, discount = np.ones(envs.num_envs, dtype=bool), 1.0
    returns, discounted = np.zeros(envs.num_envs), np.zeros(envs.num_envs)
    while going.any():
        rows = np.column_stack(observations) if isinstance(observations, tuple) else observations
        observations, rewards, terminated, truncated, info = envs.step(policy.predict(rows)[0])
        returns += going * rewards
        discounted += going * rewards * discount
        going, discount = going & ~(terminated | truncated), discount * gamma
    return Played(returns, discounted, info)


def score(task: Task, policy: Policy, episodes: int) -> dict[str, float]:
    """The mean return and, on fitgym's envs, the task's own measure."""
    envs = task.make_vec(episodes)
    batch: Any = getattr(envs, "episodes", None)
    played = play(envs, policy, batch.grid.gamma if isinstance(batch, GridEpisodes) else 0.99)
    scores, info = {"return": float(played.returns.mean())}, played.last_info
    envs.close()
    if "true_theta" in info and batch is not None:  # A learned reward can be exploited; the truth cannot.
        model = batch.model
        scores["box_error"] = model.prior.box_error(model.params(info["theta"]), model.params(info["true_theta"]))
    elif isinstance(batch, GridEpisodes) and batch.grid.goal_kind != "moving":
        scores["share_of_optimum"] = share_of_optimum(batch, policy)
    elif isinstance(batch, GridEpisodes | CartEpisodes):
        scores["discounted_return"] = float(played.discounted_returns.mean())
    return scores


def share_of_optimum(batch: GridEpisodes, policy: Policy) -> float:
    """The policy's exact discounted value from the env's starts, over the optimal policy's."""
    grid, rng, values = batch.grid, np.random.default_rng(EVALUATION_SEED), []
    candidates = grid.positions[np.arange(len(grid.positions)) != grid.start]
    for goal in [None] if grid.goal_kind == "fixed" else rng.choice(candidates, _SCORED_GOALS):
        mdp, states = grid.mdp(goal), grid.states(goal)
        # Repeated draws measure what chance or observation noise does to the choice of action.
        draws = max(1, _MOST_OBSERVATIONS // len(states))
        seen = grid.observations_of(states) + batch.noise * rng.standard_normal((draws, len(states), 4))
        actions = policy.predict(seen.clip(0, 1).astype(np.float32).reshape(-1, 4))[0]
        chances = np.eye(mdp.actions)[actions].reshape(draws, len(states), -1).mean(axis=0)
        starts = (states[:, 0] == grid.start) | (grid.start < 0)
        values.append(
            [evaluate(mdp, chances, grid.gamma)[starts].mean(), optimise(mdp, grid.gamma).values[starts].mean()]
        )
    ours, best = np.sum(values, axis=0)
    return float(ours / best)
