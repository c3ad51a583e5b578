"""Timing, and Markdown tables that are printed and written into the docs."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
PUBLISHES = "--publish" in sys.argv
if PUBLISHES:
    sys.argv.remove("--publish")
_lines: list[str] = []


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def play(env: gym.Env | gym.vector.VectorEnv, steps: int) -> Callable[[], None]:
    """A job that takes steps with random actions, resets included."""
    rng, single = np.random.default_rng(2027), isinstance(env, gym.Env)
    space = env.action_space if single else env.single_action_space
    actions = (
        rng.integers(space.n, size=steps).tolist() if single else rng.integers(space.n, size=(steps, env.num_envs))
    )

    def run() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if single and (terminated or truncated):
                env.reset()

    return run


def steps_per_second(env: gym.Env | gym.vector.VectorEnv, steps: int) -> float:
    return steps * getattr(env, "num_envs", 1) / seconds(play(env, steps))


@contextmanager
def table(name: str, *titles: str) -> Iterator[None]:
    """With --publish, its rows replace the docs' text from `<!-- table: name -->` to `<!-- end -->`."""
    marked = re.compile(rf"(?<=<!-- table: {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    pages = [page for page in DOCS.rglob("*.md") if marked.search(page.read_text(encoding="utf-8"))]
    if PUBLISHES and len(pages) != 1:
        raise SystemExit(f"{len(pages)} pages have a place for the table {name!r}, and one must")
    header(*titles)
    yield
    if PUBLISHES:
        text = marked.sub(lambda _: "\n" + "\n".join(_lines) + "\n\n", pages[0].read_text(encoding="utf-8"), count=1)
        pages[0].write_text(text, encoding="utf-8")


def header(*titles: str) -> None:
    print()
    _lines.clear()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    _lines.append(f"| {' | '.join(map(str, cells))} |")
    print(_lines[-1], flush=True)


def figures(label: str, values: Iterable[float], style: str = ".3f") -> None:
    row(label, *(format(value, style) for value in values))
