"""What the user asked us to forget. It holds ids, hashes, folders and a date, and no conversation text."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from ..model import Header, Transcript
from ..support.atomic import digest
from ..support.decisions import Durable, Versioned
from ..support.locations import Places
from ..support.path_matching import belongs_to


class Forgotten(Versioned):
    # Each conversation with the keys of its exchanges, which keeps them out of its forks.
    sessions: dict[str, list[str]] = {}
    # Deleted in OpenCode under `on_delete = "forget"`. Their forks are left as they are.
    deleted: list[str] = []
    # Each folder with the conversations that it had, whose drawers must be found without their transcripts.
    projects: dict[str, list[str]] = {}
    before: int | None = None
    # Conversations that lost every exchange to the entries above. What they gain later is filed.
    emptied: list[str] = []
    # Counts `forget --undo`, after which the stores must be read again.
    taken_back: int = 0


class ForgetList:
    def __init__(self, places: Places, *, dry_run: bool = False) -> None:
        self._file = Durable(places.forgotten, Forgotten, dry_run=dry_run)
        self._index()

    def refresh(self) -> None:
        """Take in what another process has forgotten since."""
        if self._file.value is not self.value:
            self._index()

    def _index(self) -> None:
        value = self.value = self._file.value
        self.ids = {*value.sessions, *value.deleted, *(i for ids in value.projects.values() for i in ids)}
        self.emptied = set(value.emptied)
        self._keys = {key for keys in value.sessions.values() for key in keys}

    def digest(self) -> str:
        """Not of the keys: those grow with a forgotten conversation, and change no transcript then."""
        return digest(sorted(self.value.sessions), sorted(self.value.projects), self.value.before, length=8)

    def covers(self, header: Header) -> bool:
        return header.id in self.ids or any(belongs_to(header, folder) for folder in self.value.projects)

    def applied_to(self, transcript: Transcript) -> Transcript | None:
        """None if nothing of it may be kept."""
        if self.covers(transcript.header):
            return None
        before = self.value.before or 0
        gone = {e.key for e in transcript.exchanges if e.key in self._keys or e.time < before}
        if not gone:
            return transcript
        if exchanges := [exchange for exchange in transcript.exchanges if exchange.key not in gone]:
            return replace(transcript, exchanges=exchanges, retired=sorted({*gone, *transcript.retired}))
        if transcript.header.id not in self.emptied:
            with self.edit() as value:
                value.emptied = sorted({*value.emptied, transcript.header.id})
        return None

    @contextmanager
    def edit(self) -> Iterator[Forgotten]:
        with self._file.edit() as value:
            yield value
        self._index()
