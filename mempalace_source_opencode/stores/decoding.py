"""OpenCode's JSON, decoded into only the fields that we use."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec

from ..support.text import storable

T = TypeVar("T")
Json = bytes | msgspec.Raw

# What `decode` raises for a value that is not the JSON that we expect.
JUNK = (ValueError, TypeError, RecursionError)

# A row larger than this is streamed through `without_bulk`, never loaded whole.
LARGE_ROW = 8 << 20
MESSAGE_LIMIT = 64 << 20

# Errors are looked for in this much of each end of a tool's output.
OUTPUT_END = 32 << 10

# Diffs and attached files.
_BULK = re.compile(
    rb'"(?:diffs?|patch|filediff|before|after|attachments|data|ur[il]|oldString|newString|preview'
    rb'|display|diagnostics|system|response)"'
)
# `content` is output only inside a tool's state or input.
_OUTPUT = (b'"output"', b'"error"', b'"content"')
_IN_STRING = b"text"
_STRING_BODY = re.compile(rb'[^"\\]*+(?:\\.[^"\\]*+)*+', re.DOTALL)
# Not an escaped backslash and then the letter.
_LINE_END = re.compile(rb"(?<!\\)(?:\\\\)*+\\n")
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
    """The same JSON with null for each bulky value, and only the ends of each tool output.

    The memory used does not depend on their size. Past `MESSAGE_LIMIT` nothing is left, which counts as damage.
    """
    kept = bytearray()
    depth = last_string = 0
    # The depth of the value that is being left out, and of the output that is being cut down.
    skipping_at: int | None = None
    output_at: int | None = None
    is_cut = False
    for mark, piece in _tokens(chunks):
        if mark in (b",", b"}"):
            skipping_at = None if skipping_at == depth else skipping_at
            output_at = None if output_at == depth else output_at
        depth += (mark in (b"{", b"[")) - (mark in (b"}", b"]"))
        if skipping_at is not None:
            continue
        if is_cut and mark != _IN_STRING:
            kept[last_string:], is_cut = _whole_lines(kept[last_string:]), False
        if mark == b'"':
            last_string = len(kept)
        kept += piece
        if mark == _IN_STRING and output_at is not None and len(kept) - last_string > 2 * OUTPUT_END:
            del kept[last_string + OUTPUT_END : -OUTPUT_END]
            is_cut = True
        elif mark == b":":
            key = bytes(kept[last_string:-1]).rstrip()
            if _BULK.fullmatch(key):
                kept += b"null"
                skipping_at = depth
            elif output_at is None and key in _OUTPUT and (key, depth) != (b'"content"', 1):
                output_at = depth
        if len(kept) > MESSAGE_LIMIT:
            return b""
    return bytes(kept)


def _whole_lines(ends: bytearray) -> bytearray:
    """The two ends of a JSON string as one, without the lines that were cut through."""
    head = max((found.end() for found in _LINE_END.finditer(ends, 0, OUTPUT_END)), default=1)
    tail = _LINE_END.search(ends, OUTPUT_END + 1)
    return ends[:head] + (ends[tail.end() :] if tail else b'"')


def _tokens(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Pieces of the input, each marked as a structural character, an opening quote, `_IN_STRING` or not."""
    in_string = False
    carried = b""
    for chunk in chunks:
        chunk, carried, at = carried + chunk, b"", 0
        while at < len(chunk):
            if in_string:
                end = _STRING_BODY.match(chunk, at).end()  # type: ignore[union-attr]
                in_string = chunk[end : end + 1] != b'"'
                yield _IN_STRING, chunk[at : end + (not in_string)]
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
