"""How fast PPO collects KVFDFit-v0 steps through fitgym's adapter, and through SB3's own loop over envs.

Usage: python benchmarks/adapter_speed.py
"""

import gymnasium as gym
from report import header, row, seconds
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from fitgym.envs.sb3 import SB3VecEnv

ENV, COUNT, STEPS = "fitgym:KVFDFit-v0", 64, 600


def collection_rate(envs: VecEnv) -> float:
    """The policy's forward passes count; its updates do not."""
    model = PPO("MlpPolicy", envs, n_steps=STEPS, seed=0)
    model.train = lambda: None
    return COUNT * STEPS / seconds(lambda: model.learn(COUNT * STEPS))


looped = collection_rate(DummyVecEnv([lambda: gym.make(ENV)] * COUNT))
native = collection_rate(SB3VecEnv(gym.make_vec(ENV, COUNT)))
header("PPO on 64 envs", "Steps a second", "Ratio")
row("`DummyVecEnv`", f"{looped:,.0f}", 1)
row("`SB3VecEnv`", f"{native:,.0f}", f"{native / looped:.1f}")
