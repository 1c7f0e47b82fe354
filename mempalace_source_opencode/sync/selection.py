"""Which conversations a run takes up, and why it leaves the others out."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..errors import NoSource, UsageFailure
from ..model import Header, origin_path
from ..settings import Settings
from ..stores.catalog import find_layers, headers_in
from ..stores.locations import default_stores
from ..support.path_matching import belongs_to, fits, matches, spellings
from ..transcripts.forgotten import ForgetList
from .request import Scope

FORGOTTEN = "forgotten"
EXCLUDED_PROJECT = "in an excluded project"
EXCLUDED_TITLE = "with an excluded title"
SUBAGENT = "started by an agent"
EMPTY = "empty"
FILTERED = "outside this run's filters"


def scope_of_path(path: str | None) -> Scope:
    """What the PATH of `mine` and `sync` means."""
    if path is None:
        return Scope(default_stores())
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not path.strip() or not target.exists():
        raise NoSource(f"{path!r} does not exist. Give `~` for all history, a project's folder, or a store.")
    if target == Path.home().resolve() or str(target) == default_stores()[0]:
        return Scope(default_stores())
    if layers := find_layers([str(target)]):
        for layer in layers:
            layer.close()
        if target.is_dir() and all(layer.name == "export" for layer in layers) and _has_projects(path):
            raise UsageFailure(
                f"{path} holds both export files and projects. For the projects, run `mempalace-opencode sync "
                "--project` with that path. For the exports, move them to a folder of their own."
            )
        return Scope([str(target)])
    if not target.is_dir():
        raise NoSource(f"{path} is neither an OpenCode database nor a file written by `opencode export`.")
    return Scope(default_stores(), projects=spellings(path))


def _has_projects(folder: str) -> bool:
    scope = Scope(default_stores(), projects=spellings(folder))
    return any(passes_filters(header, scope) for header in headers_in(scope.stores))


class Selection:
    def __init__(self, scope: Scope, settings: Settings, forgotten: ForgetList) -> None:
        self._scope = scope
        self._settings = settings
        self._forgotten = forgotten
        self.headers: Mapping[str, Header] = {}
        stores = {Path(store) for store in scope.stores}
        self.is_in_stores = cache(
            lambda origin: not stores.isdisjoint({origin_path(origin), origin_path(origin).parent})
        )

    def barred(self, header: Header) -> str | None:
        """Why the conversation must be in no palace, if so. An agent's conversation shares its parent's fate."""
        for _ in range(20):  # Bounded, in case parents form a loop.
            if self._forgotten.covers(header) or header.parent_id in self._forgotten.ids:
                return FORGOTTEN
            if any(matches(header, pattern) for pattern in self._settings.exclude_projects):
                return EXCLUDED_PROJECT
            if any(title_matches(header.title, pattern) for pattern in self._settings.exclude_titles):
                return EXCLUDED_TITLE
            if header.parent_id not in self.headers:
                break
            header = self.headers[header.parent_id]
        return None

    def unused_patterns(self) -> list[str]:
        """Those in the settings that fit no conversation, and so may be misspelt."""
        settings, headers = self._settings, self.headers.values()
        paths = [
            p
            for p in (*settings.exclude_projects, *settings.wings)
            if not any(matches(h, p) for h in headers)
        ]
        return paths + [
            p for p in settings.exclude_titles if not any(title_matches(h.title, p) for h in headers)
        ]

    def passes_filters(self, header: Header) -> bool:
        return passes_filters(header, self._scope)

    def left_out(self, header: Header) -> str | None:
        if not self.passes_filters(header):
            return FILTERED
        wants_subagents = self._scope.include_subagents or self._settings.include_subagents
        return self.barred(header) or (SUBAGENT if header.parent_id and not wants_subagents else None)


def passes_filters(header: Header, scope: Scope) -> bool:
    return (
        (not scope.sessions or header.id in scope.sessions)
        and (not scope.projects or any(belongs_to(header, folder) for folder in scope.projects))
        and (scope.since is None or header.updated >= scope.since)
        and (scope.until is None or header.created < scope.until)
    )


def title_matches(title: str, pattern: str) -> bool:
    return fits(title, f"*{pattern.strip()}*")
