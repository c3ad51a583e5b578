"""The jobs that `everything.py` times. Each takes a size, prepares its input, and returns the job.

Usage: python benchmarks/features.py NAME [first]

This times one feature in this process, and prints JSON. With `first`, it stops after the first small result.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import raw_curves
from report import play, seconds

import fitgym

Job = Callable[[], object]
RNG = np.random.default_rng(80_104)


class Feature(NamedTuple):
    prepare: Callable[[int], Job]
    usual_size: int


def single_env(name: str, steps: int) -> Job:
    return play(gym.make(name), steps)


def vector_env(name: str, count: int) -> Job:
    return play(gym.make_vec(name, count), 100)


def kvfd_fit(method: str, count: int) -> Job:
    test = fitgym.kvfd.paper_test("relaxation")
    prior = fitgym.kvfd.PAPER_PRIOR
    curves = test.response(prior.sample(count, RNG)) + 1e-7 * RNG.standard_normal((count, 250))
    return lambda: fitgym.fit(test, curves, method, prior=prior)


def long_test(samples: int) -> Job:
    times = np.linspace(0, 3, samples + 1)[1:]
    test = fitgym.kvfd.LoadUnload(fitgym.kvfd.Sphere(5e-6), 1e-6, RNG.uniform(1.5, 1.6), times)
    curve = test.response([3000, 0.25, 2.0]) + 1e-10 * RNG.standard_normal(samples)
    return lambda: fitgym.fit(test, curve)


def raw_fits(count: int) -> Job:
    curves = [raw_curves.simulate(RNG, "load-unload")[0] for _ in range(5)]
    return lambda: fitgym.fit_recording(curves * (count // 5), raw_curves.PROBE)


def recovery(t, level, depth, time_constant):
    return level * (1 - depth * np.exp(-t / time_constant))


def recoveries(count: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    t = np.linspace(0, 5, samples)
    return t, recovery(t, *RNG.uniform(0.8, 1.8, (3, count, 1))) + RNG.normal(0, 0.03, (count, samples))


def model_fits(count: int) -> Job:
    t, curves = recoveries(count, 30)
    return lambda: fitgym.fit(fitgym.Model(recovery, t, (0.2, 5)), curves)


def curve_fits(count: int, samples: int, **options: object) -> Job:
    t, curves = recoveries(count, samples)
    return lambda: fitgym.curve_fit(recovery, t, curves.squeeze(), **options)


def aqp_on_a_grid(cells: int) -> Job:
    env = gym.make("GridWorld-v0", size=round(cells**0.5))
    return lambda: fitgym.agents.AQP(env, seed=5).learn()


def learner(agent: str, name: str, steps: int, **settings: object) -> Job:
    return lambda: getattr(fitgym.agents, agent)(gym.make(name), seed=5, **settings).learn(steps, lambda *_: None)


def networks(curves: int) -> Job:
    model = fitgym.kvfd.Model("creep", fitgym.kvfd.PAPER_PRIOR)
    return lambda: fitgym.networks.train(model, fitgym.networks.Recipe(samples=curves, epochs=1))


FEATURES = {
    "GridWorld-v0, steps": Feature(partial(single_env, "GridWorld-v0"), 20_000),
    "CartPoleTrack-v0, steps": Feature(partial(single_env, "CartPoleTrack-v0"), 20_000),
    "KVFDFit-v0, steps": Feature(partial(single_env, "KVFDFit-v0"), 2000),
    "GridMaze-v0, envs for 100 steps": Feature(partial(vector_env, "GridMaze-v0"), 1000),
    "KVFDSearch-v0, envs for 100 steps": Feature(partial(vector_env, "KVFDSearch-v0"), 300),
    "`fit` by bayes, curves": Feature(partial(kvfd_fit, "bayes"), 10_000),
    "`fit` by least-squares, curves": Feature(partial(kvfd_fit, "least-squares"), 10_000),
    "`fit` by dqmp, curves": Feature(partial(kvfd_fit, "dqmp"), 300),
    "`fit` of one load-unload curve, samples": Feature(long_test, 2000),
    "`fit_recording`, raw curves": Feature(raw_fits, 50),
    "`fit` of a `Model`, curves": Feature(model_fits, 2000),
    "`curve_fit` from a start, curves": Feature(partial(curve_fits, samples=30, p0=[1, 1, 1]), 100_000),
    "`curve_fit` from bounds, curves": Feature(partial(curve_fits, samples=30, bounds=(0.2, 5)), 2000),
    "`curve_fit` of one curve from bounds, samples": Feature(partial(curve_fits, 1, bounds=(0.2, 5)), 100_000),
    "AQP on a grid, cells": Feature(aqp_on_a_grid, 2500),
    "AQP learning FrozenLake-v1, steps": Feature(partial(learner, "AQP", "FrozenLake-v1", model="learned"), 10_000),
    "Q-learning on GridMaze-v0, steps": Feature(partial(learner, "QLearning", "GridMaze-v0"), 100_000),
    "PPO on CartPoleTrack-v0, steps": Feature(partial(learner, "PPO", "CartPoleTrack-v0"), 5000),
    "Training the DIN and the DRN, curves": Feature(networks, 10_000),
}


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitgym.LearningWarning)
    prepare, usual = FEATURES[sys.argv[1]]
    prepare(usual // 10)()
    result = {"first_result": time.time()}
    if "first" not in sys.argv:
        result["seconds"] = [seconds(prepare(size), 1) for size in (usual // 10, usual, 10 * usual)]
    print(json.dumps(result))
