"""Drawers with made-up vectors, which fill a palace without the model."""

import os
import shutil
import subprocess
import sys
import zlib
from contextlib import contextmanager

import numpy
import pytest

from mempalace_source_opencode.palace.access import open_to_write
from mempalace_source_opencode.palace.metadata import Row, source_of

from .pipeline import let_go


def vector_of(drawer_id):
    vector = numpy.random.default_rng(zlib.crc32(drawer_id.encode())).normal(size=384)
    return (vector / numpy.linalg.norm(vector)).tolist()


def fill(palace, session_id, count, start=0, text=None, **metadata):
    """Returns the rows, whose ids are the conversation's with `_0`, `_1` and so on."""
    metadata = {"source_file": source_of(session_id), "wing": "w", "room": "r", **metadata}
    rows = [
        Row(f"{session_id}_{n}", text or f"Passage {session_id}x{n} of many.", {**metadata, "chunk_index": n})
        for n in range(start, start + count)
    ]
    drawers = open_to_write(str(palace))
    for at in range(0, count, 250):
        drawers.add(rows[at : at + 250], [vector_of(row.id) for row in rows[at : at + 250]])
    return rows


def save_index(palace):
    """Has Chroma save its vector index and drop its queue, as it does about every 1,000 records."""
    open_to_write(str(palace)).remove([f"absent_{n}" for n in range(1000)])
    let_go(palace)


def damage_index(palace, how):
    """`drift` is MemPalace's quarantine. Any other name is the file that a save was cut short in."""
    let_go(palace)
    (folder,) = (ids.parent for ids in palace.glob("*/index_metadata.pickle") if "." not in ids.parent.name)
    if how == "drift":
        folder.rename(f"{folder}.drift-20270101-000000")
    else:
        os.truncate(folder / how, min((folder / how).stat().st_size // 2, 1000))


@contextmanager
def small_disk(folder, megabytes):
    """Mounts a disk of that size, and yields a function that fills it up but for so many bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Needs the right to mount a tmpfs")

    def leave(free):
        with (folder / "filler").open("wb") as filler:
            filler.write(bytes(max(shutil.disk_usage(folder).free - free, 0)))

    try:
        yield leave
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
