"""One search, as the command, the agent's tools and recall all make it."""

import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext

from mempalace.config import MempalaceConfig

from ..errors import Failure
from ..index import database
from ..index.reader import Entry, IndexReader
from ..models import reranker
from ..palace.access import Vector, load_back_ends, open_file, open_to_read
from ..palace.choices import choices_for
from ..palace.drawers import Deletions
from ..palace.embedding import Embedder
from ..palace.identity import backend_files, palace_exists
from ..privacy.policy import Policy
from ..settings import Settings
from ..support.locations import Places
from ..transcripts.filters import for_query, masker
from . import ranking
from .candidates import Candidate, Candidates, drawers_behind
from .excerpts import excerpt
from .filters import Filters
from .hit import NOT_RERANKED, Hit
from .languages import is_english
from .lookup import Lookup, Request, filed_ids
from .matches import Matches
from .query import Query
from .selection import Selection

# From the index and from the palace, each.
_CANDIDATES = 40
_RAREST_WORDS = 3


def search(
    query: str,
    filters: Filters = Filters(),  # noqa: B008 (it is frozen)
    *,
    places: Places,
    settings: Settings,
    limit: int = 5,
    rerank: int = 20,
    guard: Callable[[], AbstractContextManager[object]] = nullcontext,
    note: Callable[[str], None] = lambda text: None,
    build_index: bool = True,
    use_vectors: bool = True,
) -> list[Hit]:
    """The best hits, first to last.

    `rerank` of them go through the reranker. `guard` is entered around the use of the palace, and `note` is told
    of whatever the search had to do without. Without `build_index`, a missing index is not waited for.
    """
    parsed = Query.of(query)
    if not parsed.text:
        return []
    with ThreadPoolExecutor(1, "search") as background:
        one = _Search(parsed, filters, places, settings, guard, note)
        rerank = rerank if rerank and one.may_rerank() else 0
        one.load_models(background, use_vectors=use_vectors, use_reranker=bool(rerank))
        candidates = one.candidates(max(_CANDIDATES, 2 * limit, 2 * rerank), build_index=build_index)
    candidates = ranking.fold(candidates, max(limit, rerank))
    if rerank and candidates and is_english(candidates[0].hit.text):
        try:
            candidates = ranking.rerank(parsed.text, candidates, rerank, reranker.scores)
        except Failure as failure:
            note(f"{NOT_RERANKED} {failure}")
    return [one.fit_to_show(candidate.hit) for candidate in candidates[:limit]]


class _Search:
    def __init__(
        self,
        query: Query,
        filters: Filters,
        places: Places,
        settings: Settings,
        guard: Callable[[], AbstractContextManager[object]],
        note: Callable[[str], None],
    ) -> None:
        self._query, self._filters = query, filters
        self._places, self._settings = places, settings
        self._guard, self._note = guard, note
        self._has_palace = palace_exists(places.palace)
        self._vector: Future[list[float]] | None = None

    def may_rerank(self) -> bool:
        if not self._settings.rerank:
            self._note(f"{NOT_RERANKED} The setting `rerank` is off.")
        # The reranker knows only English.
        return self._settings.rerank and is_english(self._query.text)

    def load_models(self, background: ThreadPoolExecutor, *, use_vectors: bool, use_reranker: bool) -> None:
        """Beside the import of MemPalace's back ends, which takes as long."""
        if self._has_palace and use_vectors:
            try:
                embedder = Embedder(self._settings, self._places.palace)
                embedder.prepare()
                text = for_query(self._query.text, self._settings) if embedder.is_remote else self._query.text
                self._vector = background.submit(embedder.embed_query, text) if text else None
            except Failure as failure:
                self._note(f"Searched by words alone. {failure}")
        if use_reranker and reranker.is_ready():
            background.submit(reranker.scores, "a", ["b"])

    def candidates(self, count: int, *, build_index: bool) -> list[Candidate]:
        try:
            return self._with_index(count, build_index)
        except sqlite3.Error as error:
            if not database.is_damage(error):
                raise Failure(f"Cannot read {database.index_file(self._places)}: {error}.") from error
        database.discard(self._places)
        return self._with_index(count, build_index)

    def _with_index(self, count: int, build_index: bool) -> list[Candidate]:
        if build_index and not database.is_whole(self._places):
            from ..sync.indexing import build

            try:
                build(self._places, self._settings)
            except (Failure, OSError) as error:
                self._note(f"The word index is incomplete. {error}")
        policy = Policy(self._places, self._settings)
        deleted = Deletions(choices_for(self._places).value.deleted_drawers)
        with closing(database.open_to_read(self._places)) as connection:
            index = IndexReader(connection)
            selection = Selection(self._filters, index, self._wing_of_folder)
            matches = Matches(index, self._query, selection, policy, deleted)
            entries = matches.best(count)
            entries += [
                entry for literal in self._query.literals for entry in matches.having(literal, count // 2)
            ]
            lookup = self._ask_palace(matches, entries, count)
            candidates = Candidates(self._query, matches, lookup).gather(entries)
        if self._query.is_one_name and any(candidate.closeness for candidate in candidates):
            # What merely sounds like an identifier is of no use beside the thing itself.
            candidates = [c for c in candidates if c.closeness or c.hit.coverage > 0.99]
        elif not lookup.cosines:
            candidates = [c for c in candidates if c.closeness or c.hit.words]
        for hit in (candidate.hit for candidate in candidates):
            if hit.cosine is not None and lookup.usual_cosine is not None:
                hit.margin = (hit.cosine - lookup.usual_cosine) / lookup.cosine_deviation
        return ranking.fuse(candidates, lookup.cosine_deviation)

    def _wing_of_folder(self, folder: str) -> str:
        from ..palace.wings import Wings

        return Wings(self._places, self._settings, list, dry_run=True).for_folder(folder)

    def _ask_palace(self, matches: Matches, entries: list[Entry], count: int) -> Lookup:
        palace = self._places.palace
        if not self._has_palace:
            self._note(f"No palace is at {palace}, so only words were searched.")
            return Lookup({})
        behind = drawers_behind(entries, matches)
        # Before the palace is read: a drawer that is filed in between would seem to have been deleted.
        lookup = Lookup(filed_ids(self._places, behind))
        if self._guard is nullcontext:
            load_back_ends()  # While the models load. A guard may not want it loaded at all.
        vector = self._query_vector()
        # A server would have to send every drawer for MemPalace to look for words in them.
        is_local = not any(name.endswith(".json") for name in backend_files(palace))
        request = Request(
            vector=vector,
            conditions=matches.selection.conditions(),
            count=count,
            words=" ".join(
                matches.rarest_words(_RAREST_WORDS) if is_local or self._query.is_one_name else []
            ),
            to_check={*behind, *lookup.filed.values()},
            to_compare={lookup.filed.get(entry.drawer, entry.drawer) for entry in entries if entry.drawer},
            sample=matches.sample(),
        )
        try:
            with self._guard():
                lookup.fill(open_to_read(palace), request, self._note)
        except Failure as failure:
            self._note(f"Searched by words alone. {failure}")
            try:
                lookup.rows = lookup.rows or (
                    file.fetch(request.to_check) if (file := open_file(palace)) else {}
                )
            except (Failure, sqlite3.Error):
                lookup.rows = {}
            if lookup.filed and not lookup.rows:
                self._note("What is filed in the palace is left out, as it cannot be checked there.")
        return lookup

    def _query_vector(self) -> Vector | None:
        try:
            return self._vector.result() if self._vector else None
        except Failure as failure:
            self._note(f"Searched by words alone. {failure}")
            return None

    def fit_to_show(self, hit: Hit) -> Hit:
        """What others filed was never masked, and ours may be older than a masking rule."""
        mask = masker(self._settings).mask
        hit.text = excerpt(mask(hit.text), self._query, MempalaceConfig().chunk_size)
        hit.title, hit.project, hit.source = mask(hit.title), mask(hit.project), mask(hit.source)
        return hit
