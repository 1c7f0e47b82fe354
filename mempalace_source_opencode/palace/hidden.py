"""Notices that a file in `~/.mempalace` has switched MemPalace away from the user's palace."""

import os
from contextlib import suppress
from pathlib import Path

from ..errors import UsageFailure
from ..support.environment import xdg_config_home
from ..support.host_config import config_file, read_config
from .identity import palace_exists

# Either makes MemPalace take the folder for an older install, with its settings and its palace.
_SWITCHES = ("config.json", "people_map.json")
_VARIABLES = ("MEMPALACE_CONFIG_DIR", "MEMPALACE_PALACE_PATH", "MEMPALACE_PALACE", "MEMPAL_PALACE_PATH")


def hidden_palace(palace: str) -> str | None:
    """What to tell the user, if `palace` is in use only for that reason."""
    folder, usual = Path.home() / ".mempalace", xdg_config_home() / "mempalace"
    is_chosen = any(map(os.environ.get, _VARIABLES)) or Path(palace) != folder / "palace"
    if is_chosen or config_file().parent != folder or "palace_path" in read_config():
        return None
    hidden = str(usual / "palace")
    with suppress(UsageFailure):
        hidden = os.path.expanduser(str(read_config(usual / "config.json").get("palace_path", hidden)))
    if not palace_exists(hidden) or os.path.realpath(hidden) == os.path.realpath(palace):
        return None
    causes = [name for name in _SWITCHES if (folder / name).is_file()] + ["palace"] * palace_exists(palace)
    return (
        f"MemPalace is not using your palace in {hidden}, but another in {palace}, because {folder} has "
        f"{' and '.join(f'`{name}`' for name in causes)}. To go back, move that out of the folder, and put any "
        f'settings in {usual / "config.json"}. To stay, set "palace_path" in {config_file()}.'
    )
