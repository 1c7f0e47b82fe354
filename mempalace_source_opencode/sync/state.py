"""The sync state of one palace. It is a cache: without it a run scans, and reaches the same result.

Runs append their changes to a journal, so that saving costs as much as the change and several processes
can share the state. The end of a run folds the journal into sync_state.json.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from ..model import Header
from ..palace.identity import Mark
from ..support import dates
from ..support.atomic import lock, stamp, write_private
from ..support.locations import Places

SNAPSHOT = "sync_state.json"


class Exported(msgspec.Struct, omit_defaults=True):
    """A conversation's transcript, and what it was made from."""

    # The fingerprint last read from each layer.
    fingerprints: dict[str, str] = {}
    # A digest of the masking rules and the forget list that were applied.
    rules: str = ""
    # The rest describes the file, and is empty when the conversation has none.
    stamp: str = ""
    header: Header | None = None
    origins: list[str] = []
    exchanges: int = 0
    orphaned: bool = False


class Filed(msgspec.Struct, omit_defaults=True):
    """A conversation's drawers."""

    # Names the transcript, wing and drawer format that the palace matches. Empty while it does not.
    version: str = ""
    wing: str = ""
    drawers: list[str] = []
    # May be in the palace or not, so one that is missing was not deleted by the user.
    unsure: list[str] = []
    # The id that a hub gave each drawer filed through it, and the version that it served in full.
    stand_ins: dict[str, str] = {}
    served: str = ""

    @property
    def ids(self) -> list[str]:
        return [*self.drawers, *self.unsure, *self.stand_ins.values()]


class _Change(msgspec.Struct, kw_only=True):
    mark: Mark | None = None
    subagents_included: bool = False
    exported: dict[str, Exported] = {}
    filed: dict[str, Filed] = {}


class Snapshot(msgspec.Struct):
    version: Literal[1]
    palace: str
    last_sync: str = ""
    # Names the journal that continues this snapshot.
    generation: str = ""
    mark: Mark | None = None
    # Whether the `include_subagents` setting has been in force for what is filed.
    subagents_included: bool = False
    exported: dict[str, Exported] = {}
    filed: dict[str, Filed] = {}


def read_snapshot(file: Path) -> Snapshot | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Snapshot)
    except (FileNotFoundError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


class State:
    def __init__(self, places: Places, *, read_only: bool = False) -> None:
        self.file = places.palace_state / SNAPSHOT
        self.now = Snapshot(1, places.palace)
        self._read_only = read_only
        self._stamp = ""
        self._journal_read = 0
        self._catch_up()

    @property
    def journal(self) -> Path:
        return self.file.with_name(f"journal-{self.now.generation}.jsonl")

    @cached_property
    def _lock(self) -> AbstractContextManager[object]:
        return nullcontext() if self._read_only else lock(self.file.with_suffix(".lock"))

    @contextmanager
    def locked(self) -> Iterator[Snapshot]:
        """Up to date, and safe from other runs. Make every change inside it, and save before leaving."""
        with self._lock:
            if not self._read_only:
                self._catch_up()
            yield self.now

    def save(self, *, exported: Iterable[str] = (), filed: Iterable[str] = (), flush: bool = False) -> None:
        if self._read_only:
            return
        if not self.now.generation:
            self.fold()
            return
        now = self.now
        change = _Change(
            mark=now.mark,
            subagents_included=now.subagents_included,
            exported={session_id: now.exported[session_id] for session_id in exported},
            filed={session_id: now.filed[session_id] for session_id in filed},
        )
        with open(os.open(self.journal, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as journal:
            # The line break comes first, to part this line from one that a kill cut short.
            journal.write(b"\n" + msgspec.json.encode(change))
            journal.flush()
            if flush:
                os.fsync(journal.fileno())
            self._journal_read = journal.tell()

    def tidy(self) -> None:
        with self.locked():
            if self.journal.exists():
                self.fold()

    def discard(self) -> None:
        """Start again from nothing. A read-only state does so in memory alone."""
        with self.locked() as now:
            now.mark, now.exported, now.filed = None, {}, {}
            self.fold()

    def fold(self) -> None:
        """Write everything to the snapshot, and start an empty journal."""
        if self._read_only:
            return
        now = self.now
        now.exported = {
            key: entry for key, entry in now.exported.items() if entry.stamp or entry.fingerprints
        }
        folded = msgspec.structs.replace(
            now, generation=os.urandom(4).hex(), last_sync=dates.local(dates.now()).astimezone().isoformat()
        )
        write_private(self.file, msgspec.json.encode(folded))
        now.generation, now.last_sync = folded.generation, folded.last_sync
        self._stamp, self._journal_read = stamp(self.file), 0
        for journal in self.file.parent.glob("journal-*.jsonl"):
            journal.unlink()

    def _catch_up(self) -> None:
        if (current := stamp(self.file)) != self._stamp:
            self._stamp, self._journal_read = current, 0
            self.now = read_snapshot(self.file) or Snapshot(1, self.now.palace)
        try:
            with self.journal.open("rb") as journal:
                journal.seek(self._journal_read)
                for line in journal:
                    self._replay(line)
        except FileNotFoundError:
            return

    def _replay(self, line: bytes) -> None:
        try:
            change = msgspec.json.decode(line, type=_Change)
        except (ValueError, msgspec.MsgspecError):
            self._journal_read += len(line) if line.endswith(b"\n") else 0
            return
        self._journal_read += len(line)
        self.now.mark, self.now.subagents_included = change.mark, change.subagents_included
        self.now.exported.update(change.exported)
        self.now.filed.update(change.filed)
