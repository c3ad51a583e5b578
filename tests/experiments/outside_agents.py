"""Agents as researchers write them, with no knowledge of fitgym."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Tilt:
    """Balances CartPole, and takes one observation at a time."""

    env: object
    seed: int
    gain: float = 4.0

    def learn(self, total_timesteps):
        self.env.reset(seed=self.seed)
        for _ in range(total_timesteps):
            if any(self.env.step(self.env.action_space.sample())[2:4]):
                self.env.reset()

    def predict(self, observation):
        position, speed, angle, spin = observation
        return int(0.1 * position + 0.3 * speed + self.gain * angle + 0.8 * spin > 0), None


class Idle:
    def __init__(self, env, seed=None):
        pass

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.zeros(len(observation), int), state


class Cheat(Idle):
    def predict(self, observation, **keywords):
        return np.full(len(observation), 99), None


class Quitter(Idle):
    def learn(self, total_timesteps):
        raise SystemExit(3)
