"""What an exchange had that its next version lacks."""

from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from ..model import Block, Exchange, Role
from .masking import MARKER


class _Paragraph(NamedTuple):
    role: Role
    text: str


class _Stretch(NamedTuple):
    """The paragraphs that are gone from one place, and those that are there now."""

    gone: list[_Paragraph]
    now: list[_Paragraph]


class Comparison:
    """`unfiltered` is what the store has of `previous`. What is in it was filtered out, and is not gone."""

    def __init__(
        self, previous: Exchange, exchange: Exchange, unfiltered: Iterable[str] | None = None
    ) -> None:
        self._previous, self._exchange, self._unfiltered = previous, exchange, unfiltered
        self._has_grown = exchange.reach > previous.reach
        then, now = _paragraphs(previous), _paragraphs(exchange)
        present, surplus = set(now), Counter(then) - Counter(now)
        self._stretches = []
        for change, *ends in SequenceMatcher(None, then, now).get_opcodes() if surplus else ():
            stretch = _Stretch([], now[ends[2] : ends[3]])
            for paragraph in then[ends[0] : ends[1]] if change != "equal" else ():
                is_filtered = paragraph not in present and self._is_in_store(
                    paragraph.text, bool(stretch.now)
                )
                if surplus[paragraph] and not is_filtered:
                    surplus[paragraph] -= 1
                    stretch.gone.append(paragraph)
            self._stretches.append(stretch)
        self.lacks_words = any(stretch.gone for stretch in self._stretches)

    @cached_property
    def _in_store(self) -> str:
        return "".join(f"\n{text}\n" for text in self._unfiltered or ())

    def _is_in_store(self, paragraph: str, has_successor: bool) -> bool:
        """A marker stands for any text, if there is a paragraph that may be this one under other masks."""
        position = 0
        for piece in MARKER.split(f"\n{paragraph}\n")[::2] if has_successor else [f"\n{paragraph}\n"]:
            if (position := self._in_store.find(piece, position)) < 0:
                return False
            position += len(piece)
        return True

    @property
    def is_edit(self) -> bool:
        """Whether the same speaker has other words wherever some are gone. Later messages do not count."""
        if self._has_grown and self._stretches[-1].gone:
            return False
        return all({p.role for p in gone} <= {p.role for p in now} for gone, now in self._stretches)

    def merged(self) -> Exchange | None:
        """The new version with what is gone in its old place, or None if nothing is."""
        previous, fields = self._previous, {}
        may_be_loss = self._unfiltered is None or previous.lost or previous.partly_lost or self.lacks_words
        may_be_loss |= self._exchange.reach != previous.reach
        for name in ("files", "commands", "errors"):
            then, now = getattr(previous, name), getattr(self._exchange, name)
            # A move or a mask swaps one line for another. So does a loss, together with other messages.
            is_swap = not may_be_loss or any(map(MARKER.search, {*then} ^ {*now}))
            if len({*then}) > len({*now}) or not (is_swap or {*then} <= {*now}):
                fields[name] = list(dict.fromkeys(then + now))
        if self.lacks_words:
            fields["blocks"] = _blocks([p for gone, now in self._stretches for p in gone + now])
        return replace(self._exchange, partly_lost=True, **fields) if fields else None


def merged(previous: Exchange, exchange: Exchange) -> Exchange | None:
    """For two versions that both come from a transcript."""
    return Comparison(previous, exchange).merged()


def _paragraphs(exchange: Exchange) -> list[_Paragraph]:
    return [_Paragraph(block.role, text) for block in exchange.blocks for text in block.text.split("\n\n")]


def _blocks(paragraphs: list[_Paragraph]) -> list[Block]:
    runs = groupby(paragraphs, lambda paragraph: paragraph.role)
    return [Block(role, "\n\n".join(paragraph.text for paragraph in run)) for role, run in runs]
