"""Chroma's vector index, judged from its files: loading a damaged one can crash the process.

Chroma saves the index about every 1,000 records, in place, and then drops those records from its queue. So a
drawer's vector is either in the saved index or in the queue, and a save that is cut short loses the former.
"""

import os
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

DATABASE = "chroma.sqlite3"
_IDS = "index_metadata.pickle"
# Of hnswlib's header: the number of vectors, and the bytes for each.
_HEADER = struct.Struct("=20xQQ64x")
# A saved vector's links and ids.
_OVERHEAD = 400

# How each index was when it last could be loaded, and had every vector. Only a change to its files ends either.
_readable: dict[Path, object] = {}
_whole: dict[Path, object] = {}


@contextmanager
def database(palace: str) -> Iterator[Any]:
    """A snapshot. Chroma has its own SQLite library, whose locks a connection opened any other way would drop."""
    from mempalace.backends._inproc_sqlite import open_reader

    with closing(open_reader(os.path.join(palace, DATABASE), timeout=60)) as db:
        db.execute("BEGIN")
        yield db


def watched_files(palace: str) -> list[Path]:
    """Those that change when an index is saved or cut short, but not when it is read."""
    files = []
    for folder in sorted(filter(Path.is_dir, Path(palace).glob("*-*"))):
        # Until an index is saved, Chroma writes its other files at every start.
        files += sorted(folder.iterdir()) if (folder / _IDS).exists() else [folder / _IDS]
    return files


def blank_unused_room(palace: str) -> None:
    """A new index starts as 100 slots of uninitialised memory, which often holds text that the process handled."""
    for data in Path(palace).glob("*/data_level0.bin"):
        try:
            count, size = _HEADER.unpack(data.with_name("header.bin").read_bytes())
        except (FileNotFoundError, struct.error):
            count = size = 0
        for path, used in ((data, count * size), (data.with_name("length.bin"), count * 4)):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                unused = file.seek(0, os.SEEK_END) - file.seek(used)
                file.write(bytes(max(unused, 0)))


def remove_set_aside(palace: str) -> None:
    for pattern in ("*.drift-*", "*.corrupt-*"):
        for folder in filter(Path.is_dir, Path(palace).glob(pattern)):
            shutil.rmtree(folder)


def _stamps(folder: Path) -> list[tuple[str, int, int]]:
    found = []
    for file in sorted(folder.glob("*")):
        with suppress(FileNotFoundError):
            status = file.stat()
            found.append((f"{folder.name}/{file.name}", status.st_size, status.st_mtime_ns))
    return found


class VectorIndex:
    def __init__(self, palace: str, collection: str) -> None:
        self._palace = palace
        sql = """
            SELECT scope, s.id, c.id, coalesce(seq_id, 0) FROM collections c JOIN segments s ON s.collection = c.id
            LEFT JOIN max_seq_id ON segment_id = s.id WHERE name = ?
        """
        with database(palace) as db:
            segments = {scope: rest for scope, *rest in db.execute(sql, [collection])}
        segment, collection_id, saved_up_to = segments["VECTOR"]
        self.drawers: str = segments["METADATA"][0]
        self._names = {"drawers": self.drawers, "topic": f"%/{collection_id}", "saved": saved_up_to}
        self.folder = Path(palace, segment)
        self._stamp = saved_up_to, _stamps(self.folder)

    def _saved(self) -> set[str] | None:
        """The ids in the saved index, or None if it is half written."""
        from mempalace.backends.chroma import _SafePersistentDataUnpickler, _segment_appears_healthy

        if not _segment_appears_healthy(str(self.folder)):
            return None
        if not (self.folder / _IDS).exists():
            return set()
        try:
            saved = _SafePersistentDataUnpickler.load(str(self.folder / _IDS))
            ids = set(saved["id_to_label"] if isinstance(saved, dict) else saved.id_to_label)
            count, size = _HEADER.unpack((self.folder / "header.bin").read_bytes())
            links, end = (self.folder / "link_lists.bin").read_bytes(), 0
            for _ in range(count if links else 0):  # Each vector's upper links, after their length.
                end += 4 + struct.unpack_from("=I", links, end)[0]
            has_vectors = len(ids) <= count <= (self.folder / "data_level0.bin").stat().st_size // size
        except (PermissionError, MemoryError):
            raise
        except Exception:  # A damaged pickle can raise anything.
            return None
        return ids if has_vectors and end <= len(links) else None

    def is_unsaved(self) -> bool:
        """Then Chroma starts its files anew whenever it opens them."""
        return not self._saved()

    def is_half_written(self) -> bool:
        if _readable.get(self.folder) != self._stamp and self._saved() is None:
            return True
        _readable[self.folder] = self._stamp
        return False

    def lost(self) -> set[str]:
        """The drawers that have no vector. In a half-written index, all."""
        if _whole.get(self.folder) == self._stamp:
            return set()
        saved = self._saved()
        sql = "SELECT embedding_id FROM embeddings WHERE segment_id = :drawers"
        if saved is not None:
            # Operations 0 and 2 add and upsert. An update gives no vector to a drawer that has none.
            sql += """ EXCEPT SELECT id FROM embeddings_queue
                WHERE seq_id > :saved AND topic LIKE :topic AND operation IN (0, 2)"""
        with database(self._palace) as db:
            lost = {drawer_id for (drawer_id,) in db.execute(sql, self._names)} - (saved or set())
        if saved is not None and not lost:
            _whole[self.folder] = self._stamp
        return lost

    def room_to_save(self, records: int, dimensions: int) -> int:
        """The bytes that the next save may need, after so many more records."""
        sql = "SELECT count(*), max(length(vector)) FROM embeddings_queue WHERE seq_id > :saved AND topic LIKE :topic"
        with database(self._palace) as db:
            queued, width = db.execute(sql, self._names).fetchone()
        ids = sum(size for name, size, _ in self._stamp[1] if name.endswith(_IDS))
        return int(ids + (queued + records) * (max(width or 0, 4 * dimensions) + _OVERHEAD))

    def set_aside(self) -> None:
        """As MemPalace would, minutes later. Chroma then starts a new index from its queue."""
        from mempalace.backends.chroma import _clear_chroma_system_cache
        from mempalace.palace import mine_palace_lock

        with mine_palace_lock(self._palace):
            # Every client of this process, since they share the loaded index and would save it again.
            _clear_chroma_system_cache()
            stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
            self.folder.rename(f"{self.folder}.drift-{stamp}")
            # Other processes load the index anew when this file has changed.
            os.utime(os.path.join(self._palace, DATABASE))
