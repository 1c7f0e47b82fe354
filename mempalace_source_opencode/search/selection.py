"""The filters, applied to the word index and to the palace before either picks its best."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
from mempalace.config import normalize_wing_name
from numpy.typing import NDArray

from ..index.reader import Conversation, IndexReader
from ..model import Header
from ..palace.metadata import ADAPTER, Row, source_of
from ..palace.private.tables import Where
from ..support import dates
from .filters import Filters, is_path, same_name

# More than this many make a query that a back end may refuse.
_MOST_SOURCES = 2000


def session_of(row: Row) -> str:
    source = str(row.metadata.get("source_file", ""))
    return source.removeprefix(source_of("")) if source.startswith(source_of("")) else ""


def time_of(row: Row) -> int | None:
    try:
        written = row.metadata.get("authored_at") or row.metadata.get("filed_at")
        return round(datetime.fromisoformat(str(written)).timestamp() * 1000)
    except (ValueError, OSError, OverflowError):
        return None


class Selection:
    def __init__(self, filters: Filters, index: IndexReader, wing_of_folder: Callable[[str], str]) -> None:
        self.filters = filters
        self._narrows = bool(filters.projects or filters.sessions) or any(
            given is not None for given in (filters.wing, filters.file, filters.title)
        )
        known = index.conversations(None if self._narrows else [filters.not_session or ""], filters.fits_wing)
        self._local = {conversation.header.id for conversation in known}
        self._wings = {conversation.wing for conversation in known}
        in_projects = [c for c in known if filters.fits_project(c.header, c.wing)]
        self._project_wings = {conversation.wing for conversation in in_projects} or {
            wing_of_folder(project) for project in filters.projects if is_path(project)
        }
        self._chosen = self._choose(in_projects, index)

        layout = index.layout
        # Which of the index's passages fit, in the order of its layout.
        self.passages: NDArray[np.bool_] = (
            np.isin(layout.conversations, [conversation.id for conversation in self._chosen])
            if self._narrows
            else ~np.isin(layout.conversations, [conversation.id for conversation in known])
        )
        if self._is_dated:
            until = 2**62 if filters.until is None else filters.until
            self.passages &= np.isin(layout.exchanges, index.exchanges_between(filters.since or 0, until))

    @property
    def _is_dated(self) -> bool:
        return (self.filters.since, self.filters.until) != (None, None)

    def _choose(self, conversations: list[Conversation], index: IndexReader) -> list[Conversation]:
        filters = self.filters
        chosen = {
            c.id: c
            for c in conversations
            if filters.fits_session(c.header.id) and filters.fits_title(c.header.title)
        }
        if filters.file is None:
            return list(chosen.values())
        changed: dict[int, Conversation] = {}
        for number, file in index.changed_files():
            if (
                number in chosen
                and number not in changed
                and filters.fits_file(file, chosen[number].header.directory)
            ):
                changed[number] = chosen[number]
        return list(changed.values())

    def fits(self, row: Row) -> bool:
        """For a drawer that the index knows nothing of, or that the user has moved."""
        filters, metadata, session = self.filters, row.metadata, session_of(row)
        wing, source = str(metadata.get("wing", "")), str(metadata.get("source_file", ""))
        directory, time = str(metadata.get("directory", "")), time_of(row)
        files = str(metadata.get("files_changed") or ("" if session else source)).split(";")
        # A note, or a conversation from another machine, belongs to the project whose wing it is in.
        is_in_project = filters.fits_project(Header(session, 0, 0, directory=directory or source), wing) or (
            wing in self._project_wings and not (directory and session in self._local)
        )
        return (
            is_in_project
            and filters.fits_session(session)
            and filters.fits_wing(wing)
            and filters.fits_title(str(metadata.get("title", "")))
            and (filters.file is None or any(file and filters.fits_file(file, directory) for file in files))
            and (filters.fits_times(time, time) if time is not None else not self._is_dated)
        )

    def conditions(self) -> list[Where]:
        """Queries for the palace that between them reach the drawers that fit, and not many more."""
        filters = self.filters
        common: dict[str, object] = {}
        if wings := self._wing_spellings():
            common["wing"] = {"$in": wings}
        if filters.sessions:
            common["source_file"] = {"$in": [source_of(session) for session in filters.sessions]}
        elif filters.not_session:
            common["source_file"] = {"$ne": source_of(filters.not_session)}
        ours: dict[str, object] = {}
        if (filters.file, filters.title) != (None, None) and 0 < len(self._chosen) <= _MOST_SOURCES:
            ours["source_file"] = {"$in": [source_of(c.header.id) for c in self._chosen]}
        # Dates are kept as text, which Chroma cannot compare. Only our drawers have a time that is a number.
        bounds = []
        if filters.since is not None:
            bounds.append({"exchange_reach": {"$gte": filters.since}})
        if filters.until is not None:
            bounds.append({"exchange_reach": {"$lt": filters.until + dates.DAY}})
        if bounds:
            ours |= {"$and": bounds} if len(bounds) > 1 else bounds[0]
        return [common | ours, common | {"added_by": {"$ne": ADAPTER}}] if ours else [common]

    def _wing_spellings(self) -> list[str]:
        filters = self.filters
        if filters.wing is not None:
            names, wings = [filters.wing], {wing for wing in self._wings if same_name(wing, filters.wing)}
        elif filters.projects:
            names, wings = [name for name in filters.projects if not is_path(name)], set(self._project_wings)
        else:
            return []
        for name in names:
            plain = normalize_wing_name(name.strip())
            wings |= {name, plain, plain.replace("_", "-"), plain.replace("_", " ")}
        return sorted(wings)
