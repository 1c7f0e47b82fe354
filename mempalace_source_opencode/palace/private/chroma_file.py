"""Chroma's drawers without Chroma, which takes a second to import and is not ours to use during a write."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import mempalace
from mempalace.config import MempalaceConfig

from ...errors import Failure
from ..drawers import ID_PREFIX
from ..metadata import Row, source_of
from .chroma import _filled
from .vector_index import DATABASE

_READERS = "mempalace.backends._inproc_sqlite"
_DRAWERS = """
    SELECT id, embedding_id FROM embeddings e WHERE segment_id = (
        SELECT s.id FROM segments s JOIN collections c ON c.id = s.collection WHERE name = ? AND scope = 'METADATA')
"""
_FIELD = "coalesce((SELECT string_value FROM embedding_metadata m WHERE m.id = e.id AND key = '{}'), '')"


def _readers() -> Any:
    """MemPalace's one safe way to open the file, without its package. A later import shares the module."""
    if _READERS not in sys.modules:
        spec = spec_from_file_location(
            _READERS, Path(mempalace.__file__).parent / "backends/_inproc_sqlite.py"
        )
        assert spec and spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
        sys.modules.setdefault(_READERS, module)
    return __import__(_READERS, fromlist=["open_reader"])


class ChromaFile:
    def __init__(self, palace: str) -> None:
        self._file = os.path.join(palace, DATABASE)

    def fetch(self, ids: Iterable[str]) -> dict[str, Row]:
        clause = "embedding_id IN (SELECT value FROM json_each(?))"
        return {row.id: row for row in self._select(clause, json.dumps(list(ids)))}

    def others(self, wing: str, count: int) -> list[Row]:
        """The wing's latest drawers that we did not file: notes first, then mined files and the like."""
        clause = f"""embedding_id NOT GLOB ? AND {_FIELD.format("wing")} = ?
            AND {_FIELD.format("source_file")} NOT GLOB ?
            ORDER BY {_FIELD.format("room")} != 'notes', id DESC LIMIT ?"""
        return self._select(clause, f"{ID_PREFIX}*", wing, source_of("*"), count)

    def added_by(self, name: str) -> list[Row]:
        having = "SELECT id FROM embedding_metadata WHERE key = 'added_by' AND string_value = ?"
        return self._select(f"id IN ({having}) ORDER BY id", name)

    def _select(self, clause: str, *values: object) -> list[Row]:
        try:
            with closing(_readers().open_reader(self._file, timeout=5)) as db:
                db.execute("BEGIN")
                keys = db.execute(f"{_DRAWERS} AND {clause}", [MempalaceConfig().collection_name, *values])
                return _filled(db, keys.fetchall())
        except sqlite3.Error as error:
            raise Failure(f"Cannot read the palace: {error}. Run `mempalace-opencode doctor`.") from error
