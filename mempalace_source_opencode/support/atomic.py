"""Private, atomic files."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from filelock import BaseFileLock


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
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def write_json(path: Path, value: object) -> None:
    write_private(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def lock(path: Path) -> "BaseFileLock":
    """A lock between processes and threads that dies with its holder."""
    from filelock import FileLock  # A sync with nothing to do takes no lock, and is spared the import.

    make_private_folder(path.parent)
    return FileLock(path, mode=0o600)


def stamp(path: str | Path) -> str:
    """Changes when the file does. Empty for a file that is missing or has no content."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}" if status.st_size else ""


def digest(*values: object, length: int = 16) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:length]
