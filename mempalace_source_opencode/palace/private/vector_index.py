"""Chroma's vector index, judged from its files without loading it.

Chroma saves the index about every 1,000 records, in place, and then drops those records from its queue. So a
drawer's vector is either in the saved index or in the queue, and a save that is cut short loses the former.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

DATABASE = "chroma.sqlite3"
_IDS = "index_metadata.pickle"
# Of hnswlib's header: the number of vectors, and the bytes for each.
_HEADER = struct.Struct("=20xQQ64x")

# How each index's files were when it last had every vector. Only a change to them can lose one.
_whole: dict[Path, object] = {}


@contextmanager
def database(palace: str) -> Iterator[Any]:
    """A snapshot. Chroma has its own SQLite library, whose locks a connection opened any other way would drop."""
    from mempalace.backends._inproc_sqlite import open_reader

    with closing(open_reader(os.path.join(palace, DATABASE), timeout=60)) as db:
        db.execute("BEGIN")
        yield db


class VectorIndex:
    def __init__(self, palace: str, collection: str) -> None:
        self._palace = palace
        sql = "SELECT scope, s.id, c.id FROM collections c JOIN segments s ON s.collection = c.id WHERE name = ?"
        with database(palace) as db:
            segments = {scope: rest for scope, *rest in db.execute(sql, [collection])}
        self._segment, self._collection = segments.get("VECTOR", ("none", ""))
        self._drawers = segments.get("METADATA", ("none", ""))[0]
        self.folder = Path(palace, self._segment)

    def _saved(self) -> set[str] | None:
        """The ids in the saved index, or None if it is half written."""
        from mempalace.backends.chroma import _SafePersistentDataUnpickler, _segment_appears_healthy

        if not _segment_appears_healthy(str(self.folder)):
            return None
        if not (self.folder / _IDS).exists():
            return set()
        try:
            saved = _SafePersistentDataUnpickler.load(str(self.folder / _IDS))
            count, size = _HEADER.unpack((self.folder / "header.bin").read_bytes())
            whole = (self.folder / "data_level0.bin").stat().st_size >= count * size
            return (
                set(saved["id_to_label"] if isinstance(saved, dict) else saved.id_to_label) if whole else None
            )
        except Exception:  # A damaged pickle can raise anything.
            return None

    def lost(self) -> set[str]:
        """The drawers that have no vector."""
        files = sorted(
            (file.name, (info := file.stat()).st_size, info.st_mtime_ns) for file in self.folder.glob("*")
        )
        if _whole.get(self.folder) == files:
            return set()
        unqueued = """
            SELECT embedding_id FROM embeddings WHERE segment_id = :drawers EXCEPT
            SELECT id FROM embeddings_queue WHERE topic LIKE '%/' || :collection AND vector IS NOT NULL
            AND seq_id > coalesce((SELECT seq_id FROM max_seq_id WHERE segment_id = :index), 0)
        """
        names = {"drawers": self._drawers, "collection": self._collection, "index": self._segment}
        with database(self._palace) as db:
            lost = {drawer_id for (drawer_id,) in db.execute(unqueued, names)}
        lost -= self._saved() or set()
        if not lost:
            _whole[self.folder] = files
        return lost
