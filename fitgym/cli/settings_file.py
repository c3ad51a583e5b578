"""`settings.json`: the options of a fit, which `--settings` takes again."""

import json
import os
from pathlib import Path
from typing import Any

import typer

import fitgym

_VERSION = 1
_PATHS = ("background", "regions")
_NOT_KEPT = ("out", "overwrite", "settings", "workers", "scheduler")


def kept_options(context: typer.Context) -> dict[str, Any]:
    """The options as JSON data, with paths that hold from any folder."""
    options = {name: value for name, value in context.params.items() if name not in _NOT_KEPT}
    options |= {name: str(Path(options[name]).absolute()) for name in _PATHS if options[name]}
    return options | {"files": [str(Path(file).absolute()) for file in options["files"]]}


def write_settings(path: Path, options: dict[str, Any]) -> None:
    from fitgym.common.storage import replacing

    given = {name: value for name, value in options.items() if value is not None}
    with replacing(path) as scratch:
        text = json.dumps(
            {"format_version": _VERSION, "fitgym_version": fitgym.__version__, "options": given}, indent=2
        )
        scratch.write_text(text + "\n", encoding="utf-8")


def take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Options on the command line win over those in the file. Relative paths in it count from its folder."""
    if path is None:
        return None
    try:
        stored = json.loads(path.read_bytes())
        version, options = stored["format_version"], dict(stored["options"])
        options["files"] = [os.fspath(path.parent / file) for file in options["files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is no settings file of fitgym fit: {error}") from None
    if version != _VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade fitgym to open it")
    for name in sorted(set(options) - ({parameter.name for parameter in context.command.params} - set(_NOT_KEPT))):
        raise ValueError(f"{path} has the unknown option {name!r}")
    context.default_map = options
    return path
