"""Settings for a short-lived process."""

import atexit
import gc
import io
import os
import sys
from functools import cache


@cache
def spare_the_collector() -> None:
    """Walking Chroma's and SQLAlchemy's objects, as they load and again at exit, costs half a second."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # An embedding thread needs the interpreter for a moment between two texts, and would wait 5 ms each time.
    sys.setswitchinterval(0.0002)


def prepare_streams() -> None:
    """Lets any text be printed, wherever it goes."""
    # On Windows a pipe or a file gets the locale's code page, which lacks most characters.
    encoding = "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # As under pythonw.exe.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
