"""Settings for a short-lived process."""

import atexit
import gc
from functools import cache


@cache
def spare_the_collector() -> None:
    """Walking Chroma's and SQLAlchemy's objects, as they load and again at exit, costs half a second."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
