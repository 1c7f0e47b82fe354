"""A project's current facts, from MemPalace's knowledge graph."""

import json
import sqlite3
from collections.abc import Collection
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from ...support.locations import sqlite_uri

_MOST = 200
# A bare date is the user's own day. MemPalace ends a fact with today's, and then calls it no longer current.
_CURRENT = """
    SELECT s.name, predicate, o.name, coalesce(valid_from, extracted_at, ''), coalesce(source_file, ''),
        coalesce(extracted_at, '')
    FROM triples JOIN entities s ON s.id = subject JOIN entities o ON o.id = object
    WHERE (subject IN (SELECT value FROM json_each(:names)) OR object IN (SELECT value FROM json_each(:names)))
    AND (valid_from IS NULL OR valid_from <= CASE length(valid_from) WHEN 10 THEN :today ELSE :now END)
    AND (valid_to IS NULL OR valid_to > CASE length(valid_to) WHEN 10 THEN :today ELSE :now END)
    ORDER BY triples.rowid DESC LIMIT :most
"""


class Fact(NamedTuple):
    subject: str
    predicate: str
    object: str
    since: str
    source: str
    # In UTC.
    recorded: str


def current_facts(graph: Path, names: Collection[str]) -> list[Fact]:
    """Those about any of the names, however its words are joined. The latest come first."""
    words = [name.lower().replace("'", "").replace(" ", "_") for name in names]
    spellings = [spelling for w in words for spelling in (w, w.replace("_", "-"), w.replace("-", "_"))]
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    values = {"names": json.dumps(spellings), "today": str(date.today()), "now": now, "most": _MOST}
    try:
        with closing(
            sqlite3.connect(f"{sqlite_uri(graph.absolute())}?mode=ro", timeout=1, uri=True)
        ) as database:
            return list(map(Fact._make, database.execute(_CURRENT, values)))
    except sqlite3.Error:  # There is no graph yet, or MemPalace's own tools will say what is wrong with it.
        return []
