"""The search behind the Stable-Baselines3 settings for fitgym's envs, which RL Zoo does not cover.

Each candidate trains once, on a seed that no report uses, and is scored by the task's own measure.

Usage: python benchmarks/tune_sb3.py [ENV...]
"""

import multiprocessing
import sys
import time

from layouts import layout

from fitgym import agents
from fitgym.agents.sb3 import settings as shipped
from fitgym.experiments.evaluation import score
from fitgym.experiments.tasks import Task

SEED = 999
WALLED = {"layout": layout("rooms", 12, SEED)}  # Every candidate solves an open grid.
# For each env: the steps of PPO and A2C, those of DQN, and three discounts.
ENVS = {
    "KVFDFit-v0": (480_000, 400_000, (0.5, 0.9, 0.98)),
    "CartPoleTrack-v0": (600_000, 600_000, (0.98, 0.99, 0.995)),
    "GridWorld-v0": (300_000, 300_000, (0.95, 0.98, 0.99)),
}


def candidates(env: str) -> list[tuple[str, dict]]:
    steps, dqn_steps, (low, middle, high) = ENVS[env]
    ppo = {"n_envs": 64, "n_timesteps": steps, "batch_size": 512, "normalize": True}
    a2c = {"n_envs": 64, "n_timesteps": steps, "normalize": True}
    dqn = {"n_envs": 16, "n_timesteps": dqn_steps, "buffer_size": 200_000, "learning_starts": 5000, "batch_size": 128}
    dqn |= {"train_freq": 4, "exploration_fraction": 0.3}
    grids = {
        "PPO": (ppo, ("gamma", "gae_lambda", "n_steps", "n_epochs", "learning_rate", "ent_coef"), [
            (low, 0.5, 16, 8, "lin_0.003", 0.0),
            (low, 0.9, 32, 8, "lin_0.001", 0.01),
            (middle, 0.5, 16, 8, "lin_0.001", 0.0),
            (middle, 0.8, 32, 8, "lin_0.003", 0.01),
            (middle, 0.95, 64, 8, "lin_0.003", 0.0),
            (high, 0.95, 64, 4, "lin_0.001", 0.01),
        ]),
        "A2C": (a2c, ("gamma", "gae_lambda", "n_steps", "learning_rate", "ent_coef"), [
            (low, 1.0, 5, "lin_0.0007", 0.0),
            (low, 0.8, 5, "lin_0.003", 0.01),
            (middle, 0.5, 2, "lin_0.001", 0.0),
            (middle, 0.9, 5, "lin_0.003", 0.0),
            (middle, 1.0, 16, "lin_0.005", 0.01),
            (high, 0.95, 16, "lin_0.002", 0.0),
        ]),
        "DQN": (dqn, ("gamma", "learning_rate", "gradient_steps", "target_update_interval", "n_steps"), [
            (low, "lin_0.001", 2, 1000, 1),
            (low, "lin_0.003", 2, 5000, 3),
            (middle, "lin_0.001", 2, 500, 3),
            (middle, "lin_0.003", 2, 1000, 8),
            (high, "lin_0.002", 2, 2000, 5),
        ]),
    }  # fmt: skip
    return [
        (name, base | dict(zip(keys, values, strict=True)))
        for name, (base, keys, rows) in grids.items()
        for values in rows
    ]


def trial(job: tuple[str, str, dict]) -> str:
    env, name, settings = job
    shipped.SETTINGS.clear()
    task, start = Task(env, WALLED if env == "GridWorld-v0" else {}), time.perf_counter()
    agent = getattr(agents, name)(task.make(), seed=SEED, **settings).learn(callback=lambda done, total: None)
    measure, value = score(task, agent, 100).popitem()
    return f"{env} {name} {measure}={value:.3f} in {time.perf_counter() - start:.0f} s: {settings}"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool() as pool:
        for line in pool.imap(trial, [(env, *each) for env in sys.argv[1:] or ENVS for each in candidates(env)]):
            print(line, flush=True)
