"""The tables of OpenCode 1.x and 2.x, which can share one database."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import sqlalchemy as sa

from ..errors import Unreadable
from ..model import Copy, Header, Layer, Listing
from ..support.atomic import digest, stamp
from .connection import Database, DataQuery
from .decoding import decode
from .messages import LATEST, InfoV1, MessageList, Part, Revert, Times, decode_part
from .sessions import NO_PROJECT, Session

_ROW = "id session_id time_created time_updated data"
_SESSION = (
    "id project_id workspace_id parent_id slug directory path title version share_url summary_additions "
    "summary_deletions summary_files summary_diffs metadata cost tokens_input tokens_output tokens_reasoning "
    "tokens_cache_read tokens_cache_write revert permission agent model time_created time_updated "
    "time_compacting time_archived"
)
# The only tables with conversations, and the columns that we know them to have. Credentials are elsewhere.
_KNOWN = {
    "session": _SESSION,
    "session_v2": f"{_SESSION} fork_session_id fork_boundary time_busy time_idle time_viewed idle_outcome "
    "time_suspended resume_attempts",
    "message": _ROW,
    "part": f"{_ROW} message_id",
    "session_message": f"{_ROW} type seq",
    "session_part": f"{_ROW} message_id ordinal type call_id",
}
_UPGRADE = "Upgrade mempalace-source-opencode, or sync `opencode export` files"

_MESSAGES = DataQuery("message", "time_created", "id", "time_updated")
_PARTS = DataQuery("part", "message_id", "id")
_STORED_PARTS = DataQuery("session_part", "message_id", "ordinal")


def _table(name: str, columns: Collection[str]) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


class _Tables:
    """What the two generations share: a table of sessions, and tables of their content."""

    name: str
    generation: int
    sessions: str

    def __init__(self, database: Database, columns: dict[str, set[str]], content: list[str]) -> None:
        self.path = database.path
        self._database = database
        self._columns = columns
        self._content = [table for table in content if table in columns]
        self._session = _table(self.sessions, columns[self.sessions])
        # 1.14 has the table without `seq`.
        order = "seq" if "seq" in columns.get("session_message", ()) else "time_created"
        self._session_messages = DataQuery("session_message", order, "id", "time_created", "type")

    @cached_property
    def _headers(self) -> "sa.Select[*tuple[Any, ...]]":
        session = self._session.c
        fields = [session[name] for name in ("id", "time_created", "time_updated")]
        optional = [
            session.get(name, sa.null()) for name in ("title", "directory", "project_id", "parent_id")
        ]
        if "project" not in self._columns:
            return sa.select(*fields, *optional, sa.null(), sa.null())
        project = _table("project", ("id", "worktree", "vcs"))
        source = self._session.outerjoin(project, project.c.id == session.project_id)
        return sa.select(*fields, *optional, project.c.worktree, project.c.vcs).select_from(source)

    @cached_property
    def _one_header(self) -> "sa.Select[*tuple[Any, ...]]":
        return self._headers.where(self._session.c.id == sa.bindparam("session"))

    @cached_property
    def _revert(self) -> "sa.Select[*tuple[Any, ...]]":
        # Without its `diff`, which can be as large as the change that was undone.
        revert = self._session.c.get("revert", sa.null())
        ids = (sa.func.json_extract(revert, f"$.{key}") for key in ("messageID", "partID"))
        return sa.select(*ids).where(self._session.c.id == sa.bindparam("session"))

    def _change_signs(self) -> list[sa.ColumnElement[Any]]:
        """A session's own times miss edits, deletions and imports; these together do not."""
        session = self._session.c
        sequence: sa.ColumnElement[Any] = sa.null()
        if "event_sequence" in self._columns:
            events = _table("event_sequence", ("aggregate_id", "seq"))
            sequence = sa.select(events.c.seq).where(events.c.aggregate_id == session.id).scalar_subquery()
        signs = [sequence, sa.func.substr(session.get("revert", sa.null()), 1, 200)]
        for name in self._content:
            table = _table(name, ("session_id", "time_updated"))
            own = table.c.session_id == session.id
            signs.append(sa.select(sa.func.count()).select_from(table).where(own).scalar_subquery())
            # No index covers this, so it is spared where the sequence counts every write. A sum, unlike
            # the latest time, also moves when the clock was set back.
            times = sa.select(sa.func.sum(table.c.time_updated)).where(own).scalar_subquery()
            signs.append(sa.case((sequence.is_(None), times)))
        return signs

    def listings(self, only: Collection[str], left_out: Counter[str]) -> Iterator[Listing]:
        for table in (self.sessions, *self._content):
            left_out.update(
                f"unknown column {table}.{c}" for c in self._columns[table] - {*_KNOWN[table].split()}
            )
        headers = self._headers.where(self._session.c.id.in_(only)) if only else self._headers
        try:
            with self._database.snapshot() as connection:
                rows: Any = connection.execute(headers.add_columns(*self._change_signs())).all()
        except Unreadable:
            yield from self._salvaged(only)
        else:
            yield from (Listing(_header(*row[:9]), digest(*row)) for row in rows)

    def _salvaged(self, only: Collection[str]) -> Iterator[Listing]:
        """After a damaged page: each session by itself, to be read again whenever the file changes."""
        fingerprint = digest(*map(stamp, self.watched()))
        with self._database.snapshot() as connection:
            ids = connection.scalars(sa.select(self._session.c.id)).all()
        for session_id in ids:
            if not only or session_id in only:
                try:
                    with self._database.snapshot() as connection:
                        header = _header(*connection.execute(self._one_header, {"session": session_id}).one())
                except (Unreadable, sa.exc.NoResultFound):
                    header = Header(session_id, 0, 0)  # Reading it fails in turn, and is reported then.
                yield Listing(header, fingerprint)

    def read(self, session_id: str) -> Copy:
        with self._database.snapshot() as connection:
            row = connection.execute(self._one_header, {"session": session_id}).first()
            if row is None:
                return Copy(Header(session_id, 0, 0), [])  # Deleted since it was listed.
            message_id, part_id = connection.execute(self._revert, {"session": session_id}).one()
            copy = Copy(_header(*row), [])
            self._read_content(connection, copy, Revert(message_id, part_id) if message_id else None)
        return copy

    def _read_content(self, connection: sa.Connection, copy: Copy, revert: Revert | None) -> None:
        raise NotImplementedError

    def _parts(self, query: DataQuery, session_id: str) -> dict[str, list[Part]]:
        parts: dict[str, list[Part]] = defaultdict(list)
        if query.table in self._content:
            rows = self._database.rows(
                query, session_id, lambda owner, at, data: (at, owner, decode_part(data))
            )
            for position, message_id, part in sorted(rows, key=itemgetter(0)):
                part.id = part.id or str(position)
                parts[message_id].append(part)
        return parts

    def _add_session_messages(self, copy: Copy, revert: Revert | None) -> None:
        messages = MessageList(revert)
        stored = self._parts(_STORED_PARTS, copy.header.id)
        rows = self._database.rows(self._session_messages, copy.header.id, lambda *row: row)
        for _, message_id, time, kind, data in sorted(rows, key=itemgetter(0, 1)):
            messages.add_v2(message_id, _time(time), kind, data, stored.get(message_id, ()))
        copy.messages += messages.finish()
        copy.left_out += messages.left_out

    def watched(self) -> list[Path]:
        # Not `-shm`, which every reader touches.
        return [self.path, self._database.wal]

    def close(self) -> None:
        self._database.close()


class _FirstGeneration(_Tables):
    name = "1.x"
    generation = 2
    sessions = "session"

    def _read_content(self, connection: sa.Connection, copy: Copy, revert: Revert | None) -> None:
        if "message" in self._content:
            self._add_messages(copy, revert)
        # Conversations held through the `/api` routes have the rows of 2.x.
        if "session_message" in self._content:
            classic = len(copy.messages)
            self._add_session_messages(copy, revert)
            if 0 < classic < len(copy.messages):
                # With its experimental event system on, 1.x writes a turn to both.
                prompts = {m.blocks[0].text for m in copy.messages[:classic] if m.role == "user"}
                if any(m.role == "user" and m.blocks[0].text in prompts for m in copy.messages[classic:]):
                    del copy.messages[classic:]
                copy.messages.sort(key=lambda message: message.time)

    def _add_messages(self, copy: Copy, revert: Revert | None) -> None:
        rows = self._database.rows(_MESSAGES, copy.header.id, _message_row)
        parts = self._parts(_PARTS, copy.header.id)
        messages = MessageList(revert)
        # Ids wrap every 795 days, so they only break ties.
        for time, message_id, _, info in sorted(rows, key=itemgetter(0, 1)):
            if not copy.header.directory and info.path:
                copy.header.directory = info.path.cwd
            messages.add_v1(message_id, time, info, parts.get(message_id, ()))
        copy.messages, copy.left_out, copy.hollow = messages.finish(), messages.left_out, messages.hollow
        # An import stamps the rows that it copies with its own time.
        copy.copied_at = min((updated for _, _, updated, _ in rows), default=None)


class _SecondGeneration(_Tables):
    name = "2.x"
    generation = 3
    sessions = "session_v2"

    def _read_content(self, connection: sa.Connection, copy: Copy, revert: Revert | None) -> None:
        self._add_session_messages(copy, revert)
        if "kv" in self._columns:
            copy.copied_at = connection.scalar(
                sa.text("SELECT time_created FROM kv WHERE key = 'migration.v1-v2'")
            )


class _UnreadableFile:
    """Stands for a database that cannot be read, so that the rest of its store still is."""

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


def _time(value: Any) -> int:
    if not isinstance(value, int | float) or not 0 <= value <= LATEST:
        raise Unreadable(f"a message is dated {value!r}, which is not a time. {_UPGRADE}")
    return int(value)


def _message_row(created: Any, message_id: str, updated: Any, data: bytes) -> tuple[int, str, int, InfoV1]:
    info = decode(data, InfoV1)
    if len(info.summary) > 5:
        info.summary = msgspec.Raw()  # A view that would keep the whole row in memory.
    return _time(created), message_id, _time(updated), info


def _header(session_id: str, created: Any, updated: Any, *texts: Any) -> Header:
    title, directory, project_id, parent_id, worktree, vcs = (str(text or "") for text in texts)
    # 2.x makes a project for each folder outside git.
    project_id = NO_PROJECT if worktree and not vcs else project_id
    times = Times(
        *(time if isinstance(time, int) and 0 <= time <= LATEST else 0 for time in (created, updated))
    )
    session = Session(str(session_id), times, title, directory, project_id=project_id, parent_id=parent_id)
    return session.header(worktree)


def layers_in(path: Path) -> list[Layer]:
    database = Database(path)
    try:
        return _layers(database)
    except Unreadable as problem:
        database.close()
        return [_UnreadableFile(path, problem)]


def _layers(database: Database) -> list[Layer]:
    columns = database.columns((*_KNOWN, "project", "event_sequence", "kv"))
    layers: list[_Tables] = []
    if "session_v2" in columns:
        layers.append(_SecondGeneration(database, columns, ["session_message", "session_part"]))
    if "session" in columns:
        shared = [] if layers else ["session_message"]
        layers.append(_FirstGeneration(database, columns, ["message", "part", *shared]))
    for layer in layers:
        content = set(layer._content)
        complete = {"message", "part"} <= content or (
            "session_message" in content and "message" not in content
        )
        if not complete or not {"id", "time_created", "time_updated"} <= columns[layer.sessions]:
            raise Unreadable(f"its `{layer.sessions}` tables have a layout that we do not know. {_UPGRADE}")
    if not layers:
        raise Unreadable(
            f"it has no table of sessions that we know. Check the path. If it is right: {_UPGRADE}"
        )
    return list(layers)
