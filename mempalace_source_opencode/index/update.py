"""Brings conversations in the index into line with their transcripts."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from ..errors import Failure, Unreadable
from ..model import Transcript
from ..palace import embedding
from ..palace.cutting import Cutter
from ..palace.drawers import FORMAT, Deletions, scope_of
from ..palace.wings import Wings
from ..support.atomic import digest
from ..transcripts.folder import Folder
from .passages import passages_of
from .writer import IndexWriter, Turn, Update

# Short enough for a search to see a backfill's progress, and for a live turn to get its own in between.
_SECONDS_A_BATCH = 0.2


class Updater:
    def __init__(self, index: IndexWriter, folder: Folder, wings: Wings, deleted_drawers: list[str]) -> None:
        self._index, self._folder, self._wings = index, folder, wings
        self._cutter, self._recipe = embedding.cutter(), digest(FORMAT, embedding.recipe(), length=6)
        self._deleted, self._deletions = Deletions(deleted_drawers), digest(deleted_drawers, length=6)
        self._deleted_in: dict[str, list[str]] = defaultdict(list)
        for drawer_id in deleted_drawers:
            self._deleted_in[scope_of(drawer_id)].append(drawer_id)

    def do_without_tokenizer(self) -> None:
        """Passages cut by length serve until it has been downloaded."""
        self._cutter, self._recipe = Cutter(self._cutter.size), ""

    def _version(self, stamp: str, wing: str) -> str:
        return f"{stamp}/{wing}/{self._recipe}/{self._deletions}"

    def remove(self, session_ids: Iterable[str]) -> None:
        if held := [session_id for session_id in session_ids if self._index.version(session_id)]:
            with self._index.transaction():
                for session_id in held:
                    self._index.remove(session_id)

    def update(self, wanted: Mapping[str, str], progress: Callable[[int, int], None]) -> None:
        """`wanted` gives the wing of each, the most urgent first."""
        waiting = [
            i
            for i in reversed([*wanted])
            if self._index.version(i) != self._version(self._folder.stamp(i), wanted[i])
        ]
        total = len(waiting)
        while waiting:
            progress(total - len(waiting), total)
            batch, until = [], time.monotonic() + _SECONDS_A_BATCH
            while waiting and time.monotonic() < until:
                session_id = waiting.pop()
                held = self._index.version(session_id)
                batch.append((session_id, held, *self._prepared(session_id, wanted[session_id])))
            with self._index.transaction():
                for session_id, held, stamp, update in batch:
                    # Another process may have got there first, or forgotten it.
                    if (held, stamp) != (self._index.version(session_id), self._folder.stamp(session_id)):
                        waiting.append(session_id)
                    elif update:
                        self._index.put(update)
                    else:
                        self._index.remove(session_id)

    def _prepared(self, session_id: str, wing: str) -> tuple[str, Update | None]:
        stamp = self._folder.stamp(session_id)
        try:
            transcript = self._folder.load(session_id)
        except Unreadable:  # The sync reports it.
            transcript = None
        if transcript is None:
            return stamp, None
        project = self._wings.project(transcript.header).key
        try:
            turns = self._turns(transcript, project)
        except Failure:
            self.do_without_tokenizer()
            turns = self._turns(transcript, project)
        return stamp, Update(transcript.header, wing, self._version(stamp, wing), turns)

    def _turns(self, transcript: Transcript, project: str) -> list[Turn]:
        """Only those that the index lacks are cut."""
        held = self._index.exchange_versions(transcript.header.id)
        turns: list[Turn] = []
        rules = digest(self._recipe, project, self._deleted_in.get(project))
        excluded = set(transcript.excluded)
        shown = replace(transcript, exchanges=[e for e in transcript.exchanges if e.key not in excluded])
        for exchange in transcript.exchanges:
            if exchange.key in excluded:  # It keeps its number.
                turns.append(
                    Turn(exchange.key, exchange.key, exchange.time, None if exchange.key in held else [])
                )
                continue
            title = transcript.header.title if exchange is shown.exchanges[0] else ""
            content = (exchange.blocks, exchange.files, exchange.commands, exchange.errors, title)
            version = digest(exchange.key, exchange.time, content, rules, self._deleted_in.get(exchange.key))
            passages = (
                None
                if version in held
                else passages_of(exchange, shown, self._cutter, project, self._deleted)
            )
            turns.append(Turn(exchange.key, version, exchange.time, passages))
        return turns
