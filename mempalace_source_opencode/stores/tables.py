"""The tables of OpenCode 1.x and 2.x, which can share one database."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

import sqlalchemy as sa

from ..errors import Unreadable
from ..model import Checkpoint, Copy, Header, Layer, Listing, Message, Removals
from ..support.atomic import digest, stamp
from . import history, schema
from .connection import Database, DataQuery
from .decoding import JUNK
from .messages import (
    DAMAGED_PART,
    LATEST,
    InfoV1,
    MessageList,
    MessageV2,
    Part,
    Revert,
    Times,
    decode_info,
    decode_v2,
    guessed_info,
    part_or_damage,
    time_in_id,
)
from .schema import event_sequence, kv, message, part, project, session_message, session_part
from .sessions import NO_PROJECT, Session

_UPGRADE = "Upgrade mempalace-source-opencode, or sync `opencode export` files"
# How many other conversations a checkpoint notes.
_OTHERS = 3

_MESSAGES = DataQuery(message, message.c.time_created, message.c.id, message.c.time_updated)
_PARTS = DataQuery(part, part.c.message_id, part.c.id)
_STORED_PARTS = DataQuery(session_part, session_part.c.message_id, session_part.c.ordinal)

_Select = sa.Select[*tuple[Any, ...]]
_Row = sa.Row[*tuple[Any, ...]]


class _Tables:
    """What the two generations share: a table of sessions, and tables of their content."""

    name: str
    generation: int
    sessions: sa.TableClause

    def __init__(
        self, database: Database, columns: dict[str, set[str]], content: list[sa.TableClause]
    ) -> None:
        self.path = database.path
        self._database = database
        self._columns = columns
        self._content = [table for table in content if table.name in columns]

    def _has(self, table: sa.TableClause) -> bool:
        return schema.NEEDED[table] <= self._columns.get(table.name, set())

    def _reads(self, table: sa.TableClause) -> bool:
        return table in self._content and self._has(table)

    def _optional(self, table: sa.TableClause, name: str) -> sa.ColumnElement[Any]:
        return table.c[name] if name in self._columns.get(table.name, ()) else sa.null()

    def has_known_layout(self) -> bool:
        raise NotImplementedError

    @cached_property
    def _sequence(self) -> sa.ColumnElement[Any]:
        own = event_sequence.c.aggregate_id == self.sessions.c.id
        return (
            sa.select(event_sequence.c.seq).where(own).scalar_subquery()
            if self._has(event_sequence)
            else sa.null()
        )

    @cached_property
    def _headers(self) -> _Select:
        session = self.sessions
        names = ("id", "time_created", "time_updated", "title", "directory", "project_id", "parent_id")
        headers = sa.select(*(self._optional(session, name).label(name) for name in names))
        if not self._has(project):
            return headers.add_columns(sa.null().label("worktree"), sa.null().label("vcs"))
        source = session.outerjoin(project, project.c.id == self._optional(session, "project_id"))
        return headers.add_columns(project.c.worktree, project.c.vcs).select_from(source)

    @cached_property
    def _one_session(self) -> _Select:
        # Without the revert's `diff`, which can be as large as the change that was undone.
        column = self._optional(self.sessions, "revert")
        revert = sa.case((sa.func.json_valid(column) == 1, column))
        return self._headers.add_columns(
            sa.func.json_extract(revert, "$.messageID").label("undone_message"),
            sa.func.json_extract(revert, "$.partID").label("undone_part"),
            self._sequence.label("sequence"),
        ).where(self.sessions.c.id == sa.bindparam("session"))

    def _change_signs(self) -> list[sa.ColumnElement[Any]]:
        """A session's own times miss edits, deletions and imports; these together do not."""
        signs = [self._sequence, sa.func.substr(self._optional(self.sessions, "revert"), 1, 200)]
        for table in filter(self._has, self._content):
            own = table.c.session_id == self.sessions.c.id
            signs.append(sa.select(sa.func.count()).select_from(table).where(own).scalar_subquery())
            # No index covers this, so it is spared where the sequence counts every write. A sum, unlike
            # the latest time, also moves when the clock was set back.
            times = sa.select(sa.func.sum(table.c.time_updated)).where(own).scalar_subquery()
            signs.append(sa.case((self._sequence.is_(None), times)))
        return signs

    def listings(self, only: Collection[str], left_out: Counter[str]) -> Iterator[Listing]:
        for table in (self.sessions, *self._content):
            unknown = self._columns[table.name] - {*table.c.keys()}
            left_out.update(f"unknown column {table.name}.{name}" for name in unknown)
            if not self._has(table):
                left_out[f"unreadable table {table.name}"] += 1
        headers = self._headers.where(self.sessions.c.id.in_(only)) if only else self._headers
        try:
            with self._database.snapshot() as connection:
                rows = connection.execute(headers.add_columns(*self._change_signs())).all()
        except Unreadable:
            yield from self._salvaged(only)
        else:
            yield from (Listing(_header(row), digest(*row)) for row in rows)

    def _salvaged(self, only: Collection[str]) -> Iterator[Listing]:
        """After a damaged page: each session by itself, to be read again whenever the file changes."""
        fingerprint = digest(*map(stamp, self.watched()))
        with self._database.snapshot() as connection:
            ids = connection.scalars(sa.select(self.sessions.c.id)).all()
        for session_id in ids:
            if not only or session_id in only:
                try:
                    with self._database.snapshot() as connection:
                        header = _header(connection.execute(self._one_session, {"session": session_id}).one())
                except (Unreadable, sa.exc.NoResultFound):
                    header = Header(session_id, 0, 0)  # Reading it fails in turn, and is reported then.
                yield Listing(header, fingerprint)

    def read(self, session_id: str) -> Copy:
        latest = self._latest_sessions
        with self._database.snapshot() as connection:
            row = connection.execute(self._one_session, {"session": session_id}).first()
            if row is None:
                return Copy(Header(session_id, 0, 0), [])  # Deleted since it was listed.
            revert = Revert(row.undone_message, row.undone_part) if row.undone_message else None
            copy = self._read_content(connection, _header(row), revert)
        copy.checkpoint = Checkpoint(
            time=max((found.time for found in copy.messages), default=0),
            sequence=row.sequence if isinstance(row.sequence, int) else None,
            others=[times for other, times in latest.items() if other != session_id][:_OTHERS],
        )
        return copy

    def _read_content(self, connection: sa.Connection, header: Header, revert: Revert | None) -> Copy:
        raise NotImplementedError

    def _session_times(self, query: _Select) -> dict[str, tuple[int, int]]:
        try:
            with self._database.snapshot() as connection:
                rows = connection.execute(query).all()
        except Unreadable:
            return {}  # Another conversation's damage must not keep this one out.
        return {header.id: (header.created, header.updated) for header in map(_header, rows)}

    @cached_property
    def _latest_sessions(self) -> dict[str, tuple[int, int]]:
        # A subagent's conversation goes with its parent, and so says nothing more.
        own = self._headers.where(self._optional(self.sessions, "parent_id").is_(None))
        return self._session_times(own.order_by(self.sessions.c.time_updated.desc()).limit(_OTHERS + 1))

    def removals(self, session_id: str, since: Checkpoint) -> Removals:
        try:
            with self._database.snapshot() as connection:
                row = connection.execute(self._one_session, {"session": session_id}).first()
                sequence = row.sequence if row and isinstance(row.sequence, int) else None
                found = (
                    Removals()
                    if sequence is None
                    else self._recorded(connection, session_id, since, sequence)
                )
        except Unreadable:
            return Removals()
        # OpenCode counts every removal, so without a write there was none.
        stood_still = since.sequence is not None and (sequence is None or sequence <= since.sequence)
        if stood_still or self._others_went_back(since):
            found.doubtful_after, found.complete = None, True
        return found

    def _recorded(
        self, connection: sa.Connection, session_id: str, since: Checkpoint, sequence: int
    ) -> Removals:
        raise NotImplementedError

    def _others_went_back(self, since: Checkpoint) -> bool:
        """One or two may have been deleted, but nothing that OpenCode does makes a conversation older."""
        then = dict(since.others)
        found = self._session_times(self._headers.where(self.sessions.c.time_created.in_(then)))
        now = dict(sorted(found.values()))
        return any(now[created] < then[created] for created in now) or (len(then) == _OTHERS and not now)

    def _parts(self, query: DataQuery, session_id: str) -> dict[str, list[Part]]:
        parts: dict[str, list[Part]] = defaultdict(list)
        rows = self._database.rows(
            query, session_id, lambda owner, at, data: (at, str(owner), part_or_damage(data))
        )
        for position, message_id, found in sorted(rows, key=lambda row: _position(row[0])):
            found.id = found.id or str(position)
            parts[message_id].append(found)
        return parts

    @cached_property
    def _session_messages(self) -> DataQuery:
        row = session_message.c
        # 1.14 has the table without `seq`.
        order = row.seq if "seq" in self._columns[session_message.name] else row.time_created
        return DataQuery(session_message, order.label("position"), row.id, row.time_created, row.type)

    def _read_session_messages(self, header: Header, revert: Revert | None) -> Copy:
        messages = MessageList(revert)
        stored = self._parts(_STORED_PARTS, header.id) if self._reads(session_part) else {}
        rows = self._database.rows(
            self._session_messages, header.id, partial(_session_message_row, header.created)
        )
        for _, message_id, found in sorted(rows, key=itemgetter(0, 1)):
            messages.add_v2(message_id, found, stored.get(message_id, ()))
        return messages.as_copy(header, self.path)

    def watched(self) -> list[Path]:
        # Not `-shm`, which every reader touches.
        return [self.path, self._database.wal]

    def close(self) -> None:
        self._database.close()


class _FirstGeneration(_Tables):
    name = "1.x"
    generation = 2
    sessions = schema.session

    def has_known_layout(self) -> bool:
        # Previews of 2.x have its messages under this table of sessions.
        needed = (message, part) if message in self._content else (session_message,)
        return self._has(self.sessions) and all(map(self._reads, needed))

    def _read_content(self, connection: sa.Connection, header: Header, revert: Revert | None) -> Copy:
        copy = self._read_messages(header, revert) if self._reads(message) else Copy(header, [])
        # Conversations held through the `/api` routes have the rows of 2.x.
        if self._reads(session_message):
            try:
                _add_api_messages(copy, self._read_session_messages(header, revert))
            except sa.exc.DBAPIError:
                if not copy.messages:
                    raise
                copy.damaged.append(f"the table session_message in {self.path}")
        return copy

    def _read_messages(self, header: Header, revert: Revert | None) -> Copy:
        rows = self._database.rows(_MESSAGES, header.id, _message_row)
        parts = self._parts(_PARTS, header.id)
        found = []
        for time, message_id, _, info in rows:
            if info is None:
                info = guessed_info(message_id, parts[message_id], header.created)
                parts[message_id].append(DAMAGED_PART)
            found.append((time or info.time.created, message_id, info))
        messages = MessageList(revert)
        # Ids wrap every 795 days, so they only break ties.
        for created, message_id, info in sorted(found, key=itemgetter(0, 1)):
            if not header.directory and info.path:
                header.directory = info.path.cwd
            messages.add_v1(message_id, created, info, parts.get(message_id, ()))
        copy = messages.as_copy(header, self.path)
        # An import stamps the rows that it copies with its own time.
        copy.copied_at = min((updated for _, _, updated, _ in rows if updated is not None), default=None)
        return copy

    def _recorded(
        self, connection: sa.Connection, session_id: str, since: Checkpoint, sequence: int
    ) -> Removals:
        has_log = self._has(schema.event) and self._has(message)
        return history.from_event_log(connection, session_id, since, sequence) if has_log else Removals()


class _SecondGeneration(_Tables):
    name = "2.x"
    generation = 3
    sessions = schema.session_v2

    def has_known_layout(self) -> bool:
        return session_message in self._content and all(map(self._has, (self.sessions, *self._content)))

    def _read_content(self, connection: sa.Connection, header: Header, revert: Revert | None) -> Copy:
        copy = self._read_session_messages(header, revert)
        if self._has(kv):
            copy.copied_at = connection.scalar(
                sa.select(kv.c.time_created).where(kv.c.key == "migration.v1-v2")
            )
        return copy

    def _recorded(
        self, connection: sa.Connection, session_id: str, since: Checkpoint, sequence: int
    ) -> Removals:
        return history.from_positions(connection, session_id, since)


class _UnreadableLayer:
    """Stands for a database, or one generation's tables, that cannot be read, so that the rest still is."""

    name = "unreadable"
    generation = 0

    def __init__(self, path: Path, problem: Unreadable) -> None:
        self.path = path
        self._problem = problem

    def listings(self, only: Collection[str], left_out: Counter[str]) -> NoReturn:
        raise self._problem

    def read(self, session_id: str) -> NoReturn:
        raise self._problem

    def watched(self) -> None:
        return None

    def close(self) -> None:
        pass


def _time(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value <= LATEST else None


def _position(value: Any) -> tuple[float, str]:
    """SQLite allows any type in any column, and Python compares only like with like."""
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))


def _message_row(
    created: Any, message_id: Any, updated: Any, data: bytes
) -> tuple[int | None, str, int | None, InfoV1 | None]:
    info = None
    with suppress(*JUNK):
        info = decode_info(data)
    return _time(created), str(message_id), _time(updated), info


def _session_message_row(
    near: int, position: Any, message_id: Any, created: Any, kind: Any, data: bytes
) -> tuple[tuple[float, str], str, MessageV2]:
    message_id, time = str(message_id), _time(created)
    try:
        found = decode_v2(str(kind), data, time or 0)
    except JUNK:
        empty = Message(time or int(time_in_id(message_id, near)), "user" if kind == "user" else "assistant")
        found = MessageV2(kind, empty, [DAMAGED_PART])
    return _position(position), message_id, found


def _add_api_messages(copy: Copy, more: Copy) -> None:
    copy.left_out += more.left_out
    copy.damaged += more.damaged
    # With its experimental event system on, 1.x writes a turn to both tables.
    if more.messages and _prompts(copy).isdisjoint(_prompts(more)):
        both = copy.messages + more.messages
        copy.messages = sorted(both, key=lambda found: found.time) if copy.messages else both


def _prompts(copy: Copy) -> set[str]:
    return {found.blocks[0].text for found in copy.messages if found.role == "user" and found.blocks}


def _header(row: _Row) -> Header:
    times = (row.time_created, row.time_updated)
    worktree = str(row.worktree or "")
    session = Session(
        id=str(row.id),
        time=Times(*(time if isinstance(time, int) and 0 <= time <= LATEST else 0 for time in times)),
        title=str(row.title or ""),
        directory=str(row.directory or ""),
        # 2.x makes a project for each folder outside git.
        project_id=NO_PROJECT if worktree and not row.vcs else str(row.project_id or ""),
        parent_id=str(row.parent_id or ""),
    )
    return session.header(worktree)


def layers_in(path: Path) -> list[Layer]:
    database = Database(path)
    try:
        columns = database.columns([table.name for table in schema.NEEDED])
    except Unreadable as problem:
        database.close()
        return [_UnreadableLayer(path, problem)]
    found: list[_Tables] = []
    if schema.session_v2.name in columns:
        found.append(_SecondGeneration(database, columns, [session_message, session_part]))
    if schema.session.name in columns:
        found.append(
            _FirstGeneration(database, columns, [message, part, *([] if found else [session_message])])
        )
    layers: list[Layer] = [layer for layer in found if layer.has_known_layout()]
    if not layers:
        database.close()
    reasons = [
        f"its `{layer.sessions.name}` tables have a layout that we do not know. {_UPGRADE}"
        for layer in found
        if layer not in layers
    ]
    if not found:
        reasons = [f"it has no table of sessions that we know. Check the path. If it is right: {_UPGRADE}"]
    return [*layers, *(_UnreadableLayer(path, Unreadable(reason)) for reason in reasons[:1])]
