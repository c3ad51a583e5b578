"""Envs that fail for agents that take many steps, for worker processes to import."""

import os

import gymnasium as gym
from gymnasium.envs.toy_text import FrozenLakeEnv


class Fragile(FrozenLakeEnv):
    def __init__(self, kills_process=False):
        super().__init__()
        self.steps, self.kills_process = 0, kills_process

    def step(self, action):
        self.steps += 1
        if self.steps > 500:
            if self.kills_process:
                os._exit(1)
            raise ArithmeticError("the ice broke")
        return super().step(action)


gym.register("Fragile-v0", Fragile, max_episode_steps=20)
