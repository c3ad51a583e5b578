"""PPO's speed through fitgym's adapter, and through Stable-Baselines3's own loop over envs.

Usage: python benchmarks/adapter_speed.py [--publish]
"""

from functools import partial

import gymnasium as gym
import torch
from report import row, seconds, table
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from fitgym.envs.sb3 import SB3VecEnv

ENVS = 64
STEPS = 300  # Of each env, which is one episode of KVFDFit-v0.


def steps_per_second(envs: VecEnv, updates: bool) -> float:
    model = PPO("MlpPolicy", envs, n_steps=STEPS, batch_size=1200, n_epochs=4, seed=0)
    if not updates:
        model.train = lambda: None
    return ENVS * STEPS / seconds(lambda: model.learn(ENVS * STEPS), 2)


if __name__ == "__main__":
    torch.set_num_threads(1)  # So small a network is quickest on one.
    with table("adapter-speed", "PPO's steps a second on 64 envs", "`DummyVecEnv`", "`SB3VecEnv`", "Ratio"):
        for name in ("KVFDFit-v0", "CartPoleTrack-v0"):
            for work, updates in [("collecting only", False), ("collecting and learning", True)]:
                looped = steps_per_second(DummyVecEnv([partial(gym.make, name)] * ENVS), updates)
                adapted = steps_per_second(SB3VecEnv(gym.make_vec(name, ENVS)), updates)
                row(f"{name}, {work}", f"{looped:,.0f}", f"{adapted:,.0f}", f"{adapted / looped:.1f}")
