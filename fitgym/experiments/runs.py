"""One agent, trained on one env with one seed, and scored."""

import json
import platform
import sys
import threading
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, is_dataclass
from importlib.metadata import version
from typing import Any

from fitgym.agents.interface import Callback
from fitgym.common.arrays import check_choice, check_count
from fitgym.common.threads import one_blas_thread
from fitgym.envs.measures import declared
from fitgym.experiments.building import Built, build, learn
from fitgym.experiments.entrants import BUILT_IN, Entrant
from fitgym.experiments.evaluation import MAX_EPISODES, assess
from fitgym.experiments.playing import FIRST_SEEDS
from fitgym.experiments.records import FORMAT_VERSION, Record
from fitgym.experiments.tasks import Task, as_json

_PACKAGES = ("fitgym", "gymnasium", "stable-baselines3", "torch", "numpy", "scipy", "numba", "osqp", "highspy")
_CURVE_EPISODES = 20
_COMPARED_CURVE_POINTS = 6
_ONE_RUN_AT_A_TIME = threading.Lock()  # SB3's random numbers are global, so a worker's threads would mix them.


@dataclass(frozen=True)
class Run:
    task: Task
    agent: Entrant
    settings: dict[str, Any]
    seed: int
    timesteps: int | None
    """For agents that take env steps; by default the task's budget."""
    episodes: int
    """For the final score."""
    split: str = "test"

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        check_count("episodes", self.episodes, 1, MAX_EPISODES)
        check_choice("split", self.split, FIRST_SEEDS)
        if self.timesteps is not None:
            check_count("timesteps", self.timesteps)

    def describe(self) -> Record:
        agent = {"agent": self.agent.name, "code": self.agent.fingerprint}
        return as_json(vars(self) | {"task": asdict(self.task)} | agent)

    def build(self) -> Built:
        return build(self.agent, self.task, self.seed, self.settings)


def execute(run: Run, curve_points: int, callback: Callback | None = None) -> tuple[Any, Record]:
    """The trained agent and its record. Time spent on scoring is not counted as training."""
    with _ONE_RUN_AT_A_TIME, _one_thread(run):
        built = run.build()
        agent = built.agent
        _pretraining(built)  # Networks that are trained on first use are no part of this run's seconds.
        agent_settings = settings_of(built)
        curve: list[Record] = []
        start = time.perf_counter()

        def progress() -> Record:
            own = getattr(agent, "network_progress", {})
            return {"env_steps": built.env_steps, "seconds": time.perf_counter() - start} | own

        def watch(done: int, total: int) -> None:
            nonlocal start
            if total > done >= len(curve) * total / curve_points:
                point = progress()
                # Looking at the test episodes while learning would tune to them.
                curve.append(point | assess(run.task, agent, min(run.episodes, _CURVE_EPISODES), "validation").pooled)
                start = time.perf_counter() - point["seconds"]
            if callback is not None:
                callback(done, total)

        learn(built, run.timesteps, watch)
        costs = progress()
        scores = assess(run.task, agent, run.episodes, run.split)
    curve.append(costs | scores.pooled)
    calls = {"simulator_calls": int(getattr(agent, "simulator_calls", 0))}
    return agent, {
        "format_version": FORMAT_VERSION,
        "run": run.describe(),
        "measure": asdict(scores.measure),
        "result": curve[-1] | calls | _pretraining(built),
        "uses_model": _uses_model(run, agent),
        "tuned": bool(getattr(agent, "is_tuned", False)),
        "agent_settings": agent_settings,
        "versions": {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
        "curve": curve,
        "by_episode": {name: values.tolist() for name, values in scores.by_episode.items()},
    }


def record_of(run: Run) -> Record:
    """A worker's job."""
    try:
        return execute(run, _COMPARED_CURVE_POINTS)[1]
    except SystemExit as error:
        raise RuntimeError(f"the agent {run.agent.name} ended the program with {error!r}") from None


def _one_thread(run: Run) -> AbstractContextManager[Any]:
    run.agent.load()
    if "torch" not in sys.modules:  # Importing it would take longer than a quick run.
        return one_blas_thread()
    from fitgym.networks.threads import one_thread

    return one_thread()


def _pretraining(built: Built) -> Record:
    """The cost of the networks that came trained: the agent's own, and those behind the env's reward or start."""
    used = []
    episodes = declared(built.env, "episodes", None)
    if getattr(episodes, "uses_networks", False) and getattr(built.agent, "uses_env_reward", True):
        used.append(episodes.problem.networks)
    own = getattr(built.agent, "pretrained_networks", None)
    if own is not None and own not in used:
        used.append(own)
    seconds = [networks.scores.get("training_seconds") for networks in used]
    return {
        "pretraining_curves": sum(networks.recipe.samples for networks in used),
        "pretraining_seconds": None if None in seconds else sum(seconds),
    }


def _uses_model(run: Run, agent: Any) -> str:
    if getattr(agent, "learns_model", False):
        return BUILT_IN["aqp-learned"].uses_model
    if run.agent.is_built_in:
        return BUILT_IN[run.agent.name].uses_model
    return str(getattr(agent, "uses_model", "not stated"))


def settings_of(built: Built) -> Record:
    """What one of fitgym's agents really uses, defaults included."""
    if not built.is_ours:
        return {}
    agent = built.agent
    settings = getattr(agent, "recipe", None) or getattr(agent, "settings", {})
    own = asdict(settings) if is_dataclass(settings) and not isinstance(settings, type) else settings
    return dict(json.loads(json.dumps(own | getattr(agent, "weights", {}), default=repr)))
