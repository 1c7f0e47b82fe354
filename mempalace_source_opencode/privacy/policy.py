"""May this be kept, and may it be shown? Every route asks here."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from msgspec.structs import replace

from ..model import Exchange, Header, Transcript
from ..settings import Settings
from ..support import dates
from ..support.homes import Homes, homes_file
from ..support.locations import Places
from ..support.path_matching import belongs_to, matches, title_matches
from ..transcripts.folder import Folder
from .forget_list import ForgetList, time_key, title_hash

FORGOTTEN = "forgotten"
OFF_RECORD = "off the record"
EXCLUDED_PROJECT = "in an excluded project"
EXCLUDED_TITLE = "with an excluded title"
LOST_TITLE = "with a damaged title that may be excluded"

_FORK_TITLE = re.compile(r"(.*?) ?(\(fork #\d+\))", re.DOTALL)
# Other tools name the conversation in a drawer's source too.
_SESSION_IN_SOURCE = re.compile(r"(?<=^opencode://)[\w-]+$|\bses_[A-Za-z0-9]+")


class Policy:
    """It reads the forget list once, so make a new one for each run or question."""

    def __init__(
        self,
        places: Places,
        settings: Settings,
        *,
        header_of: Callable[[str], Header | None] | None = None,
        homes: Homes | None = None,
        dry_run: bool = False,
    ) -> None:
        """`header_of` finds a conversation by its id. Without it, the transcripts are asked."""
        self.forgotten = ForgetList(places, dry_run=dry_run)
        self._settings = settings
        self._header_of = header_of or cache(Folder(places).header)
        self.homes = homes or homes_file(places).value
        self._folder_bars = cache(self._folder_bars_uncached)

    def barred(self, header: Header) -> str | None:
        """Why all of the conversation must stay out, if so. An agent's conversation shares its parent's fate."""
        for _ in range(20):  # Bounded, in case parents form a loop.
            if not self.forgotten.ids.isdisjoint((header.id, header.parent_id)):
                return FORGOTTEN
            if reason := self._folder_bars(header.directory, header.root):
                return reason
            if any(title_matches(header.title, pattern) for pattern in self._settings.exclude_titles):
                return EXCLUDED_TITLE
            if header.title_is_lost and self._settings.exclude_titles:
                return LOST_TITLE
            if self.forgotten.is_paused(header.parent_id, header.created):
                return OFF_RECORD
            if not (header.parent_id and (parent := self._header_of(header.parent_id))):
                break
            header = parent
        return None

    def _folder_bars_uncached(self, directory: str, root: str) -> str | None:
        folders = self.homes.variants(Header("", 0, 0, directory=directory, root=root))
        if any(belongs_to(f, project) for f in folders for project in self.forgotten.value.projects):
            return FORGOTTEN
        if any(matches(f, pattern) for f in folders for pattern in self._settings.exclude_projects):
            return EXCLUDED_PROJECT
        return None

    def hides(self, session_id: str) -> bool:
        return bool(self.barred(self._header_of(session_id) or Header(session_id, 0, 0)))

    def excludes_folder(self, directory: str, root: str = "") -> bool:
        return bool(self._folder_bars(directory, root))

    def is_off_record(self, session_id: str) -> bool:
        return self.forgotten.is_paused(session_id, dates.now())

    def hides_turn(self, session_id: str, key: str, time: int) -> bool:
        """For one exchange of a conversation that is not barred."""
        forgotten = self.forgotten
        return key in forgotten.keys or time < forgotten.before or forgotten.is_paused(session_id, time)

    def may_show(self, metadata: Mapping[str, Any]) -> bool:
        """For a drawer, which may be there only because the palace has been busy since the user's wish."""
        named = _SESSION_IN_SOURCE.search(str(metadata.get("source_file", "")))
        if not named:
            return True
        session_id, title, directory = named[0], metadata.get("title", ""), metadata.get("directory", "")
        header = self._header_of(session_id) or Header(session_id, 0, 0, str(title), str(directory))
        holder = re.search(rf":{re.escape(session_id)}:(\w+)", str(metadata.get("holders")))
        key = holder[1] if holder else str(metadata.get("added_by")).rpartition(":")[2]
        time = self.forgotten.before
        with suppress(KeyError, TypeError, ValueError):
            time = round(datetime.fromisoformat(metadata["authored_at"]).timestamp() * 1000)
        return not (self.barred(header) or self.hides_turn(session_id, key, time))

    def kept(self, transcript: Transcript) -> Transcript | None:
        """Without what is forgotten; None if that is all of it. An excluded one keeps its transcript."""
        header = transcript.header
        if self.barred(header) in (FORGOTTEN, OFF_RECORD):
            return None
        every = transcript.exchanges + transcript.set_aside
        inherited = {
            e.key for e in every if e.time < header.created and time_key(e.time) in self.forgotten.keys
        }
        if gone := inherited | {e.key for e in every if self.hides_turn(header.id, e.key, e.time)}:
            if all(exchange.key in gone for exchange in every):
                return None
            transcript = without(transcript, gone)
        title = self._title(
            transcript, min(every, key=lambda exchange: exchange.time, default=None), inherited
        )
        return (
            transcript if title == header.title else replace(transcript, header=replace(header, title=title))
        )

    def _title(self, transcript: Transcript, first: Exchange | None, inherited: set[str]) -> str:
        """OpenCode makes a title from the first prompt, and a fork's from its original's."""
        header = transcript.header
        pauses = self.forgotten.value.pauses.get(header.id)
        # A prompt that was undone has still given the title.
        if first and pauses and pauses[0].since <= first.time:
            return ""
        fork = _FORK_TITLE.fullmatch(header.title)
        is_inherited = inherited or not self.forgotten.keys.keys().isdisjoint(transcript.retired)
        return (
            fork[2]
            if fork and is_inherited and title_hash(fork[1]) in self.forgotten.titles
            else header.title
        )

    def unused_patterns(self, headers: Iterable[Header]) -> list[str]:
        """Those in the settings that fit no conversation, and so may be misspelt."""
        settings, every = self._settings, [v for header in headers for v in self.homes.variants(header)]
        paths = (*settings.exclude_projects, *settings.wings)
        return [pattern for pattern in paths if not any(matches(h, pattern) for h in every)] + [
            p for p in settings.exclude_titles if not any(title_matches(h.title, p) for h in every)
        ]


def without(transcript: Transcript, keys: set[str]) -> Transcript:
    return replace(
        transcript,
        exchanges=[exchange for exchange in transcript.exchanges if exchange.key not in keys],
        set_aside=[exchange for exchange in transcript.set_aside if exchange.key not in keys],
        retired=sorted({*keys, *transcript.retired}),
    )
