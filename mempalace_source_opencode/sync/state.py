"""What has been exported, and what one palace holds, in a SQLite file.

It is a cache: without it a run scans, and reaches the same result.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from ..errors import Failure
from ..model import Header
from ..palace.identity import Revision
from ..palace.wanted import Settled
from ..support import atomic
from ..support.locations import Places
from .control import StartOver

T = TypeVar("T")
# Work that is due for a conversation: erasing what it lost from our own files, and from the palace's.
Erasure = Literal["ours", "palace"]
# A store's inode and size.
Identity = tuple[int, int]

_VERSION = 2
_TABLES = (
    "facts (name PRIMARY KEY, record)",
    "exported (name PRIMARY KEY, record)",
    "filed (name PRIMARY KEY, record)",
    "followed (name PRIMARY KEY, record)",
    "erasures (place, session, PRIMARY KEY (place, session))",
    "drawers (session, id, status, provisional_id, PRIMARY KEY (session, id, status)) WITHOUT ROWID",
)
_AMONG = "IN (SELECT value FROM json_each(?))"
_UNCONFIRMED, _CONFIRMED, _PROVISIONAL = range(3)


class Exported(msgspec.Struct, omit_defaults=True):
    """A conversation's transcript, and what it was made from."""

    # The fingerprint last read from each layer.
    fingerprints: dict[str, str] = {}
    # A digest of the masking rules and the forget list that were applied.
    rules: str = ""
    # The rest describes the file, and is empty when the conversation has none.
    stamp: str = ""
    size: int = 0
    header: Header | None = None
    origins: list[str] = []
    exchanges: int = 0
    orphaned: bool = False
    is_fork: bool = False


class Filed(msgspec.Struct, omit_defaults=True):
    # Names the transcript, wing and drawer format that the palace matches. Empty while it does not.
    version: str = ""
    wing: str = ""
    settled: Settled | None = None
    # The version that a hub has been given in full.
    provisional_version: str = ""


class Holdings(msgspec.Struct):
    """The ids of a conversation's drawers."""

    confirmed: set[str] = set()
    # May be in the palace or not, so one that is missing was not deleted by the user.
    unconfirmed: set[str] = set()
    # The id that a hub gave each drawer that was filed through it.
    provisional: dict[str, str] = {}

    @property
    def ids(self) -> set[str]:
        return {*self.confirmed, *self.unconfirmed, *self.provisional.values()}


class Facts(msgspec.Struct):
    # How far the palace had got at our last write. None while we know nothing of it.
    palace_revision: Revision | None = None
    # Whether the `include_subagents` setting has been in force for what is filed.
    subagents_included: bool = False
    # How the files of the vector index were when it last had every vector.
    vectors_checked: str = ""
    # The masking rules that the user's edits and the agent's notes have been through.
    edits_masked_by: str = ""
    # By origin: how each store was when we last looked for deletions.
    stores: dict[str, Identity] = {}


def state_file(places: Places) -> Path:
    return places.palace_state / "state.sqlite3"


class State:
    def __init__(self, places: Places, *, read_only: bool = False, dry_run: bool = False) -> None:
        """A dry run works on a copy in memory. Neither that nor a reader creates a file."""
        self._file = state_file(places)
        self._is_writer = not (read_only or dry_run)
        try:
            self._open(in_memory=dry_run or (read_only and not self._file.exists()))
        except StartOver:
            self._open(in_memory=not self._is_writer, copy=False)
        if self.is_new:
            from .migration import import_first_state

            import_first_state(self, places, dry_run=not self._is_writer)

    @property
    def is_new(self) -> bool:
        return not self._query("SELECT 1 FROM facts")

    def _open(self, *, in_memory: bool, copy: bool = True) -> None:
        if self._is_writer and not self._file.exists():
            atomic.make_private_folder(self._file.parent)
            self._file.touch(0o600)
        self._database = sqlite3.connect(
            ":memory:" if in_memory else self._file, timeout=60, isolation_level=None
        )
        with self._explained():
            if in_memory and copy and self._file.exists():
                with closing(sqlite3.connect(self._file, timeout=60)) as source:
                    source.backup(self._database)
            self._database.execute("PRAGMA secure_delete = ON")
            version = self._query("PRAGMA user_version")[0][0]
        if version not in (0, _VERSION):
            self._discard()
        if not version:
            with self.transaction():
                for table in _TABLES:
                    self._query(f"CREATE TABLE IF NOT EXISTS {table}")
                self._query("CREATE INDEX IF NOT EXISTS drawer_ids ON drawers (id)")
                self._query(f"PRAGMA user_version = {_VERSION}")

    def __enter__(self) -> "State":
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def _discard(self) -> None:
        self._database.close()
        if self._is_writer:
            atomic.remove(self._file)
        raise StartOver

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise Failure(f"Cannot use {self._file}: {error}. Mend that, and sync again.") from error
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            if isinstance(error, sqlite3.ProgrammingError):
                raise
            self._discard()

    def _query(self, statement: str, *values: Any) -> list[Any]:
        """A collection among the values goes with `_AMONG`."""
        bound = [msgspec.json.encode([*v]).decode() if _is_collection(v) else v for v in values]
        try:
            with self._explained():
                return self._database.execute(statement, bound).fetchall()
        except StartOver:
            if self._is_writer:
                raise
        # To a reader, a damaged state is an empty one.
        self._open(in_memory=True, copy=False)
        return self._database.execute(statement, bound).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._database.in_transaction:
            yield
            return
        self._query("BEGIN IMMEDIATE")
        try:
            yield
        except StartOver:
            raise
        except BaseException:
            self._database.rollback()
            raise
        with self._explained():
            self._database.commit()

    @cached_property
    def filing_lock(self) -> AbstractContextManager[object]:
        """Held from looking at drawers until their change is confirmed, since a hub's callers share no other."""
        return atomic.lock(self._file.with_suffix(".lock")) if self._is_writer else nullcontext()

    def _records(self, table: str, kind: type[T], names: Collection[str] | None) -> dict[str, T]:
        select = f"SELECT name, record FROM {table}"
        rows = self._query(select) if names is None else self._query(f"{select} WHERE name {_AMONG}", names)
        decode = msgspec.json.Decoder(kind).decode
        with self._explained():
            return {name: decode(record) for name, record in rows}

    def _save(self, table: str, records: Mapping[str, object]) -> None:
        with self.transaction() if records else nullcontext():
            for name, record in records.items():
                self._query(f"REPLACE INTO {table} VALUES (?, ?)", name, msgspec.json.encode(record))

    @property
    def facts(self) -> Facts:
        return self._records("facts", Facts, None).get("", Facts())

    def set_facts(self, **changes: Any) -> None:
        with self.transaction():
            self._save("facts", {"": msgspec.structs.replace(self.facts, **changes)})

    def exported(self, session_ids: Collection[str] | None = None) -> dict[str, Exported]:
        return self._records("exported", Exported, session_ids)

    def save_exported(self, entries: Mapping[str, Exported]) -> None:
        self._save("exported", entries)

    def unfollowed(self, versions: Mapping[str, str]) -> list[str]:
        """Conversations that are kept out, and whose turns have not been listed at that version."""
        followed = self._records("followed", str, versions)
        return [session_id for session_id, version in versions.items() if followed.get(session_id) != version]

    def set_followed(self, versions: Mapping[str, str]) -> None:
        self._save("followed", versions)

    def filed(self, session_ids: Collection[str] | None = None) -> dict[str, Filed]:
        return self._records("filed", Filed, session_ids)

    def filed_of(self, session_id: str) -> Filed:
        return self.filed([session_id]).get(session_id, Filed())

    def save_filed(self, entries: Mapping[str, Filed]) -> None:
        self._save("filed", entries)

    def holdings(self, session_id: str) -> Holdings:
        held = Holdings()
        query = "SELECT id, status, provisional_id FROM drawers WHERE session = ?"
        for drawer_id, status, provisional_id in self._query(query, session_id):
            if status == _PROVISIONAL:
                held.provisional[drawer_id] = provisional_id
            else:
                (held.confirmed if status == _CONFIRMED else held.unconfirmed).add(drawer_id)
        return held

    def set_drawers(
        self,
        session_id: str,
        *,
        confirmed: Collection[str] = (),
        unconfirmed: Collection[str] = (),
        gone: Collection[str] = (),
    ) -> None:
        with self.transaction():
            self._query(
                f"DELETE FROM drawers WHERE session = ? AND status != {_PROVISIONAL} AND id {_AMONG}",
                session_id,
                [*confirmed, *unconfirmed, *gone],
            )
            for status, ids in ((_CONFIRMED, confirmed), (_UNCONFIRMED, {*unconfirmed} - {*confirmed})):
                self._query(
                    "REPLACE INTO drawers SELECT ?, value, ?, '' FROM json_each(?)", session_id, status, ids
                )

    def set_provisional(self, session_id: str, ids: Mapping[str, str]) -> None:
        with self.transaction():
            self._query(f"DELETE FROM drawers WHERE session = ? AND status = {_PROVISIONAL}", session_id)
            for pair in ids.items():
                self._query(f"INSERT INTO drawers VALUES (?, ?, {_PROVISIONAL}, ?)", session_id, *pair)

    def provisional_ids(self, *, but_for: Collection[str] = ()) -> set[str]:
        query = f"SELECT provisional_id FROM drawers WHERE status = {_PROVISIONAL} AND session NOT {_AMONG}"
        return {drawer_id for (drawer_id,) in self._query(query, but_for)}

    def filed_among(self, drawer_ids: Collection[str]) -> set[str]:
        """Those that we wrote and have not removed. If the palace lacks one, the user deleted it."""
        query = f"SELECT id FROM drawers WHERE status = {_CONFIRMED} AND id {_AMONG}"
        return {drawer_id for (drawer_id,) in self._query(query, drawer_ids)}

    def holders_of(self, drawer_ids: Collection[str]) -> set[str]:
        query = f"SELECT session FROM drawers WHERE status = {_CONFIRMED} AND id {_AMONG}"
        return {session_id for (session_id,) in self._query(query, drawer_ids)}

    def provisional_among(self, drawer_ids: Collection[str]) -> dict[str, str]:
        """Those that we filed through a hub, each with the id that it gave."""
        query = f"SELECT id, provisional_id FROM drawers WHERE status = {_PROVISIONAL} AND id {_AMONG}"
        return dict(self._query(query, drawer_ids))

    def with_drawers(self, session_ids: Collection[str] | None = None) -> set[str]:
        select = "SELECT DISTINCT session FROM drawers"
        rows = (
            self._query(select)
            if session_ids is None
            else self._query(f"{select} WHERE session {_AMONG}", session_ids)
        )
        return {session_id for (session_id,) in rows}

    def counts(self) -> dict[str, int]:
        query = (
            f"SELECT count(DISTINCT session), count(DISTINCT id) FROM drawers WHERE status != {_UNCONFIRMED}"
        )
        return dict(zip(("conversations", "drawers"), self._query(query)[0], strict=True))

    def wing_sizes(self) -> dict[str, int]:
        """The drawers that the conversations in each wing hold."""
        query = f"""
            SELECT json_extract(CAST(record AS TEXT), '$.wing') AS wing, sum(size) FROM filed JOIN (
                SELECT session, count(*) AS size FROM drawers WHERE status = {_CONFIRMED} GROUP BY session
            ) ON session = name WHERE wing IS NOT NULL GROUP BY wing
        """
        return dict(self._query(query))

    def erasures(self, place: Erasure) -> list[str]:
        return [session for (session,) in self._query("SELECT session FROM erasures WHERE place = ?", place)]

    def add_erasures(
        self, session_ids: Iterable[str], places: Iterable[Erasure] = ("ours", "palace")
    ) -> None:
        for place in places if (ids := [*session_ids]) else ():
            self._query("REPLACE INTO erasures SELECT ?, value FROM json_each(?)", place, ids)

    def clear_erasures(self, place: Erasure, session_ids: Collection[str]) -> None:
        self._query(f"DELETE FROM erasures WHERE place = ? AND session {_AMONG}", place, session_ids)

    def erase_remains(self) -> None:
        self._query("VACUUM")

    def discard_exported(self) -> None:
        self._query("DELETE FROM exported")

    def discard_filed(self) -> None:
        with self.transaction():
            self._query("DELETE FROM filed")
            self._query("DELETE FROM drawers")
            self.set_facts(palace_revision=None, edits_masked_by="")


def _is_collection(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)
