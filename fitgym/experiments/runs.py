"""One agent, trained on one env with one seed, and scored."""

import platform
import threading
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from fitgym import agents
from fitgym.agents.interface import Callback
from fitgym.common.arrays import check_choice, check_count
from fitgym.experiments import controls
from fitgym.experiments.evaluation import score
from fitgym.experiments.tasks import Task, as_json, check_names
from fitgym.networks.threads import one_thread

FORMAT_VERSION = 1
# Each agent's class, and what it uses a model of the env for.
AGENTS = {
    "dqmp": ("DQMP", "learning and acting"),
    "aqp": ("AQP", "learning and acting"),
    "q-learning": ("QLearning", "no"),
    "ppo": ("PPO", "no"),
    "dqn": ("DQN", "no"),
    "a2c": ("A2C", "no"),
}
CONTROLS = {"no-planning": ("NoPlanning", "acting"), "random": ("Random", "no")}
Record = dict[str, Any]

_PACKAGES = ("fitgym", "gymnasium", "stable-baselines3", "torch", "numpy", "scipy", "numba", "osqp", "highspy")
_Q_LEARNING_ENVS = 64
_CURVE_EPISODES = 20
_ONE_RUN_AT_A_TIME = threading.Lock()  # SB3's random numbers are global, so a worker's threads would mix them.


@dataclass(frozen=True)
class Run:
    task: Task
    agent: str
    settings: dict[str, Any]
    seed: int
    timesteps: int | None
    """For agents that take env steps; by default their own."""
    episodes: int
    """For the final score."""

    def __post_init__(self) -> None:
        check_choice("agent", self.agent, AGENTS | CONTROLS)
        check_count("seed", self.seed, 0)
        check_count("episodes", self.episodes, 1, 100_000)
        if self.timesteps is not None:
            check_count("timesteps", self.timesteps)

    def describe(self) -> Record:
        return as_json(asdict(self))

    def build(self) -> Any:
        """The untrained agent. Raises ValueError if it cannot run on this env or with these settings."""
        name = (AGENTS | CONTROLS)[self.agent][0]
        kind = getattr(agents if self.agent in AGENTS else controls, name)
        check_names(self.agent, self.settings, kind, [])
        for reserved in sorted(self.settings.keys() & {"env", "seed"}):
            raise ValueError(f"{reserved} is the run's own option, and no setting of the agent")
        vectorised = self.agent == "q-learning" and self.task.is_native
        return kind(
            self.task.make_vec(_Q_LEARNING_ENVS) if vectorised else self.task.make(), seed=self.seed, **self.settings
        )


def execute(run: Run, curve_points: int, callback: Callback | None = None) -> tuple[Any, Record]:
    """The trained agent and its record. Time spent on scoring is not counted as training."""
    with _ONE_RUN_AT_A_TIME, one_thread():
        agent, curve = run.build(), []
        start = time.perf_counter()

        def note(done: int, episodes: int) -> None:
            nonlocal start
            seconds = time.perf_counter() - start
            curve.append({"env_steps": done, "seconds": seconds} | score(run.task, agent, episodes))
            start = time.perf_counter() - seconds

        def watch(done: int, total: int) -> None:
            if total > done >= len(curve) * total / curve_points:
                note(done, min(run.episodes, _CURVE_EPISODES))
            if callback is not None:
                callback(done, total)

        agent.learn(run.timesteps, watch)
        note(getattr(agent, "num_timesteps", 0), run.episodes)
    return agent, {
        "format_version": FORMAT_VERSION,
        "run": run.describe(),
        "result": curve[-1] | {"simulator_calls": getattr(agent, "simulator_calls", 0)},
        "agent_settings": _settings_of(agent),
        "versions": {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
        "curve": curve,
    }


def _settings_of(agent: Any) -> Record:
    """What the agent really used, defaults included."""
    settings = getattr(agent, "recipe", None) or getattr(agent, "settings", {})
    return as_json((settings if isinstance(settings, dict) else asdict(settings)) | getattr(agent, "weights", {}))


def main_measure(result: Record) -> str:
    """The name of the task's own measure if it has one, and otherwise "return"."""
    return next((name for name in ("box_error", "share_of_optimum", "discounted_return") if name in result), "return")
