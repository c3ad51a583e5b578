"""Walled grids drawn at random, so that no setting is tuned to them."""

import numpy as np

KINDS = ("wall", "rooms", "blocks", "comb", "maze")


def layout(kind: str, size: int, seed: int) -> list[str]:
    rng = np.random.default_rng([KINDS.index(kind), size, seed])
    wall = np.zeros((size, size), dtype=bool)
    if kind == "wall":
        wall[: rng.integers(size // 2, size - 2), rng.integers(size // 3, 2 * size // 3)] = True
    elif kind == "rooms":
        for _ in range(2):
            line = rng.integers(size // 3, 2 * size // 3)
            wall[line] = True
            wall[line, [rng.integers(size // 3), size - 1 - rng.integers(size // 4)]] = False
            wall = wall.T
    elif kind == "blocks":
        for row, column, height, width in rng.integers(
            [0, 0, 1, 1], [size, size, size // 4, size // 4], (size // 2, 4)
        ):
            wall[row : row + height, column : column + width] = True
    elif kind == "comb":
        for number, column in enumerate(range(size // 5, size - 1, size // 5)):
            wall[:, column] = True
            wall[slice(rng.integers(1, 4)) if number % 2 else slice(-rng.integers(1, 4), None), column] = False
    else:
        _divide(wall, rng)
    marks = np.where(wall, "#", ".")
    free = np.argwhere(~wall)
    marks[tuple(free[-1 - rng.integers(len(free) // 2)])] = "G"
    return ["".join(row) for row in marks]


def _divide(wall: np.ndarray, rng: np.random.Generator) -> None:
    """A maze by recursive division: walls lie on odd lines, and doors on even ones."""
    wall = wall if wall.shape[0] >= wall.shape[1] else wall.T
    if len(wall) >= 7:
        line = 2 * rng.integers(1, len(wall) // 2 - 1) + 1
        wall[line] = True
        wall[line, 2 * rng.integers((wall.shape[1] + 1) // 2)] = False
        _divide(wall[:line], rng)
        _divide(wall[line + 1 :], rng)
