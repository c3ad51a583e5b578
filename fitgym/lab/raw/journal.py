"""The rows that are finished, kept so that a run can be taken up again even after it was killed."""

import json
from contextlib import suppress
from pathlib import Path

from fitgym.lab.raw.files import Part, Values


class Journal:
    """One line for each part. A file that has changed since, or another reference time, gives another key."""

    def __init__(self, path: Path, t_ref: float) -> None:
        self._path = path
        self._t_ref = t_ref
        self._rows: dict[str, list[Values]] = {}
        if path.exists():
            with path.open("rb") as file:
                for line in file:
                    with suppress(ValueError):  # It was cut short.
                        key, rows = json.loads(line)
                        self._rows[key] = rows

    def key(self, part: Part) -> str:
        stamp = None
        with suppress(OSError):
            status = part.path.stat()
            stamp = status.st_size, status.st_mtime_ns
        return json.dumps([part.file, str(part.path), stamp, part.first, part.floors, self._t_ref])

    def get(self, key: str) -> list[Values] | None:
        return self._rows.get(key)

    def add(self, key: str, rows: list[Values]) -> None:
        with self._path.open("a") as file:
            file.write(f"\n{json.dumps([key, rows])}")
