"""What `setup` decided. The relays and the worker take everything from this record."""

import os
from pathlib import Path

import msgspec

from ...errors import Failure
from ...settings import Settings, load_settings
from ...support.atomic import read_bytes
from ...support.environment import carried_environment
from ...support.locations import Places
from .messages import Window

RUN_SETUP = "Run `mempalace-opencode setup`."


class Installation(msgspec.Struct, frozen=True):
    python: str
    places: Places
    plugin: str
    # OpenCode may be started from a menu, without the variables of the shell that ran `setup`.
    environment: dict[str, str] = {}
    # The user's MCP entries that the plugin points at the worker, by name, with their own commands.
    replaced: dict[str, list[str]] = {}
    graph_in_palace: bool = False
    # One for each OPENCODE_CONFIG_DIR that `setup` has seen.
    plugin_copies: list[str] = []

    @classmethod
    def load(cls, record: Path) -> "Installation":
        try:
            return msgspec.json.decode(read_bytes(record), type=cls)
        except FileNotFoundError:
            raise Failure(f"The plugin is not set up. {RUN_SETUP}") from None
        except (OSError, msgspec.DecodeError) as error:
            raise Failure(f"Cannot read {record}: {error}. {RUN_SETUP}") from error

    @property
    def plugins(self) -> list[Path]:
        return [Path(file) for file in (self.plugin, *self.plugin_copies)]

    @property
    def record(self) -> Path:
        return record_of(self.places)

    @property
    def folder(self) -> Path:
        """For the worker's own files, all of which can be lost."""
        return self.places.palace_state / "live"

    @property
    def log(self) -> Path:
        return self.folder / "worker.log"

    def settings(self, window: Window) -> Settings:
        return load_settings(self.environment | dict(window.setting_variables))

    def command(self, module: str, *arguments: str) -> list[str]:
        # -P keeps the project's own files, in OpenCode's working folder, from being imported.
        return [
            self.python,
            "-P",
            "-m",
            f"mempalace_source_opencode.live.{module}",
            str(self.record),
            *arguments,
        ]

    def worker_environment(self) -> dict[str, str]:
        """The worker serves every window, so the one that starts it must not choose its settings."""
        windows_own = carried_environment()
        inherited = {name: value for name, value in os.environ.items() if name not in windows_own}
        # glibc would give each of the worker's threads a heap of its own, and never return it.
        return (
            {"MALLOC_ARENA_MAX": "2"}
            | inherited
            | self.environment
            | {"MEMPALACE_PALACE_PATH": self.places.palace}
        )


def record_of(places: Places) -> Path:
    return Path(places.data, "plugin.json")
