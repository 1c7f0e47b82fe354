"""The user's own MCP entries that run MemPalace's server."""

import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ..settings import ENV_PREFIX

_PROGRAM = re.compile(r"(^|[/\\])mempalace-mcp(\.exe)?$|^mempalace\.mcp_server$", re.IGNORECASE)
_PALACE = "MEMPALACE_PALACE_PATH"


class StockServer(msgspec.Struct, frozen=True):
    """Unless it is read-only, it keeps the palace from its first write on."""

    name: str
    command: list[str]
    environment: dict[str, str]

    @property
    def _flags(self) -> list[str]:
        start = max((n for n, word in enumerate(self.command) if _PROGRAM.search(word)), default=0)
        return [part for word in self.command[start + 1 :] for part in re.split(r"(?<=^--palace)=", word)]

    @property
    def palace_flag(self) -> str | None:
        words = self._flags
        return next(iter(words[words.index("--palace") + 1 :]), None) if "--palace" in words else None

    @property
    def is_read_only(self) -> bool:
        return "--read-only" in self._flags or asks_read_only(self.environment)

    @property
    def hindrance(self) -> str:
        return (
            f'The MCP entry "{self.name}" keeps the palace from its first write until OpenCode exits, '
            "which holds up capture."
        )

    def why_kept(self, workers: Mapping[str, str]) -> str:
        """Empty if the worker can stand in for it."""
        options = " ".join(self.own_options(workers))
        return options and (
            f"{self.hindrance} It is not replaced, since it has options of its own ({options}). "
            "Move them to MemPalace's config.json and run `mempalace-opencode setup`, or set serve_as_hub."
        )

    def serves(self, palace: str) -> bool:
        named = self.palace_flag or self.environment.get(_PALACE)
        return not named or os.path.realpath(os.path.expanduser(named)) == os.path.realpath(palace)

    def own_options(self, workers: Mapping[str, str]) -> list[str]:
        """The flags and variables that the worker, which runs with `workers`, would not honour in its place."""
        flags = [word for word in self._flags if word not in ("--palace", self.palace_flag)]
        return flags + [
            name
            for name, value in self.environment.items()
            if name.startswith("MEMPAL") and not name.startswith(ENV_PREFIX) and name != _PALACE
            if workers.get(name, "") != value
        ]


def asks_read_only(environment: Mapping[str, str]) -> bool:
    return environment.get("MEMPALACE_MCP_READ_ONLY", "").strip().lower() in ("1", "true", "yes", "on")


def stock_servers(entries: Mapping[str, Mapping[str, Any]], palace: str) -> list[StockServer]:
    """Those of OpenCode's MCP entries that are switched on and serve this palace."""
    servers = (
        StockServer(name, [*map(str, entry["command"])], _variables(entry.get("environment")))
        for name, entry in entries.items()
        if isinstance(entry.get("command"), list) and entry.get("enabled", True) and not entry.get("disabled")
    )
    return [s for s in servers if any(map(_PROGRAM.search, s.command)) and s.serves(palace)]


def _variables(table: object) -> dict[str, str]:
    return {name: str(value) for name, value in table.items()} if isinstance(table, dict) else {}
