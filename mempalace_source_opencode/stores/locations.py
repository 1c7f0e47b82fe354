"""Where OpenCode keeps its data."""

import os
from collections.abc import Mapping
from pathlib import Path


def default_stores(environment: Mapping[str, str] = os.environ) -> list[str]:
    """The data folder, which is the same on every platform, and the file that `OPENCODE_DB` names."""
    data = environment.get("XDG_DATA_HOME", "")
    folder = Path(data if os.path.isabs(data) else Path.home() / ".local" / "share", "opencode")
    named = environment.get("OPENCODE_DB", "")
    stores = [folder] if named in ("", ":memory:") else [folder, folder / named]
    return [os.path.realpath(store) for store in stores]
