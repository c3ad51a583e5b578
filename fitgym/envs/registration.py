"""The envs' ids, the tasks of the benchmark suite, and the settings that were tuned on each."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

TUNED_FILE = Path(__file__).with_name("tuned.json")
"""Settings by task and learner, as benchmarks/tuning.py writes them."""
DEFAULT_BUDGET = 100_000  # Env steps, for an env that is no task's.

# Each env's name, its module, and its time limit.
_ENVS = [
    ("KVFDFit", "kvfd_fit", 300),
    ("KVFDSearch", "kvfd_search", 300),
    ("CurveFit", "curve_fit", 300),
    ("GridWorld", "grid_world", 1000),
    ("GridMaze", "grid_maze", 1000),
    ("CartPoleTrack", "cart_pole", 500),
]
_FUNCTIONS = ("damped-sinusoid", "decay", "logistic", "lorentzian", "two-tones", "three-peaks")
# The open grid is no task, since acting on the immediate reward solves it.
_WALLED = [
    "............",
    "..#######...",
    "........#...",
    "........#.G.",
    "..###...#...",
    "....#...####",
    "....#.......",
    "....#.......",
]


@dataclass(frozen=True)
class SuiteTask:
    env: str
    budget: int
    """The env steps that every learner gets."""
    settings: dict[str, Any] = field(default_factory=dict)


# An env's first task is the one that its default settings are nearest to.
SUITE = {
    "kvfd-fit": SuiteTask("KVFDFit-v0", 480_000),
    "kvfd-search": SuiteTask("KVFDSearch-v0", 480_000),
    **{name: SuiteTask("CurveFit-v0", 100_000, {"function": name, "reward": "closeness"}) for name in _FUNCTIONS},
    "walled-grid": SuiteTask("GridWorld-v0", 200_000, {"layout": _WALLED}),
    "maze": SuiteTask("GridMaze-v0", 200_000),
    "rooms": SuiteTask("GridMaze-v0", 200_000, {"kind": "rooms"}),
    "cart": SuiteTask("CartPoleTrack-v0", 600_000),
}


def register_envs() -> None:
    for name, module, steps in _ENVS:
        gym.register(
            f"{name}-v0",
            entry_point=f"fitgym.envs.{module}:{name}Env",
            vector_entry_point=f"fitgym.envs.{module}:{name}VectorEnv",
            max_episode_steps=steps,
            # The envs check their own input, and these wrappers would take a fifth of a step's time.
            order_enforce=False,
            disable_env_checker=True,
        )


def nearest_task(spec: EnvSpec | None) -> str | None:
    """The suite's task on this env, under whatever id, whose settings agree best with the env's."""
    if spec is None:
        return None
    entry = spec.entry_point
    home = f"{entry.__module__}:{entry.__name__}" if isinstance(entry, type) else entry
    agreements = {
        name: sum(1 if repr(spec.kwargs.get(key)) == repr(value) else -1 for key, value in task.settings.items())
        for name, task in SUITE.items()
        if gym.spec(task.env).entry_point == home
    }
    return max(agreements, key=agreements.__getitem__, default=None)


def budget_for(spec: EnvSpec | None) -> int | None:
    task = nearest_task(spec)
    return None if task is None else SUITE[task].budget


def tuned_settings(spec: EnvSpec | None, learner: str) -> dict[str, Any]:
    """The settings that suit this env for "PPO", "DQN", "A2C" or "QLearning". They are empty unless it is fitgym's."""
    return dict(tuned_file().get(nearest_task(spec) or "", {}).get(learner, {}))


@cache
def tuned_file() -> dict[str, dict[str, dict[str, Any]]]:
    return dict(json.loads(TUNED_FILE.read_bytes()))
