"""Read-only access to one SQLite file, in short transactions and bounded memory."""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from ..errors import Unreadable
from ..support.locations import sqlite_uri
from .decoding import LARGE_ROW, without_bulk

T = TypeVar("T")
_CONTENTS = sa.table("sqlite_master", sa.column("name"))


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.wal = path.with_name(f"{path.name}-wal")

    def _connect(self) -> sqlite3.Connection:
        # A reader must create side files. Where it cannot and there is no WAL, nothing is writing either.
        frozen = not self.wal.exists() and not os.access(self.path.parent, os.W_OK)
        uri = f"{sqlite_uri(self.path)}?{'immutable=1' if frozen else 'mode=ro'}"
        connection = sqlite3.connect(uri, uri=True, timeout=5, isolation_level=None)
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        return connection

    @cached_property
    def _connection(self) -> sa.Connection:
        return sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool).connect()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """One consistent view. While it lasts OpenCode cannot shrink its WAL, so keep it short."""
        try:
            with self._connection.begin():
                self._connection.exec_driver_sql("BEGIN")
                yield self._connection
        except sa.exc.DBAPIError as error:
            # SQLAlchemy's own message would quote the whole statement.
            raise Unreadable(str(error.orig)) from error
        except sqlite3.Error as error:
            raise Unreadable(str(error)) from error

    def columns(self, wanted: Collection[str]) -> dict[str, set[str]]:
        """The columns of each of the `wanted` tables that exists. One that cannot be opened has none."""
        query = sa.text("SELECT name FROM pragma_table_info(:table)")
        with self.snapshot() as connection:
            existing = connection.scalars(sa.select(_CONTENTS.c.name).where(_CONTENTS.c.name.in_(wanted)))
            found: dict[str, set[str]] = {table: set() for table in existing}
            for table, names in found.items():
                with suppress(sa.exc.DBAPIError):
                    names.update(connection.scalars(query, {"table": table}))
        return found

    def rows(self, query: "DataQuery", session_id: str, parse: Callable[..., T]) -> list[T]:
        """Inside a snapshot: `parse(*fields, data)` of each of a conversation's rows, in no set order."""
        session = {"session": session_id}
        # SQLite refuses a larger value before it loads it.
        limit = self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGE_ROW)
        try:
            # Closed also when `parse` fails, since an open cursor holds its lock.
            with self._connection.execute(query.whole, session) as result:
                return [parse(*row) for row in result]
        except sa.exc.DataError:
            rows = self._connection.execute(query.keys, session).all()
            return [parse(*fields, self._stream(query.table, rowid)) for *fields, rowid in rows]
        finally:
            self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limit)

    @property
    def _driver(self) -> sqlite3.Connection:
        return cast(sqlite3.Connection, self._connection.connection.driver_connection)

    def _stream(self, table: str, rowid: int) -> bytes:
        with self._driver.blobopen(table, "data", rowid, readonly=True) as blob:
            if len(blob) <= LARGE_ROW:
                return blob.read()
            return without_bulk(iter(partial(blob.read, 1 << 20), b""))

    def close(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            connection.close()


class DataQuery:
    """Selects a conversation's rows from a table with a JSON `data` column."""

    def __init__(self, table: sa.TableClause, *fields: sa.ColumnElement[Any]) -> None:
        self.table = table.name
        rows: sa.Select[*tuple[Any, ...]] = sa.select(*fields).where(
            table.c.session_id == sa.bindparam("session")
        )
        # As bytes, since the JSON decoder would only encode text again.
        self.whole = rows.add_columns(sa.cast(table.c.data, sa.LargeBinary))
        self.keys = rows.add_columns(sa.column("rowid"))
