"""Secrets that only the rest of the conversation gives away: one that is repeated, or one that was asked for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .rules.cues import Strength, strongest_cue
from .rules.values import LOCATION, Span, is_expression, is_placeholder, looks_made_up, regex

_SHORTEST = 8
# Up to this many values, a substring search for each is quicker than one scan for all.
_FEW = 100

_RUN = r"[A-Za-z0-9]+"
_WORD = r"[^\s\"'`<>]+"
_COMMIT = r"[0-9a-f]{7,12}|[0-9a-f]{40}"


def telling_words(secret: str) -> Iterator[str]:
    """Those that can be masked anywhere. A password such as `postgres` is an ordinary word elsewhere."""
    for word in regex(_WORD).findall(secret):
        word = word.rstrip(".,;:")
        if len(word) >= _SHORTEST and looks_made_up(word[:200]) and not regex(LOCATION).match(word):
            yield word


def asked_for(question: str, answer: str) -> str | None:
    """The answer, if it is nothing but the secret that the end of the question wants."""
    word = answer.strip(" \n\"'`")
    is_secret = (
        len(word) < 500
        and " " not in word
        and [word] == list(telling_words(word))
        and strongest_cue(question[-200:]) > Strength.HINT
        and not (is_placeholder(word) or is_expression(word) or regex(_COMMIT).fullmatch(word))
    )
    return word if is_secret else None


class Echoes:
    """Finds known values in one scan however many there are, by the longest run of letters and digits in each."""

    def __init__(self, kinds: Iterable[tuple[str, str]]) -> None:
        self._kinds = dict(kinds)
        self._shapes: dict[str, set[tuple[int, int]]] = defaultdict(set)
        # Private text in a script without Latin letters.
        self._without_runs = [value for value in self._kinds if not regex(_RUN).search(value)]
        for value in self._kinds:
            if runs := list(regex(_RUN).finditer(value)):
                run = max(runs, key=lambda run: len(run[0]))
                self._shapes[run[0]].add((run.start(), len(value)))

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def may_be_in(self, text: str) -> bool:
        if len(self._kinds) <= _FEW:
            return any(value in text for value in self._kinds)
        has_run = not self._shapes.keys().isdisjoint(regex(_RUN).findall(text))
        return has_run or any(value in text for value in self._without_runs)

    def find(self, text: str) -> Iterator[Span]:
        for value in self._without_runs:
            yield from ((*found.span(), self._kinds[value]) for found in re.finditer(re.escape(value), text))
        for run in regex(_RUN).finditer(text):
            for offset, length in self._shapes.get(run[0], ()):
                start = run.start() - offset
                if start >= 0 and (kind := self._kinds.get(text[start : start + length])):
                    yield start, start + length, kind
