"""Reading and writing the palace itself. MemPalace's back ends load slowly, so only once they are needed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from typing import Any

from ..errors import Failure
from .identity import backend_files, palace_exists
from .metadata import Row, source_of
from .private.chroma_file import ChromaFile
from .private.imports import import_back_ends
from .private.tables import PAGE, Table, Where, fit_to_write, table_of

Vector = Sequence[float]

# Well within SQLite's limit on variables, and Chroma's on a batch.
_AT_ONCE = 500


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:  # Each back end has its own.
        raise Failure(
            f"Cannot {action} the palace: {str(error) or repr(error)}\n"
            "Your conversations are safe in their transcripts. Once that is mended, the next sync carries on."
        ) from error


def _slices(items: Iterable[Any]) -> Iterator[list[Any]]:
    items = list(items)
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))


def _spelled_out(where: Where) -> Where:
    """Chroma takes one condition, so several need an `$and`."""
    return (
        {"$and": [{key: value} for key, value in where.items()]}
        if where and len(where) > 1
        else where or None
    )


class Drawers:
    """The palace's drawers. Without a collection, an empty palace that cannot be written."""

    def __init__(self, collection: Any = None) -> None:
        self.collection = collection
        self._table = None if collection is None else table_of(collection)

    def fetch(
        self, ids: Iterable[str], session_ids: Iterable[str] = (), from_index: int = 0
    ) -> dict[str, Row]:
        """Those with the given ids, and the conversations' drawers from the given `chunk_index` on."""
        rows: dict[str, Row] = {}
        if self._table:
            with explained("read"):
                for sources in _slices(map(source_of, session_ids)):
                    rows |= {row.id: row for row in self._table.with_sources(sources, from_index)}
                for some in _slices(sorted(set(ids) - rows.keys())):
                    rows |= {row.id: row for row in self._table.with_ids(some)}
        return rows

    def page(self, offset: int, where: Where, *, texts: bool = False) -> list[Row]:
        """For a look at the first few. Each call starts at the beginning, so read on with `scan`."""
        return list(islice(self.scan(where, texts=texts), offset, offset + PAGE))

    def scan(self, where: Where, *, texts: bool = False) -> Iterator[Row]:
        """One pass, which holds nothing open between two rows."""
        if self._table:
            with explained("read"):
                yield from self._table.scan(where, texts)

    def nearest(self, vector: Vector, count: int, where: Where = None) -> list[tuple[Row, float]]:
        """With their cosines, best first. Raises `VectorsDamaged` rather than miss drawers."""
        with explained("search"):
            return (
                self._table.nearest([*map(float, vector)], count, _spelled_out(where)) if self._table else []
            )

    def matching(self, words: str, count: int, where: Where = None) -> list[tuple[Row, float]]:
        """A search of the back end's own index of words, with its BM25 scores, best first. It needs no vectors."""
        if not self._table:
            return []
        with explained("search"):
            return self._table.matching(words, count, _spelled_out(where))

    def vectors(self, ids: Iterable[str]) -> dict[str, Vector]:
        """Of those that have one."""
        vectors: dict[str, Vector] = {}
        wanted = set(ids)
        for some in _slices(wanted and wanted - self.without_vectors()):
            with explained("read"):
                found = self.collection.get(ids=some, include=["embeddings"])
            vectors |= {
                i: [*map(float, vector)] for i, vector in zip(found.ids, found.embeddings, strict=True)
            }
        return vectors

    def add(self, rows: list[Row], vectors: list[Vector]) -> None:
        if rows:
            with self._writing(rows, len(vectors[0])) as table:
                table.add(rows, vectors)

    def update(self, rows: list[Row]) -> None:
        for some in _slices(rows):
            with self._writing(some):
                self.collection.update(ids=[row.id for row in some], metadatas=[row.metadata for row in some])

    def remove(self, ids: list[str]) -> None:
        for some in _slices(ids):
            with self._writing([Row(i, "", {}) for i in some]) as table:
                table.remove(some)

    def set_vectors(self, vectors: dict[str, Vector]) -> None:
        """Of drawers that are `without_vectors`."""
        for some in _slices(vectors):
            with self._writing([Row(i, "", {}) for i in some], len(vectors[some[0]])) as table:
                table.set_vectors(some, [vectors[i] for i in some])

    @contextmanager
    def _writing(self, rows: list[Row], dimensions: int = 0) -> Iterator[Table]:
        assert self._table
        with explained("write to"):
            self._table.before_write(rows, dimensions)
            yield self._table

    def without_vectors(self) -> set[str]:
        """The drawers that search by meaning cannot find. Cheap while the index has not been saved again."""
        with explained("read"):
            return self._table.without_vectors() if self._table else set()

    def has_sound_vectors(self) -> bool:
        """Reads every vector that the index claims to have."""
        with explained("read"):
            return self._table.has_sound_vectors() if self._table else True

    def discard_vectors(self) -> None:
        """Sets the index aside, and closes the palace."""
        assert self._table
        with explained("repair"):
            self._table.discard_vectors()

    def advice_on_remains(self) -> str:
        assert self._table
        return self._table.advice_on_remains()


def load_back_ends() -> None:
    """Takes a third of a second, which is best spent while the model works and before the lock is held."""
    import_back_ends()
    import_module("mempalace.convo_miner")
    import_module("mempalace.miner")


def open_to_write(palace: str) -> Drawers:
    """Call it anew each time that the lock is taken: MemPalace reloads what another process has written."""
    import_back_ends()
    from mempalace.palace import get_collection

    with explained("open"):
        return Drawers(fit_to_write(lambda: get_collection(palace)))


def open_closets(palace: str) -> Drawers:
    """MemPalace's summaries of drawers, to write. Empty if it has made none."""
    from mempalace.backends import CollectionNotInitializedError
    from mempalace.palace import get_closets_collection

    with explained("open"):
        try:
            return Drawers(fit_to_write(lambda: get_closets_collection(palace, create=False)))
        except CollectionNotInitializedError:
            return Drawers()


def open_to_read(palace: str) -> Drawers:
    """Needs no lock, and creates nothing."""
    if not palace_exists(palace):
        return Drawers()
    import_back_ends()
    from mempalace.backends import CollectionNotInitializedError
    from mempalace.palace import get_collection

    with explained("open"):
        try:
            return Drawers(get_collection(palace, create=False, read_only=True))
        except CollectionNotInitializedError:
            return Drawers()


def open_file(palace: str) -> ChromaFile | None:
    """For when the back end is not loaded, or another thread is writing. None unless it is Chroma."""
    return ChromaFile(palace) if backend_files(palace) == ["chroma.sqlite3"] else None
