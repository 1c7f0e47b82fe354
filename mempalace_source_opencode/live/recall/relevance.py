"""How surely a passage bears on a prompt, on one scale for every language and embedder.

A cosine will not do: one model gives unrelated texts 0.0 and another 0.8, and an English one finds all Chinese
alike. So shared words are the base, and the models add to that where they have something to say.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...search.hit import Hit
from ...search.languages import is_english
from ...search.query import Query
from .new_words import ERROR_LINE

# A hash, or a name from code. "PostgreSQL" and "Node.js" are words.
IDENTIFIER = re.compile(
    r"(?<![\w.-])(?=[\w.-]{6})(?:[a-z]+[A-Z]|(?:[A-Z][a-z]+){3}|[\w.-]*[^\W_]_|[\w-]*\d\d|[a-f\d]*\d[a-f\d]*\b"
    r"|[a-z][\w-]{3,}\.[a-z]|(?:[A-Z][a-z]+)+E[rx]|E[A-Z]{5})[\w.-]*(?<![.-])",
    re.ASCII,
)


class _Weights(NamedTuple):
    margin: float
    logit: float
    # The sum at which a passage is given by default.
    bar: float


# By whether there is a margin, and a logit. benchmarks/recall_threshold.py shows what they give.
_WEIGHTS = {
    (True, True): _Weights(0.15, 0.02, 0.64),
    (True, False): _Weights(0.125, 0, 0.76),
    (False, True): _Weights(0, 0.04, 0.25),
    (False, False): _Weights(0, 0, 0.47),
}
# Too little to pass without some of the prompt's words.
_MOST_MARGIN = 4.5
# `recall_threshold` runs from 0 to 2, and is 0.5 by default.
_AT_BAR, _SLOPE, _CERTAIN = 0.5, 0.6, 0.9
# Once the project is known to have dealt with the subject, the next passages need less.
_FOLLOWER_BONUS = 0.1
_RARE = 5
_SHORTEST_ERROR = 16


def relevances(hits: Sequence[Hit], query: str, *, is_multilingual: bool) -> list[float]:
    """`is_multilingual` says whether the embedder is known to read more than English."""
    names = [name for name in Query.of(query).literals if name.is_name and IDENTIFIER.search(name.text)]
    rare = [name for name in names if sum(bool(name.closeness(hit.text)) for hit in hits) <= _RARE]
    errors = _errors(query)
    scores = []
    for hit in hits:
        has_name = hit.exact and any(name.closeness(hit.text) for name in rare)
        has_error = any(error in _letters(hit.text) for error in errors)
        # To an English model, any passage in the prompt's own language stands out.
        has_meaning = is_multilingual or (is_english(query) and is_english(hit.text))
        scores.append(max(_similarity(hit, has_meaning), _CERTAIN if has_name or has_error else 0))
    best = max(scores, default=0)
    return [min(score + _FOLLOWER_BONUS, best) for score in scores]


def _similarity(hit: Hit, has_meaning: bool) -> float:
    margin = hit.margin if has_meaning else None
    weights = _WEIGHTS[margin is not None, hit.logit is not None]
    total = hit.coverage + weights.margin * min(margin or 0, _MOST_MARGIN) + weights.logit * (hit.logit or 0)
    return _AT_BAR + _SLOPE * (total - weights.bar)


def _errors(query: str) -> list[str]:
    """Each from its kind on, since what comes before is a time, a path or the person's words."""
    messages = (line[found.start() :] for line in query.splitlines() if (found := ERROR_LINE.search(line)))
    return [letters[:60] for message in messages if len(letters := _letters(message)) >= _SHORTEST_ERROR]


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text)
