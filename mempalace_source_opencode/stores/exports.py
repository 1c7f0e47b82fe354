"""Files written by `opencode export` (1.x) and `opencode session export` (2.x)."""

import json
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import msgspec

from ..errors import Unreadable
from ..hookspecs import hookimpl
from ..model import Copy, Header, Layer, Listing
from ..support.atomic import stamp
from .decoding import decode
from .messages import InfoV1, MessageList, decode_v2, part_or_damage
from .sessions import Session

FILE_LIMIT = 1 << 30

# Some releases print a line about the export before it.
_START = re.compile(r'\A(?:Exporting session[^\n{]*)?\s*(?=\{\s*"(?:info|messages)"\s*:)')
# A sanitized export keeps the conversation's id and has this in place of all its words.
_SANITIZED = re.compile(r"\[redacted:[^\]]*\]")


class _Message(msgspec.Struct):
    """1.x has `info` and `parts`; 2.x has `type`, and the rest beside it."""

    info: InfoV1 | None = None
    parts: list[msgspec.Raw] = []
    id: str = ""
    type: str = ""


class _Export(msgspec.Struct):
    info: Session
    messages: list[msgspec.Raw]


def _text(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), "replace")


class _ExportFile:
    name = "export"
    generation = 2

    def __init__(self, path: Path) -> None:
        self.path = path

    def _load(self) -> tuple[Header, _Export]:
        if self.path.stat().st_size > FILE_LIMIT:
            raise Unreadable(f"it is over {FILE_LIMIT >> 30} GB. Import it into OpenCode and sync that store")
        try:
            export = decode(_START.sub("", _text(self.path.read_bytes())).encode(), _Export)
        except json.JSONDecodeError as error:
            raise Unreadable(f"it is cut short or damaged at line {error.lineno}. Export it again") from error
        infos = (decode(raw, _Message).info for raw in export.messages)
        return export.info.header(messages=filter(None, infos)), export

    def listings(self, only: Collection[str], left_out: Counter[str]) -> list[Listing]:
        fingerprint = stamp(self.path)
        header, _ = self._load()
        if _SANITIZED.fullmatch(header.title):
            left_out["sanitized exports"] += 1
            return []
        return [Listing(header, fingerprint)]

    def read(self, session_id: str) -> Copy:
        header, export = self._load()
        collected = MessageList(export.info.revert)
        for raw in export.messages:
            message = decode(raw, _Message)
            if info := message.info:
                collected.add_v1(info.id, info.time.created, info, [*map(part_or_damage, message.parts)])
            elif message.type:
                collected.add_v2(message.id, decode_v2(message.type, raw))
            else:
                raise Unreadable("its messages are in a layout that we do not know. Export it again")
        copy = collected.as_copy(header, self.path)
        texts = [block.text for m in copy.messages for block in m.blocks if block.role == m.role]
        if texts and all(map(_SANITIZED.fullmatch, texts)):
            return Copy(header, [], left_out=Counter({"sanitized exports": 1}))
        return copy

    def watched(self) -> list[Path]:
        return [self.path]

    def close(self) -> None:
        pass


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = _text(file.read(4096))
    return bool(_START.match(head)) and '"ses_' in head


@hookimpl
def find_layers(path: Path) -> list[Layer]:
    if path.is_file():
        return [_ExportFile(path)] if _is_export(path) else []
    if not path.is_dir() or (path / ".git").exists():
        return []  # A repository that holds a stray export still means that project.
    files = sorted(file for file in path.iterdir() if file.suffix.lower() == ".json")
    return [_ExportFile(file) for file in files if file.name != "auth.json" and _is_export(file)]
