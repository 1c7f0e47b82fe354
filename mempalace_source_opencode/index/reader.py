"""Reads one moment of the index. It never waits for a writer."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..model import Header
from .passages import Kind
from .terms import spaced

Numbers = NDArray[np.int64]

_decode_header = msgspec.json.Decoder(Header).decode


class Conversation(NamedTuple):
    id: int
    header: Header
    wing: str


class Entry(NamedTuple):
    """A passage, and where it stands."""

    id: int
    kind: Kind
    text: str
    drawer: str
    exchange: int
    key: str
    turn: int
    time: int
    header: Header
    wing: str


class Layout(NamedTuple):
    """Every passage, by rising id."""

    ids: Numbers
    exchanges: Numbers
    conversations: Numbers
    lengths: Numbers


class IndexReader:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def _numbers(self, query: str, *values: object) -> Numbers:
        """Of a query that joins them into one text, which is many times quicker than row by row."""
        (joined,) = self._database.execute(query, values).fetchone()
        return np.fromstring(joined or "", dtype=np.int64, sep=",")

    @cached_property
    def layout(self) -> Layout:
        packed = b"".join(numbers for (numbers,) in self._database.execute("SELECT numbers FROM layouts"))
        table = np.frombuffer(packed, dtype=np.intc).reshape(-1, len(Layout._fields))
        order = np.argsort(table[:, 0], kind="stable")
        return Layout(*(column[order].astype(np.int64) for column in table.T))

    def occurrences(self, term: str) -> Numbers:
        """The id of a passage for each time that it has the term."""
        return self._numbers("SELECT group_concat(doc) FROM occurrences WHERE term = ?", term)

    def frequency(self, term: str) -> int:
        """How many passages have the term."""
        return int(next(self._database.execute("SELECT doc FROM vocabulary WHERE term = ?", [term]), [0])[0])

    def with_phrase(self, phrase: str, *, is_prefix: bool = False) -> Numbers:
        """Passages with these words in this order. Inside quotes, nothing is FTS syntax."""
        quoted = '"{}"{}'.format(spaced(phrase).replace('"', " "), "*" if is_prefix else "")
        return self._numbers("SELECT group_concat(rowid) FROM words WHERE words MATCH ?", quoted)

    def exchanges_between(self, since: int, until: int) -> Numbers:
        query = "SELECT group_concat(id) FROM exchanges WHERE time >= ? AND time < ?"
        return self._numbers(query, since, until)

    def conversations(
        self, session_ids: Iterable[str] | None = None, fits_wing: Callable[[str], bool] = lambda wing: True
    ) -> list[Conversation]:
        query, values = "SELECT id, header, wing FROM conversations", []
        if session_ids is not None:
            query += " WHERE session IN (SELECT value FROM json_each(?))"
            values = [json.dumps(list(session_ids))]
        rows = self._database.execute(query, values)
        return [
            Conversation(number, _decode_header(header), wing)
            for number, header, wing in rows
            if fits_wing(wing)
        ]

    def changed_files(self) -> Iterator[tuple[int, str]]:
        return self._database.execute("SELECT DISTINCT conversation, text FROM passages WHERE kind = 'file'")

    def entries(self, ids: Iterable[int]) -> list[Entry]:
        """In the order asked."""
        rows = self._database.execute(
            """SELECT p.id, kind, text, drawer, exchange, e.key, turn, time, header, wing
            FROM json_each(?) wanted CROSS JOIN passages p ON p.id = wanted.value
            JOIN exchanges e ON e.id = exchange JOIN conversations c ON c.id = p.conversation""",
            [json.dumps([int(number) for number in ids])],
        )
        return [Entry._make((*facts, _decode_header(header), wing)) for *facts, header, wing in rows]

    def with_drawer(self, drawer_id: str) -> Numbers:
        """One passage for each exchange that has the drawer's text."""
        query = "SELECT group_concat(id) FROM passages WHERE drawer = ? AND drawer != ''"
        return self._numbers(query, drawer_id)

    def with_text(self, session_id: str, text: str) -> Numbers:
        return self._numbers(
            """SELECT group_concat(p.id) FROM conversations c JOIN exchanges e ON e.conversation = c.id
            JOIN passages p ON p.exchange = e.id WHERE session = ? AND text = ?""",
            session_id,
            text,
        )

    def drawers_of(self, exchange: int) -> dict[str, str]:
        """The text of each, by id."""
        query = "SELECT drawer, text FROM passages WHERE exchange = ? AND kind = 'conversation'"
        return dict(self._database.execute(query, [exchange]))

    def drawers_in(self, session_id: str, keys: list[str]) -> dict[str, str]:
        """The text of each drawer of these exchanges, by id and in order."""
        query = """SELECT drawer, text FROM conversations c JOIN exchanges e ON e.conversation = c.id
            JOIN passages p ON p.exchange = e.id
            WHERE session = ? AND key IN (SELECT value FROM json_each(?)) AND drawer != '' ORDER BY p.id"""
        return dict(self._database.execute(query, [session_id, json.dumps(keys)]))

    def key_at(self, session_id: str, turn: int) -> str:
        query = """SELECT key FROM conversations c JOIN exchanges e ON e.conversation = c.id
            WHERE session = ? AND turn = ?"""
        return str(next(self._database.execute(query, [session_id, turn]), [""])[0])

    def turn_of(self, session_id: str, key: str) -> int | None:
        query = """SELECT turn FROM conversations c JOIN exchanges e ON e.conversation = c.id
            WHERE session = ? AND key = ?"""
        turn: int | None = next(self._database.execute(query, [session_id, key]), [None])[0]
        return turn
