"""The index's SQLite file. Whatever is wrong with it, the remedy is to build it again."""

import sqlite3
import unicodedata
import zlib
from contextlib import closing, suppress
from pathlib import Path

from ..errors import Failure
from ..support.atomic import lock, make_private_folder, remove
from ..support.locations import Places, sqlite_uri
from .terms import TOKENIZER

VERSION = 2
# A passage is taken out by naming its terms again, and those depend on Python's Unicode tables.
_USER_VERSION = zlib.crc32(f"{VERSION} {unicodedata.unidata_version}".encode()) >> 1
_WAIT_SECONDS = 60

_SCHEMA = f"""
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL UNIQUE, version TEXT NOT NULL, wing TEXT NOT NULL,
    header BLOB NOT NULL
);
CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, key TEXT NOT NULL, version TEXT NOT NULL,
    turn INTEGER NOT NULL, time INTEGER NOT NULL
);
CREATE INDEX exchanges_of_conversation ON exchanges (conversation);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, exchange INTEGER NOT NULL, conversation INTEGER NOT NULL, length INTEGER NOT NULL,
    kind TEXT NOT NULL, drawer TEXT NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL
);
CREATE INDEX passages_of_exchange ON passages (exchange);
-- Every search needs the id, exchange, conversation and length of every passage. Packed, they load in no time.
CREATE TABLE layouts (conversation INTEGER PRIMARY KEY, numbers BLOB NOT NULL);
CREATE INDEX passages_of_drawer ON passages (drawer) WHERE drawer != '';
CREATE INDEX changed_files ON passages (conversation, text) WHERE kind = 'file';
CREATE TABLE progress (is_whole INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE occurrences USING fts5vocab(words, instance);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row);
PRAGMA user_version = {_USER_VERSION};
"""


def index_file(places: Places) -> Path:
    return places.palace_state / "words.sqlite3"


def is_damage(error: sqlite3.Error) -> bool:
    """As opposed to a full disk or a long wait, which a new file would not cure."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _existing(places: Places) -> sqlite3.Connection | None:
    if not (file := index_file(places)).exists():
        return None
    database = sqlite3.connect(
        f"{sqlite_uri(file)}?mode=rw", timeout=_WAIT_SECONDS, isolation_level=None, uri=True
    )
    try:
        if database.execute("PRAGMA user_version").fetchone()[0] == _USER_VERSION:
            return database
    except sqlite3.Error as error:
        if not is_damage(error):
            database.close()
            raise
    database.close()
    return None


def open_to_read(places: Places) -> sqlite3.Connection:
    """One moment of the index, whatever is written meanwhile. Without a usable file, an empty one."""
    database = None
    with suppress(sqlite3.Error):
        database = _existing(places)
    if database is None:
        database = sqlite3.connect(":memory:", isolation_level=None)
        database.executescript(_SCHEMA)
    database.execute("BEGIN")
    return database


def is_whole(places: Places) -> bool:
    """Whether every conversation has been gone through at least once."""
    with closing(open_to_read(places)) as database:
        return bool(database.execute("SELECT is_whole FROM progress").fetchone()[0])


def open_to_write(places: Places) -> sqlite3.Connection:
    file = index_file(places)
    make_private_folder(file.parent)
    with lock(file.with_suffix(".lock")):
        if (database := _existing(places)) is None:
            discard(places)
            file.touch(0o600)  # SQLite gives its side files the same mode.
            database = sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None)
            database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {_SCHEMA} COMMIT")
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
    return database


def discard(places: Places) -> None:
    for ending in ("", "-wal", "-shm"):
        remove(Path(f"{index_file(places)}{ending}"))


def erase_remains(places: Places) -> None:
    """Leaves no byte of what was removed. It rewrites the whole file, so it is not for every turn."""
    try:
        if (database := _existing(places)) is None:
            discard(places)
            return
        with closing(database):
            # Until its segments are merged, FTS5 only notes that a word is gone.
            database.executescript("INSERT INTO words (words) VALUES ('optimize'); VACUUM")
            is_in_use = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.Error:
        is_in_use = True
    if is_in_use:
        try:
            discard(places)
        except OSError as error:
            raise Failure(f"Cannot clear the word index: {error}. Delete {index_file(places)}.") from error
