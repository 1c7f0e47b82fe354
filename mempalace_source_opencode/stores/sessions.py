"""OpenCode's session object, as the JSON trees and the export files hold it."""

from collections.abc import Iterable

import msgspec

from ..model import Header
from ..support.text import storable
from .messages import InfoV1, Revert, Times

NO_PROJECT = "global"


class _Location(msgspec.Struct):
    directory: str = ""


class Session(msgspec.Struct, rename={"project_id": "projectID", "parent_id": "parentID"}):
    id: str
    time: Times
    title: str | None = None
    directory: str | None = None
    location: _Location | None = None
    project_id: str | None = None
    parent_id: str | None = None
    revert: Revert | None = None
    title_is_lost: bool = False

    def header(self, worktree: str = "", messages: Iterable[InfoV1] = ()) -> Header:
        """`messages` are read only as far as needed to find folders that the session does not name."""
        directory = self.location.directory if self.location else self.directory
        in_repository = self.project_id != NO_PROJECT
        if not directory or (in_repository and not worktree):
            paths = next((message.path for message in messages if message.path), None)
            if paths:
                directory, worktree = directory or paths.cwd, worktree or paths.root
        root = worktree if in_repository and worktree != "/" else ""
        return Header(
            id=self.id,
            created=int(self.time.created),
            updated=int(self.time.updated or self.time.created),
            title=storable(self.title or ""),
            directory=storable(directory or root),
            root=storable(root),
            project_id=storable(self.project_id or "") if in_repository else "",
            parent_id=storable(self.parent_id or ""),
            title_is_lost=self.title_is_lost,
        )
