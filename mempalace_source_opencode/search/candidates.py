"""Joins what the word index and the palace found. Where they differ, the palace is right."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from ..index.reader import Entry
from ..index.terms import spaced, stems
from ..palace.metadata import Row, source_of
from ..support import dates
from .hit import LINES, Hit
from .lookup import Lookup
from .matches import Matches
from .query import Query
from .selection import session_of, time_of

# An identifier in a sentence comes first if no more passages than this have it, commands and errors aside.
_RARE = 4
_RARE_WITH_LINES = 12
_MOST_HOLDERS = 20


@dataclass
class Candidate:
    hit: Hit
    word_score: float = 0
    # How well it holds the query's literal parts. This comes before any score.
    closeness: int = 0

    @cached_property
    def word_pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(["", *spaced(self.hit.text).lower().split()]))


def drawers_behind(entries: Iterable[Entry], matches: Matches) -> set[str]:
    """Those that decide whether the entries still stand."""
    return {
        i
        for entry in entries
        for i in ([entry.drawer] if entry.drawer else matches.drawers_of(entry.exchange))
    }


class Candidates:
    def __init__(self, query: Query, matches: Matches, lookup: Lookup) -> None:
        self._query, self._matches, self._lookup = query, matches, lookup

    def gather(self, entries: list[Entry]) -> list[Candidate]:
        standing = {entry.drawer or entry.id: entry for entry in entries if self._stands(entry)}
        candidates = [*filter(None, map(self._of_entry, standing.values()))]
        taken = {candidate.hit.drawer for candidate in candidates}
        candidates += filter(
            None, (self._of_row(row) for row in self._lookup.proposed.values() if row.id not in taken)
        )
        scores = self._matches.scores
        for candidate, terms in zip(candidates, stems([c.hit.text for c in candidates]), strict=True):
            candidate.hit.coverage = scores.coverage(terms)
            if not candidate.word_score:
                candidate.hit.words, candidate.word_score = scores.of_text(terms, len(candidate.hit.text))
        self._mark_exact(candidates)
        return candidates

    def _is_gone(self, drawer_id: str, text: str) -> bool:
        """The user has deleted or edited it."""
        if drawer_id in self._matches.deleted:
            return True
        row = self._lookup.row(drawer_id)
        return row.text != text if row else drawer_id in self._lookup.filed

    def _stands(self, entry: Entry) -> bool:
        drawers = {entry.drawer: entry.text} if entry.drawer else self._matches.drawers_of(entry.exchange)
        return not (drawers and all(self._is_gone(*drawer) for drawer in drawers.items()))

    def _of_entry(self, entry: Entry, row: Row | None = None) -> Candidate | None:
        matches = self._matches
        row = row or self._lookup.row(entry.drawer)
        moved_to = row and row.moved_to.get("wing")
        if row and moved_to and not matches.selection.fits(row):
            return None
        score = matches.scores.of_passage(entry.id)
        holders = [*matches.among(matches.index.with_drawer(entry.drawer)[:_MOST_HOLDERS])]
        # A turn that forks share is shown where it was said.
        entry = min([entry, *(h for h in holders if h.key == entry.key)], key=lambda e: e.header.created)
        header = entry.header
        hit = Hit(
            session=header.id,
            turn=entry.turn,
            title=header.title,
            date=_date(entry.time),
            wing=moved_to or entry.wing,
            project=header.project_folder,
            text=entry.text,
            kind=entry.kind,
            source=source_of(header.id),
            drawer=row.id if row else entry.drawer,
            cosine=self._lookup.cosines.get(row.id) if row else None,
            words=score.bm25,
            also_in=sorted({holder.header.id for holder in holders} - {header.id}),
        )
        return Candidate(hit, score.standard)

    def _of_row(self, row: Row) -> Candidate | None:
        matches, index, session = self._matches, self._matches.index, session_of(row)
        ids = index.with_text(session, row.text) if row.stands_in_for else index.with_drawer(row.id)
        if len(ids) and index.entries(ids[:1])[0].text == row.text:
            if entries := list(islice(matches.among(ids), 1)):
                return self._of_entry(entries[0], row)
            if "wing" not in row.moved_to:
                return None
        if not (row.text.strip() and matches.selection.fits(row) and matches.policy.may_show(row.metadata)):
            return None
        key = next(
            (holder.exchange for holder in row.holders if holder.session_id == session), row.stands_in_for
        )
        time, metadata = time_of(row), row.metadata
        hit = Hit(
            session=session,
            turn=index.turn_of(session, key),
            title=str(metadata.get("title", "")),
            date="" if time is None else _date(time),
            wing=str(metadata.get("wing", "")),
            project=str(metadata.get("directory", "")),
            text=row.text,
            kind="conversation" if session else "other",
            source=str(metadata.get("source_file", "")),
            drawer=row.id,
            cosine=self._lookup.cosines.get(row.id),
        )
        return Candidate(hit)

    def _mark_exact(self, candidates: list[Candidate]) -> None:
        for literal in self._query.literals:
            having = [(c, closeness) for c in candidates if (closeness := literal.closeness(c.hit.text))]
            lines = sum(c.hit.kind in LINES for c, _ in having)
            if literal.is_required or (len(having) - lines <= _RARE and len(having) <= _RARE_WITH_LINES):
                for candidate, closeness in having:
                    candidate.closeness += closeness
                    candidate.hit.exact |= literal.is_name


def _date(time: int) -> str:
    return dates.local(time).astimezone().isoformat(timespec="seconds")
