"""What the compiled envs' batches of episodes share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgym.common.arrays import Ints, check_count
from fitgym.envs.control.kernels import Observations, Streams
from fitgym.envs.shells import MAX_ENVS


class CompiledEpisodes:
    """Random streams that continue each env's Generator, and the observations that kernels write."""

    def __init__(self, count: int) -> None:
        check_count("num_envs", count, 1, MAX_ENVS)
        self.count = count
        self.streams: Streams = np.zeros((count, 4), dtype=np.uint64)
        self.seen: Observations = np.zeros((count, 4), dtype=np.float32)

    def seed(self, rows: Ints, generators: Sequence[np.random.Generator]) -> None:
        for row, generator in zip(rows, generators, strict=True):
            source = generator.bit_generator
            if not isinstance(source, np.random.PCG64):
                source = np.random.PCG64(generator.integers(2**63))
            state = source.state["state"]
            self.streams[row] = (*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64))

    def observe(self) -> Observations:
        return self.seen.copy()

    def info(self) -> dict[str, NDArray[Any]]:
        return {}
