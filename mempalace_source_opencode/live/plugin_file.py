"""The copy of plugin.js in OpenCode's plugin folder, with this installation's paths filled in."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import yaml

from ..support.atomic import write_private
from .ipc.installation import Installation

NAME = "mempalace-source-opencode.js"
HERE = Path(__file__).absolute().parent
_BLANK = 'JSON.parse("{}")'


def render(installation: Installation) -> bytes:
    _, front_matter, skill = (HERE / "skills/mempalace/SKILL.md").read_text("utf-8").split("---\n", 2)
    commands = tomllib.loads((HERE / "commands.toml").read_text("utf-8"))
    # pipx and uv put only our own command on the PATH.
    python = f'"{installation.python}"' if sys.platform == "win32" else shlex.quote(installation.python)
    for command in commands.values():
        command["template"] = command["template"].format(mempalace=f"{python} -P -m mempalace")
    setup = {
        "relay": installation.command("relay", "plugin"),
        "mcp": installation.command("relay", "mcp"),
        "replaced": installation.replaced,
        "configFolder": str(Path(installation.plugin).parent.parent),
        "skills": str(HERE / "skills"),
        "skill": {"description": yaml.safe_load(front_matter)["description"], "content": skill.strip()},
        "commands": commands,
    }
    return (HERE / "plugin.js").read_text("utf-8").replace(_BLANK, json.dumps(setup, indent=2), 1).encode()


def is_current(installation: Installation) -> bool:
    path = Path(installation.plugin)
    return path.is_file() and path.read_bytes() == render(installation)


def write(installation: Installation) -> None:
    if not is_current(installation):
        write_private(Path(installation.plugin), render(installation))


def refresh(installation: Installation) -> None:
    """Brings the copy up to date after an upgrade, unless the user has removed it."""
    if Path(installation.plugin).exists():
        write(installation)
