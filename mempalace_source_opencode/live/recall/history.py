"""What each conversation has been told, kept on disk so that it outlasts the worker and OpenCode.

A file names every conversation that it quotes, which is how `forget` knows to delete it.
"""

import os
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import msgspec

from ...privacy.policy import Policy
from ...settings import load_settings
from ...support import dates
from ...support.atomic import read_bytes, remove, write_private
from ...support.locations import Places
from ...support.text import printable

KEPT_SECONDS = 30 * 24 * 3600
_MOST_SHOWN = 50


class Quote(msgspec.Struct, frozen=True):
    """Where some words came from: enough to ask the policy about them again."""

    source: str
    date: str = ""
    # The exchange's key.
    key: str = ""

    def is_allowed(self, policy: Policy) -> bool:
        is_forgotten = self.key in policy.forgotten.keys
        return not is_forgotten and policy.may_show({"source_file": self.source, "authored_at": self.date})


class Item(msgspec.Struct):
    """A part of a briefing."""

    text: str
    quotes: list[Quote] = []
    # A digest of the text of each drawer that it draws on.
    drawers: dict[str, str] = {}


class Block(msgspec.Struct):
    """Text as the model got it."""

    text: str
    time: int = msgspec.field(default_factory=dates.now)
    quotes: list[Quote] = []

    def is_allowed(self, policy: Policy) -> bool:
        return all(quote.is_allowed(policy) for quote in self.quotes)


class Briefing(Block):
    # What it says about saving and recording.
    terms: str = ""
    # Made before the word index had every conversation.
    is_early: bool = False
    drawers: dict[str, str] = {}


class Told(msgspec.Struct):
    start: Briefing | None = None
    # The keys of the passages that went with each message that the model still sees, oldest first.
    passages: dict[str, list[str]] = {}
    # By message.
    blocks: dict[str, Block] = {}

    @classmethod
    def load(cls, places: Places, session: str) -> "Told":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(read_bytes(_file(places, session)), type=cls)
        return cls()

    def save(self, places: Places, session: str) -> None:
        self.blocks = dict(list(self.blocks.items())[-_MOST_SHOWN:])
        write_private(_file(places, session), msgspec.json.encode(self), flush=False)

    @property
    def seen(self) -> set[str]:
        return {key for keys in self.passages.values() for key in keys}

    def undo(self, message: str) -> None:
        """What went with this message and the later ones has left the conversation."""
        kept = dict(takewhile(lambda entry: entry[0] != message, self.passages.items()))
        undone = self.passages.keys() - kept.keys()
        self.passages, self.blocks = kept, {m: block for m, block in self.blocks.items() if m not in undone}


def shown(places: Places, session: str) -> str:
    """For the person to read. Empty if the conversation was told nothing."""
    told, policy = Told.load(places, session), Policy(places, load_settings())
    blocks = [("Briefing", told.start), *(("With a prompt", block) for block in told.blocks.values())]
    return "\n\n".join(
        f"{label}, {dates.shown(block.time)}:\n"
        + (printable(block.text) if block.is_allowed(policy) else "(It quoted what is now excluded.)")
        for label, block in blocks
        if block and block.text
    )


def sessions(places: Places) -> list[str]:
    """The conversations that have a record, latest first."""
    return [file.stem for file in sorted(_folder(places).glob("*.json"), key=os.path.getmtime, reverse=True)]


def discard_old(places: Places) -> None:
    for file in _folder(places).glob("*.json"):
        with suppress(FileNotFoundError):
            if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                remove(file)


def _file(places: Places, session: str) -> Path:
    return _folder(places) / f"{session}.json"


def _folder(places: Places) -> Path:
    return places.palace_state / "told"
