"""The jobs that `everything.py` times. Each takes a size, prepares its input, and returns our job and the peer's.

python benchmarks/features.py NAME SIZE   times one in this process, and prints JSON.
"""

import json
import resource
import sys
import time

import gymnasium as gym
import numpy as np
from report import play, seconds

import fitgym

RNG = np.random.default_rng(80_104)
PEER_CURVES = 20  # A peer that takes curves one at a time is timed on these, and scaled.


def single_env(name: str, **settings):
    return lambda steps: (play(gym.make(name, **settings), steps), play(gym.make("CartPole-v1"), steps), 1)


def vector_env(name: str, **settings):
    return lambda n: (play(gym.make_vec(name, n, **settings), 100), play(gym.make_vec("CartPole-v1", n), 100), 1)


def kvfd_fit(method: str):
    def job(count: int):
        from scipy.optimize import least_squares

        test, prior = fitgym.kvfd.paper_test("relaxation"), fitgym.kvfd.PAPER_PRIOR
        curves = test.response(prior.sample(count, RNG)) + 1e-7 * RNG.standard_normal((count, 250))

        def peer() -> None:
            for curve in curves[:PEER_CURVES]:
                least_squares(
                    lambda u, y=curve: (test.response(prior.from_unit(u)) - y) * 1e7, [0.5] * 3, bounds=(0, 1)
                )

        return lambda: fitgym.fit(test, curves, method, prior=prior), peer, count / min(count, PEER_CURVES)

    return job


def lorentzian(x, height, centre, width, offset):
    return height / (1 + ((x - centre) / width) ** 2) + offset


def function_fit(count: int, samples: int = 200):
    from scipy.optimize import differential_evolution

    x, box = np.linspace(-5, 5, samples), np.array([[0.5, -4, 0.05, -1], [3, 4, 1, 1]])
    curves = lorentzian(x, *RNG.uniform(*box, (count, 4)).T[:, :, None]) + RNG.normal(0, 0.05, (count, samples))

    def peer() -> None:
        for y in curves[:5]:
            differential_evolution(lambda p, y=y: ((lorentzian(x, *p) - y) ** 2).sum(), box.T, rng=0)

    return lambda: fitgym.curve_fit(lorentzian, x, curves, bounds=box), peer, count / min(count, 5)


def aqp(cells: int):
    env = gym.make("GridWorld-v0", size=round(cells**0.5))
    return lambda: fitgym.agents.AQP(env, seed=5).learn(), None, 1


def q_learning(steps: int):
    envs = gym.make_vec("GridWorld-v0", 256, size=17)
    return lambda: fitgym.agents.QLearning(envs, seed=5).learn(steps), None, 1


FEATURES = {
    "GridWorld-v0, steps": (single_env("GridWorld-v0", size=17), 20_000, "CartPole-v1"),
    "CartPoleTrack-v0, steps": (single_env("CartPoleTrack-v0"), 20_000, "CartPole-v1"),
    "KVFDFit-v0, steps": (single_env("KVFDFit-v0"), 3000, "CartPole-v1"),
    "CurveFit-v0, steps": (single_env("CurveFit-v0"), 3000, "CartPole-v1"),
    "GridWorld-v0, envs": (vector_env("GridWorld-v0", size=17), 1000, "CartPole-v1"),
    "CartPoleTrack-v0, envs": (vector_env("CartPoleTrack-v0"), 1000, "CartPole-v1"),
    "KVFDFit-v0, envs": (vector_env("KVFDFit-v0"), 1000, "CartPole-v1"),
    "CurveFit-v0, envs": (vector_env("CurveFit-v0"), 300, "CartPole-v1"),
    "fit by bayes, curves": (kvfd_fit("bayes"), 10_000, "least_squares"),
    "fit by least-squares, curves": (kvfd_fit("least-squares"), 10_000, "least_squares"),
    "fit by dqmp, curves": (kvfd_fit("dqmp"), 500, "least_squares"),
    "curve_fit, curves": (function_fit, 30, "differential_evolution"),
    "curve_fit, samples": (lambda samples: function_fit(1, max(samples, 20)), 1000, "differential_evolution"),
    "AQP, cells": (aqp, 2500, ""),
    "QLearning, steps": (q_learning, 1_000_000, ""),
}
"""Each job, its usual size, and its peer's name."""


if __name__ == "__main__":
    ours, theirs, scale = FEATURES[sys.argv[1]][0](int(sys.argv[2]))
    ours()
    finished, again = time.time(), seconds(ours, 2)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    peer = theirs and scale * seconds(theirs, 2)
    print(json.dumps({"finished": finished, "again": again, "memory": memory, "peer": peer}))
