"""Where our files are."""

import os
from pathlib import Path

import msgspec
import platformdirs
from mempalace.config import MempalaceConfig

from ..errors import UsageFailure
from .atomic import digest
from .host_config import config_file

APP = "mempalace-opencode"


class Places(msgspec.Struct, frozen=True):
    """Our folders, as they apply to one palace."""

    palace: str
    data: str
    state: str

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
    def wings(self) -> Path:
        return Path(self.data, "wings.json")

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
