"""Rewrites a palace's SQLite file without what was deleted from it. Every step is atomic.

It runs as a script, in a process of its own. File locks do not part two SQLite libraries in one process, so
there a Chroma reader would take our journal for a crashed writer's, and our closing would drop its locks.
"""

import os
import sqlite3
import sys

# The queue is kept for its vectors. The rest of a record is needed only until the metadata segment has it.
_CHROMA = """
    UPDATE embeddings_queue SET metadata = '{}' WHERE metadata != '{}' AND seq_id <= (
        SELECT applied.seq_id FROM segments JOIN max_seq_id applied ON applied.segment_id = segments.id
        WHERE scope = 'METADATA' AND topic LIKE '%/' || collection AND typeof(applied.seq_id) = 'integer'
    );
    INSERT INTO embedding_fulltext_search (embedding_fulltext_search) VALUES ('optimize');
"""
# This index has whole words, and `optimize` can keep those of deleted rows as markers.
_EXACT = "INSERT INTO docs_fts (docs_fts) VALUES ('rebuild');"


def scrub(db: sqlite3.Connection) -> None:
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    steps = [sql for table, sql in (("embeddings_queue", _CHROMA), ("docs_fts", _EXACT)) if table in tables]
    db.executescript(f"BEGIN IMMEDIATE; {''.join(steps)} COMMIT; VACUUM;")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("another program is still reading it")


if __name__ == "__main__":
    try:
        os.stat(sys.argv[1])
        connection = sqlite3.connect(sys.argv[1], timeout=float(sys.argv[2]), isolation_level=None)
        scrub(connection)
        connection.close()
    except (sqlite3.Error, OSError) as error:
        sys.exit(str(error))
