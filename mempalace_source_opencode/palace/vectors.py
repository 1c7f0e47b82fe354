"""Gives drawers back the vectors that a damaged index lost. Their text and metadata are not touched."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

from .access import Drawers
from .metadata import Row

_BATCH = 128


def restore_vectors(
    writing: Callable[[], AbstractContextManager[Drawers]],
    embed: Callable[[list[Row]], Iterable[Sequence[float]]],
    *,
    ours_only: bool,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> int:
    """Returns how many. `writing` takes the palace lock, which is free while we embed. Safe to interrupt."""
    with writing() as drawers:
        lost = sorted(drawers.without_vectors())
    restored = 0
    for start in range(0, len(lost), _BATCH):
        progress("Restoring vectors", start, len(lost))
        with writing() as drawers:
            found = drawers.fetch(lost[start : start + _BATCH]).values()
        rows = [row for row in found if row.is_exact or row.stands_in_for or not ours_only]
        vectors = dict(zip((row.id for row in rows), embed(rows), strict=True))
        with writing() as drawers:
            # A drawer that was edited meanwhile has its new vector, and one that was deleted must stay so.
            now = drawers.fetch(vectors)
            vectors = {
                row.id: vectors[row.id] for row in rows if row.id in now and now[row.id].text == row.text
            }
            drawers.set_vectors(vectors)
        restored += len(vectors)
    return restored
