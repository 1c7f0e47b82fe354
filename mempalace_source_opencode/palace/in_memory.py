"""Drawers that can be looked up and changed without touching the palace."""

from collections import defaultdict
from collections.abc import Iterable

from .access import Drawers
from .metadata import Row, source_of


class DrawersInMemory(Drawers):
    """Changes laid over what `below` has."""

    def __init__(self, below: Drawers | None = None) -> None:
        super().__init__()
        self._below = below or Drawers()
        self._changed: dict[str, Row | None] = {}
        self._by_source: dict[object, set[str]] = defaultdict(set)

    def put(self, rows: Iterable[Row], removed: Iterable[str] = ()) -> None:
        for row in rows:
            self._changed[row.id] = row
            self._by_source[row.metadata.get("source_file")].add(row.id)
        self._changed |= dict.fromkeys(removed)

    def fetch(
        self, ids: Iterable[str], session_ids: Iterable[str] = (), from_index: int = 0
    ) -> dict[str, Row]:
        ids, session_ids = set(ids), list(session_ids)
        rows = self._below.fetch(ids - self._changed.keys(), session_ids, from_index)
        ids.update(rows, *(self._by_source[source_of(session_id)] for session_id in session_ids))
        return {key: row for key in ids if (row := self._changed.get(key, rows.get(key)))}
