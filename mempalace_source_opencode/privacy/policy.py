"""May this be kept, and may it be shown? Every route asks here."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from msgspec.structs import replace

from ..model import Header, Transcript
from ..palace.metadata import AGENT
from ..settings import Settings
from ..support import dates
from ..support.homes import Homes, homes_file
from ..support.locations import Places
from ..support.path_matching import belongs_to, matches, title_matches
from ..transcripts.folder import Folder
from ..transcripts.masking import MARKER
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
        self.exclusions = [*settings.exclude_projects, *settings.exclude_titles]
        self._folder_patterns = cache(self._folder_patterns_uncached)
        self._is_forgotten_folder = cache(self._is_forgotten_folder_uncached)

    def barred(self, header: Header) -> str | None:
        """Why all of the conversation must stay out, if so. An agent's conversation shares its parent's fate."""
        for one in self._with_parents(header):
            if not self.forgotten.ids.isdisjoint((one.id, one.parent_id)):
                return FORGOTTEN
            if self._is_forgotten_folder(one.directory, one.root):
                return FORGOTTEN
            if self._folder_patterns(one.directory, one.root):
                return EXCLUDED_PROJECT
            if self._title_patterns(one.title):
                return EXCLUDED_TITLE
            if one.title_is_lost and self._settings.exclude_titles:
                return LOST_TITLE
            if self.forgotten.is_paused(one.parent_id, one.created):
                return OFF_RECORD
        return None

    def exclusions_of(self, header: Header) -> list[str]:
        """The patterns in the settings that keep it out."""
        return [
            pattern
            for one in self._with_parents(header)
            for pattern in self._folder_patterns(one.directory, one.root) + self._title_patterns(one.title)
        ]

    def _with_parents(self, header: Header) -> Iterator[Header]:
        for _ in range(20):  # Bounded, in case parents form a loop.
            yield header
            if not (header.parent_id and (parent := self._header_of(header.parent_id))):
                return
            header = parent

    def _is_forgotten_folder_uncached(self, directory: str, root: str) -> bool:
        folders = self.homes.variants(Header("", 0, 0, directory=directory, root=root))
        return any(belongs_to(f, project) for f in folders for project in self.forgotten.value.projects)

    def _folder_patterns_uncached(self, directory: str, root: str) -> list[str]:
        folders = self.homes.variants(Header("", 0, 0, directory=directory, root=root))
        return [p for p in self._settings.exclude_projects if any(matches(f, p) for f in folders)]

    def _title_patterns(self, title: str) -> list[str]:
        return [pattern for pattern in self._settings.exclude_titles if title_matches(title, pattern)]

    def hides(self, session_id: str) -> bool:
        return bool(self.barred(self._header_of(session_id) or Header(session_id, 0, 0)))

    def excludes_folder(self, directory: str, root: str = "") -> bool:
        return self._is_forgotten_folder(directory, root) or bool(self._folder_patterns(directory, root))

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
            said = metadata["filed_at" if metadata.get("added_by") == AGENT else "authored_at"]
            time = round(datetime.fromisoformat(said).timestamp() * 1000)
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
        rest = self._rest_of_title(transcript, min((e.time for e in every), default=None), inherited)
        if rest is None:
            return transcript
        return replace(transcript, header=replace(header, title=self.in_place_of(header.title, rest)))

    def shown(self, transcript: Transcript) -> Transcript | None:
        """What is `kept`, less the turns that it has from an excluded conversation."""
        kept = self.kept(transcript)
        return without(kept, set(kept.excluded)) if kept and kept.excluded else kept

    def _rest_of_title(self, transcript: Transcript, first: int | None, inherited: set[str]) -> str | None:
        """None if all of it stays. OpenCode makes a title from the first prompt, and a fork's from its original's."""
        header, forgotten = transcript.header, self.forgotten
        pauses = forgotten.value.pauses.get(header.id)
        # A prompt that was undone has still given the title.
        if first is not None and pauses and pauses[0].since <= first:
            return ""
        may_have_lost_to_date = bool(forgotten.before and transcript.retired)
        if may_have_lost_to_date and header.created < forgotten.before:
            then = forgotten.value.titles.get(header.id)
            # Unless the user has renamed it since. A title that we mask may not have the hash that was noted.
            if then is None or title_hash(header.title) in then or MARKER.search(header.title):
                return ""
        stem, suffix = split_title(header.title)
        has_lost = (
            inherited or may_have_lost_to_date or not forgotten.keys.keys().isdisjoint(transcript.retired)
        )
        return suffix if suffix and has_lost and title_hash(stem) in forgotten.titles else None

    def in_place_of(self, title: str, rest: str) -> str:
        """A conversation that loses its title must stay excluded by it."""
        return " ".join(filter(None, (*map(str.strip, self._title_patterns(title)), rest)))

    def unused_patterns(self, headers: Iterable[Header]) -> list[str]:
        """Those in the settings that fit no conversation, and so may be misspelt."""
        settings, every = self._settings, [v for header in headers for v in self.homes.variants(header)]
        paths = (*settings.exclude_projects, *settings.wings)
        return [pattern for pattern in paths if not any(matches(h, pattern) for h in every)] + [
            p for p in settings.exclude_titles if not any(title_matches(h.title, p) for h in every)
        ]


def split_title(title: str) -> tuple[str, str]:
    """The original's title, and what OpenCode adds for a fork, if anything."""
    fork = _FORK_TITLE.fullmatch(title)
    return (fork[1], fork[2]) if fork else (title, "")


def without(transcript: Transcript, keys: set[str]) -> Transcript:
    return replace(
        transcript,
        exchanges=[exchange for exchange in transcript.exchanges if exchange.key not in keys],
        set_aside=[exchange for exchange in transcript.set_aside if exchange.key not in keys],
        retired=sorted({*keys, *transcript.retired}),
    )
