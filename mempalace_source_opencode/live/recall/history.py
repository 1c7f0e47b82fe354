"""What each conversation has been told, kept on disk so that it outlasts the worker and OpenCode."""

import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import msgspec

from ...support.atomic import write_private
from ...support.locations import Places

KEPT_SECONDS = 30 * 24 * 3600


class Told(msgspec.Struct):
    briefing: str | None = None
    # The keys of the passages that went with each message, oldest first.
    passages: dict[str, list[str]] = {}

    @classmethod
    def load(cls, places: Places, session: str) -> "Told":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(_file(places, session).read_bytes(), type=cls)
        return cls()

    def save(self, places: Places, session: str) -> None:
        write_private(_file(places, session), msgspec.json.encode(self), flush=False)

    @property
    def seen(self) -> set[str]:
        return {key for keys in self.passages.values() for key in keys}

    def undo(self, message: str) -> None:
        """What went with this message and the later ones has left the conversation."""
        self.passages = dict(takewhile(lambda entry: entry[0] != message, self.passages.items()))


def discard_old(places: Places) -> None:
    for file in _folder(places).glob("*.json"):
        if time.time() - file.stat().st_mtime > KEPT_SECONDS:
            file.unlink(missing_ok=True)


def _file(places: Places, session: str) -> Path:
    return _folder(places) / f"{session}.json"


def _folder(places: Places) -> Path:
    return places.palace_state / "told"
