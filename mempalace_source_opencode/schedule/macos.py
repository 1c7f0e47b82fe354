"""The folders that macOS keeps from a background job, although a terminal may read them."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..support.path_matching import is_under

_GUARDED = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents", "Library/CloudStorage")


def access_note(python: str, needed: Iterable[str]) -> str | None:
    """Goes by the paths alone: a job that tried them could wait for hours on the system's question."""
    folders = ["/Volumes", *(os.path.realpath(Path.home() / name) for name in _GUARDED)]
    for path in (os.path.dirname(python), *needed):
        if any(is_under(os.path.realpath(path).lower(), folder.lower()) for folder in folders):
            return (
                f"macOS may keep the timer out of {path}. Allow access if it asks, or add "
                f"{os.path.realpath(python)} under Privacy & Security, Full Disk Access in System Settings."
            )
    return None
