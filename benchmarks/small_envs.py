"""A classic problem of exploration that Gymnasium lacks."""

import gymnasium as gym
import numpy as np


class RiverSwim(gym.Env):
    """Strehl and Littman's endless chain. Drifting left pays a little, and swimming to the far right a lot."""

    def __init__(self, length=6):
        self.observation_space, self.action_space = gym.spaces.Discrete(length), gym.spaces.Discrete(2)
        self.P = {}
        for s in range(length):
            left, right, prize = max(s - 1, 0), min(s + 1, length - 1), float(s == length - 1)
            swim = [(0.35, right, prize, False), (0.6, s, prize, False), (0.05, left, 0.0, False)]
            self.P[s] = {0: [(1.0, left, 0.005 * (s == 0), False)], 1: swim}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        entries = self.P[self.state][action]
        _, self.state, reward, _ = entries[
            np.searchsorted(np.cumsum([e[0] for e in entries[:-1]]), self.np_random.random())
        ]
        return self.state, reward, False, False, {}
