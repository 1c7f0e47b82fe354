"""`sources.opencode` in MemPalace's config.json, and `MEMPALACE_SOURCE_OPENCODE_*` over it."""

import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_origin

import msgspec
from mempalace.config import sanitize_name

from .errors import UsageFailure
from .support.host_config import config_file, our_section

ENV_PREFIX = "MEMPALACE_SOURCE_OPENCODE_"

Size = Annotated[int, msgspec.Meta(ge=0, le=100_000)]


class Settings(msgspec.Struct, frozen=True):
    include_subagents: bool = False
    on_delete: Literal["keep", "forget"] = "keep"
    exclude_projects: list[str] = []
    exclude_titles: list[str] = []
    wings: dict[str, str] = {}
    keep_errors: bool = True
    redact: bool = True
    redact_patterns: list[str] = []
    redact_allow: list[str] = []
    exact_vectors: bool = False
    rerank: bool = True
    recall_at_start: bool = True
    recall_at_start_chars: Size = 4000
    recall_per_prompt: bool = True
    recall_per_prompt_chars: Size = 2400
    recall_threshold: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.5
    recall_notice: bool = True
    all_tools: bool = False
    serve_as_hub: bool = False


def load_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    section = our_section(set(Settings.__struct_fields__))
    given = [(key, value, f"sources.opencode.{key} in {config_file()}") for key, value in section.items()]
    given += [
        (name.removeprefix(ENV_PREFIX), value, name)
        for name, value in environment.items()
        if name.startswith(ENV_PREFIX) and value.strip()
    ]
    # RFC 002 has every source name its adapter under "type".
    return Settings(**dict(_checked(*setting) for setting in given if setting[:2] != ("type", "opencode")))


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
