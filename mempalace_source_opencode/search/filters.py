"""What narrows a search or a list of conversations."""

import os
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import msgspec
from mempalace.config import normalize_wing_name

from ..model import Header
from ..support.path_matching import canonical, fits, is_under, spellings, title_matches

_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z]:")
_PATH = re.compile(r"[/\\]|^~|^\.\.?$|^[A-Za-z]:$")


class Filters(msgspec.Struct, frozen=True):
    """Times are epoch milliseconds."""

    # Each an absolute path or a name, as `project_filter` gives them. Any one of them may fit.
    projects: list[str] = []
    wing: str | None = None
    since: int | None = None
    until: int | None = None
    # A file, folder or glob in which the conversation changed something.
    file: str | None = None
    sessions: list[str] = []
    not_session: str | None = None
    title: str | None = None

    def fits_session(self, session_id: str) -> bool:
        return session_id != self.not_session and (not self.sessions or session_id in self.sessions)

    def fits_project(self, header: Header, wing: str) -> bool:
        return not self.projects or any(
            _is_project(header.directory, header.root, wing, project) for project in self.projects
        )

    def fits_wing(self, wing: str) -> bool:
        return self.wing is None or same_name(wing, self.wing)

    def fits_title(self, title: str) -> bool:
        return self.title is None or title_matches(title, self.title)

    def fits_times(self, first: int, last: int) -> bool:
        return (self.since is None or last >= self.since) and (self.until is None or first < self.until)

    def fits_file(self, file: str, directory: str) -> bool:
        """A relative path also fits the same file in any other checkout."""
        path = canonical(posixpath.normpath(posixpath.join(directory, file).replace("\\", "/")))
        return self.file is None or any(map(_file_test(self.file), (path, canonical(file))))


@lru_cache(maxsize=4096)
def same_name(one: str, other: str) -> bool:
    return bool(normalize_wing_name(one.strip()) == normalize_wing_name(other.strip()))


def is_path(project: str) -> bool:
    return bool(_PATH.search(project))


def project_filter(text: str, cwd: str | None = None) -> list[str]:
    """What someone in the folder `cwd` means by a path, a project's name, or `.` for the one that they are in."""
    here = Path(cwd or os.getcwd())
    if text == ".":
        roots = (f for f in (here, *here.parents) if f != Path.home() and (f / ".git").exists())
        return spellings(str(next(roots, here)))
    folder = text if _ABSOLUTE.match(text) else os.path.join(here, text)
    if is_path(text):
        return spellings(folder)
    return [text, *(spellings(folder) if os.path.isdir(folder) else ())]


def file_filter(text: str, cwd: str | None = None) -> str:
    """A relative path stays so, to fit any checkout, unless it names nothing but by the folder `cwd`."""
    starts_here = os.path.normpath(text).split(os.sep)[0] in (".", "..")
    return os.path.normpath(os.path.join(cwd or os.getcwd(), text)) if starts_here else text


@lru_cache(maxsize=4096)
def _is_project(directory: str, root: str, wing: str, project: str) -> bool:
    if is_path(project):
        return is_under(directory, project) or is_under(root, project)
    folders = (posixpath.basename(canonical(folder)) for folder in (root, directory) if folder)
    return any(same_name(name, project) for name in (wing, *folders))


@lru_cache(maxsize=8)
def _file_test(wanted: str) -> Callable[[str], bool]:
    places = spellings(wanted) if _ABSOLUTE.match(wanted) else []
    ending = posixpath.normpath(wanted.replace("\\", "/"))
    if "*" in wanted or "?" in wanted:
        globs = [*map(canonical, places), f"*/{ending}"]
        globs = [glob.replace("**/", "*") + tail for glob in globs for tail in ("", "/*")]
        return lambda path: any(fits(path, glob) for glob in globs)
    return lambda path: f"/{ending}/" in f"{path}/" or any(is_under(path, place) for place in places)
