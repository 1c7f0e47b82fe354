"""The way that every filter is applied: the plugins' hooks, removing injected text, masking, shortening."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from ..model import Exchange, Header, Transcript
from ..plugins import hooks, installed
from ..settings import Settings
from ..support.atomic import digest
from ..support.text import shorten
from .exchanges import joined_by_speaker
from .injected import KEEPING_VERSION, may_be_unbounded, remove_injected
from .masking import MARKER, RULES_VERSION, Masker
from .masking.echoes import Echoes, asked_for
from .masking.masker import mask_echoes

_COMMAND_WIDTH = 160
_ERROR_WIDTH = 200

_Secret = tuple[str, str]
"""A value and its kind."""


def rules_digest(settings: Settings) -> str:
    masking = (RULES_VERSION, settings.redact, settings.redact_patterns, settings.redact_allow)
    return digest(KEEPING_VERSION, settings.keep_errors, masking, installed())


@lru_cache(maxsize=1)
def _masker(patterns: tuple[str, ...], allow: tuple[str, ...], enabled: bool) -> Masker:
    return Masker(patterns, allow, enabled)


def masker(settings: Settings) -> Masker:
    return _masker(tuple(settings.redact_patterns), tuple(settings.redact_allow), settings.redact)


def masked_header(header: Header, settings: Settings) -> Header:
    """A copy. A folder's result depends on nothing but the folder, so that its wing stays the same."""
    mask = masker(settings)
    return replace(
        header,
        title=_masked_title(mask, header.title),
        directory=_masked_folder(mask, header.directory),
        root=_masked_folder(mask, header.root),
    )


_masked_title = lru_cache(maxsize=2**16)(Masker.mask)
_masked_folder = lru_cache(maxsize=2**12)(Masker.mask)


def for_query(text: str, settings: Settings) -> str:
    """What may go to an embedder. No marker is left, as it would match every drawer that has one."""
    mask = masker(settings)
    masked = mask.mask(text)
    if masked != text:
        masked = mask_echoes(masked, Echoes(mask.secrets_in(text)))
    return MARKER.sub(" ", masked).strip()


def filtered(
    transcript: Transcript, settings: Settings, earlier: Transcript | None = None, *, is_stored: bool = False
) -> Transcript:
    """Changes it in place. An exchange that the filters leave without content is retired.

    `earlier` has been through the present filters. It only saves work: the result is the same without it.
    `is_stored`: it comes from its file, and not from a store.
    """
    mask, title = masker(settings), transcript.header.title
    exchanges = [*transcript.exchanges, *transcript.set_aside]
    before = {exchange.key: exchange for exchange in earlier.exchanges} if earlier else {}
    header = transcript.header = masked_header(transcript.header, settings)
    secrets = [*mask.secrets_in(title), *_secrets_asked_for(exchanges, settings)]
    changed = []
    for exchange in exchanges:
        old = before.get(exchange.key)
        if not settings.keep_errors:
            exchange.errors = []
        # Text that is the same as its filtered self had nothing masked.
        if not (old and _content(old) == _content(exchange)) or may_be_unbounded(exchange):
            hooks().filter_exchange(exchange=exchange, settings=settings)
            remove_injected(exchange, is_joined=is_stored)
            exchange.blocks = joined_by_speaker(exchange.blocks)
            secrets += _mask(exchange, mask, clean=set(texts_of(old)) if old else ())
            changed.append(exchange)
    if echoes := Echoes(secrets):
        header.title = mask_echoes(header.title, echoes)
        for exchange in exchanges:
            if echoes.may_be_in("\n".join(texts_of(exchange))):
                _rewrite(exchange, lambda text: mask_echoes(text, echoes))
                changed.append(exchange)
    # Only now, because a secret cut short might no longer be recognised.
    for exchange in changed:
        _shorten(exchange)
    emptied = (exchange.key for exchange in exchanges if _is_empty(exchange))
    transcript.retired = sorted({*transcript.retired, *emptied})
    transcript.exchanges = [exchange for exchange in transcript.exchanges if not _is_empty(exchange)]
    transcript.set_aside = [exchange for exchange in transcript.set_aside if not _is_empty(exchange)]
    return transcript


def texts_of(exchange: Exchange) -> list[str]:
    return [*(block.text for block in exchange.blocks), *exchange.files, *exchange.commands, *exchange.errors]


def _content(exchange: Exchange) -> tuple[object, ...]:
    return exchange.blocks, exchange.files, exchange.commands, exchange.errors, exchange.model


def _is_empty(exchange: Exchange) -> bool:
    """Errors do not count, so a plugin that drops an exchange need not know of them."""
    return not (exchange.blocks or exchange.files or exchange.commands)


def _mask(exchange: Exchange, mask: Masker, clean: Collection[str]) -> list[_Secret]:
    secrets: list[_Secret] = []

    def masked(text: str) -> str:
        result = text if text in clean else mask.mask(text)
        if result != text:
            secrets.extend(mask.secrets_in(text))
        return result

    _rewrite(exchange, masked)
    return secrets


def _rewrite(exchange: Exchange, change: Callable[[str], str]) -> None:
    for block in exchange.blocks:
        block.text = change(block.text)
    exchange.files = [change(file) for file in exchange.files]
    exchange.commands = [change(command) for command in exchange.commands]
    exchange.errors = [change(error) for error in exchange.errors]


def _shorten(exchange: Exchange) -> None:
    exchange.files = [file.replace("\n", " ").replace("\r", " ") for file in exchange.files]
    exchange.commands = [shorten(command, _COMMAND_WIDTH) for command in exchange.commands]
    exchange.errors = [
        "\n".join(shorten(line, _ERROR_WIDTH) for line in error.split("\n")) for error in exchange.errors
    ]


def _secrets_asked_for(exchanges: list[Exchange], settings: Settings) -> Iterator[_Secret]:
    blocks = (block for exchange in exchanges for block in exchange.blocks) if settings.redact else ()
    for question, answer in pairwise(blocks):
        if answer.role == "user" and question.role == "assistant":
            secret = asked_for(question.text, answer.text)
            if secret and secret not in settings.redact_allow:
                yield secret, "secret"
