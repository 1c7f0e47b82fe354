"""MemPalace's knowledge graph, which can end a fact but not delete one."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...errors import Failure

_NAME = "knowledge_graph.sqlite3"
_AMONG = "IN (SELECT value FROM json_each(?))"
# A fact that is recorded again ends the earlier record of it, which must last as long in its place.
_HAND_BACK = """UPDATE triples SET valid_to = (SELECT valid_to FROM triples WHERE id = :id)
    WHERE id != :id AND (subject, predicate, object, valid_to)
    = (SELECT subject, predicate, object, valid_from FROM triples WHERE id = :id)"""


def graph_file(palace: str, *, in_palace: bool) -> Path:
    """A server that was started with `--palace` keeps it there. It need not exist."""
    return Path(palace, _NAME) if in_palace else Path("~/.mempalace", _NAME).expanduser()


def _files(palace: str) -> set[Path]:
    return set(filter(Path.is_file, (graph_file(palace, in_palace=inside) for inside in (True, False))))


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=30)) as database:
            yield database
    except sqlite3.Error as error:
        raise Failure(f"Cannot use the knowledge graph {file}: {error}. Mend that, and try again.") from error


def triples_from(palace: str, prefix: str) -> Iterator[tuple[str, str, str, str, str]]:
    """The id, source, time in UTC, predicate and object of each whose source begins so. Also those that ended."""
    query = """SELECT t.id, source_file, extracted_at, predicate, name FROM triples t
        JOIN entities e ON e.id = object WHERE instr(source_file, ?) = 1 ORDER BY t.rowid"""
    for file in sorted(_files(palace)):
        # What cannot be read cannot be erased either, which then says why.
        with suppress(Failure), _opened(file) as database:
            yield from database.execute(query, [prefix]).fetchall()


def erase_triples(palace: str, ids: Collection[str]) -> None:
    """With the values that no other has, and their bytes. Call it again, with any ids, after a kill."""
    listed = [json.dumps(list(ids))]
    for file in _files(palace):
        with _opened(file) as database:
            with database:
                ends = database.execute(f"SELECT subject, object FROM triples WHERE id {_AMONG}", listed)
                names = json.dumps([name for pair in ends for name in pair])
                latest_first = f"SELECT id FROM triples WHERE id {_AMONG} ORDER BY rowid DESC"
                for (key,) in database.execute(latest_first, listed).fetchall():
                    database.execute(_HAND_BACK, {"id": key})
                database.execute(f"DELETE FROM triples WHERE id {_AMONG}", listed)
                database.execute(
                    f"""DELETE FROM entities WHERE id {_AMONG} AND type = 'unknown' AND properties = '{{}}'
                    AND id NOT IN (SELECT subject FROM triples UNION SELECT object FROM triples)""",
                    [names],
                )
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another program is still reading it")
