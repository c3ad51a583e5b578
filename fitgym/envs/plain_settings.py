"""An env's settings as JSON data, which Minari, run records and other processes can take."""

import os
import sys
from collections.abc import Mapping
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from fitgym.common.priors import Prior, as_pair

_MOST_VALUES = 1_000_000  # Gymnasium copies a spec often, which takes seconds for longer lists.


def plain(value: Any) -> Any:
    """The JSON form that the envs take in place of `value`. What has none, such as a lambda, stays as it is."""
    if isinstance(value, Prior):
        return plain(value.bounds)
    if (pair := as_pair(value)) is not None:
        return pair
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_VALUES and not np.ma.is_masked(value):
        return value.tolist()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, FunctionType) and _is_importable(value):
        return f"{value.__module__}:{value.__name__}"
    if hasattr(value, "as_setting"):
        return value.as_setting()
    return value


def _is_importable(function: FunctionType) -> bool:
    home = sys.modules.get(function.__module__)
    return function.__module__ != "__main__" and getattr(home, function.__name__, None) is function
