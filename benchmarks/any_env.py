"""AQP and Q-learning with their defaults, on fresh seeds.

`learned`: AQP with a model that it learns. `unseen`: the same beside PPO, on three envs that were chosen before any
setting was, and first run after all were fixed. `given`: AQP with its built-in models. `q_learning`: Q-learning.

Usage: python benchmarks/any_env.py [learned] [unseen] [given] [q_learning] [--publish]
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from report import row, table
from small_envs import RiverSwim

from fitgym import LearningWarning
from fitgym.agents import AQP, PPO, FiniteMDP, QLearning
from fitgym.experiments import score
from fitgym.experiments.controls import Random
from fitgym.experiments.playing import play
from fitgym.experiments.tasks import Task
from fitgym.solvers.bellman import evaluate, optimise

SEEDS = range(3027, 3032)
WALLED = ["......#.....", "......#..G..", "......#.....", "..#########.", "............", "............"]
Make = Callable[[], gym.Env]
Judge = Callable[[object, gym.Env], float]


def mean_return(make: Make, episodes: int) -> Judge:
    return lambda agent, env: play(gym.vector.SyncVectorEnv([make] * episodes), agent).returns.mean()


def own_measure(task: Task) -> Judge:
    return lambda agent, env: next(iter(score(task, agent).values()))


def share_of_optimum(agent: object, env: gym.Env) -> float:
    """Exactly, on an env with a table."""
    mdp = FiniteMDP.from_table(env.unwrapped.P)
    evenly = np.full(mdp.rewards.shape, 1 / mdp.actions)
    policy = evenly if isinstance(agent, Random) else agent.predict(np.arange(mdp.count))[0]
    return evaluate(mdp, policy, 0.99)[0] / optimise(mdp, 0.99).values[0]


def trained(label: str, kind: Callable, make: Make, steps: int | None, judge: Judge, seeds: range = SEEDS) -> None:
    scores = []
    taken = []
    seconds = []
    for seed in seeds:
        env = make()
        start = time.perf_counter()
        agent = kind(env, seed=seed).learn(steps, lambda done, total: None)
        seconds.append(time.perf_counter() - start)
        scores.append(judge(agent, env))
        taken.append(agent.num_timesteps)
    listed = ", ".join(f"{each:.4g}" for each in sorted(scores))
    at_random = judge(Random(env, seed=seeds[0]), env)
    row(label, listed, f"{at_random:.4g}", f"{statistics.median(taken):,.0f}", f"{statistics.median(seconds):.1f}")


def learned() -> None:
    with table(
        "aqp-learned", "AQP with a learned model", "Each seed's return on 50 episodes", "Random", "Env steps", "Seconds"
    ):
        for name, steps in [("CartPole-v1", 10_000), ("Acrobot-v1", 15_000), ("MountainCar-v0", 45_000)]:
            make = partial(gym.make, name)
            trained(name, partial(AQP, model="learned"), make, steps, mean_return(make, 50))


def unseen() -> None:
    with table("aqp-unseen", "Env and agent", "Each seed's return", "Random", "Env steps", "Seconds"):
        envs = {
            "Blackjack-v1": (lambda: gym.make("Blackjack-v1"), 5000),
            "Pendulum-v1, 3 torques": (lambda: gym.wrappers.DiscretizeAction(gym.make("Pendulum-v1"), 3), 50),
            "LunarLander-v3": (lambda: gym.make("LunarLander-v3"), 30),
        }
        for name, (make, episodes) in envs.items():
            # PPO takes no Tuple, so it gets that one-hot.
            flat = (lambda make=make: gym.wrappers.FlattenObservation(make())) if name == "Blackjack-v1" else make
            trained(f"{name}: AQP", AQP, make, 50_000, mean_return(make, episodes))
            trained(f"{name}: PPO", PPO, flat, 50_000, mean_return(flat, episodes))


def given() -> None:
    with table(
        "aqp-given",
        "AQP with its built-in model",
        "Each seed's return on 20 episodes",
        "Random",
        "Env steps",
        "Seconds",
    ):
        make = partial(gym.make, "Acrobot-v1")
        trained("Acrobot-v1", AQP, make, None, mean_return(make, 20), range(3027, 3037))


def q_learning() -> None:
    with table("q-learning", "Q-learning", "Each seed's score", "Random", "Env steps", "Seconds"):
        tasks = {name: Task(name, {}) for name in ("CartPole-v1", "MountainCar-v0", "CartPoleTrack-v0")}
        tasks["Walled grid, share of the optimum"] = Task("GridWorld-v0", {"layout": WALLED})
        for label, task in tasks.items():
            trained(label, QLearning, task.make, None, own_measure(task))
        trained("RiverSwim, share of the optimum", QLearning, RiverSwim, None, share_of_optimum)
        lakes = (gym.make("FrozenLake-v1", desc=generate_random_map(16, seed=seed)) for seed in SEEDS)
        trained(
            "Five slippery 16 by 16 FrozenLakes, share of the optimum",
            QLearning,
            partial(next, lakes),
            None,
            share_of_optimum,
        )
        acrobot = Task("Acrobot-v1", {})
        trained("Acrobot-v1", QLearning, acrobot.make, None, own_measure(acrobot))


if __name__ == "__main__":
    warnings.simplefilter("ignore", LearningWarning)
    for part in sys.argv[1:] or ["learned", "unseen", "given", "q_learning"]:
        globals()[part]()
