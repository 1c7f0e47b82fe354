"""The passages of the word index that fit a query and its filters, and may be shown."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np

from ..index.reader import Entry, IndexReader, Numbers
from ..index.scoring import WordScores
from ..index.terms import SHORT_HASH, stems
from ..palace.drawers import Deletions
from ..privacy.policy import Policy
from ..support.dates import DAY
from .inherited import InheritedTurns
from .period import period_in
from .query import Literal, Query
from .selection import Selection

_AT_ONCE = 100
# So many passages that have a literal's words are read, at most, to see whether they have it as written.
_MOST_READ = 2000
_MOST_REPEATS = 3
_SAMPLE = 48
# A date in a question is only roughly right, or is not about when it was said. So it favours, and does not filter.
_SLACKS, _NEAR_IN_TIME = (DAY, 7 * DAY), 3


class Matches:
    def __init__(
        self, index: IndexReader, query: Query, selection: Selection, policy: Policy, deleted: Deletions
    ) -> None:
        self.index, self.policy, self.deleted = index, policy, deleted
        self.scores = WordScores(index, query.terms)
        if period := period_in(query.text):
            for slack in _SLACKS:
                near = index.exchanges_between(period[0] - slack, period[1] + slack)
                self.scores.standard += _NEAR_IN_TIME * np.isin(index.layout.exchanges, near)
        self.selection = selection
        self._query = query
        self._not_session = selection.filters.not_session
        self._is_barred: dict[str, bool] = {}
        self._inherited = InheritedTurns(index, policy)
        self.drawers_of = cache(index.drawers_of)

    def best(self, count: int) -> list[Entry]:
        return list(islice(_distinct(self.among(self.index.layout.ids[self.scores.bm25 > 0])), count))

    def having(self, literal: Literal, count: int) -> list[Entry]:
        words = literal.text[:SHORT_HASH] if literal.is_hash else literal.text
        entries = islice(self.among(self.index.with_phrase(words, is_prefix=literal.is_hash)), _MOST_READ)
        pattern = literal.pattern()
        found = _distinct(entry for entry in entries if pattern.search(entry.text))
        if not literal.is_required:
            return list(islice(found, count))
        return sorted(found, key=lambda entry: -literal.closeness(entry.text))[:count]

    def among(self, ids: Numbers) -> Iterator[Entry]:
        """Best first."""
        places = self.scores.places(ids)
        places = places[self.selection.passages[places]]
        ordered = self.index.layout.ids[places[np.argsort(-self.scores.standard[places], kind="stable")]]
        for start in range(0, len(ordered), _AT_ONCE):
            yield from filter(self._may_show, self.index.entries(ordered[start : start + _AT_ONCE]))

    def _may_show(self, entry: Entry) -> bool:
        """The index is behind the user's wishes until the next sync."""
        session = entry.header.id
        if session not in self._is_barred:
            self._is_barred[session] = bool(self.policy.barred(entry.header))
        return not (
            self._is_barred[session]
            or self.policy.hides_turn(session, entry.key, entry.time)
            or self._inherited.is_excluded(entry.header, entry.key, entry.time)
            # A fork has the turns of its original.
            or (self._not_session and self.index.turn_of(self._not_session, entry.key))
        )

    def sample(self) -> set[str]:
        """Drawers from all over the index."""
        ids = self.index.layout.ids
        spread = self.index.entries(ids[:: max(1, len(ids) // (3 * _SAMPLE))])
        drawers = [entry.drawer for entry in spread if entry.drawer]
        return set(drawers[:: max(1, len(drawers) // _SAMPLE)])

    def rarest_words(self, count: int) -> list[str]:
        """As typed. A word that is common here is left out, unless the query is all about it."""
        words = list(dict.fromkeys(re.findall(r"\w{2,}", self._query.text)))
        rarity = {
            word: max((self.scores.idf.get(term, 0) for term in terms), default=0)
            for word, terms in zip(words, stems(words), strict=True)
        }
        least = 0 if self._query.is_one_name else self.scores.idf_of_rare
        return sorted((word for word in words if rarity[word] > least), key=lambda word: -rarity[word])[
            :count
        ]


def _distinct(entries: Iterator[Entry]) -> Iterator[Entry]:
    """A drawer once, however many conversations share it. The same command or error, a few times."""
    seen: Counter[str] = Counter()
    for entry in entries:
        seen[key := entry.drawer or entry.text] += 1
        if seen[key] <= (1 if entry.drawer else _MOST_REPEATS):
            yield entry
