"""AQP and Q-learning with their defaults, on fresh seeds.

`learned`: AQP with a model that it learns. `unseen`: the same beside PPO, on three envs that were chosen before any
setting was, and first run after all were fixed. `given`: AQP with its built-in models. `table`: Q-learning.

Usage: python benchmarks/any_env.py [learned] [unseen] [given] [table]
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
from report import header, row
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


def mean_return(make: Make, episodes: int) -> Callable[[object], float]:
    return lambda agent: play(gym.vector.SyncVectorEnv([make] * episodes), agent).returns.mean()


def trained(label: str, kind: Callable, make: Make, steps: int | None, judge: Callable, seeds: range = SEEDS) -> None:
    scores, taken, seconds = [], [], []
    for seed in seeds:
        start = time.perf_counter()
        agent = kind(make(), seed=seed).learn(steps, lambda done, total: None)
        seconds.append(time.perf_counter() - start)
        scores.append(judge(agent))
        taken.append(getattr(agent, "num_timesteps", 0))
    listed = ", ".join(f"{each:.4g}" for each in sorted(scores))
    row(label, listed, f"{statistics.median(taken):,.0f}", f"{statistics.median(seconds):.1f}")


def learned() -> None:
    header("AQP with a learned model", "Each seed's return on 50 episodes", "Env steps", "Seconds")
    for name, steps in [("CartPole-v1", 10_000), ("Acrobot-v1", 15_000), ("MountainCar-v0", 45_000)]:
        make = partial(gym.make, name)
        trained(name, partial(AQP, model="learned"), make, steps, mean_return(make, 50))


def unseen() -> None:
    header("Env and agent", "Each seed's return", "Env steps", "Seconds")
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
        trained(f"{name}: random", Random, make, None, mean_return(make, episodes), SEEDS[:1])


def given() -> None:
    header("AQP with its built-in model", "Each seed's return on 20 episodes", "Env steps", "Seconds")
    for name in ("CartPole-v1", "Acrobot-v1"):
        make = partial(gym.make, name)
        trained(name, AQP, make, None, mean_return(make, 20), range(3027, 3037))


def table() -> None:
    def measure(task: Task) -> Callable:
        return lambda agent: next(iter(score(task, agent).values()))

    def share(agent: QLearning) -> float:
        mdp = FiniteMDP.from_table(agent.env.unwrapped.P)
        return evaluate(mdp, agent.predict(np.arange(mdp.count))[0], 0.99)[0] / optimise(mdp, 0.99).values[0]

    header("Q-learning", "Each seed's score", "Env steps", "Seconds")
    tasks = {name: Task(name, {}) for name in ("CartPole-v1", "MountainCar-v0", "CartPoleTrack-v0")}
    tasks["Walled grid, share of the optimum"] = Task("GridWorld-v0", {"layout": WALLED})
    for label, task in tasks.items():
        trained(label, QLearning, task.make, None, measure(task))
    trained("RiverSwim, share of the optimum", QLearning, RiverSwim, None, share)
    lakes = (gym.make("FrozenLake-v1", desc=generate_random_map(16, seed=seed)) for seed in SEEDS)
    trained("Five slippery 16 by 16 FrozenLakes, share of the optimum", QLearning, partial(next, lakes), None, share)
    acrobot = Task("Acrobot-v1", {})
    trained("Acrobot-v1", QLearning, acrobot.make, None, measure(acrobot))


if __name__ == "__main__":
    warnings.simplefilter("ignore", LearningWarning)
    for part in sys.argv[1:] or ["learned", "unseen", "given", "table"]:
        globals()[part]()
