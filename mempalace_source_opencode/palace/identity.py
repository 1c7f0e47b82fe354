"""Tells, without opening it, whether the palace is still the one that the state describes."""

import os
from pathlib import Path

import msgspec
from mempalace.config import MempalaceConfig
from msgspec.structs import replace

from ..support.atomic import digest, read_bytes, write_private

_REVISION_FILE = "opencode_source.json"
# MemPalace's settings that lead from one folder to other drawers.
_LOCATORS = (
    *("collection_name", "pgvector_dsn", "pgvector_namespace", "pgvector_shared_namespace"),
    *("qdrant_url", "qdrant_namespace", "milvus_uri", "milvus_db_name", "milvus_namespace"),
)


class Revision(msgspec.Struct, frozen=True):
    id: str
    collection: str
    # Counts our writes, so that a palace put back from a backup is seen to be behind.
    serial: int = 0


def backend_files(palace: str) -> list[str]:
    """Each back end leaves its database, or a marker for its server, in the palace's folder."""
    names = os.listdir(palace) if os.path.isdir(palace) else []
    databases = ("chroma.sqlite3", "sqlite_exact.sqlite3")
    return [name for name in names if name in databases or name.endswith("_backend.json")]


def palace_exists(palace: str | Path) -> bool:
    return bool(backend_files(str(palace)))


def revision_file(palace: str) -> Path:
    return Path(palace, _REVISION_FILE)


def _collection() -> str:
    config = MempalaceConfig()
    return digest([getattr(config, name) for name in _LOCATORS], length=6)


def read_revision(palace: str) -> Revision | None:
    try:
        revision = msgspec.json.decode(read_bytes(revision_file(palace)), type=Revision)
    except (FileNotFoundError, ValueError, msgspec.MsgspecError):
        return None
    return revision if palace_exists(palace) and revision.collection == _collection() else None


def has_reached(palace: str, revision: Revision | None) -> bool:
    found = read_revision(palace)
    return bool(found and revision and found.id == revision.id and found.serial >= revision.serial)


def advance_revision(palace: str) -> Revision:
    found = read_revision(palace)
    revision = (
        replace(found, serial=found.serial + 1) if found else Revision(os.urandom(8).hex(), _collection())
    )
    write_private(revision_file(palace), msgspec.json.encode(revision), flush=False)
    return revision
