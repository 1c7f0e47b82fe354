"""The drawers that a transcript is cut into."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from ..model import Exchange, Transcript
from ..support.atomic import digest
from ..support.text import shorten
from .cutting import Cutter
from .pastes import sections

# Raise it when the cut or the metadata changes, and what is filed is brought into line.
FORMAT = 1
ID_PREFIX = "opencode_"

_RECORD_WIDTHS = (120, 60, 30)
_START_OF_ANSWER = 40
# As a share of a drawer.
_LONG_PROMPT = 0.6


class Drawer(msgspec.Struct):
    id: str
    text: str
    exchange: Exchange
    index: int = 0


def scope_of(drawer_id: str) -> str:
    return drawer_id.split("_")[1]


def _body_id(scope: str, body: str) -> str:
    """Equal text in one scope is one drawer. With the length, a deleted passage can be found again."""
    return f"{ID_PREFIX}{scope}_{len(body)}_{digest(body)}"


def body_of(drawer_id: str) -> str:
    """The id without the part for its files and commands."""
    return drawer_id.partition("+")[0]


def length_of(drawer_id: str) -> int:
    return int(drawer_id.split("_")[2])


def is_text_of(drawer_id: str, text: str) -> bool:
    body, record = text[: length_of(drawer_id)], text[length_of(drawer_id) :]
    return drawer_id == _with_record(_body_id(scope_of(drawer_id), body), record.removeprefix("\n\n"))


def _with_record(body_id: str, record: str) -> str:
    return f"{body_id}+{digest(record, length=6)}" if record else body_id


class Deletions:
    """Drawers that the user deleted, known by id alone."""

    def __init__(self, drawer_ids: Iterable[str] = ()) -> None:
        self._bodies: dict[str, set[str]] = {}
        for drawer_id in drawer_ids:
            self._bodies.setdefault(scope_of(drawer_id), set()).add(body_of(drawer_id))

    def __contains__(self, drawer_id: str) -> bool:
        return body_of(drawer_id) in self._bodies.get(scope_of(drawer_id), ())

    def has_any_in(self, scope: str) -> bool:
        return scope in self._bodies

    def around(self, scope: str, text: str, pieces: list[str]) -> list[str] | None:
        """`text` split around all its deleted passages, if any of them is no longer one of its `pieces`."""
        bodies = self._bodies.get(scope, set())
        lost = bodies - {_body_id(scope, piece) for piece in pieces}
        found = list(_located(bodies, scope, text, pieces)) if lost else []
        if not any(body in lost for _, body in found):
            return None
        kept, at = [], 0
        for start, body in found:
            if start >= at:
                kept.append(text[at:start])
            at = max(at, start + length_of(body))
        return [*kept, text[at:]]

    def absent(self, exchange: Exchange, drawer_ids: Iterable[str]) -> set[str]:
        """Deleted passages that are no longer in the exchange's text, nor among `drawer_ids`."""
        lost = self._bodies.get(exchange.key, set()).difference(map(body_of, drawer_ids))
        return lost and lost - {body for _, body in _located(lost, exchange.key, spoken(exchange), [])}


def _located(bodies: set[str], scope: str, text: str, pieces: list[str]) -> Iterator[tuple[int, str]]:
    lengths = sorted(set(map(length_of, bodies)), reverse=True)
    starts = {0, *map(text.find, pieces), *(gap.end() for gap in re.finditer(r"\s|[。！？；，、]", text))}
    for start in sorted(starts):
        found = (_body_id(scope, text[start : start + length]) for length in lengths)
        yield from ((start, body) for body in found if body in bodies)


def spoken(exchange: Exchange, skip: int = 0) -> str:
    """In the shape that MemPalace's own miner gives a conversation."""
    blocks = exchange.blocks[skip:]
    return "\n\n".join(f"> {block.text}" if block.role == "user" else block.text for block in blocks)


def cut(transcript: Transcript, cutter: Cutter, project: str, deleted: Deletions) -> list[Drawer]:
    drawers: dict[str, Drawer] = {}
    for exchange in transcript.exchanges:
        for drawer in _cut_exchange(exchange, cutter, project, deleted):
            drawer.index = len(drawers)
            drawers.setdefault(drawer.id, drawer)
    return list(drawers.values())


def unfiled_passages(exchange: Exchange, cutter: Cutter, project: str, deleted: Deletions) -> list[str]:
    """The pieces of a huge paste that get no drawer, without any that the user deleted while it had one."""
    passages = []
    for scope, text, keep_together in _texts(exchange, cutter, project):
        if unfiled := [section for section in sections(text) if not section.is_filed]:
            old_pieces = cutter.cut(text, keep_together) if deleted.has_any_in(scope) else ()
            left = _without_deleted(text, old_pieces, scope, deleted)
            by_length = Cutter(cutter.size)  # No model reads them, which spares the tokenizer.
            passages += [piece for start, end, _ in unfiled for piece in by_length.cut(left[start:end])]
    return list(dict.fromkeys(passages))


def _without_deleted(text: str, pieces: Iterable[str], scope: str, deleted: Deletions) -> str:
    """`text` with spaces in place of those of its `pieces` that were deleted."""
    kept, at = [], 0
    for piece in pieces:
        start = text.index(piece, at)
        kept += [text[at:start], " " * len(piece) if _body_id(scope, piece) in deleted else piece]
        at = start + len(piece)
    return "".join(kept) + text[at:]


def _texts(exchange: Exchange, cutter: Cutter, project: str) -> list[tuple[str, str, int]]:
    """What is cut on its own: its scope, its text, and how much of its start stays together."""
    prompt = exchange.blocks[0].text if exchange.blocks and exchange.blocks[0].role == "user" else ""
    if len(prompt) > cutter.size * _LONG_PROMPT:
        # Apart from its answer, and in the project's scope, so that a template is stored once.
        return [(project, f"> {prompt}", 2), (exchange.key, spoken(exchange, skip=1), 0)]
    return [(exchange.key, spoken(exchange), len(prompt) + _START_OF_ANSWER)]


def _pieces(text: str, cutter: Cutter, keep_together: int = 0) -> list[str]:
    filed = (section for section in sections(text) if section.is_filed)
    return [piece for start, end, _ in filed for piece in cutter.cut(text[start:end], keep_together - start)]


def _cut_exchange(exchange: Exchange, cutter: Cutter, project: str, deleted: Deletions) -> Iterator[Drawer]:
    *long_prompt, (_, text, keep_together) = _texts(exchange, cutter, project)
    for scope, prompt, opening in long_prompt:
        yield from (Drawer(_body_id(scope, p), p, exchange) for p in _pieces(prompt, cutter, opening))
    pieces = _pieces(text, cutter, keep_together)
    if (passages := deleted.around(exchange.key, text, pieces)) is not None:
        pieces = [piece for passage in passages for piece in _pieces(passage, cutter)]
    drawers = [Drawer(_body_id(exchange.key, piece), piece, exchange) for piece in pieces]
    if drawers:
        # Only as much as fits: a drawer of nothing but commands is a poor hit, and the transcript has them all.
        last = drawers[-1]
        for record in _records(exchange):
            if cutter.fits(joined := f"{last.text}\n\n{record}"):
                drawers[-1] = Drawer(_with_record(last.id, record), joined, exchange)
                break
    yield from drawers


def _records(exchange: Exchange) -> Iterator[str]:
    """The files changed and commands run, at decreasing length."""
    lines = [("Changed", ", ".join(exchange.files)), ("Ran", "; ".join(exchange.commands))]
    for width in _RECORD_WIDTHS if exchange.files or exchange.commands else ():
        yield "\n".join(f"{label}: {shorten(items, width)}" for label, items in lines if items)
