"""The transcript file: Markdown to read, with comment lines that let us parse it back exactly.

docs/formats.md describes it.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from ..errors import Unreadable
from ..model import Block, Checkpoint, Exchange, Header, Transcript
from ..support.text import shorten

VERSION = 2

_OPENING = re.compile(r"<!-- mempalace-opencode transcript (\d+) (.*) -->")
_ASIDE = "exchange-aside"
# A blank line comes only before an exchange and the end. The miner cuts a short conversation at each one.
_MARKER = re.compile(
    rf"\n(?:\n(?=<!-- e(?:xchange|nd)))?<!-- (exchange|{_ASIDE}|user|assistant|changed|ran|errors|end)"
    r"(?: ([^\n]*))? -->\n"
)
_HEADING = re.compile(r"\s*(?:## \d{4}-\d\d-\d\d \d\d:\d\d UTC(?: \(set aside\))?\s*)?")
# MemPalace's conversation miner starts an exchange at any line that begins with `>`.
_SPECIAL = r"(?=\\*(?:[^\S\n]*>|<!--))"
_TO_ESCAPE = re.compile(f"^{_SPECIAL}", re.MULTILINE)
_ESCAPED = re.compile(rf"^\\{_SPECIAL}", re.MULTILINE)
_LABELS = {
    "user": "> ",
    "assistant": "",
    "changed": "Changed:\n- ",
    "ran": "Ran:\n- ",
    "errors": "Errors:\n- ",
}
# Format 1 gave lost exchanges an origin of their own.
_LOST_ORIGIN = " (lost there)"


class FromLaterRelease(Unreadable):
    """Such a file must not be written over."""


class _Opening(msgspec.Struct, omit_defaults=True):
    session: Header
    origins: list[str]
    retired: list[str] = []
    orphaned: bool = False
    checkpoints: dict[str, Checkpoint] = {}
    excluded: list[str] = []


class _ExchangeMark(msgspec.Struct, omit_defaults=True):
    key: str
    time: int
    reach: int
    model: str = ""
    # An index into the origins.
    origin: int = 0
    lost: bool = False
    partly_lost: bool = False


_decode_mark = msgspec.json.Decoder(_ExchangeMark).decode


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode().replace(">", "\\u003e")


def _escape(text: str) -> str:
    return _TO_ESCAPE.sub(r"\\", text) if ">" in text or "<!--" in text else text


def _unescape(text: str) -> str:
    return _ESCAPED.sub("", text) if "\\" in text else text


def render(transcript: Transcript) -> str:
    header, origins = transcript.header, transcript.origins
    opening = _Opening(
        header, origins, transcript.retired, transcript.orphaned, transcript.checkpoints, transcript.excluded
    )
    pieces = [
        f"<!-- mempalace-opencode transcript {VERSION} {_json(opening)} -->\n# {shorten(header.title, 200)}"
    ]
    for exchange in transcript.exchanges:
        pieces += _rendered(exchange, origins, "exchange", "")
    for exchange in transcript.set_aside:
        pieces += _rendered(exchange, origins, _ASIDE, " (set aside)")
    return "\n".join([*pieces, "\n<!-- end -->\n"])


def _rendered(exchange: Exchange, origins: list[str], kind: str, remark: str) -> list[str]:
    mark = _ExchangeMark(
        key=exchange.key,
        time=exchange.time,
        reach=exchange.reach,
        model=exchange.model,
        origin=origins.index(exchange.origin),
        lost=exchange.lost,
        partly_lost=exchange.partly_lost,
    )
    when = datetime.fromtimestamp(exchange.time // 1000, UTC).isoformat(" ")[:16]
    sections: list[tuple[str, str]] = [(block.role, _escape(block.text)) for block in exchange.blocks]
    errors = [_escape(error.replace("\n", "\n  ")) for error in exchange.errors]
    for name, items in (("changed", exchange.files), ("ran", exchange.commands), ("errors", errors)):
        if items:
            sections.append((name, "\n- ".join(items)))
    return [
        f"\n<!-- {kind} {_json(mark)} -->\n## {when} UTC{remark}",
        *(f"<!-- {name} -->\n{_LABELS[name]}{text}" for name, text in sections),
    ]


def parse(content: str) -> Transcript:
    """Refuses a file with text that has no place in a `Transcript`, since saving would drop that text."""
    first_line = content.partition("\n")[0]
    if first_line.endswith("\r"):  # Saved by an editor that changes every line's end.
        content, first_line = content.replace("\r\n", "\n"), first_line[:-1]
    found = _OPENING.fullmatch(first_line)
    if not found:
        raise Unreadable("its first line is not that of a transcript")
    if found[1] not in ("1", str(VERSION)):
        raise FromLaterRelease(f"it has format {found[1]}. Upgrade mempalace-source-opencode")
    # Some editors drop the last line's end.
    top, *fields = _MARKER.split(content + "\n")
    if "end" not in fields[::3]:
        raise Unreadable("it does not finish with its end mark")
    if fields[::3].index("end") != len(fields) // 3 - 1 or fields[-2] or fields[-1].strip():
        raise Unreadable("it has text after its end mark")
    try:
        opening = msgspec.json.decode(found[2], type=_Opening)
        _check_title(top.partition("\n")[2], opening.session.title)
        transcript = Transcript(opening.session, opening.origins, [], opening.retired, opening.orphaned)
        transcript.excluded = opening.excluded
        transcript.checkpoints = opening.checkpoints
        _add_exchanges(transcript, fields[:-3])
    except (msgspec.MsgspecError, LookupError) as error:
        raise Unreadable(f"a comment line is damaged ({error})") from error
    if not transcript.origins:
        raise Unreadable("it names no store")
    return _from_format_1(transcript) if found[1] == "1" else transcript


def times_in(content: str) -> dict[str, int]:
    """Each exchange's key and time, as far as they can be read in a file that does not parse."""
    times = {}
    for kind, mark in _MARKER.findall(content):
        with suppress(msgspec.MsgspecError):
            if kind in ("exchange", _ASIDE):
                found = _decode_mark(mark)
                times[found.key] = found.time
    return times


def _check_title(heading: str, title: str) -> None:
    shown = " ".join(heading.strip().removeprefix("#").split()).removesuffix("…")
    if not " ".join(title.split()).startswith(shown):
        raise Unreadable("it has added text in or under its title")


def _add_exchanges(transcript: Transcript, fields: list[str]) -> None:
    exchanges = transcript.exchanges
    for kind, mark, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if kind in ("exchange", _ASIDE):
            if not _HEADING.fullmatch(text):
                raise Unreadable(f"it has added text in or under the heading {text.strip()[:23]!r}")
            found = _decode_mark(mark or "")
            exchange = Exchange(
                found.key, found.time, found.reach, transcript.origins[found.origin], found.model
            )
            exchange.lost, exchange.partly_lost = found.lost, found.partly_lost
            exchanges = transcript.set_aside if kind == _ASIDE else transcript.exchanges
            exchanges.append(exchange)
        elif mark:
            raise Unreadable(f"it has added text in a line `<!-- {kind} -->`")
        else:
            _add_section(exchanges[-1], kind, text.removeprefix(_LABELS[kind]))


def _add_section(exchange: Exchange, kind: str, text: str) -> None:
    if kind == "changed":
        exchange.files += text.split("\n- ")
    elif kind == "ran":
        exchange.commands += text.split("\n- ")
    elif kind == "errors":
        exchange.errors += [_unescape(error).replace("\n  ", "\n") for error in text.split("\n- ")]
    else:
        exchange.blocks.append(Block("user" if kind == "user" else "assistant", _unescape(text)))


def _from_format_1(transcript: Transcript) -> Transcript:
    for exchange in transcript.exchanges:
        exchange.lost = exchange.origin.endswith(_LOST_ORIGIN)
        exchange.origin = exchange.origin.removesuffix(_LOST_ORIGIN)
    transcript.origins = list(
        dict.fromkeys(origin.removesuffix(_LOST_ORIGIN) for origin in transcript.origins)
    )
    return transcript
