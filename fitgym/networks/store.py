"""Finding networks: shipped with the package, cached on disk, or trained now."""

import logging
import os
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from fitgym.common.storage import DamagedFileError, PathLike, fingerprint
from fitgym.networks.recipe import Recipe
from fitgym.networks.trained import FORMAT_VERSION, Networks
from fitgym.networks.training import train
from fitgym.solvers.fitting.model import CurveModel

SHIPPED_FOLDER = Path(__file__).parent / "weights"
FIRST_USE_RECIPE = Recipe()
NetworkSource = Networks | Recipe | dict[str, Any] | PathLike | None

_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Where networks are kept: `$FITGYM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("FITGYM_CACHE") or platformdirs.user_cache_dir("fitgym"))


def shipped_name(label: str, model: CurveModel) -> str:
    return f"{label}-{fingerprint(model.spec())}.safetensors"


def for_model(model: CurveModel, source: NetworkSource = None) -> Networks:
    """Find networks that were trained for a model, or train and cache them.

    Args:
        model: What they are to fit, such as `kvfd.Model("relaxation", kvfd.PAPER_PRIOR)`.
        source: `Networks`, their file, a `Recipe` or a dict of its fields. By default they are those that come with
            the package if there are any, and otherwise those of the default recipe.
    """
    if source is None:
        shipped = next(SHIPPED_FOLDER.glob(shipped_name("*", model)), None)
        source = _load_shipped(shipped) if shipped else FIRST_USE_RECIPE
    if isinstance(source, dict):
        source = Recipe(**source)
    if isinstance(source, Recipe):
        source = _cached(model, source)
    if isinstance(source, str | os.PathLike):
        source = Networks.load(source)
    if not isinstance(source, Networks):
        raise ValueError(f"networks must be Networks, a Recipe or a path, got {source!r}")
    source.check_trained_for(model)
    return source


@lru_cache
def _load_shipped(path: Path) -> Networks:
    return Networks.load(path)


def _cached(model: CurveModel, recipe: Recipe) -> Networks:
    path = cache_folder() / f"{fingerprint([FORMAT_VERSION, model.spec(), asdict(recipe)])}.safetensors"
    networks = _read_cache(path)
    if networks is not None:
        return networks
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Workers that start together train once between them.
        with FileLock(path.with_suffix(".lock")):
            networks = _read_cache(path)
            if networks is None:
                networks = train(model, recipe)
                networks.save(path)
    except OSError as error:
        _log.warning("Networks cannot be cached (%s); set FITGYM_CACHE to a writable folder.", error)
    return networks or train(model, recipe)


def _read_cache(path: Path) -> Networks | None:
    try:
        return Networks.load(path)
    except FileNotFoundError:
        return None
    except DamagedFileError as error:
        _log.warning("%s. Training it again.", error)
        path.unlink(missing_ok=True)
        return None
