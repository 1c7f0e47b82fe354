"""Our own exchange filters, and the way that every filter is applied."""

from functools import lru_cache
from itertools import takewhile

from ..files import digest
from ..hookspecs import hookimpl
from ..model import Block, Exchange
from ..plugins import hooks, installed
from ..settings import Settings
from ..text import shorten
from .exchanges import joined_by_speaker
from .injected import without_injected
from .secrets import RULES_VERSION, Masker

# Raise it when a change to what is kept should reach the transcripts already written.
_KEEPING_VERSION = 1
_COMMAND_WIDTH = 160


def rules_digest(settings: Settings) -> str:
    masking = (RULES_VERSION, settings.redact, settings.redact_patterns, settings.redact_allow)
    return digest(_KEEPING_VERSION, masking, installed())


@lru_cache(maxsize=1)
def _masker(patterns: tuple[str, ...], allow: tuple[str, ...], enabled: bool) -> Masker:
    return Masker(patterns, allow, enabled)


def masker(settings: Settings) -> Masker:
    return _masker(tuple(settings.redact_patterns), tuple(settings.redact_allow), settings.redact)


# Last, so that what other filters add is masked too.
@hookimpl(trylast=True)
def filter_exchange(exchange: Exchange, settings: Settings) -> None:
    mask = masker(settings).mask
    prompt = [
        Block("user", without_injected(b.text))
        for b in takewhile(lambda b: b.role == "user", exchange.blocks)
    ]
    exchange.blocks[: len(prompt)] = joined_by_speaker(prompt)
    for block in exchange.blocks:
        block.text = mask(block.text)
    exchange.files = [mask(file) for file in exchange.files]
    exchange.commands = [mask(command) for command in exchange.commands]


def filtered(exchanges: list[Exchange], settings: Settings) -> list[Exchange]:
    """Those that still have content after every filter, with one block for each run of a speaker."""
    for exchange in exchanges:
        hooks().filter_exchange(exchange=exchange, settings=settings)
        exchange.blocks = joined_by_speaker(exchange.blocks)
        # Only now, because a secret cut short might no longer be recognised.
        exchange.commands = [shorten(command, _COMMAND_WIDTH) for command in exchange.commands]
        exchange.files = [file.replace("\n", " ").replace("\r", " ") for file in exchange.files]
    return [exchange for exchange in exchanges if exchange.blocks or exchange.files or exchange.commands]
