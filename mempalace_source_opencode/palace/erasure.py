"""Erases what a palace still has of drawers that were removed from it. It rewrites the database, so it is slow."""

from collections.abc import Iterable

from .access import Drawers, explained, open_closets, open_to_write
from .hallways import rebuild_hallways
from .identity import palace_exists
from .metadata import NOTE_SOURCE, Row, source_of
from .private import remains

# A closet's text names these.
_PLACE = ("source_file", "wing", "room")


def erase_remains(palace: str, session_ids: Iterable[str]) -> str | None:
    """Returns what remains beyond our reach, in words for the user. After a `Failure` or a kill, call it again.

    Call it under the palace lock, once the conversations' drawers are removed or replaced.
    """
    session_ids = sorted(set(session_ids))
    if not session_ids or not palace_exists(palace):
        return None
    sources, left = {s for key in session_ids for s in (source_of(key), NOTE_SOURCE + key)}, []
    rebuild_hallways(palace)
    # Setting a damaged index aside closes the palace, so that comes before we hold any of it.
    open_closets(palace)
    drawers, closets = open_to_write(palace), open_closets(palace)
    _renew_closets(closets, drawers, session_ids)
    with explained("erase the removed text from"):
        remains.scrub_write_log(sources)
        remains.scrub_vector_files(palace, [drawers.collection, closets.collection])
        if not remains.scrub_database(palace):
            left.append(drawers.advice_on_remains())
        left += (
            f"The text is still in {name}, a copy inside the palace that an interrupted `mempalace repair` left. "
            "Run that repair to its end."
            for name in remains.repair_copies_with(palace, sources)
        )
        if backups := remains.backups_with(palace, sources):
            left.append(
                "The text is still in backups that MemPalace made. Delete them once you can do without: "
                + ", ".join(map(str, backups))
            )
    return "\n".join(left) or None


def disown_deletions(rows: Iterable[Row]) -> None:
    """For those that a hub has removed for us. In MemPalace's log they would pass for the user's deletions."""
    if sources := {row.metadata["source_file"] for row in rows}:
        with explained("erase the removed text from"):
            remains.scrub_write_log(sources)


def remove_drawers(palace: str, ids: list[str]) -> None:
    if ids:
        remove_closets(palace, ids)
        open_to_write(palace).remove(ids)


def remove_closets(palace: str, drawer_ids: list[str]) -> None:
    closets = open_closets(palace)
    closets.remove(sorted(closets.fetch(drawer_ids)))


def _renew_closets(closets: Drawers, drawers: Drawers, session_ids: list[str]) -> None:
    """`mempalace compress` gives each drawer a closet with the same id, one of its sentences and its metadata."""
    found = closets.fetch([], session_ids)
    rows = drawers.fetch(found)
    kept = {
        i: row
        for i, row in rows.items()
        if all(row.metadata.get(k) == found[i].metadata.get(k) for k in _PLACE)
    }
    closets.remove(sorted(found.keys() - kept.keys()))
    closets.update([row for i, row in kept.items() if not row.metadata.items() <= found[i].metadata.items()])
