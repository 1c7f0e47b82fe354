"""Which stores and conversations a run is about."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import NoSource, UsageFailure
from ..model import Header, origin_store
from ..stores.catalog import find_layers, headers_in
from ..stores.locations import default_stores
from ..support.locations import Places
from ..support.path_matching import belongs_to, canonical, spellings
from ..transcripts.folder import Folder
from .request import Scope


def scope_of_path(path: str | None) -> Scope:
    """What the PATH of `mine` and `sync` means."""
    if path is None:
        return Scope(default_stores())
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not path.strip() or not target.exists():
        if _has_transcripts(path):
            return Scope([path])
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


def _has_transcripts(store: str) -> bool:
    """A store that has gone still names the transcripts that were made from it."""
    folder = Folder(Places.of())
    openings = filter(None, map(folder.opening, folder.ids()))
    return any(is_from(origin, [store]) for opening in openings for origin in opening.origins)


def is_from(origin: str, stores: Iterable[str]) -> bool:
    """Also for an origin that another system wrote."""
    path = canonical(origin_store(origin))
    return not {path, path.rpartition("/")[0]}.isdisjoint(map(canonical, stores))


def _has_projects(folder: str) -> bool:
    scope = Scope(default_stores(), projects=spellings(folder))
    return any(passes_filters(header, scope) for header in headers_in(scope.stores))


def passes_filters(header: Header, scope: Scope) -> bool:
    return (
        (not scope.sessions or header.id in scope.sessions)
        and (not scope.projects or any(belongs_to(header, folder) for folder in scope.projects))
        and (scope.since is None or header.updated >= scope.since)
        and (scope.until is None or header.created < scope.until)
    )
