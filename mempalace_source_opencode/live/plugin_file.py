"""The copy of plugin.js in OpenCode's plugin folder, with this installation's paths filled in."""

import json
import shlex
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

import yaml

from ..support.atomic import write_private
from ..support.environment import without_console
from .ipc.installation import Installation
from .tools import TOOLS, definition

NAME = "mempalace-source-opencode.js"
HERE = Path(__file__).absolute().parent
_BLANK = 'JSON.parse("{}")'


def render(installation: Installation) -> bytes:
    _, front_matter, skill = (HERE / "skills/mempalace/SKILL.md").read_text("utf-8").split("---\n", 2)
    commands = tomllib.loads((HERE / "commands.toml").read_text("utf-8"))
    # pipx and uv put only our own command on the PATH.
    python = f'"{installation.python}"' if sys.platform == "win32" else shlex.quote(installation.python)
    controls = [name for name, command in commands.items() if "template" not in command]
    for name, command in commands.items():
        template = command.get("template", "").format(mempalace=f"{python} -P -m mempalace")
        command["template"] = f"[/{name}] {template}".strip()
    setup = {
        "relay": [without_console(installation.python), *installation.command("relay", "plugin")[1:]],
        "mcp": installation.command("relay", "mcp"),
        "replaced": installation.replaced,
        "configFolder": str(Path(installation.plugin).parent.parent),
        "skills": str(HERE / "skills"),
        "skill": {"description": yaml.safe_load(front_matter)["description"], "content": skill.strip()},
        "commands": commands,
        "controls": controls,
        "tools": {name: definition(tool) for name, tool in TOOLS.items()},
    }
    return (HERE / "plugin.js").read_text("utf-8").replace(_BLANK, json.dumps(setup, indent=2), 1).encode()


def is_current(installation: Installation, path: Path) -> bool:
    return path.is_file() and path.read_bytes() == render(installation)


def write(installation: Installation, paths: Iterable[Path]) -> None:
    for path in paths:
        if not is_current(installation, path):
            write_private(path, render(installation))


def refresh(installation: Installation) -> None:
    """Brings each copy up to date after an upgrade, unless the user has removed it."""
    write(installation, filter(Path.exists, installation.plugins))
