"""New rules for a transcript that may be the only copy: what they mask on a guess can be taken back.

The guesses go with their exchange, so they are dropped as soon as a store supplies that again.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator

from ..model import Exchange, Transcript
from ..settings import Settings
from ..support.atomic import digest
from .filters import filtered, rewrite, texts_of
from .masking import MARKER


def refiltered(transcript: Transcript, settings: Settings) -> Transcript:
    """A copy, through the present filters."""
    unguessed = copy.deepcopy(transcript)
    for exchange in _every(unguessed):
        _take_back(exchange)
    result = filtered(copy.deepcopy(unguessed), settings, is_stored=True)
    if result != unguessed:
        sure = filtered(unguessed, settings, is_stored=True, guess=False)
        for exchange, before in zip(_every(result), _every(sure), strict=False):
            exchange.guesses = _differences(exchange, before)
    return result


def guessed_lines(transcript: Transcript) -> list[str]:
    """As they were before the guesses."""
    kept = (lines for exchange in _every(transcript) for lines in exchange.guesses.values())
    return [line.decode(errors="replace") for lines in kept for line in lines]


def _every(transcript: Transcript) -> list[Exchange]:
    return transcript.exchanges + transcript.set_aside


def _lines(exchange: Exchange, other: Exchange) -> Iterator[tuple[str, str]]:
    for ours, theirs in zip(texts_of(exchange), texts_of(other), strict=False):
        if ours.count("\n") == theirs.count("\n"):
            yield from zip(ours.split("\n"), theirs.split("\n"), strict=True)


def _differences(exchange: Exchange, before: Exchange) -> dict[str, list[bytes]]:
    lines = list(_lines(exchange, before))
    changed = {masked for masked, line in lines if MARKER.sub("", masked) != MARKER.sub("", line)}
    guesses = defaultdict(list)
    for masked, line in lines:
        if masked in changed:
            guesses[digest(masked)].append(line.encode())
    return dict(guesses)


def _take_back(exchange: Exchange) -> None:
    guesses, exchange.guesses = exchange.guesses, {}

    def unmasked(line: str) -> str:
        earlier = guesses.get(digest(line))
        return earlier.pop(0).decode(errors="replace") if earlier else line

    if guesses:
        rewrite(exchange, lambda text: "\n".join(map(unmasked, text.split("\n"))))
