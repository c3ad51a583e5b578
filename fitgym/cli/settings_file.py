"""`settings.json`: the options of a fit, which `--settings` takes again."""

import json
import os
from pathlib import Path
from typing import Any

import typer

from fitgym.common.user_code import counted_from
from fitgym.common.version import SETTINGS_VERSION

_PATHS = ("background", "regions")
_NOT_KEPT = ("out", "overwrite", "settings", "workers", "scheduler")


def kept_options(context: typer.Context) -> dict[str, Any]:
    """The options as JSON data, with paths that hold from any folder."""
    options = {name: value for name, value in context.params.items() if name not in _NOT_KEPT and value is not None}
    options |= {name: str(Path(options[name]).absolute()) for name in _PATHS if name in options}
    options["model"] = counted_from(Path.cwd(), options["model"])
    return options | {"files": [str(Path(file).absolute()) for file in options["files"]]}


def take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Options on the command line win over those in the file. Relative paths in it count from its folder."""
    if path is None:
        return None
    try:
        stored = json.loads(path.read_bytes())
        version, options = stored["format_version"], dict(stored["options"])
        options["files"] = [os.fspath(path.parent / file) for file in options["files"]]
        if "model" in options:
            options["model"] = counted_from(path.parent, str(options["model"]))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is no settings file of fitgym fit: {error}") from None
    if version not in range(1, SETTINGS_VERSION + 1):
        raise ValueError(f"{path} has format version {version}; upgrade fitgym to open it")
    unknown = set(options) - ({parameter.name for parameter in context.command.params} - set(_NOT_KEPT))
    if unknown:
        raise ValueError(f"{path} has the unknown option {min(unknown)!r}")
    context.default_map = options
    return path
