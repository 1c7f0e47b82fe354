"""Comparing folders as OpenCode recorded them, on this machine or another."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from .model import Header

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
    """Whether the glob fits the conversation's folder or one above it, in any letter case.

    A relative pattern may begin at any level, so `acme` fits `/work/acme/api`.
    """
    pattern = canonical(os.path.expanduser(pattern.strip())).replace("\\", "/").lower()
    if not pattern.startswith("/") and not _WINDOWS.match(pattern):
        pattern = f"*/{pattern}"
    # `api/**` is meant to include `api`, and the folders below follow anyway.
    pattern = pattern.removesuffix("/**")
    for path in filter(None, {header.directory, header.root}):
        folder = PurePosixPath(canonical(path).lower())
        for level in map(str, (folder, *folder.parents)):
            if level == pattern or fnmatchcase(level, pattern):
                return True
    return False
