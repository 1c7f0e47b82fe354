"""Our own exchange filters, and the way that every filter is applied."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

from ..hookspecs import hookimpl
from ..model import Exchange, Transcript
from ..plugins import hooks, installed
from ..settings import Settings
from ..support.atomic import digest
from ..support.text import shorten
from .echoes import Echoes, asked_for
from .exchanges import joined_by_speaker
from .injected import KEEPING_VERSION, remove_injected
from .secrets import RULES_VERSION, Masker, mask_echoes

_COMMAND_WIDTH = 160


def rules_digest(settings: Settings) -> str:
    masking = (RULES_VERSION, settings.redact, settings.redact_patterns, settings.redact_allow)
    return digest(KEEPING_VERSION, masking, installed())


@lru_cache(maxsize=1)
def _masker(patterns: tuple[str, ...], allow: tuple[str, ...], enabled: bool) -> Masker:
    return Masker(patterns, allow, enabled)


def masker(settings: Settings) -> Masker:
    return _masker(tuple(settings.redact_patterns), tuple(settings.redact_allow), settings.redact)


# Last, so that what other filters add is masked too.
@hookimpl(trylast=True)
def filter_exchange(exchange: Exchange, settings: Settings) -> None:
    remove_injected(exchange)
    _rewrite(exchange, masker(settings).mask)


def filtered(transcript: Transcript, settings: Settings) -> Transcript:
    """Changes it in place. An exchange that the filters leave without content is retired."""
    header, exchanges, mask = transcript.header, transcript.exchanges, masker(settings)
    secrets = [*mask.secrets_in(header.title), *_secrets_asked_for(exchanges, settings)]
    header.title = mask.mask(header.title)
    for exchange in exchanges:
        unfiltered = texts_of(exchange)
        hooks().filter_exchange(exchange=exchange, settings=settings)
        if any("[masked:" in text for text in texts_of(exchange)):
            secrets += [secret for text in unfiltered for secret in mask.secrets_in(text)]
    if echoes := Echoes(secrets):
        header.title = mask_echoes(header.title, echoes)
        for exchange in exchanges:
            _rewrite(exchange, lambda text: mask_echoes(text, echoes))
    for exchange in exchanges:
        exchange.blocks = joined_by_speaker(exchange.blocks)
        # Only now, because a secret cut short might no longer be recognised.
        exchange.commands = [shorten(command, _COMMAND_WIDTH) for command in exchange.commands]
        exchange.files = [file.replace("\n", " ").replace("\r", " ") for file in exchange.files]
    transcript.exchanges = [exchange for exchange in exchanges if texts_of(exchange)]
    transcript.retired = sorted({*transcript.retired, *(e.key for e in exchanges if not texts_of(e))})
    return transcript


def texts_of(exchange: Exchange) -> list[str]:
    return [*(block.text for block in exchange.blocks), *exchange.files, *exchange.commands]


def _rewrite(exchange: Exchange, change: Callable[[str], str]) -> None:
    for block in exchange.blocks:
        block.text = change(block.text)
    exchange.files = [change(file) for file in exchange.files]
    exchange.commands = [change(command) for command in exchange.commands]


def _secrets_asked_for(exchanges: list[Exchange], settings: Settings) -> Iterator[tuple[str, str]]:
    blocks = (block for exchange in exchanges for block in exchange.blocks) if settings.redact else ()
    for question, answer in pairwise(blocks):
        if (question.role, answer.role) == ("assistant", "user"):
            secret = asked_for(question.text, answer.text)
            if secret and secret not in settings.redact_allow:
                yield secret, "secret"
