"""Comparing folders as OpenCode recorded them, on this machine or another."""

import os
import posixpath
import re
import unicodedata
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath

from ..model import Header

_WINDOWS = re.compile(r"[A-Za-z]:|\\\\")
# How Windows names a folder of WSL's, and how WSL names a drive.
_WSL_SHARE = re.compile(r"//wsl(?:\$|\.localhost)/[^/]+(/.+)", re.IGNORECASE)
_WSL_DRIVE = re.compile(r"/mnt/([a-z])(/.+)")


def canonical(path: str) -> str:
    r"""`C:\x` and `c:/x/` are one folder."""
    if _WINDOWS.match(path):
        path = path.replace("\\", "/").lower()
    return path.rstrip("/") or path


def spellings(path: str) -> list[str]:
    """How OpenCode may have recorded a path that the user typed. It need not exist here."""
    if os.name != "nt" and _WINDOWS.match(path):
        found = {path}
    elif os.name == "nt" and re.match("/[^/]", path):
        found = {posixpath.normpath(path), os.path.abspath(path)}
    else:
        path = os.path.expanduser(path)
        found = {os.path.abspath(path), os.path.realpath(path)}
    return [*sorted(found), *sorted({_across_wsl(spelling) for spelling in found} - found)]


def _across_wsl(path: str) -> str:
    if share := _WSL_SHARE.fullmatch(path.replace("\\", "/")):
        return share[1]
    return f"{drive[1].upper()}:{drive[2]}" if (drive := _WSL_DRIVE.fullmatch(path)) else path


def is_under(path: str, folder: str) -> bool:
    return bool(path) and f"{canonical(path)}/".startswith(f"{canonical(folder).rstrip('/')}/")


def belongs_to(header: Header, folder: str) -> bool:
    return is_under(header.directory, folder) or is_under(header.root, folder)


def matches(header: Header, pattern: str) -> bool:
    """Whether the pattern fits the conversation's folder or one above it."""
    folders = [PurePosixPath(canonical(path)) for path in {header.directory, header.root} if path]
    levels = (str(level) for folder in folders for level in (folder, *folder.parents))
    globs = _globs(os.path.expandvars(os.path.expanduser(pattern.strip())))
    return any(fits(level, glob) for level in levels for glob in globs)


def title_matches(title: str, pattern: str) -> bool:
    return fits(title, f"*{pattern.strip()}*")


def fits(text: str, glob: str) -> bool:
    """Only `*` and `?` are special, so `[private]` is literal."""
    return fnmatchcase(_folded(text), _folded(glob).replace("[", "[[]"))


def _folded(text: str) -> str:
    """The same for any letter case, Unicode form or kind of space."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", text).casefold())


@cache
def _globs(pattern: str) -> set[str]:
    glob = canonical(pattern).replace("\\", "/")
    # `api/*` is meant to include `api`, and the folders below follow anyway.
    glob = re.sub(r"(?<=.)/\*+$", "", glob).removeprefix("./")
    if not glob.startswith("/") and not _WINDOWS.match(glob):
        return {f"*/{glob}"}
    # OpenCode records a folder with its links resolved.
    return {glob, *map(canonical, spellings(glob))}
