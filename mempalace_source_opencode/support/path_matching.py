"""Comparing folders as OpenCode recorded them, on this machine or another."""

import os
import re
import unicodedata
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath

from ..model import Header

_WINDOWS = re.compile(r"[A-Za-z]:|\\\\")


def canonical(path: str) -> str:
    r"""`C:\x` and `c:/x/` are one folder."""
    if _WINDOWS.match(path):
        path = path.replace("\\", "/").lower()
    return path.rstrip("/") or path


def spellings(path: str) -> list[str]:
    """A path that the user typed, with and without its links resolved. It need not exist here."""
    if os.name != "nt" and _WINDOWS.match(path):
        return [path]
    path = os.path.expanduser(path)
    return sorted({os.path.abspath(path), os.path.realpath(path)})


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


def fits(text: str, glob: str) -> bool:
    """In any letter case or Unicode form. Only `*` and `?` are special, so `[private]` is literal."""
    text, glob = (unicodedata.normalize("NFC", given).casefold() for given in (text, glob))
    return fnmatchcase(text, glob.replace("[", "[[]"))


@cache
def _globs(pattern: str) -> set[str]:
    glob = canonical(pattern).replace("\\", "/")
    # `api/*` is meant to include `api`, and the folders below follow anyway.
    glob = re.sub(r"(?<=.)/\*+$", "", glob).removeprefix("./")
    if not glob.startswith("/") and not _WINDOWS.match(glob):
        return {f"*/{glob}"}
    # OpenCode records a folder with its links resolved.
    return {glob, *map(canonical, spellings(glob))}
