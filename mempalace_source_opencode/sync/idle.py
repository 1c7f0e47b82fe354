"""Tells from a few file stamps that a run would find nothing to do."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from .. import __version__
from ..support.atomic import digest, read_bytes, stamp, write_private
from ..support.host_config import read_config
from .request import Request


class _Record(msgspec.Struct):
    """While the request and these stamps stay the same, so does the outcome."""

    request: str
    file_stamps: dict[str, str]
    left_out: dict[str, int]


class IdleCheck:
    def __init__(self, request: Request) -> None:
        self._file = request.places.palace_state / "idle.json"
        variables = {name: value for name, value in os.environ.items() if name.startswith("MEMPAL")}
        asked = (request.places, request.settings, request.scope, request.wing)
        self._request = digest(__version__, *asked, read_config(), variables)
        self._stamps: dict[str, str] = {}

    def last_left_out(self) -> dict[str, int] | None:
        """What the last run left out, if nothing has changed since."""
        with suppress(FileNotFoundError, ValueError, msgspec.MsgspecError):
            record = msgspec.json.decode(read_bytes(self._file), type=_Record)
            if record.request == self._request and all(
                _stamp(p) == was for p, was in record.file_stamps.items()
            ):
                return record.left_out
        return None

    def watch(self, files: Iterable[str | Path], folders: Iterable[str]) -> None:
        """Before the run reads them, so that a change made meanwhile is seen by the next."""
        stamps = _stamps(files, folders)
        self._stamps = stamps if all(map(_has_settled, stamps.values())) else {}

    def save(self, written: Iterable[str | Path], folders: Iterable[str], left_out: dict[str, int]) -> None:
        """After a run that left nothing undone, with the files that it may have changed itself."""
        if self._stamps:
            record = _Record(self._request, self._stamps | _stamps(written, folders), left_out)
            write_private(self._file, msgspec.json.encode(record), flush=False)


def _stamps(files: Iterable[str | Path], folders: Iterable[str]) -> dict[str, str]:
    return {path: _stamp(path) for path in (*map(str, files), *(folder + os.sep for folder in folders))}


def _stamp(path: str) -> str:
    """For a path that ends in a separator, of the names in that folder."""
    try:
        if not path.endswith(os.sep):
            return stamp(path)
        names = os.listdir(path) if os.path.isdir(path) else []
    except (OSError, ValueError) as error:  # An old project's folder may be closed to us, or illegal here.
        return type(error).__name__
    # Reading a database makes and touches its side files, which must not wake us.
    return digest(sorted(ascii(name) for name in names if not name.endswith(("-wal", "-shm", "-journal"))))


def _has_settled(file_stamp: str) -> bool:
    """A file written within the tick of the file system's clock could change again and keep its stamp."""
    if ":" not in file_stamp:
        return True
    written = int(file_stamp.partition(":")[0])
    tick = 2e9 if written % 10**9 == 0 else 2e7
    return abs(time.time_ns() - written) > tick
