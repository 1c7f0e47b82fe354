"""MemPalace's config.json, and our section of it."""

import json
import os
import re
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from mempalace.config import MempalaceConfig

from ..errors import UsageFailure
from .environment import xdg_config_home

_OURS = "sources > opencode"
_SHAPE = '{"sources": {"opencode": {…}}}'
# Outside any section, these can only be meant for us.
_TELLING = {"exclude_projects", "exclude_titles", "redact_patterns", "on_delete"}


def config_file() -> Path:
    return Path(MempalaceConfig().config_dir, "config.json")


def read_config(path: Path | None = None) -> dict[str, Any]:
    """All of it. MemPalace passes over a broken one; we stop, or exclusions would lapse."""
    path = path or config_file()
    try:
        content = path.read_bytes().strip() if path.exists() else b"{}"
        if not content:
            raise UsageFailure(f"{path} is empty. Restore it, or write {{}} into it if you want no settings.")
        return msgspec.convert(json.loads(content), dict[str, Any])
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageFailure(f"Cannot read {path}: {error}. Correct it; it must be a JSON object.") from error


def our_section(names: Set[str]) -> dict[str, Any]:
    """Settings of these `names` in a place that is not read are an error too."""
    path = config_file()
    found = _sections(read_config(path), names)
    ours: dict[str, Any] = found.pop(_OURS) if isinstance(found.get(_OURS), dict) else {}
    if misplaced := next(iter(found), None):
        raise UsageFailure(
            f'The settings under "{misplaced}" in {path} are not read. Write them as {_SHAPE}.'
        )
    for other in _files_not_in_use(path):
        stray = {}
        with suppress(UsageFailure):  # Nothing reads that file, so it may stay broken.
            stray = _sections(read_config(other), names)
        if stray and stray != {_OURS: ours}:
            # A config.json in the old place switches MemPalace to the palace there.
            is_switched = path.parent.name == ".mempalace" and not (path.parent / "palace").exists()
            way_out = f"Move them to {path}, which MemPalace uses."
            way_out = (
                f"Merge {path} into that file and delete it: it hides your palace."
                if is_switched
                else way_out
            )
            raise UsageFailure(f"The settings in {other} are not read. {way_out}")
    return ours


def _files_not_in_use(in_use: Path) -> set[Path]:
    if os.environ.get("MEMPALACE_CONFIG_DIR"):
        return set()
    folders = (Path.home() / ".mempalace", xdg_config_home() / "mempalace")
    return {folder / in_use.name for folder in folders} - {in_use}


def _sections(config: dict[str, Any], names: Set[str]) -> dict[str, Any]:
    """Ours, and whatever else seems meant for us, by where it stands."""
    places = {key.strip().lower(): value for key, value in config.items()}
    for outer, table in list(places.items()):
        if isinstance(table, dict):
            places |= {f"{outer} > {key.strip().lower()}": value for key, value in table.items()}
    return {place: value for place, value in places.items() if value and _is_for_us(place, value, names)}


def _is_for_us(place: str, value: Any, names: Set[str]) -> bool:
    if place == _OURS or place.removeprefix("sources > ") in _TELLING:
        return True
    if not isinstance(value, dict):
        return place == "sources"
    label = re.sub("[^a-z]", "", f"{place}{value.get('type')}")
    return "opencode" in label and not names.isdisjoint(key.lower() for key in value)
