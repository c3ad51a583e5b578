"""The garbage collector's setting in fitgym's own processes. A user's program keeps its own."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_rarely() -> None:
    """Searching the libraries' objects for garbage, as they load and again at the end, takes a fifth of a short run."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
