"""Reading and writing the palace itself. MemPalace's back ends load slowly, so only once they are needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from ..errors import Busy, Failure
from .identity import palace_exists
from .metadata import Row, source_of

Vector = Sequence[float]

# Well within SQLite's limit on variables, and Chroma's on a batch.
_AT_ONCE = 500
_PAGE = 2000


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each back end has its own.
        raise Failure(
            f"Cannot {action} the palace: {str(error) or repr(error)}\n"
            "Nothing is lost: once that is mended, the next sync carries on."
        ) from error


def _slices(items: Iterable[Any]) -> Iterator[list[Any]]:
    items = list(items)
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))


def _rows(found: Any) -> list[Row]:
    texts = found.documents or [""] * len(found.ids)
    return [Row(i, text or "", m or {}) for i, text, m in zip(found.ids, texts, found.metadatas, strict=True)]


class Drawers:
    """The palace's drawers. Without a collection, an empty palace that cannot be written."""

    def __init__(self, collection: Any = None) -> None:
        self._collection = collection

    def _get(self, **arguments: Any) -> list[Row]:
        with _explained("read"):
            return [] if self._collection is None else _rows(self._collection.get(**arguments))

    def fetch(self, ids: Iterable[str], session_ids: Iterable[str] = ()) -> dict[str, Row]:
        """Those with the given ids, and every drawer whose source is one of the conversations."""
        include = ["documents", "metadatas"]
        rows: dict[str, Row] = {}
        for sources in _slices(map(source_of, session_ids)):
            rows |= {
                row.id: row for row in self._get(where={"source_file": {"$in": sources}}, include=include)
            }
        for some in _slices(sorted(set(ids) - rows.keys())):
            rows |= {row.id: row for row in self._get(ids=some, include=include)}
        return rows

    def page(self, offset: int, where: dict[str, Any] | None, *, texts: bool = False) -> list[Row]:
        include = ["documents", "metadatas"] if texts else ["metadatas"]
        return self._get(where=where, limit=_PAGE, offset=offset, include=include)

    def scan(self, where: dict[str, Any] | None, *, texts: bool = False) -> Iterator[Row]:
        offset = 0
        while rows := self.page(offset, where, texts=texts):
            yield from rows
            offset += len(rows)

    def vectors(self, ids: Iterable[str]) -> dict[str, Vector]:
        vectors: dict[str, Vector] = {}
        for some in _slices(ids):
            with _explained("read"):
                found = self._collection.get(ids=some, include=["embeddings"])
            vectors |= {
                i: [*map(float, vector)] for i, vector in zip(found.ids, found.embeddings, strict=True)
            }
        return vectors

    def add(self, rows: list[Row], vectors: list[Vector]) -> None:
        if rows:
            ids, texts, metadatas = map(list, zip(*rows, strict=True))
            with _explained("write to"):
                self._collection.upsert(ids=ids, documents=texts, metadatas=metadatas, embeddings=vectors)

    def update(self, rows: list[Row]) -> None:
        for some in _slices(rows):
            with _explained("write to"):
                self._collection.update(
                    ids=[row.id for row in some], metadatas=[row.metadata for row in some]
                )

    def remove(self, ids: list[str]) -> None:
        for some in _slices(ids):
            with _explained("write to"):
                self._collection.delete(ids=some)


def load_back_ends() -> None:
    """Takes half a second, which is best spent while the model works and before the lock is held."""
    import_module("mempalace.convo_miner")
    import_module("mempalace.miner")


@contextmanager
def palace_lock(palace: str) -> Iterator[None]:
    """MemPalace's writer lock, or `Busy` at once."""
    from mempalace.palace import MineAlreadyRunning, mine_palace_lock

    with ExitStack() as stack:
        try:
            stack.enter_context(mine_palace_lock(palace))
        except MineAlreadyRunning as error:
            holder = re.search(r"is held by (.*); wait", str(error), re.DOTALL)
            raise Busy(holder[1] if holder else "another writer") from error
        yield


def open_to_write(palace: str) -> Drawers:
    """Call it anew each time that the lock is taken: MemPalace reloads what another process has written."""
    from mempalace.palace import get_collection

    with _explained("open"):
        return Drawers(get_collection(palace))


def open_to_read(palace: str) -> Drawers:
    """Needs no lock, and creates nothing."""
    if not palace_exists(palace):
        return Drawers()
    from mempalace.backends import CollectionNotInitializedError
    from mempalace.palace import get_collection

    with _explained("open"):
        try:
            return Drawers(get_collection(palace, create=False, read_only=True))
        except CollectionNotInitializedError:
            return Drawers()
