"""Files that are written whole or not at all, and archives of arrays with versioned JSON metadata."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

PathLike = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]


class DamagedFileError(ValueError):
    """A stored file is cut short, altered, or not what it was opened as."""


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_archive(path: PathLike, kind: str, version: int, metadata: Mapping[str, Any], arrays: Arrays) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(metadata)
    header = {"kind": kind, "version": str(version), "metadata": text, "sha256": _digest(text, arrays)}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata=header))


def read_archive(path: PathLike, kind: str, version: int) -> tuple[dict[str, Any], Arrays]:
    """The metadata and arrays that `write_archive` stored in a format up to `version`."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - it is no dict.
    except (safetensors.SafetensorError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged, or is no {kind} file: {error}") from None
    if header.get("kind") != kind:
        raise DamagedFileError(f"{path} is no {kind} file; it holds {header.get('kind', 'something else')}")
    if header.get("version") not in [str(known) for known in range(1, version + 1)]:
        raise ValueError(f"{path} has format version {header.get('version')}; upgrade fitgym to open it")
    if header.get("sha256") != _digest(header.get("metadata", ""), arrays):
        raise DamagedFileError(f"{path} is damaged: its contents do not match their checksum")
    return json.loads(header["metadata"]), arrays


def _digest(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def fingerprint(spec: Any) -> str:
    """A short name for JSON data, the same for numbers that differ by rounding only."""
    rounded = json.loads(json.dumps(spec), parse_float=lambda text: f"{float(text):.11e}")
    return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()[:20]
