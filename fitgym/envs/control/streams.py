"""What the compiled envs' batches of episodes share."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Floats, Ints, check_count
from fitgym.envs.control.kernels import TOTAL, Observations, Streams
from fitgym.envs.measures import Measure
from fitgym.envs.shells import MAX_ENVS, Info

_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class CompiledEpisodes(ABC):
    """Each env's generator, which kernels draw from directly, and the observations and measures that they write."""

    @property
    @abstractmethod
    def measure(self) -> Measure: ...

    def __init__(self, count: int) -> None:
        check_count("num_envs", count, 1, MAX_ENVS)
        self.count = count
        self.generators: list[Any] = [None] * count
        self.streams: Streams = np.zeros(count, dtype=np.uintp)
        self.first_stream = 0
        self.tally: Floats = np.zeros((2, count))
        self.seen: Observations = np.zeros((count, 4), dtype=np.float32)
        self.first_seen = self.seen[0]

    def seed(self, rows: Ints, generators: Sequence[np.random.Generator]) -> None:
        for row, generator in zip(rows.tolist(), generators, strict=True):
            self.streams[row] = _capsule_address(generator.bit_generator.capsule, b"BitGenerator")
            self.generators[row] = generator  # This keeps the address valid.
        self.first_stream = int(self.streams[0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copy has generators of its own, at other addresses.
        vars(self).update(state)
        self.first_seen = self.seen[0]
        rows = np.flatnonzero(self.streams)
        self.seed(rows, [self.generators[row] for row in rows])

    def observe(self) -> Observations:
        return self.seen.copy()

    def info(self) -> dict[str, NDArray[Any]]:
        return {self.measure.name: self.tally[TOTAL].copy()}

    def info_one(self) -> Info:
        return {self.measure.name: self.tally.item(TOTAL, 0)}
