"""Reads the user's OpenCode configuration for what bears on us. Nothing here writes to it."""

import json
import os
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from ...errors import Failure
from ...support.environment import xdg_config_home
from .. import plugin_file
from ..stock_server import StockServer, stock_servers

RIVAL_ADVICE = "is another MemPalace plugin. If it saves conversations, each is filed twice: remove it."
FILES = ("opencode.json", "opencode.jsonc")
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
# OpenCode substitutes these before it parses, so they may stand outside a string.
_VARIABLE = re.compile(rf"{_STRING}|(\{{(?:env|file):[^}}]+\}})")


def global_folder() -> Path:
    return xdg_config_home() / "opencode"


def config_folder() -> Path:
    """OpenCode 1 reads the named folder as well as the global one, and OpenCode 2 in its place."""
    named = os.environ.get("OPENCODE_CONFIG_DIR")
    return Path(named).absolute() if named else global_folder()


class OpenCodeConfig:
    """What OpenCode reads when started here. `unreadable` has a sentence for each file that was passed over."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        self._documents: dict[Path, dict[str, Any]] = {}
        project = _project_folders(Path.cwd())
        hidden = [folder / ".opencode" for folder in project]
        self._folders = list(dict.fromkeys([global_folder(), *hidden, config_folder()]))
        # A later file overrides an earlier one.
        files = [global_folder() / name for name in ("config.json", *FILES)]
        files += [Path(os.environ["OPENCODE_CONFIG"])] if os.environ.get("OPENCODE_CONFIG") else []
        files += [folder / name for folder in (*project, *self._folders[1:]) for name in FILES]
        for path in filter(Path.is_file, dict.fromkeys(files)):
            try:
                self._documents[path] = _read(path)
            except Failure as failure:
                self.unreadable.append(str(failure))

    def stock_servers(self, palace: str) -> list[StockServer]:
        """Those that can write, and so can hold the palace."""
        return [server for server in stock_servers(self._mcp_entries(), palace) if not server.is_read_only]

    def rival_plugins(self) -> Iterator[str]:
        """Other MemPalace plugins, each with where it is listed."""
        for path, document in self._documents.items():
            for key in ("plugin", "plugins"):
                for entry in document[key] if isinstance(document.get(key), list) else []:
                    if "mempalace" in (name := _plugin_name(entry)).lower() and not name.startswith("-"):
                        yield f"{name} (in {path})"
        for folder, name in product(self._folders, ("plugin", "plugins")):
            for path in sorted((folder / name).glob("*.[jt]s")):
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


def _project_folders(directory: Path) -> list[Path]:
    """From the repository's root, or else the disk's, down to the folder."""
    folders = [directory]
    while not (folders[0] / ".git").exists() and folders[0].parent != folders[0]:
        folders.insert(0, folders[0].parent)
    return folders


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
