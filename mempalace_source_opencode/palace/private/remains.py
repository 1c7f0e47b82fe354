"""The files in which MemPalace keeps something of a drawer after it is deleted."""

import glob
import json
import mmap
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import Failure
from ..metadata import source_of
from ..room import require_room
from . import scrub
from .tables import table_of
from .vector_index import DATABASE, blank_unused_room, database, remove_set_aside

_DATABASES = (DATABASE, "sqlite_exact.sqlite3")
# Seconds that a reader may keep the database.
PATIENCE = 30


def scrub_vector_files(palace: str, collections: list[Any]) -> None:
    """They have no text of their own, only stray memory. Once an index is saved, Chroma writes no more of that."""
    tables = [table_of(collection) for collection in collections if collection is not None]
    for table in tables:
        table.save_new_index()
    if not any(table.without_vectors() for table in tables):
        remove_set_aside(palace)
    blank_unused_room(palace)


def scrub_database(palace: str) -> bool:
    """False if the drawers are not in a file of the palace."""
    files = [file for name in _DATABASES if (file := Path(palace, name)).is_file()]
    for file in files:
        # VACUUM writes a copy, and a journal as large.
        require_room(palace, 2 * file.stat().st_size, "erase the removed text from the palace's files")
        done = subprocess.run(
            [sys.executable, "-I", "-S", scrub.__file__, file, str(PATIENCE)],
            # The copy is as private as the palace, and on the disk whose room is known.
            env={**os.environ, "SQLITE_TMPDIR": palace},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            reason = done.stderr.strip() or "the work was interrupted"
            raise Failure(f"The removed text is still in {file}: {reason}. The next sync tries again.")
    return bool(files)


def scrub_write_log(sources: set[str]) -> None:
    """MemPalace logs the metadata, with the title, of each drawer that is deleted through its server."""
    for entry in _log_entries(b'"deleted_meta"'):
        if (source := (entry["params"].get("deleted_meta") or {}).get("source_file")) in sources:
            entry["params"]["deleted_meta"] = {"source_file": source}


def scrub_facts_from_write_log(ids_and_values: set[str]) -> None:
    """It logs each change to the knowledge graph in full."""
    for entry in _log_entries(b'"kg_') if ids_and_values else ():
        for part in ("params", "result"):
            if not ids_and_values.isdisjoint(map(str, (entry.get(part) or {}).values())):
                entry[part] = {}


def _log_entries(mark: bytes) -> Iterator[dict[str, Any]]:
    """Those with the mark. One that the caller shortens is written back."""
    from mempalace.config import _default_config_dir

    log = Path(_default_config_dir(), "wal", "write_log.jsonl")
    if not log.is_file():
        return
    with log.open("r+b") as file:
        while line := file.readline():
            if mark not in line:
                continue
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            yield entry
            if entry != json.loads(line):
                # In place and no longer, since servers append without a lock.
                file.seek(-len(line), os.SEEK_CUR)
                file.write(json.dumps(entry).encode().ljust(len(line.rstrip(b"\r\n"))))
                file.readline()


def backups_with(palace: str, sources: set[str]) -> list[Path]:
    """The copies that MemPalace's `repair` and `migrate` left, and that have drawers of these sources."""
    stem = glob.escape(os.path.normpath(palace))
    patterns = (".backup", ".pre-rebuild-*", ".pre-migrate.*", f"{os.sep}{DATABASE}.*backup*")
    backups = sorted(Path(found) for pattern in patterns for found in glob.glob(stem + pattern))
    return [
        backup
        for backup in backups
        if any(_mentions(file, sources) for file in (backup, *backup.glob("*.sqlite3*")))
    ]


def repair_copies_with(palace: str, sources: set[str]) -> list[str]:
    """The collections that an interrupted `mempalace repair` left in Chroma. One may be the only whole copy."""
    if not Path(palace, DATABASE).is_file():
        return []
    sql = """
        SELECT DISTINCT name FROM embedding_metadata m JOIN embeddings e USING (id)
        JOIN segments s ON s.id = e.segment_id JOIN collections c ON c.id = s.collection
        WHERE key = 'source_file' AND string_value IN (SELECT value FROM json_each(?)) AND name GLOB '*__repair_tmp'
    """
    with database(palace) as db:
        return [name for (name,) in db.execute(sql, [json.dumps(sorted(sources))])]


def _mentions(file: Path, sources: set[str]) -> bool:
    if not file.is_file() or not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        prefix, wanted = source_of("").encode(), tuple(source.encode() for source in sources)
        at, longest = -1, max(map(len, wanted))
        while (at := content.find(prefix, at + 1)) >= 0:
            if content[at : at + longest].startswith(wanted):
                return True
    return False
