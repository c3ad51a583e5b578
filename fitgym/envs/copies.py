"""Copies of an env that leave the original as it is."""

import io
import pickle
from collections.abc import Sequence
from types import FunctionType
from typing import Any


class CopyError(ValueError):
    """The env holds something that cannot be copied, such as a connection to a simulator."""


def copies_of[Env](env: Env, count: int, shared: Sequence[object] = (), muted: bool = False) -> list[Env]:
    """Deep copies, which `copy.deepcopy` cannot make of an env that has rendered or that writes a log.

    They share the env's pygame surfaces, and the `shared` parts. They share its open files too or, if `muted`, write
    to none.
    """
    parts = {id(part): part for part in shared if part is not None}

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            module = type(part).__module__
            if isinstance(part, io.IOBase) or module == "_csv":
                parts[id(part)] = _Sink() if muted else part
            elif isinstance(part, FunctionType | type) or module.startswith("pygame"):
                parts[id(part)] = part
            return id(part) if id(part) in parts else None

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return parts[key]

    buffer = io.BytesIO()
    try:
        Writer(buffer).dump(env)
        return [Reader(io.BytesIO(buffer.getvalue())).load() for _ in range(count)]
    except (TypeError, AttributeError, ValueError, RuntimeError, pickle.PickleError) as error:
        raise CopyError(f"{env} cannot be copied: {error}") from None


class _Sink(io.StringIO):
    def writerow(self, row: Any) -> None:
        """As a CSV writer."""
