"""Chroma's drawers, read from its SQLite file. That needs no vector index, so it also works while one is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import VectorsDamaged
from ..metadata import Row
from .tables import PAGE, Table, Where, marks, passes
from .vector_index import VectorIndex, database

_TEXT = "chroma:document"
_UNFILTERED = 100


class ChromaTable(Table):
    def __init__(self, collection: Any) -> None:
        super().__init__(collection)
        self._palace: str = self._inner._palace_path
        self._name: str = self._inner._collection.name

    @contextmanager
    def _reading(self) -> Iterator[tuple[Any, str]]:
        """A snapshot, and our segment in it. Brief, because a reader keeps writers waiting."""
        from mempalace.backends.chroma import _sqlite_ready_metadata_segment

        for _ in range(20):
            with database(self._palace) as db:
                if ready := _sqlite_ready_metadata_segment(db, self._name):
                    yield db, ready[1]
                    return
            # Another writer is half way, or was killed there. Any read makes Chroma apply what is queued.
            self.collection.count()
        raise RuntimeError("Chroma has writes queued that it does not apply")

    def with_ids(self, ids: list[str]) -> list[Row]:
        with self._reading() as (db, segment):
            sql = f"SELECT id, embedding_id FROM embeddings WHERE segment_id = ? AND embedding_id IN ({marks(ids)})"
            return _filled(db, db.execute(sql, [segment, *ids]).fetchall())

    def with_sources(self, sources: list[str], from_index: int) -> list[Row]:
        sql = f"""
            SELECT e.id, e.embedding_id FROM embedding_metadata source
            LEFT JOIN embedding_metadata chunk ON chunk.id = source.id AND chunk.key = 'chunk_index'
            CROSS JOIN embeddings e ON e.id = source.id
            WHERE source.key = 'source_file' AND source.string_value IN ({marks(sources)})
            AND coalesce(chunk.int_value, 0) >= ? AND e.segment_id = ?
        """
        with self._reading() as (db, segment):
            return _filled(db, db.execute(sql, [*sources, from_index, segment]).fetchall())

    def scan(self, where: Where, texts: bool) -> Iterator[Row]:
        # The plus keeps SQLite off the index by segment, which would have to be sorted for every page.
        sql, values = "SELECT id, embedding_id FROM embeddings e WHERE id > ? AND +segment_id = ?", []
        for key, value in (where or {}).items():
            if isinstance(value, str) or type(value) is int:
                sql += """ AND EXISTS (SELECT 1 FROM embedding_metadata m WHERE m.id = e.id AND m.key = ?
                    AND coalesce(string_value, int_value, float_value) = ?)"""
                values += [key, value]
        last = 0
        while True:
            with self._reading() as (db, segment):
                keys = db.execute(f"{sql} ORDER BY id LIMIT {PAGE}", [last, segment, *values]).fetchall()
                rows = _filled(db, keys, texts=texts)
            if not keys:
                return
            yield from (row for row in rows if passes(row.metadata, where))
            last = keys[-1][0]

    def nearest(self, vector: list[float], count: int, where: Where) -> list[tuple[Row, float]]:
        # Loading a half-written index can crash the process.
        if lost := VectorIndex(self._palace, self._name).lost():
            raise VectorsDamaged(len(lost))
        if where:
            # A filter takes time for each drawer that passes it, so a common kind is quicker to pick out afterwards.
            asked = max(_UNFILTERED, 2 * count)
            hits = super().nearest(vector, asked, None)
            passed = [hit for hit in hits if passes(hit[0].metadata, where)]
            if len(passed) >= count:
                return passed[:count]
        return super().nearest(vector, count, where)


def _filled(db: Any, keys: list[tuple[int, str]], *, texts: bool = True) -> list[Row]:
    """Chroma keeps a row for each field of a drawer, its text included."""
    fields: dict[int, dict[str, Any]] = {key: {} for key, _ in keys}
    sql = """
        SELECT m.id, m.key, coalesce(string_value, int_value, float_value), bool_value
        FROM json_each(?) wanted CROSS JOIN embedding_metadata m ON m.id = wanted.value
        WHERE m.key NOT LIKE 'chroma:%' OR m.key = ?
    """
    for key, name, value, flag in db.execute(sql, [str(list(fields)), _TEXT if texts else None]):
        fields[key][name] = value if flag is None else bool(flag)
    return [Row(drawer_id, fields[key].pop(_TEXT, None) or "", fields[key]) for key, drawer_id in keys]
