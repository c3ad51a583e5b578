"""What a user names as "file.py:name" or "module:name"."""

import runpy
from importlib import import_module
from pathlib import Path
from typing import Any


def load_named(name: str, what: str) -> Any:
    """Runs the file, or imports the module. `what` is for the message if that fails."""
    home, _, attribute = name.rpartition(":")
    try:
        defined = runpy.run_path(home) if home.endswith(".py") else vars(import_module(home))
    except (Exception, SystemExit) as error:  # The user's code can fail in any way.
        raise ValueError(f"the {what} {name!r} cannot be loaded: {error!r}") from error
    if attribute not in defined:
        raise ValueError(f"the {what} {name!r} cannot be loaded: {home} defines no {attribute!r}")
    return defined[attribute]


def counted_from(folder: Path, name: str) -> str:
    """With a file's path joined to `folder`. Any other name stays as it is."""
    home, _, attribute = name.rpartition(":")
    return f"{folder / home}:{attribute}" if home.endswith(".py") else name
