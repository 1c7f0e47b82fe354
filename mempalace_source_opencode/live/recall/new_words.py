"""The part of a prompt that is new.

A plugin's mode, an expanded skill or the person's house rules come before prompt after prompt. Searched for,
they find only each other. No list of them can be complete, so they are known by their repetition.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from ...errors import Unreadable
from ...model import Exchange
from ...support.locations import Places
from ...transcripts.folder import Folder

# The sentences of a prompt, as hashes that last as long as the process.
Fingerprint = frozenset[int]

_SENTENCE = re.compile(r".+?(?:[.!?;:](?=\s)|[。！？；：]|\s[—|](?=\s)|$)\s*", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]+")
ERROR_LINE = re.compile(
    r"\b[A-Z]\w{0,40}(?:Error|Exception)\b|(?i:\b(?:error|fatal|panic))(?:\[\w+\]| [A-Z]+\d+)?:"
    r"|\bERR[_!]|\bE(?:NO|ACC|CONN|ADDR)"
)
# Of each end of a prompt. Between them is a paste.
_EDGE = 20_000
_LATEST_PROMPTS = 30
# A sentence or two may come again by chance, or because the subject does.
_LONG_REPEAT = 120
_OFTEN = 3


def sentences(text: str) -> list[str]:
    """Each with the white space after it."""
    return _SENTENCE.findall(text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}")


def _key(sentence: str) -> int:
    """Templates vary in their dates and counts. Zero for a sentence without words."""
    return hash(" ".join(_WORD.findall(sentence.lower())))


def fingerprint(prompt: str) -> Fingerprint:
    return frozenset(map(_key, sentences(prompt)))


def new_words(prompt: str, earlier: Collection[Fingerprint]) -> str:
    """A prompt that is only repeated, word for word, is a question asked again, and all of it counts."""
    others = set(earlier) - {fingerprint(prompt)}
    counts = {s: sum(key in other for other in others) for s in sentences(prompt) if (key := _key(s))}
    least = min(counts.values(), default=0)
    errors = "\n".join(line for line in prompt[-_EDGE:].splitlines() if ERROR_LINE.search(line[:300]))
    repeated = {s for s, count in counts.items() if count > least and s.strip() not in errors}
    if sum(map(len, repeated)) < _LONG_REPEAT:
        repeated = {sentence for sentence in repeated if counts[sentence] >= _OFTEN}
    if not repeated:
        return prompt
    return "".join(s for s in sentences(prompt) if s in counts and s not in repeated).strip()


def prompt_of(exchange: Exchange) -> str:
    return exchange.blocks[0].text if exchange.blocks and exchange.blocks[0].role == "user" else ""


def prompts_in(places: Places, session_ids: Collection[str]) -> set[Fingerprint]:
    folder = Folder(places)
    return {prompt for one in session_ids for prompt in _prompts(places, one, folder.stamp(one))}


@lru_cache(maxsize=128)
def _prompts(places: Places, session_id: str, stamp: str) -> list[Fingerprint]:
    try:
        exchanges = transcript.exchanges if (transcript := Folder(places).load(session_id)) else []
    except Unreadable:
        return []
    return [fingerprint(prompt_of(exchange)) for exchange in exchanges[:1] + exchanges[-_LATEST_PROMPTS:]]
