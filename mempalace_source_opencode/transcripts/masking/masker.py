"""Replaces secrets in text with `[masked:<kind>]`. What counts as a secret is in `rules`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .echoes import Echoes, telling_words
from .private import private_spans, private_words
from .rules import find_secrets
from .rules.values import ALREADY_MASKED, Span

# Raise this whenever the rules find more, so that what is already filed is masked again.
RULES_VERSION = 7

MARKER = re.compile(r"\[masked:([a-z-]{1,30})\]")
_REST_OF_WORD = re.compile(r"\S*")
_SHORTEST_PRIVATE = 6
_EXACT_PASSES = 2
_MOST_PASSES = 8


class Masker:
    def __init__(self, patterns: Sequence[str] = (), allow: Sequence[str] = (), enabled: bool = True) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._allow = tuple(allow)
        self._enabled = enabled

    def mask(self, text: str) -> str:
        """Masking the result again changes nothing."""
        # A marker changes what its neighbours look like, so we repeat until nothing is found. A pattern such
        # as \b\d would nibble one character a pass; taking more and more keeps the time linear.
        for done in range(_MOST_PASSES):
            spans = _private(text) or self._find(text, whole_words=done >= _EXACT_PASSES)
            if not spans:
                return text
            text = _replaced(text, spans)
        return _replaced(text, [(0, len(text), "custom" if self._patterns else "secret")])

    def secrets_in(self, text: str) -> Iterator[tuple[str, str]]:
        """Each value that would give a secret away if it were repeated, with its kind."""
        for start, end, kind in [*_private(text), *self._find(text, False)]:
            yield from ((word, kind) for word in telling_words(text[start:end]) if word not in self._allow)
            # The person has said that it is private, so it need not look like a secret.
            if kind == "private" and len(words := private_words(text[start:end])) >= _SHORTEST_PRIVATE:
                yield words, kind

    def _find(self, text: str, whole_words: bool) -> list[Span]:
        if not self._enabled:
            return []
        text = _without_markers(text)
        spans = find_secrets(text)
        for pattern in self._patterns:
            spans += _custom_spans(pattern, text)
        if not spans:
            return spans
        spans = [span for span in spans if not self._is_allowed(text, span)]
        return list(_merged(text, spans, whole_words))

    def _is_allowed(self, text: str, span: Span) -> bool:
        start, end, _ = span
        return any(value in text[max(0, end - len(value)) : start + len(value)] for value in self._allow)


def mask_echoes(text: str, echoes: Echoes) -> str:
    unmarked = _without_markers(text)
    return _replaced(text, _merged(unmarked, list(echoes.find(unmarked)), whole_words=False))


def _private(text: str) -> list[Span]:
    return _joined(text, spans, whole_words=False) if (spans := private_spans(text)) else spans


def _without_markers(text: str) -> str:
    return MARKER.sub(lambda marker: ALREADY_MASKED * len(marker[0]), text) if "[masked:" in text else text


def _replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end, kind in spans:
        pieces += [text[position:start], f"[masked:{kind}]"]
        position = end
    return "".join([*pieces, text[position:]])


def _custom_spans(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    for found in pattern.finditer(text):
        # In `key=(\w+)|ACME-\d+` the second branch has no group, and must not go unmasked for that.
        start, end = found.span(1 if pattern.groups and found[1] is not None else 0)
        if start < end:
            yield start, end, "custom"


def _joined(text: str, spans: list[Span], whole_words: bool) -> list[Span]:
    """Overlapping spans become one, of the first one's kind."""
    joined: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: span[0]):
        if joined and end <= joined[-1][1]:
            continue
        if joined and start < joined[-1][1]:
            start, _, kind = joined.pop()
        if whole_words and (rest := _REST_OF_WORD.match(text, end)):
            end = rest.end()
        joined.append((start, end, kind))
    return joined


def _merged(text: str, spans: list[Span], whole_words: bool) -> Iterator[Span]:
    """Joins the spans, and cuts earlier markers out of them."""
    unmasked = re.compile(f"[^{ALREADY_MASKED}]+")
    for start, end, kind in _joined(text, spans, whole_words):
        for piece in unmasked.finditer(text, start, end):
            yield piece.start(), piece.end(), kind
