"""Reads the user's OpenCode configuration for what bears on us. Nothing here writes to it."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...errors import Failure
from ...support.environment import xdg_config_home
from .. import plugin_file

RIVAL_ADVICE = "is another MemPalace plugin. If it saves conversations, each is filed twice: remove it."
FILES = ("config.json", "opencode.json", "opencode.jsonc")
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
# OpenCode substitutes these before it parses, so they may stand outside a string.
_VARIABLE = re.compile(rf"{_STRING}|(\{{(?:env|file):[^}}]+\}})")
_STOCK_SERVER = re.compile(r"(^|[/\\])mempalace-mcp(\.exe)?$|^mempalace\.mcp_server$", re.IGNORECASE)


class StockServer(msgspec.Struct, frozen=True):
    """An MCP entry that runs MemPalace's own server, which keeps the palace from its first write on."""

    name: str
    command: list[str]
    environment: dict[str, str]

    @property
    def palace_flag(self) -> str | None:
        words = [part for word in self.command for part in re.split(r"(?<=^--palace)=", word)]
        return next(iter(words[words.index("--palace") + 1 :]), None) if "--palace" in words else None

    def serves(self, palace: str) -> bool:
        named = self.palace_flag or self.environment.get("MEMPALACE_PALACE_PATH")
        return not named or os.path.realpath(os.path.expanduser(named)) == os.path.realpath(palace)


def config_folder() -> Path:
    return xdg_config_home() / "opencode"


class OpenCodeConfig:
    """The user's global configuration. `unreadable` has a sentence for each file that was passed over."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        self._documents: dict[Path, dict[str, Any]] = {}
        named = [Path(os.environ["OPENCODE_CONFIG"])] if os.environ.get("OPENCODE_CONFIG") else []
        for path in filter(Path.is_file, [*(config_folder() / name for name in FILES), *named]):
            try:
                self._documents[path] = _read(path)
            except Failure as failure:
                self.unreadable.append(str(failure))

    def stock_servers(self, palace: str) -> list[StockServer]:
        servers = (
            StockServer(name, entry["command"], _table(entry, "environment"))
            for name, entry in self._mcp_entries().items()
            if isinstance(entry.get("command"), list)
            and any(_STOCK_SERVER.search(str(word)) for word in entry["command"])
            and "--read-only" not in entry["command"]
            and entry.get("enabled", True)
            and not entry.get("disabled")
        )
        return [server for server in servers if server.serves(palace)]

    def rival_plugins(self) -> Iterator[str]:
        """Other MemPalace plugins, each with where it is listed."""
        for path, document in self._documents.items():
            for key in ("plugin", "plugins"):
                for entry in document[key] if isinstance(document.get(key), list) else []:
                    if "mempalace" in (name := _plugin_name(entry)).lower() and not name.startswith("-"):
                        yield f"{name} (in {path})"
        for folder in ("plugin", "plugins"):
            for path in sorted((config_folder() / folder).glob("*.[jt]s")):
                if path.name != plugin_file.NAME and path.is_file() and _files_conversations(path):
                    yield str(path)

    def _mcp_entries(self) -> dict[str, dict[str, Any]]:
        entries: dict[str, dict[str, Any]] = {}
        for document in self._documents.values():
            # OpenCode 2 nests them one level deeper.
            for table in (mcp := _table(document, "mcp"), _table(mcp, "servers")):
                for name in table:
                    entries[name] = entries.get(name, {}) | _table(table, name)
        return entries


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        for pattern in (_COMMENT, _LAST_COMMA):
            text = pattern.sub(lambda found: found[1] or " ", text)
        text = _VARIABLE.sub(lambda found: found[1] or "null", text)
        text = re.sub(r"\{env:([^}]+)\}", lambda found: json.dumps(os.getenv(found[1], ""))[1:-1], text)
        return msgspec.convert(json.loads(text.strip() or "{}"), dict[str, Any])
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise Failure(f"Cannot read {path}: {error}. Correct it, since OpenCode needs it too.") from error


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _plugin_name(entry: object) -> str:
    match entry:
        case str(name) | [str(name), *_] | {"package": str(name)}:
            return name
    return ""


def _files_conversations(plugin: Path) -> bool:
    source = plugin.read_text("utf-8", "replace").lower()
    return "mempalace" in source and "session" in source
