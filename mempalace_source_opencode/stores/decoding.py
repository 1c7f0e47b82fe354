"""OpenCode's JSON, decoded into only the fields that we use."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec

from ..errors import Unreadable
from ..support.text import storable

T = TypeVar("T")
Json = bytes | msgspec.Raw

# A row larger than this is streamed through `without_bulk`, never loaded whole.
LARGE_ROW = 8 << 20
MESSAGE_LIMIT = 64 << 20

# Diffs, tool output and attached files. `content` is bulk only inside a tool's state or input.
_BULK = re.compile(
    rb'"(?:diffs?|patch|filediff|before|after|output|attachments|data|url|oldString|newString|preview'
    rb'|display|diagnostics|system|response|error|content)"'
)
_STRING_BODY = re.compile(rb'[^"\\]*+(?:\\.[^"\\]*+)*+', re.DOTALL)
_STRUCTURE = re.compile(rb'["{}\[\],:]')


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def decode(raw: Json, kind: type[T]) -> T:
    decoder: msgspec.json.Decoder[T] = _decoder(kind)  # type: ignore[arg-type]
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeDecodeError):
        # JavaScript writes lone surrogates, and editors write a BOM or UTF-16. Only `json` takes those.
        content = bytes(raw)
        value = json.loads(content.decode(json.detect_encoding(content), "replace"))
        return decoder.decode(storable(json.dumps(value, ensure_ascii=False)))


def without_bulk(chunks: Iterable[bytes]) -> bytes:
    """The same JSON with null for each bulky value, in memory that does not depend on their size."""
    kept = bytearray()
    depth = 0
    skipping_at: int | None = None
    last_string = 0
    for mark, piece in _tokens(chunks):
        if skipping_at == depth and mark in (b",", b"}"):
            skipping_at = None
        depth += (mark in (b"{", b"[")) - (mark in (b"}", b"]"))
        if skipping_at is not None:
            continue
        if mark == b'"':
            last_string = len(kept)
        kept += piece
        if mark == b":":
            key = bytes(kept[last_string:-1]).rstrip()
            if _BULK.fullmatch(key) and (key, depth) != (b'"content"', 1):
                kept += b"null"
                skipping_at = depth
        if len(kept) > MESSAGE_LIMIT:
            raise Unreadable(
                f"a message has over {MESSAGE_LIMIT >> 20} MB of text. Delete that message in OpenCode"
            )
    return bytes(kept)


def _tokens(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Pieces of the input, each with the structural character or opening quote that it is, if any."""
    in_string = False
    carried = b""
    for chunk in chunks:
        chunk, carried, at = carried + chunk, b"", 0
        while at < len(chunk):
            if in_string:
                end = _STRING_BODY.match(chunk, at).end()  # type: ignore[union-attr]
                in_string = chunk[end : end + 1] != b'"'
                yield b"", chunk[at : end + (not in_string)]
                if in_string:
                    carried = chunk[end:]  # Half an escape.
                at = end + 1
            elif found := _STRUCTURE.search(chunk, at):
                if found.start() > at:
                    yield b"", chunk[at : found.start()]
                yield found[0], found[0]
                in_string, at = found[0] == b'"', found.end()
            else:
                yield b"", chunk[at:]
                break
