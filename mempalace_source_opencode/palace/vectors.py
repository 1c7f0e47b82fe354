"""Gives drawers back the vectors that a damaged index lost. Their text and metadata are not touched."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from ..errors import Busy
from .access import Drawers, open_to_read, open_to_write
from .embedding import Embedder, EmbeddingPool
from .lock import palace_lock
from .private import vector_index

_BATCH = 128


def vector_files(palace: str) -> list[Path]:
    """No vector is lost without a change to one of these, or to the names in the palace's folder."""
    return vector_index.watched_files(palace)


def drawers_without_vectors(palace: str) -> set[str]:
    """By reading every vector. If the index gives wrong answers, none of it counts."""

    def look(drawers: Drawers) -> set[str]:
        return (
            drawers.without_vectors()
            if drawers.has_sound_vectors()
            else {row.id for row in drawers.scan(None)}
        )

    if not look(open_to_read(palace)):
        return set()
    # It may have been another's write that we saw.
    try:
        with palace_lock(palace, wait=2):
            return look(open_to_read(palace))
    except Busy:
        return look(open_to_read(palace))


def discard_unsound_index(palace: str) -> None:
    """Call it under the palace lock."""
    if not (drawers := open_to_write(palace)).has_sound_vectors():
        drawers.discard_vectors()


def restore_vectors(
    writing: Callable[[], AbstractContextManager[Drawers]],
    embedder: Embedder,
    *,
    ours_only: bool,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> int:
    """Returns how many. `writing` takes the palace lock, which is free while we embed. Safe to interrupt."""
    with writing() as drawers:
        lost = sorted(drawers.without_vectors())
    restored = 0
    with closing(EmbeddingPool(embedder)) as pool:
        for start in range(0, len(lost), _BATCH):
            progress("Restoring vectors", start, len(lost))
            with writing() as drawers:
                found = drawers.fetch(lost[start : start + _BATCH]).values()
            rows = [row for row in found if row.is_exact or row.stands_in_for or not ours_only]
            if not rows:
                continue
            promised = pool.submit({row.text: row.metadata for row in rows})
            vectors = {text: future.result()[place] for text, (future, place) in promised.items()}
            with writing() as drawers:
                # A drawer that was edited meanwhile has its new vector, and one that was deleted must stay so.
                now = drawers.fetch(row.id for row in rows)
                rows = [row for row in rows if row.id in now and now[row.id].text == row.text]
                drawers.set_vectors({row.id: vectors[row.text] for row in rows})
            restored += len(rows)
    return restored
