"""What the user asked us to forget. It holds ids, hashes, folders and a date, and no conversation text."""

from msgspec.structs import replace

from ..durable import Durable, Versioned
from ..files import digest
from ..model import Header, Transcript
from ..paths import belongs_to
from ..places import Places


class Forgotten(Versioned):
    # Each conversation with the keys of its exchanges, which keeps them out of its forks.
    sessions: dict[str, list[str]] = {}
    # Deleted in OpenCode under `on_delete = "forget"`. Their forks are left as they are.
    deleted: list[str] = []
    # Each folder with the conversations that it had, whose drawers must be found without their transcripts.
    projects: dict[str, list[str]] = {}
    before: int | None = None


class ForgetList:
    def __init__(self, places: Places, *, dry_run: bool = False) -> None:
        self.file = Durable(places.forgotten, Forgotten, dry_run=dry_run)
        self._index()

    def refresh(self) -> None:
        """Take in what another process has forgotten since."""
        if self.file.value is not self.value:
            self._index()

    def _index(self) -> None:
        value = self.value = self.file.value
        self.ids = {*value.sessions, *value.deleted, *(i for ids in value.projects.values() for i in ids)}
        self._keys = {key for keys in value.sessions.values() for key in keys}

    def digest(self) -> str:
        """Not of the keys: those grow with a forgotten conversation, and change no transcript then."""
        return digest(sorted(self.value.sessions), sorted(self.value.projects), self.value.before)

    def covers(self, header: Header) -> bool:
        return header.id in self.ids or any(belongs_to(header, folder) for folder in self.value.projects)

    def applied_to(self, transcript: Transcript) -> Transcript:
        before = self.value.before or 0
        gone = {e.key for e in transcript.exchanges if e.key in self._keys or e.time < before}
        if not gone:
            return transcript
        exchanges = [exchange for exchange in transcript.exchanges if exchange.key not in gone]
        # The title sums up what was said.
        header = transcript.header if exchanges else replace(transcript.header, title="")
        return replace(
            transcript, header=header, exchanges=exchanges, retired=sorted({*gone, *transcript.retired})
        )

    def add_keys(self, session_id: str, keys: list[str]) -> None:
        with self.file.edit() as value:
            value.sessions[session_id] = sorted({*value.sessions.get(session_id, ()), *keys})
        self._index()

    def add_deleted(self, session_ids: list[str]) -> None:
        with self.file.edit() as value:
            value.deleted = sorted({*value.deleted, *session_ids})
        self._index()
