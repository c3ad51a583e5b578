"""The speed of the control envs beside Gymnasium's own, and of KVFDSearch-v0 beside KVFDFit-v0.

Usage: python benchmarks/env_speed.py
"""

import gymnasium as gym
from report import header, row, steps_per_second

OURS = [
    ("GridWorld-v0", {}),
    ("GridWorld-v0", {"size": 1000, "goal": "moving"}),
    ("GridWorld-v0", {"observation_noise": 0.03}),
    ("GridMaze-v0", {}),
    ("CartPoleTrack-v0", {}),
    ("CartPoleTrack-v0", {"classic": True}),
    ("CartPoleTrack-v0", {"observation_noise": 0.03}),
]

single_peer = {name: steps_per_second(gym.make(name), 50_000) for name in ("CartPole-v1", "FrozenLake-v1")}
vector_peer = steps_per_second(gym.make_vec("CartPole-v1", 1024), 2000)
header("Steps a second", "Single", "Over the faster peer", "1,024 envs", "Over Gymnasium's")
row("Gymnasium CartPole-v1", f"{single_peer['CartPole-v1']:,.0f}", "", f"{vector_peer:,.0f}", "")
row("Gymnasium FrozenLake-v1", f"{single_peer['FrozenLake-v1']:,.0f}", "", "", "")
for name, settings in OURS:
    single = steps_per_second(gym.make(f"fitgym:{name}", **settings), 50_000)
    vector = steps_per_second(gym.make_vec(f"fitgym:{name}", 1024, **settings), 2000)
    label = ", ".join([name, *(f"{key}={value}" for key, value in settings.items())])
    row(
        label,
        f"{single:,.0f}",
        f"{single / max(single_peer.values()):.1f}",
        f"{vector:,.0f}",
        f"{vector / vector_peer:.1f}",
    )

header("Steps a second", "Single", "1,024 envs", "Over KVFDFit-v0's")
rates = {name: steps_per_second(gym.make_vec(f"fitgym:{name}", 1024), 301) for name in ("KVFDFit-v0", "KVFDSearch-v0")}
for name, vector in rates.items():
    single = steps_per_second(gym.make(f"fitgym:{name}"), 3000)
    row(name, f"{single:,.0f}", f"{vector:,.0f}", f"{vector / rates['KVFDFit-v0']:.2f}")
