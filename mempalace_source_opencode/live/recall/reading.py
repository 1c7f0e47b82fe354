"""The palace as recall reads it, with a prompt waiting: never behind a write."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from ...palace.access import open_file, open_to_read
from ...palace.drawers import ID_PREFIX
from ...palace.identity import palace_exists
from ...palace.metadata import ADAPTER, Row, source_of
from ...search.lookup import filed_ids
from ...support.atomic import digest
from ...support.locations import Places
from ..shared_palace import SharedPalace

NOTES = "notes"
_MOST_OTHERS = 100
# Enough for a turn that the worker is filing.
_WAIT_SECONDS = 0.4


class PalaceReader:
    def __init__(self, places: Places, palace: SharedPalace) -> None:
        self._places, self._palace, self.graph = places, palace, palace.graph
        # Only Chroma's drawers can be read without the back end.
        self._file = open_file(places.palace)
        self.can_be_bypassed = self._file is not None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Raises `Busy` where the caller can do without the back end, and would have to wait for it."""
        with self._palace.read_within(_WAIT_SECONDS) if self._file else self._palace.exclusive_read():
            yield

    def changed_among(self, drawers: Mapping[str, str]) -> set[str]:
        """Of drawers given with their texts' digests, those that the user has deleted or edited."""
        if not (drawers and palace_exists(self._places.palace)):
            return set()
        # Before the palace is read: a drawer that is filed in between would seem to have been deleted.
        filed = filed_ids(self._places, set(drawers))
        rows = self._fetch([filed.get(i, i) for i in drawers])
        found = {i: digest(row.text) for i in drawers if (row := rows.get(filed.get(i, i)))}
        still_to_file = {i for i in drawers if i.startswith(ID_PREFIX) and i not in filed and i not in found}
        return {i for i, text in drawers.items() if found.get(i) != text} - still_to_file

    def _fetch(self, ids: Collection[str]) -> dict[str, Row]:
        if self._file:
            return self._file.fetch(ids)
        with self.guard():
            return open_to_read(self._places.palace).fetch(ids)

    def others(self, wing: str) -> list[Row]:
        """What is in the wing besides conversations: the notes, then the rest in the order of MemPalace's wake-up."""
        if self._file:
            rows = self._file.others(wing, _MOST_OTHERS)
        else:
            with self.guard():
                drawers = open_to_read(self._places.palace)
                rows = drawers.page(0, {"$and": [{"wing": wing}, {"added_by": {"$ne": ADAPTER}}]}, texts=True)
        rows = [row for row in rows if not str(row.metadata.get("source_file")).startswith(source_of(""))]
        return sorted(rows, key=_rank, reverse=True)[:_MOST_OTHERS]


def _rank(row: Row) -> tuple[bool, float, str]:
    importance = row.metadata.get("importance")
    weight = importance if isinstance(importance, int | float) else 3
    return row.metadata.get("room") == NOTES, weight, str(row.metadata.get("filed_at", ""))
