"""Training, scoring and comparing agents, and the papers' experiments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitgym.experiments.comparison import compare
    from fitgym.experiments.evaluation import score
    from fitgym.experiments.suite import compare_suite
    from fitgym.experiments.training import train

__all__ = ["compare", "compare_suite", "score", "train"]

_HOMES = {"compare": "comparison", "compare_suite": "suite", "score": "evaluation", "train": "training"}


def __getattr__(name: str) -> Any:
    # A worker process needs none of the plotting libraries that some of these import.
    if name not in _HOMES:
        raise AttributeError(f"module 'fitgym.experiments' has no attribute {name!r}")
    return getattr(import_module(f"fitgym.experiments.{_HOMES[name]}"), name)
