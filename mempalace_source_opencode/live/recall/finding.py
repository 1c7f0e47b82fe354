"""Finds the few passages from a project's past that bear on a prompt, in the time that the prompt can wait."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NoReturn

from mempalace.config import MempalaceConfig
from msgspec.structs import replace

from ...errors import Busy
from ...models import reranker
from ...palace.embedding import Embedder
from ...search.excerpts import excerpt
from ...search.filters import Filters
from ...search.hit import Hit
from ...search.query import Query
from ...search.run import search
from ...settings import Settings
from ...support.text import storable
from ...transcripts.filters import for_query, masker
from ...transcripts.injected import is_own_command, without_injected
from ..ipc.messages import Recall
from .new_words import ERROR_LINE, Fingerprint, new_words, prompts_in
from .project import Project
from .reading import PalaceReader
from .relevance import IDENTIFIER, relevances

MOST_PASSAGES = 3
CANDIDATES = 8
# "yes", "continue" and "fix it" are close to every other time that they were said.
SHORTEST_PROMPT_BYTES = 16
# The models read little more, and the request is at a long prompt's start or end.
_LONGEST_QUERY = 500
_MOST_ERROR_LINES, _MOST_NAMES = 2, 3
_SEARCHED = 4000
_LINE_WIDTH = 300
# So many of the latest conversations show what is a preamble.
_IN_PROJECT, _ANYWHERE = 12, 6
# Kept back for a search by words, in case the one by meaning is late.
_RESERVE_SECONDS = 0.35


def spare_seconds(ask: Recall) -> float:
    """How long the prompt can wait for the palace, and still be answered by words."""
    return ask.deadline / 1000 - time.time() - _RESERVE_SECONDS


def words_of(prompt: str, settings: Settings) -> str:
    """The person's words, fit to send to an embedder."""
    words = without_injected(storable(prompt)).strip()
    if is_own_command(words):
        return ""
    # `opencode run` adds quotes, which would ask for that very phrase.
    return for_query(words[1:-1] if words.startswith('"') and words.endswith('"') else words, settings)


def query_of(words: str, earlier: set[Fingerprint]) -> str:
    """Empty if too little is new."""
    words = new_words(words, earlier).strip()
    if len(words) <= _LONGEST_QUERY:
        return words if len(words.encode()) >= SHORTEST_PROMPT_BYTES or IDENTIFIER.search(words) else ""
    start, end = words[: _LONGEST_QUERY // 2], words[-_LONGEST_QUERY // 2 :]
    lines = (line.strip()[:200] for line in words.splitlines())
    errors = dict.fromkeys(line for line in lines if ERROR_LINE.search(line) and line not in start + end)
    names = dict.fromkeys(name for name in IDENTIFIER.findall(words[:_SEARCHED]) if name not in start + end)
    between = list(errors)[:_MOST_ERROR_LINES] or [name[:80] for name in names][:_MOST_NAMES]
    return "\n".join([*between, start, end])


class Finder:
    def __init__(self, ask: Recall, project: Project, palace: PalaceReader, settings: Settings) -> None:
        self._ask, self._project, self._palace, self._settings = ask, project, palace, settings

    def relevant(self, words: str, recent: Iterable[Fingerprint] = ()) -> list[Hit]:
        """The best passages of the wing's other conversations."""
        return self.chosen(words, self.candidates(words, recent), self._settings.recall_threshold)

    def chosen(self, words: str, scored: list[tuple[float, Hit]], threshold: float) -> list[Hit]:
        best = [hit for score, hit in scored if score >= threshold][:MOST_PASSAGES]
        return [self._with_outcome(hit, best, words) for hit in best]

    def _with_outcome(self, hit: Hit, others: list[Hit], words: str) -> Hit:
        """An error, a command or a piece of a paste is of little use without what came of it."""
        if hit.kind in ("conversation", "other") or not hit.turn:
            return hit
        key = self._project.index.key_at(hit.session, hit.turn)
        last = [*self._project.standing_drawers(hit.session, [key], self._palace).values()][-1:]
        if not last or any(last[0] == other.text for other in others):
            return hit
        return replace(
            hit,
            text=f"{excerpt(hit.text, Query.of(words), _LINE_WIDTH)}\n{masker(self._settings).mask(last[0])}",
        )

    def candidates(self, words: str, recent: Iterable[Fingerprint] = ()) -> list[tuple[float, Hit]]:
        """With their relevance, best first."""
        project = self._project
        latest = project.conversations[:_IN_PROJECT] + project.conversations_anywhere[:_ANYWHERE]
        earlier = {*recent, *prompts_in(project.places, {self._ask.session, *(h.id for h in latest)})}
        query = query_of(words, earlier)
        hits = self._search(query)
        # A preamble that was last used long ago shows itself by what it finds.
        found_in = {session for hit in hits for session in (hit.session, *hit.also_in[:3]) if session}
        if (newer := query_of(words, earlier | prompts_in(project.places, found_in))) != query:
            query, hits = newer, self._search(newer)
        # What the prompt says itself is no news.
        said = "".join(words.split())
        news = [
            h for h in hits if h.kind == "error" or "".join(h.text.removeprefix("> ").split()) not in said
        ]
        is_multilingual = MempalaceConfig().embedding_model.startswith("embeddinggemma")
        return list(zip(relevances(news, query, is_multilingual=is_multilingual), news, strict=True))

    def _search(self, query: str) -> list[Hit]:
        if not query:
            return []
        places, palace = self._project.places, self._palace
        run = partial(
            search,
            query,
            Filters(wing=self._project.wing, not_session=self._ask.session),
            places=places,
            settings=self._settings,
            limit=CANDIDATES,
            rerank=CANDIDATES if reranker.is_ready() else 0,
            build_index=False,
        )
        # What is not to be saved is not sent to an embedding server either.
        may_embed = self._project.is_saved or not Embedder(self._settings, places.palace).is_remote
        # A write by another process makes Chroma load its index again, and a server can be slow.
        seconds = spare_seconds(self._ask) if palace.can_be_bypassed else None
        if seconds is None or seconds > 0:
            thread = ThreadPoolExecutor(1, "recall")
            whole = thread.submit(run, guard=palace.guard, use_vectors=may_embed)
            thread.shutdown(wait=False)
            with suppress(TimeoutError):
                return whole.result(seconds)
        return run(guard=_without_back_end, use_vectors=False)


def _without_back_end() -> NoReturn:
    raise Busy("the worker")
