"""`fitgym demo`: DQMP and its baselines on the same `KVFDFit-v0` episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fitgym import kvfd
from fitgym.agents import DQMP
from fitgym.agents.interface import own_generator
from fitgym.common.arrays import Floats, Ints
from fitgym.common.storage import replacing
from fitgym.envs.kvfd_fit import KVFDFitVectorEnv

_LABELS = ("E0 (Pa)", "alpha", "tau (s)")


@dataclass(frozen=True)
class Outcome:
    """Where one agent ended its episodes."""

    agent: str
    steps: str
    theta: Floats
    true_theta: Floats
    envs: KVFDFitVectorEnv

    @property
    def box_error(self) -> float:
        return kvfd.PAPER_PRIOR.box_error(self.theta, self.true_theta)

    @property
    def median_errors(self) -> Floats:
        errors: Floats = np.median(np.abs(self.theta / self.true_theta - 1), axis=0)
        return errors


def play(test: str, episodes: int, seed: int) -> Iterator[Outcome]:
    """One outcome for each agent, with DQMP on whitened steps last."""
    for agent, steps in [("random", "percent"), ("DQMP", "percent"), ("Q-learning", "whitened"), ("DQMP", "whitened")]:
        # Whitened steps adapt to the env's reward, so the baseline gets an env without the DRN too.
        reward = "curve" if agent == "Q-learning" else "drn"
        envs = gym.make_vec("KVFDFit-v0", episodes, test=test, steps=steps, reward=reward)
        assert isinstance(envs, KVFDFitVectorEnv)
        envs.episodes.keeps_paths = True
        policy = _policy(agent, envs, seed)
        observations, info = envs.reset(seed=seed)
        for _ in range(envs.max_episode_steps):
            observations, _, _, _, info = envs.step(policy(observations))
        yield Outcome(agent, steps, info["theta"], info["true_theta"], envs)


def _policy(name: str, envs: KVFDFitVectorEnv, seed: int) -> Callable[[NDArray[Any]], Ints]:
    if name == "random":
        rng = own_generator(seed)
        return lambda observations: rng.integers(envs.episodes.action_space.n, size=len(observations))
    agent = DQMP(envs, global_weight=0 if name == "Q-learning" else None).learn()
    return lambda observations: agent.predict(observations)[0]


def draw(path: Path, outcomes: list[Outcome]) -> None:
    """DQMP's first episode, above the estimates of the last two agents against the truth."""
    figure = Figure(figsize=(12, 7.4), layout="constrained")
    panels = figure.subplot_mosaic([["episode"] * 3, list(_LABELS)])
    panels["episode"].imshow(outcomes[-1].envs.episodes.render(0))
    panels["episode"].set_axis_off()
    panels["episode"].set_title("DQMP's first episode")
    for index, label in enumerate(_LABELS):
        axes = panels[label]
        axes.axline((0, 0), slope=1, color="k", linewidth=0.6)
        for outcome, color in zip(outcomes[-2:], ("0.65", "C3"), strict=True):
            name = f"{outcome.agent}, box error {outcome.box_error:.3f}"
            axes.plot(outcome.true_theta[:, index], outcome.theta[:, index], ".", color=color, label=name)
        axes.set(xlabel=f"true {label}", ylabel=f"estimated {label}")
    panels["alpha"].legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=90)
