"""Each back end's drawers, at a cost that follows the change. MemPalace often walks or downloads them all."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..metadata import Metadata, Row

Where = dict[str, Any] | None

PAGE = 2000
_BOTH = ["documents", "metadatas"]


def table_of(collection: Any) -> "Table":
    from .chroma import ChromaTable

    kinds = {
        "ChromaCollection": ChromaTable,
        "PgVectorCollection": PgTable,
        "SQLiteExactCollection": ExactTable,
    }
    inner = getattr(collection, "_inner", collection)
    kind = next((kinds[base.__name__] for base in type(inner).__mro__ if base.__name__ in kinds), Table)
    return kind(collection)


def fit_to_write(open_collection: Callable[[], Any]) -> Any:
    """Chroma fails on a half-written index, or else saves over the gaps, which hides them."""
    table = table_of(open_collection())
    if not table.is_half_written():
        return table.collection
    table.discard_vectors()
    return open_collection()


def passes(metadata: Metadata, where: Where) -> bool:
    from mempalace.backends.sqlite_exact import _matches_where

    return bool(_matches_where(metadata, where))


def _rows(found: Any) -> list[Row]:
    texts = found.documents or [""] * len(found.ids)
    return [Row(i, text or "", m or {}) for i, text, m in zip(found.ids, texts, found.metadatas, strict=True)]


class Table:
    """A collection on any back end, through MemPalace's public calls."""

    def __init__(self, collection: Any) -> None:
        self.collection = collection
        self._inner = getattr(collection, "_inner", collection)

    def with_ids(self, ids: list[str]) -> list[Row]:
        return _rows(self.collection.get(ids=ids, include=_BOTH))

    def with_sources(self, sources: list[str], from_index: int) -> list[Row]:
        where: dict[str, Any] = {"source_file": {"$in": sources}}
        if from_index:
            where = {"$and": [where, {"chunk_index": {"$gte": from_index}}]}
        return _rows(self.collection.get(where=where, include=_BOTH))

    def scan(self, where: Where, texts: bool) -> Iterator[Row]:
        yield from _rows(self.collection.get_all_rows(where=where, include=_BOTH if texts else ["metadatas"]))

    def nearest(self, vector: list[float], count: int, where: Where) -> list[tuple[Row, float]]:
        include = [*_BOTH, "distances"]
        found = self.collection.query(
            query_embeddings=[vector], n_results=count, where=where, include=include
        )
        hits = zip(found.ids[0], found.documents[0], found.metadatas[0], found.distances[0], strict=True)
        return [(Row(i, text, m or {}), self._cosine(distance)) for i, text, m, distance in hits if text]

    def _cosine(self, distance: float) -> float:
        # Old palaces measure the squared distance, which between unit vectors is twice the cosine distance.
        return 1 - distance / (2 if self.collection.distance_metric == "l2" else 1)

    def matching(self, words: str, count: int, where: Where) -> list[tuple[Row, float]]:
        found = self.collection.lexical_search(query=words, n_results=count, where=where)
        return [(Row(hit.id, hit.document, hit.metadata or {}), hit.score) for hit in found.hits]

    def add(self, rows: list[Row], vectors: list[Sequence[float]]) -> None:
        ids, texts, metadatas = map(list, zip(*rows, strict=True))
        self.collection.upsert(ids=ids, documents=texts, metadatas=metadatas, embeddings=vectors)

    def remove(self, ids: list[str]) -> None:
        self.collection.delete(ids=ids)

    def advice_on_remains(self) -> str:
        return (
            "The palace's server may keep the removed text in its files and backups until it compacts them."
        )

    # Only Chroma writes a vector apart from its drawer, and so can lose one.

    def before_write(self, rows: list[Row], dimensions: int) -> None:
        pass

    def is_half_written(self) -> bool:
        return False

    def without_vectors(self) -> set[str]:
        return set()

    def has_sound_vectors(self) -> bool:
        return True

    def save_new_index(self) -> None:
        pass

    def discard_vectors(self) -> None:
        raise NotImplementedError

    def set_vectors(self, ids: list[str], vectors: list[Sequence[float]]) -> None:
        raise NotImplementedError


class PgTable(Table):
    def __init__(self, collection: Any) -> None:
        super().__init__(collection)
        # Both `get` and `update` find their rows here, and would download the table to pick out some ids.
        self._download, self._inner._rows = self._inner._rows, self._find

    def _find(self, *, ids: list[str] | None = None, with_embedding: bool = False, **filters: Any) -> Any:
        if ids is None or any(filters.values()):
            return self._download(ids=ids, with_embedding=with_embedding, **filters)
        return self._records("id = ANY(%s)", [list(ids)], vectors=with_embedding)

    def _records(self, clause: str, values: list[Any], *, texts: bool = True, vectors: bool = False) -> Any:
        from mempalace.backends.pgvector import _quote_identifier

        inner, client = self._inner, self._inner._client
        if not inner._table_exists():
            return inner._scroll()  # Nothing in a new palace, and an error in one whose table has gone.
        columns = f"id, {'document' if texts else 'NULL'}, metadata{', embedding' if vectors else ''}"
        sql = f"SELECT {columns} FROM {_quote_identifier(inner._table)} WHERE {clause}"
        records = client._execute(sql, values, fetch=True)
        return [client._row(record, with_embedding=vectors, with_distance=False) for record in records]

    def _select(self, clause: str, values: list[Any], *, texts: bool = True) -> list[Row]:
        return [
            Row(r["id"], r["document"], r["metadata"]) for r in self._records(clause, values, texts=texts)
        ]

    def with_sources(self, sources: list[str], from_index: int) -> list[Row]:
        clause = "metadata->>'source_file' = ANY(%s) AND coalesce(metadata->'chunk_index', '0') >= %s::jsonb"
        return self._select(clause, [sources, str(from_index)])

    def scan(self, where: Where, texts: bool) -> Iterator[Row]:
        from mempalace.backends.pgvector import _requires_local_filter, _where_to_sql

        values: list[Any] = []
        condition = _where_to_sql(None if _requires_local_filter(where) else where, values)
        clause, last = f"{condition} AND id > %s ORDER BY id LIMIT {PAGE}", ""
        while rows := self._select(clause, [*values, last], texts=texts):
            yield from (row for row in rows if passes(row.metadata, where))
            last = rows[-1].id

    def advice_on_remains(self) -> str:
        return (
            f'PostgreSQL keeps the removed text in dead rows until you run `VACUUM FULL "{self._inner._table}"` '
            "(and on the palace's table of closets, if it has one), in its write-ahead log until that is "
            "recycled, and in its backups."
        )


class ExactTable(Table):
    def _select(self, clause: str, values: list[Any], *, texts: bool = True) -> dict[int, Row]:
        columns = f"rowid, id, {'document' if texts else 'NULL'}, metadata_json"
        with self._inner._cursor() as cursor:
            values = [self._inner._collection_id(cursor), *values]
            found = cursor.execute(
                f"SELECT {columns} FROM documents WHERE collection_id = ? AND {clause}", values
            )
            return {key: Row(i, text or "", json.loads(metadata)) for key, i, text, metadata in found}

    def with_sources(self, sources: list[str], from_index: int) -> list[Row]:
        # Spelled as in MemPalace's index on the source.
        clause = (
            f"json_extract(metadata_json, '$.source_file') IN ({marks(sources)}) "
            "AND coalesce(json_extract(metadata_json, '$.chunk_index'), 0) >= ?"
        )
        return list(self._select(clause, [*sources, from_index]).values())

    def scan(self, where: Where, texts: bool) -> Iterator[Row]:
        last = 0
        while rows := self._select(f"rowid > ? ORDER BY rowid LIMIT {PAGE}", [last], texts=texts):
            yield from (row for row in rows.values() if passes(row.metadata, where))
            last = max(rows)

    def add(self, rows: list[Row], vectors: list[Sequence[float]]) -> None:
        inner, known = self._inner, self.collection.get(ids=[row.id for row in rows], include=[]).ids
        replace = inner._replace_fts

        # MemPalace walks its whole word index for each drawer, in search of an older entry.
        def index(cursor: Any, collection_id: int, drawer_id: str, text: str) -> None:
            if drawer_id in known:
                replace(cursor, collection_id, drawer_id, text)
            elif inner._fts_available(cursor):
                cursor.execute("INSERT INTO docs_fts VALUES (?, ?, ?)", [collection_id, drawer_id, text])
                known.append(drawer_id)

        inner._replace_fts = index
        try:
            super().add(rows, vectors)
        finally:
            del inner._replace_fts

    def remove(self, ids: list[str]) -> None:
        """With one walk of the word index, where MemPalace makes one for each drawer."""
        with self._inner._cursor(write=True) as cursor:
            values = [self._inner._collection_id(cursor), *ids]
            cursor.execute(f"DELETE FROM documents WHERE collection_id = ? AND id IN ({marks(ids)})", values)
            if self._inner._fts_available(cursor):
                cursor.execute(
                    f"DELETE FROM docs_fts WHERE collection_id = ? AND doc_id IN ({marks(ids)})", values
                )


def marks(values: list[Any]) -> str:
    return ",".join("?" * len(values))
