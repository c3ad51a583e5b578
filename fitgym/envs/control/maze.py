"""Generated mazes and rooms."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from fitgym.common.arrays import Bools, check_choice, check_count
from fitgym.envs.control.grid import Grid

MAX_SIZE = 201  # Beyond this, the way through a maze outgrows the time limit.
_ROOM_SIDES = {"maze": 1, "rooms": 4}
_SPARE_DOORS = {"maze": 0.05, "rooms": 0.2}  # The share of the remaining walls that get a door, which makes loops.


class Maze(Grid):
    """A grid of rooms and doors on which every step earns -1. A maze's rooms are single cells."""

    counts_steps = True

    def __init__(
        self, size: int = 21, layout_seed: int = 0, kind: str = "maze", goal: Any = None, success: float = 0.95
    ) -> None:
        check_choice("kind", kind, _ROOM_SIDES)
        check_count("size", size, 2 * _ROOM_SIDES[kind] + 1, MAX_SIZE)
        check_count("layout_seed", layout_seed, 0)
        self._settings = {"size": int(size), "layout_seed": int(layout_seed), "kind": kind}
        rng = np.random.default_rng(layout_seed)
        free = _floor_plan(size, _ROOM_SIDES[kind], _SPARE_DOORS[kind], rng)
        if goal is None:
            goal = np.argwhere(free)[int(rng.random() * free.sum())].tolist()
        super().__init__(layout=["".join(row) for row in np.where(free, ".", "#")], goal=goal, success=success)

    @cached_property
    def gamma(self) -> float:
        """A discount at which the goal can still be felt from the far side."""
        return max(0.99, 1 - 0.25 / self.shape[0])

    def spec(self) -> dict[str, Any]:
        return self._settings | {"goal": super().spec()["goal"], "success": self.success}


def _floor_plan(size: int, side: int, spare_doors: float, rng: np.random.Generator) -> Bools:
    """Which cells are free. Doors along a random spanning tree join every room to every other."""
    pitch = side + 1
    across = (size + 1) // pitch  # The last room of each row and column takes up the cells left over.
    free = np.ones((size, size), dtype=bool)
    walls = pitch * np.arange(1, across) - 1
    free[walls] = False
    free[:, walls] = False

    rooms = np.arange(across**2).reshape(across, across)
    first = np.concatenate([rooms[:-1].ravel(), rooms[:, :-1].ravel()])
    second = np.concatenate([rooms[1:].ravel(), rooms[:, 1:].ravel()])
    weights, luck, place = rng.random((3, len(first)))
    tree = minimum_spanning_tree(sparse.csr_array((1 + weights, (first, second)), (rooms.size, rooms.size)))
    opened = (sparse.csr_array(tree)[first, second] > 0) | (luck < spare_doors)

    southward = second - first == across
    along = (side * place).astype(np.int64)
    rows = first // across * pitch + np.where(southward, side, along)
    columns = first % across * pitch + np.where(southward, along, side)
    free[rows[opened], columns[opened]] = True
    return free
