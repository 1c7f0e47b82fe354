"""`sources.opencode` in MemPalace's config.json, and `MEMPALACE_SOURCE_OPENCODE_*` over it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

import msgspec
from mempalace.config import MempalaceConfig, sanitize_name

from .errors import UsageFailure

ENV_PREFIX = "MEMPALACE_SOURCE_OPENCODE_"

Size = Annotated[int, msgspec.Meta(ge=0, le=100_000)]


class Settings(msgspec.Struct, frozen=True):
    include_subagents: bool = False
    on_delete: Literal["keep", "forget"] = "keep"
    exclude_projects: list[str] = []
    exclude_titles: list[str] = []
    wings: dict[str, str] = {}
    redact: bool = True
    redact_patterns: list[str] = []
    redact_allow: list[str] = []
    exact_vectors: bool = False
    recall_at_start: bool = True
    recall_at_start_chars: Size = 4000
    recall_per_prompt: bool = True
    recall_per_prompt_chars: Size = 2400
    recall_threshold: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.5
    serve_as_hub: bool = False


_NAMES = set(Settings.__struct_fields__)
_GUARDS = {"exclude_projects", "exclude_titles", "redact_patterns", "on_delete"}


def config_file() -> Path:
    return Path(MempalaceConfig().config_dir, "config.json")


def read_config(path: Path | None = None) -> dict[str, Any]:
    """All of config.json. MemPalace passes over a broken one; we stop, or exclusions would lapse."""
    path = path or config_file()
    try:
        content = path.read_bytes().strip() if path.exists() else b""
        return msgspec.convert(json.loads(content or b"{}"), dict[str, Any])
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageFailure(f"Cannot read {path}: {error}. Correct it; it must be a JSON object.") from error


def load_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    given = [(key, value, f"sources.opencode.{key} in {config_file()}") for key, value in _section().items()]
    given += [
        (name.removeprefix(ENV_PREFIX), value, name)
        for name, value in environment.items()
        if name.startswith(ENV_PREFIX) and value.strip()
    ]
    # RFC 002 has every source name its adapter under "type".
    return Settings(**dict(_checked(*setting) for setting in given if setting[:2] != ("type", "opencode")))


def _section() -> dict[str, Any]:
    """Settings in a place that is not read are an error, or an exclusion would silently not apply."""
    path = config_file()
    found = _sections(read_config())
    ours = found.pop("sources > opencode", {})
    if misplaced := next(iter(found), None):
        raise UsageFailure(
            f'The settings under "{misplaced}" in {path} are not read. Move them into '
            '{"sources": {"opencode": {…}}}.'
        )
    if not isinstance(ours, dict):
        raise UsageFailure(f'"opencode" in {path} must be a JSON object, in braces.')
    if not os.environ.get("MEMPALACE_CONFIG_DIR"):
        for folder in (
            Path.home() / ".mempalace",
            Path(os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config", "mempalace"),
        ):
            if folder != path.parent and _stray_settings(folder / path.name) not in ([], [ours]):
                raise UsageFailure(
                    f"The settings in {folder / path.name} are not read, since MemPalace uses {path}. Move them there."
                )
    return ours


def _stray_settings(path: Path) -> list[Any]:
    try:
        return list(_sections(read_config(path)).values())
    except UsageFailure:
        return []  # Nothing reads this file, so it may stay broken.


def _sections(config: dict[str, Any]) -> dict[str, Any]:
    """Ours, and whatever else seems meant for us, by where it stands."""
    tables = {key.strip().lower(): value for key, value in config.items()}
    for outer, table in list(tables.items()):
        if isinstance(table, dict):
            tables |= {f"{outer} > {key.strip().lower()}": value for key, value in table.items()}
    found = {}
    for place, value in tables.items():
        has_settings = isinstance(value, dict) and not _NAMES.isdisjoint(key.lower() for key in value)
        is_named = has_settings and "opencode" in re.sub("[^a-z]", "", f"{place}{value.get('type')}")
        if value and (
            place == "sources > opencode" or is_named or place.removeprefix("sources > ") in _GUARDS
        ):
            found[place] = value
    return found


def _checked(key: str, value: Any, where: str) -> tuple[str, Any]:
    name = key.strip().lower()
    kind = Settings.__annotations__.get(name)
    if kind is None:
        from difflib import get_close_matches

        known = Settings.__struct_fields__
        near = get_close_matches(name, known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The settings are: {', '.join(known)}."
        raise UsageFailure(f"Unknown setting {where}. {hint}")
    try:
        value = msgspec.convert(
            _from_text(value, kind) if isinstance(value, str) else value, kind, strict=False
        )
        _validate(name, value)
    except (ValueError, re.error, msgspec.ValidationError) as error:
        choices = f" Use {' or '.join(kind.__args__)}." if name == "on_delete" else ""
        raise UsageFailure(f"Wrong value for {where}: {error}.{choices}") from error
    return name, value


def _from_text(text: str, kind: Any) -> Any:
    if get_origin(kind) is dict or (get_origin(kind) is list and re.match(r'\s*\[\s*["\]]', text)):
        return json.loads(text)
    if get_origin(kind) is list:
        return [text]
    word = text.strip().lower()
    return {"yes": True, "on": True, "no": False, "off": False}.get(word, word) if kind is bool else word


def _validate(name: str, value: Any) -> None:
    if isinstance(value, list | dict) and not all(item.strip() for item in value):
        raise ValueError("an entry is empty")
    if name == "redact_patterns":
        for pattern in value:
            if re.compile(pattern).match(""):
                raise ValueError(f"{pattern!r} matches empty text")
    if name == "wings":
        for wing in value.values():
            sanitize_name(wing, f"the wing {wing!r}")


def checked_wing(wing: str | None) -> str | None:
    try:
        return wing and str(sanitize_name(wing, "its name"))
    except ValueError as error:
        raise UsageFailure(f"Cannot use the wing {wing!r}: {error}. Use letters, digits and `_`.") from error
