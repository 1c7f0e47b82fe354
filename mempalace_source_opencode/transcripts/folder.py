"""The folder of transcripts: one file for each conversation."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache

from ..errors import Unreadable
from ..model import Header, Transcript
from ..support.atomic import digest, lock, open_to_read, read_bytes, remove, stamp, write_private
from ..support.locations import Places
from .format import FromLaterRelease, parse, render, times_in

# Conversations share a few locks, so that a backfill seldom holds the one that a live turn needs.
_LOCKS = 16
_NO_EXCHANGES = "\n<!-- end -->\n"
_KEPT = (
    "It and its drawers are kept as they are. Correct or restore it, or move it out of that folder to have it "
    "written again from what OpenCode still has."
)


class Folder:
    def __init__(self, places: Places) -> None:
        self.path = places.transcripts
        # A run about one long conversation would otherwise parse it again in each stage.
        self._last_saved: tuple[str, Transcript] | None = None
        self._lock = cache(lambda stripe: lock(self.path.parent / "locks" / f"{stripe}.lock"))

    def file(self, session_id: str) -> str:
        return os.path.join(self.path, f"{session_id}.md")

    def ids(self) -> list[str]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return [name[:-3] for name in names if name.endswith(".md") and not name.startswith(".")]

    def stamp(self, session_id: str) -> str:
        return stamp(self.file(session_id))

    def size(self, session_id: str) -> int:
        return os.path.getsize(self.file(session_id))

    def locked(self, session_id: str) -> AbstractContextManager[object]:
        # A conversation takes a few milliseconds, far less than the usual pause between tries.
        return self._lock(zlib.crc32(session_id.encode()) % _LOCKS).acquire(poll_interval=0.002)

    def load(self, session_id: str) -> Transcript | None:
        """The result may be shared, so change only a copy of it."""
        if self._last_saved and self._last_saved[0] == session_id + self.stamp(session_id):
            return self._last_saved[1]
        try:
            content = read_bytes(self.file(session_id)).decode("utf-8-sig")
            if not content.strip("\0"):  # A first write that a power cut tore. It has nothing to lose.
                return None
            transcript = parse(content)
            if transcript.header.id != session_id:
                raise Unreadable(f"it is a copy of the one for {transcript.header.id}. Move it elsewhere")
        except FileNotFoundError:
            return None
        except (PermissionError, IsADirectoryError) as error:
            raise Unreadable(
                f"Cannot read the transcript {self.file(session_id)}: {error.strerror}. {_KEPT}"
            ) from error
        except FromLaterRelease as error:
            raise Unreadable(f"Cannot read the transcript {self.file(session_id)}: {error}.") from error
        except (Unreadable, UnicodeDecodeError) as error:
            cause = error if isinstance(error, Unreadable) else "it was saved in another encoding than UTF-8"
            raise Unreadable(
                f"Cannot read the transcript {self.file(session_id)}: {cause}. {_KEPT}"
            ) from error
        return transcript

    def header(self, session_id: str) -> Header | None:
        return opening.header if (opening := self.opening(session_id)) else None

    def opening(self, session_id: str) -> Transcript | None:
        """Reads only the first line, so it has no exchanges."""
        with suppress(OSError, Unreadable), open_to_read(self.file(session_id)) as file:
            return parse(f"{file.readline().decode('utf-8-sig', 'replace').rstrip()}\n{_NO_EXCHANGES}")
        return None

    def times(self, session_id: str) -> dict[str, int]:
        """What `times_in` finds in a damaged transcript."""
        with (
            suppress(OSError),
            open(self.file(session_id), encoding="utf-8", errors="replace") as file,
        ):
            return times_in(file.read())
        return {}

    def load_all(self, report: Callable[[str], object] = lambda problem: None) -> Iterator[Transcript]:
        """Those that can be read. `report` is told of the others."""
        for session_id in self.ids():
            try:
                if transcript := self.load(session_id):
                    yield transcript
            except Unreadable as problem:
                report(str(problem))

    def save(self, transcript: Transcript) -> None:
        session_id = transcript.header.id
        # A first write that a power cut tears is made again from the store; a later one may be the only copy.
        replaces = bool(self.stamp(session_id))
        write_private(self.path / f"{session_id}.md", render(transcript).encode(), flush=replaces)
        self._last_saved = session_id + self.stamp(session_id), transcript

    def remove(self, session_id: str) -> None:
        remove(self.path / f"{session_id}.md")

    def remove_drafts(self) -> None:
        """What a killed run left behind. A write that is under way holds one of the locks."""
        with ExitStack() as held:
            for stripe in range(_LOCKS) if (drafts := [*self.path.glob(".*.draft")]) else ():
                held.enter_context(self._lock(stripe))
            for draft in drafts:
                draft.unlink(missing_ok=True)


class DryRunFolder(Folder):
    """For a dry run: reads the real folder, and keeps its changes in memory."""

    def __init__(self, places: Places) -> None:
        super().__init__(places)
        self.changed: dict[str, str] = {}

    def ids(self) -> list[str]:
        return [session_id for session_id in {*super().ids(), *self.changed} if self.stamp(session_id)]

    def stamp(self, session_id: str) -> str:
        if (content := self.changed.get(session_id)) is None:
            return super().stamp(session_id)
        return content and digest(content)

    def size(self, session_id: str) -> int:
        return len(self.changed[session_id]) if session_id in self.changed else super().size(session_id)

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
