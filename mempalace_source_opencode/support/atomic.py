"""Private, atomic files."""

import hashlib
import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

import msgspec

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Windows will not replace or delete a file while a reader, a virus scanner or an indexer has it open,
# nor open one while it is being replaced.
_RETRY_SECONDS = 5 if sys.platform == "win32" else 0

T = TypeVar("T")


def make_private_folder(folder: Path) -> None:
    # `parents=True` would leave the folders above with the default mode.
    if not folder.parent.is_dir():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, content: bytes, *, flush: bool = True) -> None:
    """Replace `path` in one step, with mode 0600. Without `flush`, a power cut may leave it short."""
    make_private_folder(path.parent)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".draft")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            if flush:
                file.flush()
                os.fsync(descriptor)
        replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def replace(source: str | Path, target: str | Path) -> None:
    _retry_while_open(lambda: os.replace(source, target))


def remove(path: Path) -> None:
    """Delete a file, if it is there."""
    _retry_while_open(lambda: path.unlink(missing_ok=True))


def open_to_read(path: str | Path) -> BinaryIO:
    """For a file that another process may be replacing."""
    return _retry_while_open(lambda: open(path, "rb"))


def read_bytes(path: str | Path) -> bytes:
    with open_to_read(path) as file:
        return file.read()


def _retry_while_open(action: Callable[[], T]) -> T:
    deadline = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.005)
    return action()


def write_json(path: Path, value: object) -> None:
    write_private(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def lock(path: Path) -> "BaseFileLock":
    """A lock between processes and threads that dies with its holder."""
    from filelock import FileLock  # A sync with nothing to do takes no lock, and is spared the import.

    make_private_folder(path.parent)
    return FileLock(path, mode=0o600)


def stamp(path: str | Path) -> str:
    """Changes when the file or folder does. Empty for a file that is missing or has no content."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if not status.st_size and not stat.S_ISDIR(status.st_mode):  # On Windows a folder's size is 0.
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}"


def digest(*values: object, length: int = 16) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:length]
