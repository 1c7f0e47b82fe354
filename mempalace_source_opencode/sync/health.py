"""How the last runs ended, and the signs by which the next can tell that it has nothing to do."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from .. import __version__
from ..support.atomic import digest, stamp, write_private
from ..support.locations import Places
from .request import Request


class Quiet(msgspec.Struct):
    """While the request and these signs stay the same, so does the outcome."""

    request: str
    signs: dict[str, str]
    left_out: dict[str, int]


class Health(msgspec.Struct):
    last_success: int | None = None
    last_error: str | None = None
    last_error_at: int | None = None
    # Since when conversations have been waiting for a busy palace.
    waiting_since: int | None = None
    quiet: Quiet | None = None


def load_health(places: Places) -> Health:
    try:
        return msgspec.json.decode((places.palace_state / "health.json").read_bytes(), type=Health)
    except (FileNotFoundError, ValueError, msgspec.MsgspecError):
        return Health()


def save_health(places: Places, health: Health) -> None:
    write_private(places.palace_state / "health.json", msgspec.json.encode(health), flush=False)


def request_digest(request: Request, host_config: object) -> str:
    host_settings = {name: value for name, value in os.environ.items() if name.startswith("MEMPAL")}
    return digest(
        __version__, request.places, request.settings, request.scope, request.wing, host_config, host_settings
    )


def sign(path: str) -> str:
    """For a path that ends in a separator, the names in that folder; for any other, its stamp."""
    if not path.endswith(os.sep):
        return stamp(path)
    names = os.listdir(path) if os.path.isdir(path) else []
    # Reading a database makes and touches its side files, which must not wake us.
    return digest(sorted(ascii(name) for name in names if not name.endswith(("-wal", "-shm", "-journal"))))


def signs(files: Iterable[str | Path], folders: Iterable[str | Path] = ()) -> dict[str, str]:
    paths = [*map(str, files), *(f"{folder}{os.sep}" for folder in folders)]
    return {path: sign(path) for path in paths}


def has_settled(file_stamp: str) -> bool:
    """A file written within the tick of the file system's clock could change again and keep its stamp."""
    if ":" not in file_stamp:
        return True
    written = int(file_stamp.partition(":")[0])
    tick = 2e9 if written % 10**9 == 0 else 2e7
    return abs(time.time_ns() - written) > tick
