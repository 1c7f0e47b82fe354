"""Changes the index, at a cost that follows the change."""

import sqlite3
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import msgspec

from ..model import Header
from .passages import Passage
from .terms import expanded


class Turn(NamedTuple):
    key: str
    version: str
    time: int
    # None when the index has this version already.
    passages: list[Passage] | None


class Update(NamedTuple):
    header: Header
    wing: str
    version: str
    turns: list[Turn]


def _terms(title: str, text: str) -> str:
    return expanded(f"{text}\n{title}" if title else text)


class IndexWriter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def sessions(self, among: Iterable[str] | None = None) -> set[str]:
        if among is not None:
            return set(filter(self.version, among))
        return {session_id for (session_id,) in self._database.execute("SELECT session FROM conversations")}

    def version(self, session_id: str) -> str:
        query = "SELECT version FROM conversations WHERE session = ?"
        return str(next(self._database.execute(query, [session_id]), [""])[0])

    def _exchanges(self, session_id: str) -> list[tuple[str, int, int]]:
        query = """SELECT e.version, e.id, turn FROM exchanges e JOIN conversations c ON c.id = conversation
            WHERE session = ?"""
        return self._database.execute(query, [session_id]).fetchall()

    def exchange_versions(self, session_id: str) -> set[str]:
        return {version for version, _, _ in self._exchanges(session_id)}

    def mark_whole(self) -> None:
        self._database.execute("UPDATE progress SET is_whole = 1 WHERE NOT is_whole")

    def put(self, update: Update) -> None:
        execute, session_id = self._database.execute, update.header.id
        execute(
            """INSERT INTO conversations (session, version, wing, header) VALUES (?, ?, ?, ?) ON CONFLICT (session)
            DO UPDATE SET version = excluded.version, wing = excluded.wing, header = excluded.header""",
            [session_id, update.version, update.wing, msgspec.json.encode(update.header)],
        )
        (conversation,) = execute("SELECT id FROM conversations WHERE session = ?", [session_id]).fetchone()
        kept = {turn.version: number for number, turn in enumerate(update.turns, 1) if turn.passages is None}
        for version, exchange, number in self._exchanges(session_id):
            if version not in kept:
                self._remove_exchange(exchange)
            elif kept[version] != number:
                execute("UPDATE exchanges SET turn = ? WHERE id = ?", [kept[version], exchange])
        for number, turn in enumerate(update.turns, 1):
            if turn.passages is not None:
                self._add_exchange(conversation, number, turn)
        rows = execute(
            """SELECT p.id, e.id, e.conversation, length FROM exchanges e JOIN passages p ON p.exchange = e.id
            WHERE e.conversation = ?""",
            [conversation],
        )
        execute("REPLACE INTO layouts VALUES (?, ?)", [conversation, array("i", chain.from_iterable(rows))])

    def remove(self, session_id: str) -> None:
        for _, exchange, _ in self._exchanges(session_id):
            self._remove_exchange(exchange)
        self._database.execute(
            "DELETE FROM layouts WHERE conversation = (SELECT id FROM conversations WHERE session = ?)",
            [session_id],
        )
        self._database.execute("DELETE FROM conversations WHERE session = ?", [session_id])

    def _add_exchange(self, conversation: int, number: int, turn: Turn) -> None:
        execute = self._database.execute
        exchange = execute(
            "INSERT INTO exchanges (conversation, key, version, turn, time) VALUES (?, ?, ?, ?, ?)",
            [conversation, turn.key, turn.version, number, turn.time],
        ).lastrowid
        for kind, text, drawer, title in turn.passages or ():
            terms = _terms(title, text)
            row = execute(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                [exchange, conversation, len(terms) or 1, kind, drawer, title, text],
            ).lastrowid
            execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [row, terms])

    def _remove_exchange(self, exchange: int) -> None:
        execute = self._database.execute
        rows = execute("SELECT id, title, text FROM passages WHERE exchange = ? ORDER BY id", [exchange])
        self._database.executemany(
            "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
            [(row, _terms(title, text)) for row, title, text in rows],
        )
        execute("DELETE FROM passages WHERE exchange = ?", [exchange])
        execute("DELETE FROM exchanges WHERE id = ?", [exchange])
