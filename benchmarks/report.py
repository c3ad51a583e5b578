"""Timing, and printing Markdown tables."""

import time
from collections.abc import Callable, Iterable

import gymnasium as gym
import numpy as np


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def play(env: gym.Env | gym.vector.VectorEnv, steps: int) -> Callable[[], None]:
    """A job that takes steps with random actions, resets included."""
    rng, single = np.random.default_rng(2027), isinstance(env, gym.Env)
    space = env.action_space if single else env.single_action_space
    actions = (
        rng.integers(space.n, size=steps).tolist() if single else rng.integers(space.n, size=(steps, env.num_envs))
    )

    def run() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if single and (terminated or truncated):
                env.reset()

    return run


def steps_per_second(env: gym.Env | gym.vector.VectorEnv, steps: int) -> float:
    return steps * getattr(env, "num_envs", 1) / seconds(play(env, steps))


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figures(label: str, values: Iterable[float], style: str = ".3f") -> None:
    row(label, *(format(value, style) for value in values))
