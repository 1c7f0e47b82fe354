"""The home folders that our data folder has lived in, so that history follows its owner to a new machine."""

import os
from functools import cache

import msgspec
from msgspec.structs import replace

from ..model import Header
from .decisions import DecisionFile, Versioned
from .locations import Places
from .path_matching import canonical, is_under


class Home(msgspec.Struct, frozen=True):
    folder: str
    # OpenCode's data folder there.
    store: str
    # Names the file of choices for the palace that was in use there.
    palace_key: str = ""


class Homes(Versioned):
    homes: list[Home] = []
    # Stores and export files that were read only because the user named them.
    other_stores: list[str] = []

    def variants(self, header: Header) -> list[Header]:
        """It, and as it would be in each other home: `~/secret` is the same project after a move."""
        folders = _folders(os.path.expanduser("~"), *(home.folder for home in self.homes))
        return [header] + [
            replace(header, directory=_moved(header.directory, old, new), root=_moved(header.root, old, new))
            for old in folders
            if len(folders) > 1 and is_under(header.project_folder, old)
            for new in folders - {old}
        ]


@cache
def _folders(*homes: str) -> set[str]:
    return set(map(canonical, homes)) - {"", "/"}


def _moved(path: str, old: str, new: str) -> str:
    return new + canonical(path)[len(old) :] if is_under(path, old) else path


def homes_file(places: Places, *, dry_run: bool = False) -> DecisionFile[Homes]:
    return DecisionFile(places.homes, Homes, dry_run=dry_run)
