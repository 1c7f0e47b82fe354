"""Search and reading, as text for an agent."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ...search import listing, reading, run
from ...search.filters import Filters, file_filter, project_filter
from ...search.hit import Hit
from ...settings import Settings
from ...support.dates import parse_date
from ...support.locations import Places
from ...support.text import counted, shorten
from ..recall.deleted import without_deleted
from ..recall.reading import PalaceReader
from ..shared_palace import SharedPalace
from ..tools import Read, Search

_MOST_FILES = 5
_WIDER = "Only this project was searched. Set all_projects to look in every one."


def search(
    tool: Search,
    directory: str,
    wing: str,
    places: Places,
    settings: Settings,
    guard: Callable[[], AbstractContextManager[object]],
) -> tuple[str, list[str]]:
    """What was found, and remarks on the search."""
    # The wing also covers the project's other checkouts.
    is_here = not (tool.project or tool.all_projects or tool.session)
    filters = Filters(
        projects=project_filter(tool.project, directory) if tool.project else [],
        wing=wing if is_here else None,
        since=parse_date(tool.since) if tool.since else None,
        until=parse_date(tool.until, end=True) if tool.until else None,
        file=file_filter(tool.file, directory) if tool.file else None,
        sessions=[tool.session] if tool.session else [],
    )
    notes: list[str] = []
    if tool.query.strip():
        hits = run.search(
            tool.query,
            filters,
            places=places,
            settings=settings,
            limit=tool.limit,
            guard=guard,
            note=notes.append,
        )
        found = [f"[{_source(hit)}]\n{hit.text}" for hit in hits]
    else:
        listed = listing.conversations(filters, places=places, settings=settings)
        found = [_line(conversation) for conversation in listed[: tool.limit]]
        if len(listed) > tool.limit:
            notes.append(f"{len(listed) - tool.limit} more fit.")
    return "\n".join(found), [*notes, _WIDER] if is_here else notes


def read(tool: Read, places: Places, settings: Settings, palace: SharedPalace) -> str:
    turn, last = (tool.turn, None) if tool.turn else (None, tool.around + 1)
    chosen = reading.read(
        tool.session, places=places, settings=settings, turn=turn, context=tool.around, last=last
    )
    return reading.rendered(without_deleted(chosen, places, settings, PalaceReader(places, palace)))


def _source(hit: Hit) -> str:
    where = f"session {hit.session}" if hit.session else f"id {hit.drawer}"
    parts = (
        hit.date[:10],
        hit.wing,
        shorten(hit.title or hit.source, 100),
        where,
        hit.turn and f"turn {hit.turn}",
    )
    return " | ".join(part for part in parts if part)


def _line(conversation: listing.Conversation) -> str:
    files = ", ".join(conversation.files_changed[:_MOST_FILES])
    parts = (
        f"{conversation.updated:%Y-%m-%d %H:%M}",
        conversation.wing,
        shorten(conversation.title, 100),
        f"session {conversation.id}",
        counted(conversation.exchanges, "turn"),
        files and f"changed {files}",
    )
    return " | ".join(filter(None, parts))
