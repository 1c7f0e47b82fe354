"""Finds OpenCode's databases. SQLAlchemy is imported only when there is one."""

from pathlib import Path

from ..hookspecs import hookimpl
from ..model import Layer

_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def _is_database(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES:
        return True
    # Closing a descriptor drops this process's SQLite locks on the file, so only odd names are sniffed.
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@hookimpl
def find_layers(path: Path) -> list[Layer]:
    if path.is_file():
        files = [path] if _is_database(path) else []
    else:
        files = [*path.glob("opencode.db"), *sorted(path.glob("opencode-*.db"))]
    if not files:
        return []
    from .tables import layers_in

    return [layer for file in files for layer in layers_in(file)]
