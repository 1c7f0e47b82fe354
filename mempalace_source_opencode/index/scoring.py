"""BM25 of every passage, exchange and conversation, from one list of occurrences for each term.

FTS5's own ranking would need a table for each of the three, and a whole conversation rewritten at every turn.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .reader import IndexReader, Numbers

Scores = NDArray[np.float64]

# BM25's usual constants.
_K1, _B = 1.2, 0.75
_CONTEXT_WEIGHT = 0.3
# About the deviation that two ordinary words give. One rare word gives next to none, and scaled by that it
# would outweigh everything else.
_LEAST_DEVIATION = 1.0
# A command or a line of an error counts as this long, or one word in it would beat a whole answer.
_LEAST_LENGTH = 400
# Among fewer, a word that is in a handful of passages would pass for a common one.
_LEAST_PASSAGES = 500
_MOST_TERMS = 32


class WordScore(NamedTuple):
    bm25: float
    # In standard deviations, with the share of its exchange and its conversation.
    standard: float


def _idf(having: int, total: int) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def _saturated(counts: Scores, relative_lengths: Scores) -> Scores:
    return counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_lengths))


class _Level:
    """Passages grouped into documents."""

    def __init__(self, groups: Numbers, lengths: Numbers) -> None:
        sums = np.bincount(groups, lengths)
        # Their ids have gaps, where others were removed.
        self._document_of = (np.cumsum(sums > 0) - 1)[groups]
        sums = np.maximum(sums[sums > 0], _LEAST_LENGTH)
        self.mean_length = float(sums.mean()) if len(sums) else _LEAST_LENGTH
        self._lengths = sums / self.mean_length
        self._scores = np.zeros(len(sums))

    def add(self, places: Numbers) -> float:
        """Takes in one term's occurrences, and returns its IDF."""
        documents, counts = np.unique(self._document_of[places], return_counts=True)
        idf = _idf(len(documents), len(self._scores))
        self._scores[documents] += idf * _saturated(counts.astype(float), self._lengths[documents])
        return idf

    @property
    def deviation(self) -> float:
        return max(float(self._scores.std()) if len(self._scores) else 0, _LEAST_DEVIATION)

    @property
    def of_passages(self) -> Scores:
        return np.take(self._scores, self._document_of)


class WordScores:
    """`bm25` and `standard` follow the order of the index's layout."""

    def __init__(self, index: IndexReader, terms: Collection[str]) -> None:
        self._ids, exchanges, conversations, lengths = index.layout
        levels = [_Level(groups, lengths) for groups in (self._ids, exchanges, conversations)]
        if len(terms) > _MOST_TERMS:
            terms = sorted(terms, key=lambda term: index.frequency(term) or math.inf)[:_MOST_TERMS]
        self.idf: dict[str, float] = {}
        self._rarity: dict[str, float] = {}
        for term in terms:
            places = self.places(index.occurrences(term))
            self.idf[term], _, _ = (level.add(places) for level in levels)
            having = int(np.count_nonzero(np.bincount(places)))
            self._rarity[term] = _idf(having, max(len(self._ids), _LEAST_PASSAGES))
        shares = (1, _CONTEXT_WEIGHT, _CONTEXT_WEIGHT)
        self._weights = [share / level.deviation for share, level in zip(shares, levels, strict=True)]
        self._mean_length = levels[0].mean_length
        self.bm25 = levels[0].of_passages
        # Not `dot`, whose threads would go on spinning while the reranker needs the cores.
        self.standard: Scores = np.einsum("i,ij->j", self._weights, [level.of_passages for level in levels])

    @property
    def idf_of_rare(self) -> float:
        """That of a term in one passage of a hundred. In a small index, every term is rarer."""
        return _idf(max(20, len(self._ids) // 100), max(20, len(self._ids)))

    def places(self, ids: Numbers) -> Numbers:
        return np.searchsorted(self._ids, ids)

    def of_passage(self, passage_id: int) -> WordScore:
        place = np.searchsorted(self._ids, passage_id)
        return WordScore(float(self.bm25[place]), float(self.standard[place]))

    def of_text(self, terms: Counter[str], length: int) -> WordScore:
        """For a drawer that the index lacks. It is its own context."""
        counts = np.array([terms[term] for term in self.idf], dtype=float)
        relative = np.array(max(length, _LEAST_LENGTH) / self._mean_length)
        bm25 = float(_saturated(counts, relative) @ np.array([*self.idf.values()]))
        return WordScore(bm25, bm25 * sum(self._weights))

    def coverage(self, terms: Collection[str]) -> float:
        """The share of the query that these terms make up, with rare ones counting for more."""
        return sum(self._rarity[term] for term in self._rarity if term in terms) / (
            sum(self._rarity.values()) or 1
        )
