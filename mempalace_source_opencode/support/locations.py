"""Where our files are."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

import msgspec
import platformdirs
from mempalace.config import MempalaceConfig

from ..errors import UsageFailure
from .atomic import digest, make_private_folder
from .host_config import config_file

APP = "mempalace-opencode"
# What 0.1.0 kept in its state folder. Nothing in the data folder may take one of these names.
_STATE_OF_0_1 = ("palaces", "sync.log", "sync.log.1", "sync.log.2", "timer-run.json")


class Places(msgspec.Struct, frozen=True):
    """Our folders, as they apply to one palace."""

    palace: str
    data: str
    state: str

    def __post_init__(self) -> None:
        """The state folder is safe to delete, so it cannot be the data folder, as macOS and Windows have it.

        This also runs on decoding, so the folders that 0.1.0 recorded for the plugin lead to the same place.
        """
        if os.path.realpath(self.state) == os.path.realpath(self.data):
            msgspec.structs.force_setattr(self, "state", f"{self.data}-state")
            _move_state(self.data, self.state)

    @classmethod
    def of(cls, palace: str | Path | None = None) -> "Places":
        """For the given palace, or else the one that MemPalace is set to use."""
        try:
            path = MempalaceConfig(palace_path=palace).palace_path
        except TypeError as error:
            raise UsageFailure(
                f"palace_path in {config_file()} must be a path in quotes, or left out."
            ) from error
        return cls(
            palace=os.path.abspath(path),
            data=platformdirs.user_data_dir(APP, appauthor=False),
            state=platformdirs.user_state_dir(APP, appauthor=False),
        )

    @property
    def palace_key(self) -> str:
        return digest(os.path.normcase(os.path.realpath(self.palace)))

    @property
    def transcripts(self) -> Path:
        return Path(self.data, "transcripts")

    @property
    def forgotten(self) -> Path:
        return Path(self.data, "forgotten.json")

    @property
    def excluded(self) -> Path:
        return Path(self.data, "excluded.json")

    @property
    def wings(self) -> Path:
        return Path(self.data, "wings.json")

    @property
    def homes(self) -> Path:
        return Path(self.data, "homes.json")

    @property
    def choices(self) -> Path:
        return Path(self.data, "choices", f"{self.palace_key}.json")

    @property
    def palace_state(self) -> Path:
        """The folder for everything about this palace that can be rebuilt."""
        return Path(self.state, "palaces", self.palace_key)

    @property
    def log(self) -> Path:
        return Path(self.state, "sync.log")


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a URI with a host, so a UNC path's server becomes part of the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def _move_state(data: str, state: str) -> None:
    """All of it can be rebuilt, so a move that fails must not stop the command."""
    for name in _STATE_OF_0_1:
        if not os.path.exists(old := os.path.join(data, name)):
            continue
        with suppress(OSError):
            make_private_folder(Path(state))
            if not os.path.exists(new := os.path.join(state, name)):
                os.rename(old, new)
            elif os.path.isdir(old):  # A process of 0.1.0 was still running at the move.
                shutil.rmtree(old)
            else:
                os.unlink(old)
