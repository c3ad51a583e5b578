"""Logged transitions, from arrays or a Minari dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import as_floats
from fitgym.envs.experience import Observations, Transitions

_REQUIRED = ("observations", "actions", "rewards", "next_observations", "terminations")


@dataclass(frozen=True)
class Log:
    steps: Transitions
    starts: Observations
    time_limit: int
    """The longest episode that was truncated, or 0."""
    actions: gym.spaces.Discrete[np.int64]


class LoggedEnv(gym.Env[Any, Any]):
    """The spaces of a log, for an agent that has no env."""

    def __init__(self, log: Log) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, log.steps.observations.shape[1:])
        self.action_space = log.actions

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        raise RuntimeError("an agent from a log has no env; use AQP(env, model='learned').learn_from(log) to learn on")


def read_log(source: Any, actions: gym.spaces.Discrete[np.int64] | None) -> Log:
    """`actions` is the env's space if that is known, and otherwise the dataset's, or what the log shows."""
    if isinstance(source, Log):
        return source
    if hasattr(source, "iterate_episodes"):
        if not isinstance(source.action_space, gym.spaces.Discrete):
            raise ValueError(f"AQP needs Discrete actions, but the dataset has {source.action_space}")
        return read_log(_minari_columns(source), actions or source.action_space)
    if not isinstance(source, Mapping) or not set(_REQUIRED) <= set(source):
        raise ValueError(f"a log must be a Minari dataset, or a dict of arrays named {', '.join(_REQUIRED)}")
    columns = {
        name: as_floats(f"the log's {name}", source[name]) for name in (*_REQUIRED, "truncations") if name in source
    }
    lengths = {name: len(np.atleast_1d(column)) for name, column in columns.items()}
    if len(set(lengths.values())) > 1 or min(lengths.values()) < 2:
        raise ValueError(
            f"the log has gaps: each array needs one row for each of several steps, but they have {lengths}"
        )
    for name, column in columns.items():
        if not np.isfinite(column).all():
            raise ValueError(f"the log has a gap: {name} is missing at step {np.argwhere(~np.isfinite(column))[0, 0]}")
    before = columns["observations"]
    after = columns["next_observations"]
    if before.ndim > 2 or before.shape != after.shape:
        raise ValueError(
            f"AQP needs vector or discrete observations, not images or shapes {before.shape[1:]} and {after.shape[1:]}"
        )
    logged = columns["actions"]
    if logged.size != len(logged) or (logged % 1).any():
        raise ValueError("AQP needs discrete actions, but the log's are continuous")
    taken = logged.ravel().astype(np.int64)
    if actions is None:
        first = int(taken.min())
        actions = gym.spaces.Discrete(int(taken.max()) - first + 1, start=first)
    if taken.min() < actions.start or taken.max() >= actions.start + actions.n:
        raise ValueError(f"the log has actions from {taken.min()} to {taken.max()}, but the env has {actions}")

    terminated = columns["terminations"].ravel() != 0
    ended = terminated | (columns.get("truncations", terminated).ravel() != 0)
    jumps = ~np.isclose(after[:-1], before[1:], rtol=1e-6, atol=0).reshape(len(after) - 1, -1).all(axis=1) & ~ended[:-1]
    if jumps.any():
        step = int(jumps.argmax())
        raise ValueError(
            f"the log has a gap: step {step + 1} does not begin where step {step} led, and no episode ended there. "
            "If steps were left out on purpose, mark the step before each gap in truncations"
        )
    firsts = np.flatnonzero(np.append(True, ended[:-1]))
    lasts = np.append(firsts[1:], len(ended)) - 1
    time_limit = int((lasts - firsts + 1)[ended[lasts] & ~terminated[lasts]].max(initial=0))
    steps = Transitions(before, taken - actions.start, columns["rewards"].ravel(), after, terminated)
    return Log(steps, before[firsts], time_limit, actions)


def _minari_columns(dataset: Any) -> dict[str, NDArray[Any]]:
    episodes = []
    for episode in dataset.iterate_episodes():
        if isinstance(episode.observations, dict):
            raise ValueError("AQP needs vector or discrete observations, but the dataset's are a Dict")
        seen = (
            np.column_stack(episode.observations) if isinstance(episode.observations, tuple) else episode.observations
        )
        is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        episodes.append((seen[:-1], episode.actions, episode.rewards, seen[1:], episode.terminations, is_last))
    if not episodes:
        raise ValueError("the dataset has no episodes")
    return dict(zip((*_REQUIRED, "truncations"), map(np.concatenate, zip(*episodes, strict=True)), strict=True))
