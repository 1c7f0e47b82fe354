"""Chroma's drawers, read from its SQLite file. That needs no vector index, so it also works while one is damaged."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...errors import VectorsDamaged
from ..metadata import Row
from ..room import require_room
from .tables import PAGE, Table, Where, marks, passes
from .vector_index import VectorIndex, database

_TEXT = "chroma:document"
_UNFILTERED = 1000
_PLACEHOLDER = "opencode-placeholder"
# Bytes in the database and its journal for each byte of a drawer: the queue, the fields, and their indexes.
_GROWTH = 16


class ChromaTable(Table):
    def __init__(self, collection: Any) -> None:
        super().__init__(collection)
        self._palace: str = self._inner._palace_path
        self._name: str = self._inner._collection.name

    def _index(self) -> VectorIndex:
        return VectorIndex(self._palace, self._name)

    @contextmanager
    def _reading(self) -> Iterator[tuple[Any, str]]:
        """A snapshot, and our segment in it. Brief, because a reader keeps writers waiting."""
        from mempalace.backends.chroma import _sqlite_ready_metadata_segment

        for _ in range(20):
            with database(self._palace) as db:
                if ready := _sqlite_ready_metadata_segment(db, self._name):
                    yield db, ready[1]
                    return
                if (index := self._index()).is_half_written():  # Then Chroma applies nothing.
                    yield db, index.drawers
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
        clauses, values = _narrowing(where)
        sql = f"SELECT id, embedding_id FROM embeddings e WHERE id > ? AND +segment_id = ?{clauses}"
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
        if lost := self.without_vectors():
            raise VectorsDamaged(len(lost))
        # Chroma's filters and rows are slow, and its bare ids quick. So all but a rare kind are picked out here.
        found = self.collection.query(query_embeddings=[vector], n_results=_UNFILTERED, include=["distances"])
        distances = dict(zip(found.ids[0], found.distances[0], strict=True))
        clauses, values = _narrowing(where)
        sql = f"""SELECT e.id, embedding_id FROM json_each(?) near CROSS JOIN embeddings e
            ON segment_id = ? AND embedding_id = near.value{clauses} ORDER BY near.key LIMIT ?"""
        with self._reading() as (db, segment):
            keys = db.execute(sql, [json.dumps([*distances]), segment, *values, 2 * count]).fetchall()
            rows = [row for row in _filled(db, keys) if row.text and passes(row.metadata, where)]
        if len(rows) < count:
            return super().nearest(vector, count, where)
        return [(row, self._cosine(distances[row.id])) for row in rows[:count]]

    def matching(self, words: str, count: int, where: Where) -> list[tuple[Row, float]]:
        """With a filter, MemPalace's own would load and score every drawer that has one of the words."""
        if not (terms := re.findall(r"\w{3,}", words)):  # Chroma indexes runs of three characters.
            return super().matching(words, count, where)
        clauses, values = _narrowing(where)
        sql = f"""
            SELECT e.id, embedding_id, -bm25(embedding_fulltext_search) AS score FROM embedding_fulltext_search
            CROSS JOIN embeddings e ON e.id = embedding_fulltext_search.rowid
            WHERE embedding_fulltext_search MATCH ? AND segment_id = ?{clauses} ORDER BY score DESC
        """
        hits: list[tuple[Row, float]] = []
        with self._reading() as (db, segment):
            ranked = db.execute(
                sql, [" OR ".join(f'"{term}"' for term in terms), segment, *values]
            ).fetchall()
            for start in range(0, len(ranked), count):
                some = ranked[start : start + count]
                scored = zip(_filled(db, [row[:2] for row in some]), (row[2] for row in some), strict=True)
                hits += [hit for hit in scored if passes(hit[0].metadata, where)]
                if len(hits) >= count:
                    break
        return hits[:count]

    def before_write(self, rows: list[Row], dimensions: int) -> None:
        """Any write may set off a save of the index, which a full disk would ruin."""
        index = self._index()
        if index.is_half_written():
            raise VectorsDamaged(len(index.lost()))
        size = sum(_GROWTH * len(f"{row.text}{row.metadata}".encode()) + 16 * dimensions for row in rows)
        require_room(self._palace, size + index.room_to_save(len(rows), dimensions), "write to the palace")

    def is_half_written(self) -> bool:
        return self._index().is_half_written()

    def without_vectors(self) -> set[str]:
        return self._index().lost()

    def has_sound_vectors(self) -> bool:
        import numpy
        from chromadb.errors import InternalError

        index = self._index()
        if index.is_half_written():
            return False
        with self._reading() as (db, segment):
            found = db.execute(
                "SELECT embedding_id FROM embeddings WHERE segment_id = ?", [segment]
            ).fetchall()
        ids, raw = sorted({drawer_id for (drawer_id,) in found} - index.lost()), self._inner._collection
        for start in range(0, len(ids), PAGE):
            try:
                vectors = raw.get(ids=ids[start : start + PAGE], include=["embeddings"])["embeddings"]
            except InternalError as error:
                if re.search("finding id|getting embedding|hnsw", str(error)):
                    return False
                raise
            lengths = numpy.linalg.norm(vectors, axis=1)
            if not (numpy.isfinite(lengths) & (lengths > 0)).all():
                return False
        return True

    def save_new_index(self) -> None:
        """Chroma has no call for it, but saves after so many records, and deleting an absent drawer is one."""
        from mempalace.backends.chroma import _collection_has_sync_threshold_metadata, _read_sync_threshold

        # MemPalace takes a saved index for a damaged one if the palace is too old to say how often it saves.
        may_save = _collection_has_sync_threshold_metadata(self._palace, self._name)
        with database(self._palace) as db:
            (dimensions,) = db.execute(
                "SELECT dimension FROM collections WHERE name = ?", [self._name]
            ).fetchone()
        if dimensions and may_save and self._index().is_unsaved():
            absent = [f"{_PLACEHOLDER}{n}" for n in range(_read_sync_threshold(self._palace, self._name))]
            self.before_write([Row(i, "", {}) for i in absent], 0)
            # An index that is saved empty counts as unsaved.
            if not self.collection.count():
                self.set_vectors([_PLACEHOLDER], [[1.0] * dimensions])
            for start in range(0, len(absent), PAGE):
                self.remove(absent[start : start + PAGE])
        if self.with_ids([_PLACEHOLDER]):
            self.remove([_PLACEHOLDER])

    def discard_vectors(self) -> None:
        self._index().set_aside()

    def set_vectors(self, ids: list[str], vectors: list[Sequence[float]]) -> None:
        # Chroma ignores an update of a vector that it lacks, and MemPalace's upsert writes the text too.
        with self._inner._write_lock():
            self._inner._collection.upsert(ids=ids, embeddings=vectors)


def _narrowing(where: Where) -> tuple[str, list[object]]:
    """Clauses for the conditions that name their values. The caller still checks the whole filter."""
    clauses, values = "", list[object]()
    conditions = (where or {}).get("$and", [where or {}])
    for key, value in (item for condition in conditions for item in condition.items()):
        allowed = value.get("$in", [None]) if isinstance(value, dict) else [value]
        if all(isinstance(one, str) or type(one) is int for one in allowed):
            clauses += f""" AND EXISTS (SELECT 1 FROM embedding_metadata m WHERE m.id = e.id AND m.key = ?
                AND coalesce(string_value, int_value, float_value) IN ({marks(allowed)}))"""
            values += [key, *allowed]
    return clauses, values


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
