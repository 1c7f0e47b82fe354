"""Drawers that other tools filed from OpenCode conversations. We only ever list them."""

import re
from collections.abc import Callable

import msgspec

from ..palace.access import Drawers
from ..palace.metadata import Row

_ID = r"(?P<id>ses_[A-Za-z0-9]+)"
# The first that fits a `source_file` names the tool.
_SOURCES = {
    "MemPalace pull request 1484": rf"^opencode://.+#session={_ID}$",
    "opencode-mempalace-persistence": r"/oc-sessions/(?:[^/]+/)?sync_[^/]*_[0-9a-f]{12}\.txt$",
    "opencode-plugin-mempalace": rf"/opencode-mempalace-[^/]*/{_ID}\.md$",
    "the autosave template": rf"/sessions/{_ID}\.txt$",
    "a mine of our transcripts": rf"/mempalace-opencode/transcripts/{_ID}\.md$",
    "opencode-mempalacebackfill": rf"/{_ID}\.md$",
}
# The file's name holds only an ambiguous prefix of the id.
_SESSION_LINE = re.compile(rf"\bSession:\W*{_ID}")


class OtherSource(msgspec.Struct):
    tool: str
    source_file: str
    session_id: str | None
    # We have filed all of that conversation, so these drawers are duplicates.
    fully_filed: bool


def other_sources(drawers: Drawers, is_filed: Callable[[str], bool]) -> list[OtherSource]:
    found = {}
    # Every source has a first chunk, so the rest of a large palace need not be read.
    for row in drawers.scan({"chunk_index": 0}, texts=True):
        if recognised := _recognise(row):
            tool, session_id = recognised
            source = row.metadata["source_file"]
            found[source] = OtherSource(tool, source, session_id, bool(session_id and is_filed(session_id)))
    return sorted(found.values(), key=lambda source: (source.tool, source.source_file))


def _recognise(row: Row) -> tuple[str, str | None] | None:
    source = str(row.metadata.get("source_file", "")).replace("\\", "/")
    for tool, pattern in _SOURCES.items():
        if fit := re.search(pattern, source):
            named = fit if fit.lastgroup else _SESSION_LINE.search(row.text)
            return tool, named["id"] if named else None
    return None
