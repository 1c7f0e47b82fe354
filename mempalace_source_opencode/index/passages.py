"""What the index holds of an exchange."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..model import Exchange, Transcript
from ..palace import drawers
from ..palace.cutting import Cutter

Kind = Literal["conversation", "paste", "error", "command", "file"]


class Passage(NamedTuple):
    kind: Kind
    text: str
    # Only what was said has a drawer.
    drawer: str = ""
    # Its words find the conversation's first passage.
    title: str = ""


def passages_of(
    exchange: Exchange, transcript: Transcript, cutter: Cutter, project: str, deleted: drawers.Deletions
) -> list[Passage]:
    cut = drawers.cut(replace(transcript, exchanges=[exchange]), cutter, project, deleted)
    passages = [Passage("conversation", d.text, d.id) for d in cut if d.id not in deleted]
    if cut and not passages:
        return []  # The user deleted the whole exchange from the palace.
    passages += (Passage("paste", t) for t in drawers.unfiled_passages(exchange, cutter, project, deleted))
    passages += _lines(exchange, cutter.size)
    if passages and exchange is transcript.exchanges[0]:
        passages[0] = passages[0]._replace(title=transcript.header.title)
    return passages


def _lines(exchange: Exchange, size: int) -> Iterator[Passage]:
    yield from (Passage("file", file) for file in exchange.files)
    for error in exchange.errors:
        # Its first line names the call that failed, and stays with every piece.
        call, _, lines = error.partition("\n")
        call = call[: size // 2]
        for piece in Cutter(size - len(call) - 1).cut(lines) if lines.strip() else [""]:
            yield Passage("error", f"{call}\n{piece}".rstrip())
    for command in exchange.commands:
        yield from (Passage("command", piece) for piece in Cutter(size).cut(command))
