"""How fast the envs step, beside Gymnasium's own and beside a fitting env written plainly in NumPy.

Usage: python benchmarks/env_speed.py [--publish]
"""

import gymnasium as gym
import numpy as np
from peers import PlainFitEnvs
from report import row, seconds, steps_per_second, table

from fitgym import kvfd

ENVS = 1024
CONTROL_ENVS = [
    ("GridWorld-v0", {}),
    ("GridWorld-v0", {"size": 1000, "goal": "moving"}),
    ("GridWorld-v0", {"observation_noise": 0.03}),
    ("GridMaze-v0", {}),
    ("CartPoleTrack-v0", {}),
    ("CartPoleTrack-v0", {"classic": True}),
    ("CartPoleTrack-v0", {"observation_noise": 0.03}),
]
FITTING_ENVS = [
    ("KVFDFit-v0", {}),
    ("KVFDFit-v0", {"steps": "whitened"}),
    ("KVFDSearch-v0", {}),
    *(("KVFDFit-v0", {"test": name}) for name in kvfd.PAPER_TESTS[1:]),
]


def label(name: str, settings: dict) -> str:
    return ", ".join([name, *(f"{key}={value}" for key, value in settings.items())])


def without_checks(name: str) -> gym.Env:
    """With a time limit and no other wrapper, as fitgym's envs are."""
    return gym.wrappers.TimeLimit(gym.make(name).unwrapped, gym.spec(name).max_episode_steps)


def control_envs() -> None:
    single_peers = {name: steps_per_second(without_checks(name), 30_000) for name in ("CartPole-v1", "FrozenLake-v1")}
    single_peer = max(single_peers.values())
    vector_peer = steps_per_second(gym.make_vec("CartPole-v1", ENVS), 2000)
    with table("control-env-speed", "Steps a second", "One env", "Over the faster peer", "1,024 envs", "Over the peer"):
        row("Gymnasium's CartPole-v1", f"{single_peers['CartPole-v1']:,.0f}", "", f"{vector_peer:,.0f}", "")
        row("Gymnasium's FrozenLake-v1", f"{single_peers['FrozenLake-v1']:,.0f}", "", "", "")
        for name, settings in CONTROL_ENVS:
            single = steps_per_second(gym.make(name, **settings), 50_000)
            vector = steps_per_second(gym.make_vec(name, ENVS, **settings), 2000)
            ratios = f"{single / single_peer:.1f}", f"{vector / vector_peer:.1f}"
            row(label(name, settings), f"{single:,.0f}", ratios[0], f"{vector:,.0f}", ratios[1])


def plain_rate(count: int, steps: int, with_network: bool) -> float:
    envs = PlainFitEnvs(count, with_network)
    actions = np.random.default_rng(2027).integers(8, size=(steps, count))
    return count * steps / seconds(lambda: [envs.step(each) for each in actions])


def fitting_envs() -> None:
    single_peer = plain_rate(1, 2000, with_network=False)
    vector_peer = plain_rate(ENVS, 10, with_network=False)
    with table("fitting-env-speed", "Steps a second", "One env", "Over plain NumPy", "1,024 envs", "Over plain NumPy"):
        row("Plain NumPy, with no network", f"{single_peer:,.0f}", "", f"{vector_peer:,.0f}", "")
        single = plain_rate(1, 200, with_network=True)
        vector = plain_rate(ENVS, 1, with_network=True)
        row("Plain NumPy, with the paper's kind of network", f"{single:,.0f}", "", f"{vector:,.0f}", "")
        for name, settings in FITTING_ENVS:
            single = steps_per_second(gym.make(name, **settings), 3000)
            vector = steps_per_second(gym.make_vec(name, ENVS, **settings), 301)
            # The peer simulates the relaxation test only.
            ratios = ("", "") if "test" in settings else (f"{single / single_peer:.1f}", f"{vector / vector_peer:.0f}")
            row(label(name, settings), f"{single:,.0f}", ratios[0], f"{vector:,.0f}", ratios[1])


if __name__ == "__main__":
    control_envs()
    fitting_envs()
