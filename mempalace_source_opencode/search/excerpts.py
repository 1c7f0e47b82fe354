"""Where a text matches a query, and the part of it that is worth showing."""

import re
from bisect import bisect_left

from ..index.terms import UNSPACED, stems
from .query import Query

Span = tuple[int, int]

# In a script without spaces, each pair of characters.
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")


def matching_spans(text: str, query: Query) -> list[Span]:
    """In order, and not overlapping."""
    words = [(found[1] or found[2], found.start()) for found in _WORD.finditer(text)]
    distinct, wanted = list({word for word, _ in words}), {term for term in query.terms if len(term) > 1}
    fitting = {word for word, terms in zip(distinct, stems(distinct), strict=True) if wanted & terms.keys()}
    spans = [found.span() for literal in query.literals for found in literal.pattern().finditer(text)]
    if not (spans and query.is_one_name):
        spans += [(at, at + len(word)) for word, at in words if word in fitting]
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(merged.pop()[1], end)
        merged.append((start, end))
    return merged


def excerpt(text: str, query: Query, size: int) -> str:
    """At most `size` characters, from where the matches are thickest."""
    if len(text) <= size:
        return text
    exact = (found.start() for literal in query.literals for found in literal.pattern().finditer(text))
    starts = sorted(exact) or [start for start, _ in matching_spans(text, query)] or [0]
    best = max(range(len(starts)), key=lambda at: bisect_left(starts, starts[at] + size // 2) - at)
    start = max(0, min(starts[best] - size // 4, len(text) - size))
    return text[start : start + size]
