"""Drawers with made-up vectors, which fill a palace without the model."""

import zlib

import numpy

from mempalace_source_opencode.palace.access import open_to_write
from mempalace_source_opencode.palace.metadata import Row, source_of


def vector_of(drawer_id):
    vector = numpy.random.default_rng(zlib.crc32(drawer_id.encode())).normal(size=384)
    return (vector / numpy.linalg.norm(vector)).tolist()


def fill(palace, session_id, count, start=0, **metadata):
    """Returns the rows, whose ids are the conversation's with `_0`, `_1` and so on."""
    metadata = {"source_file": source_of(session_id), "wing": "w", "room": "r", **metadata}
    rows = [
        Row(f"{session_id}_{n}", f"Passage {session_id}x{n} of many.", {**metadata, "chunk_index": n})
        for n in range(start, start + count)
    ]
    drawers = open_to_write(str(palace))
    for at in range(0, count, 250):
        drawers.add(rows[at : at + 250], [vector_of(row.id) for row in rows[at : at + 250]])
    return rows
