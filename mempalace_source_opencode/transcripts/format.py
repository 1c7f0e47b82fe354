"""The transcript file: Markdown to read, with comment lines that let us parse it back exactly.

docs/formats.md describes it.
"""

import re
from datetime import UTC, datetime

import msgspec

from ..errors import Unreadable
from ..model import Block, Exchange, Header, Transcript
from ..support.text import shorten

VERSION = 1

_OPENING = re.compile(r"<!-- mempalace-opencode transcript (\d+) (.*) -->")
# A blank line comes only before an exchange and the end. The miner cuts a short conversation at each one.
_MARKER = re.compile(r"\n(?:\n(?=<!-- e))?<!-- (exchange|user|assistant|changed|ran|end)(?: ([^\n]*))? -->\n")
# MemPalace's conversation miner starts an exchange at any line that begins with `>`.
_SPECIAL = r"(?=\\*(?:[^\S\n]*>|<!--))"
_TO_ESCAPE = re.compile(f"^{_SPECIAL}", re.MULTILINE)
_ESCAPED = re.compile(rf"^\\{_SPECIAL}", re.MULTILINE)
_LABELS = {"user": "> ", "assistant": "", "changed": "Changed:\n- ", "ran": "Ran:\n- "}


class FromLaterRelease(Unreadable):
    """Such a file must not be written over."""


class _Opening(msgspec.Struct, omit_defaults=True):
    session: Header
    origins: list[str]
    retired: list[str] = []
    orphaned: bool = False


class _ExchangeMark(msgspec.Struct, omit_defaults=True):
    key: str
    time: int
    reach: int
    model: str = ""
    # An index into the origins.
    origin: int = 0


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode().replace(">", "\\u003e")


def _escape(text: str) -> str:
    return _TO_ESCAPE.sub(r"\\", text) if ">" in text or "<!--" in text else text


def render(transcript: Transcript) -> str:
    header, origins = transcript.header, transcript.origins
    opening = _Opening(header, origins, transcript.retired, transcript.orphaned)
    pieces = [
        f"<!-- mempalace-opencode transcript {VERSION} {_json(opening)} -->\n# {shorten(header.title, 200)}"
    ]
    for exchange in transcript.exchanges:
        mark = _ExchangeMark(
            exchange.key, exchange.time, exchange.reach, exchange.model, origins.index(exchange.origin)
        )
        when = datetime.fromtimestamp(exchange.time // 1000, UTC)
        pieces.append(f"\n<!-- exchange {_json(mark)} -->\n## {when:%Y-%m-%d %H:%M} UTC")
        sections: list[tuple[str, str]] = [(block.role, _escape(block.text)) for block in exchange.blocks]
        for kind, lines in (("changed", exchange.files), ("ran", exchange.commands)):
            if lines:
                sections.append((kind, "\n- ".join(lines)))
        pieces += [f"<!-- {kind} -->\n{_LABELS[kind]}{text}" for kind, text in sections]
    return "\n".join([*pieces, "\n<!-- end -->\n"])


def for_reading(content: str) -> str:
    """A rendered transcript without its comment lines and escapes."""
    return _ESCAPED.sub("", _MARKER.sub("\n\n", content.partition("\n")[2])).rstrip()


def parse(content: str) -> Transcript:
    first_line = content.partition("\n")[0]
    if first_line.endswith("\r"):  # Saved by an editor that changes every line's end.
        content, first_line = content.replace("\r\n", "\n"), first_line[:-1]
    found = _OPENING.fullmatch(first_line)
    if not found:
        raise Unreadable("its first line is not that of a transcript")
    if found[1] != str(VERSION):
        raise FromLaterRelease(f"it has format {found[1]}. Upgrade mempalace-source-opencode")
    # Some editors drop the last line's end.
    _, *fields = _MARKER.split(content + "\n")
    if not fields or fields[-3] != "end" or fields[-1].strip():
        raise Unreadable("it does not finish with its end mark")
    try:
        opening = msgspec.json.decode(found[2], type=_Opening)
        transcript = Transcript(opening.session, opening.origins, [], opening.retired, opening.orphaned)
        for kind, mark, text in zip(fields[0:-3:3], fields[1::3], fields[2::3], strict=False):
            _add(transcript, kind, mark, text)
    except (msgspec.MsgspecError, LookupError) as error:
        raise Unreadable(f"a comment line is damaged ({error})") from error
    if not transcript.origins:
        raise Unreadable("it names no store")
    return transcript


def _add(transcript: Transcript, kind: str, mark: str | None, text: str) -> None:
    if kind == "exchange":
        found = msgspec.json.decode(mark or "", type=_ExchangeMark)
        origin = transcript.origins[found.origin]
        transcript.exchanges.append(Exchange(found.key, found.time, found.reach, origin, found.model))
        return
    exchange, text = transcript.exchanges[-1], text.removeprefix(_LABELS[kind])
    if kind == "changed":
        exchange.files = text.split("\n- ")
    elif kind == "ran":
        exchange.commands = text.split("\n- ")
    else:
        text = _ESCAPED.sub("", text) if "\\" in text else text
        exchange.blocks.append(Block("user" if kind == "user" else "assistant", text))
