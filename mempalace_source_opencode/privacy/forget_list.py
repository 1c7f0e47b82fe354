"""What the user asked us to forget. It holds ids, hashes, folders and times, and no conversation text."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

import msgspec

from ..model import Header
from ..support.atomic import digest
from ..support.decisions import DecisionFile
from ..support.locations import Places


class Pause(msgspec.Struct):
    since: int
    until: int | None = None

    def covers(self, time: int) -> bool:
        return self.since <= time and (self.until is None or time < self.until)


class Forgotten(msgspec.Struct):
    version: Literal[1, 2] = 2
    # Each conversation with the keys of its exchanges, which keeps them out of its forks.
    sessions: dict[str, list[str]] = {}
    # Deleted in OpenCode under `on_delete = "forget"`. Their forks are left as they are.
    deleted: list[str] = []
    # Each folder with the conversations that it had, whose drawers must be found without their transcripts.
    projects: dict[str, list[str]] = {}
    # The times when each conversation was off the record.
    pauses: dict[str, list[Pause]] = {}
    # As in `sessions`, for the conversations of `projects` and `pauses`.
    turns: dict[str, list[str]] = {}
    # Hashes of each conversation's titles, which its forks inherit, and which may outlast a date.
    titles: dict[str, list[str]] = {}
    # For each conversation of `sessions` that went only because an agent started it: its parent.
    parents: dict[str, str] = {}
    # When each conversation of `pauses` was found to be gone from OpenCode.
    missing_since: dict[str, int] = {}
    # Every date given, so that each can be taken back by itself. Version 1 has a single one.
    before: list[int] | int | None = []
    # Conversations that lost every exchange to the entries above. What they gain later is filed.
    emptied: list[str] = []
    # Counts `forget --undo`, after which the stores must be read again.
    taken_back: int = 0

    def __post_init__(self) -> None:
        self.version, self.before = 2, self.dates

    @property
    def dates(self) -> list[int]:
        return [self.before] if isinstance(self.before, int) else self.before or []

    def add_child(self, session_id: str, parent_id: str) -> None:
        if session_id not in self.sessions:
            self.sessions[session_id], self.parents[session_id] = self.turns.pop(session_id, []), parent_id

    def add_turns(self, header: Header, keys: Iterable[str], *, title: bool = True) -> None:
        extend(self.sessions if header.id in self.sessions else self.turns, header.id, keys)
        if title and header.title:
            extend(self.titles, header.id, [title_hash(header.title)])


def extend(lists: dict[str, list[str]], name: str, items: Iterable[str]) -> None:
    lists[name] = sorted({*lists.get(name, ()), *items})


def time_key(time: int) -> str:
    """Listed beside a turn's key, which changes in a fork whose prompt is edited or rewritten by a migration."""
    return digest(time, length=12)


def keys_of(times: Mapping[str, int]) -> list[str]:
    """What is listed of the turns with these keys and times."""
    return sorted({*times, *(time_key(time) for time in times.values() if time)})


def title_hash(title: str) -> str:
    return digest(title, length=12)


class ForgetList:
    """The file, indexed for looking up."""

    def __init__(self, places: Places, *, dry_run: bool = False) -> None:
        self._file = DecisionFile(places.forgotten, Forgotten, dry_run=dry_run)
        self._index()

    def refresh(self) -> None:
        """Take in what another process has forgotten since."""
        if self._file.value is not self.value:
            self._index()

    def _index(self) -> None:
        value = self.value = self._file.value
        asked_for = {*value.sessions, *(i for ids in value.projects.values() for i in ids)}
        self.ids = asked_for.union(value.deleted)
        self.only_deleted = self.ids - asked_for
        self.emptied = set(value.emptied)
        self.before = max(value.dates, default=0)
        # The conversation that each forgotten exchange was said in.
        self.keys = {key: i for i, keys in (value.turns | value.sessions).items() for key in keys}
        self.reaches_forks = bool(value.sessions or value.projects or value.pauses)
        self.titles = {title for titles in value.titles.values() for title in titles}
        self._entries = digest(sorted(value.sessions), sorted(value.projects), self.before, length=8)
        self._inherited = digest(sorted(self.keys), sorted(self.titles), length=8)

    def digest(self, session_id: str, *, is_fork: bool) -> str:
        """Changes whenever that conversation may have to lose something."""
        pauses = self.value.pauses.get(session_id)
        return self._entries + self._inherited * is_fork + (digest(pauses, length=8) if pauses else "")

    def is_paused(self, session_id: str, time: int) -> bool:
        return any(pause.covers(time) for pause in self.value.pauses.get(session_id, ()))

    @contextmanager
    def edit(self) -> Iterator[Forgotten]:
        with self._file.edit() as value:
            yield value
        self._index()
