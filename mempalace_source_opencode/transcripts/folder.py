"""The folder of transcripts: one file for each conversation."""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

from ..errors import Unreadable
from ..model import Transcript
from ..support.atomic import digest, lock, stamp, write_private
from ..support.locations import Places
from .format import parse, render

# Conversations share a few locks, so that a backfill seldom holds the one that a live turn needs.
_LOCKS = 16


class Folder:
    def __init__(self, places: Places) -> None:
        self.path = places.transcripts
        self._lock = cache(lambda stripe: lock(self.path.parent / "locks" / f"{stripe}.lock"))

    def file(self, session_id: str) -> str:
        return os.path.join(self.path, f"{session_id}.md")

    def ids(self) -> list[str]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return [name[:-3] for name in names if name.endswith(".md") and not name.startswith(".")]

    def stamp(self, session_id: str) -> str:
        return stamp(self.file(session_id))

    def locked(self, session_id: str) -> AbstractContextManager[object]:
        # A conversation takes a few milliseconds, far less than the usual pause between tries.
        return self._lock(zlib.crc32(session_id.encode()) % _LOCKS).acquire(poll_interval=0.002)

    def load(self, session_id: str) -> Transcript | None:
        try:
            with open(self.file(session_id), encoding="utf-8-sig", errors="replace", newline="") as file:
                transcript = parse(file.read())
            if transcript.header.id != session_id:
                raise Unreadable(f"it is a copy of the one for {transcript.header.id}. Move it elsewhere")
        except FileNotFoundError:
            return None
        except Unreadable as error:
            raise type(error)(f"Cannot read the transcript {self.file(session_id)}: {error}.") from error
        return transcript

    def load_all(self) -> Iterator[Transcript]:
        """Those that can be read. `sync` and `verify` report the others."""
        for session_id in self.ids():
            try:
                if transcript := self.load(session_id):
                    yield transcript
            except Unreadable:
                continue

    def save(self, transcript: Transcript) -> None:
        session_id = transcript.header.id
        # A first write that a power cut tears is made again from the store; a later one may be the only copy.
        replaces = bool(self.stamp(session_id))
        write_private(self.path / f"{session_id}.md", render(transcript).encode(), flush=replaces)

    def remove(self, session_id: str) -> None:
        (self.path / f"{session_id}.md").unlink(missing_ok=True)

    def remove_drafts(self) -> None:
        """What a killed run left behind. No write takes ten seconds."""
        for draft in self.path.glob(".*.draft"):
            with suppress(FileNotFoundError):
                if abs(time.time() - draft.stat().st_mtime) > 10:
                    draft.unlink()


class RehearsalFolder(Folder):
    """For a dry run: reads the real folder, and keeps its changes in memory."""

    def __init__(self, places: Places) -> None:
        super().__init__(places)
        self.changed: dict[str, str] = {}

    def ids(self) -> list[str]:
        return [session_id for session_id in {*super().ids(), *self.changed} if self.stamp(session_id)]

    def stamp(self, session_id: str) -> str:
        if (content := self.changed.get(session_id)) is None:
            return super().stamp(session_id)
        return content and f"0:{len(content)}:{digest(content)}"

    def locked(self, session_id: str) -> AbstractContextManager[object]:
        return nullcontext()

    def load(self, session_id: str) -> Transcript | None:
        if (content := self.changed.get(session_id)) is None:
            return super().load(session_id)
        return parse(content) if content else None

    def save(self, transcript: Transcript) -> None:
        self.changed[transcript.header.id] = render(transcript)

    def remove(self, session_id: str) -> None:
        self.changed[session_id] = ""

    def remove_drafts(self) -> None:
        pass
