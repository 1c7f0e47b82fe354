"""Answers a prompt with the conversation's briefing and the passages that bear on it."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ...errors import Failure
from ...index import database
from ...index.reader import IndexReader
from ...models import reranker
from ...palace.identity import palace_exists
from ...plugins import hooks
from ...settings import Settings
from ...support.locations import Places
from ..ipc.messages import Answer, Recall
from ..ipc.problems import NO_PALACE
from ..shared_palace import SharedPalace
from . import passages
from .briefing import briefing, terms
from .finding import Finder, words_of
from .history import Block, Briefing, Told
from .new_words import Fingerprint, fingerprint
from .project import Project
from .reading import PalaceReader

_RECENT_PROMPTS = 50


class Recaller:
    def __init__(self, places: Places, palace: SharedPalace) -> None:
        self._places = places
        self._palace = palace
        self._lock = threading.Lock()
        # Those that are in no transcript, or not yet.
        self._recent: deque[Fingerprint] = deque(maxlen=_RECENT_PROMPTS)

    def answer(self, ask: Recall, settings: Settings) -> Answer:
        if not (settings.recall_at_start or settings.recall_per_prompt):
            return Answer()
        if not palace_exists(self._places.palace):
            raise Failure(NO_PALACE.format(self._places.palace))
        try:
            return self._answer(ask, settings)
        except sqlite3.Error as error:
            if not database.is_damage(error):
                raise
        database.discard(self._places)  # The next sync builds the word index again.
        return self._answer(ask, settings)

    def _answer(self, ask: Recall, settings: Settings) -> Answer:
        palace = PalaceReader(self._places, self._palace)
        with closing(database.open_to_read(self._places)) as connection:
            project = Project(ask, self._places, settings, IndexReader(connection))
            start = self._briefing(ask, project, palace, settings) if settings.recall_at_start else None
            words = words_of(ask.prompt, settings) if settings.recall_per_prompt else ""
            best = Finder(ask, project, palace, settings).relevant(words, list(self._recent)) if words else []
        if words:
            self._recent.append(fingerprint(words))
        with self._history(ask.session) as told:
            # What was shown is not replaced, or a repeated question would dig up ever weaker matches.
            text, shown = passages.render(
                [hit for hit in best if passages.key(hit) not in told.seen], settings
            )
            # A late answer reaches nobody, so all of it is still to be shown.
            if time.time() * 1000 < ask.deadline:
                told.start = start or told.start
                told.passages.setdefault(ask.message, []).extend(map(passages.key, shown))
                # Passages give away what the prompt was about.
                if shown and project.is_saved:
                    told.blocks[ask.message] = Block(text, quotes=passages.quotes(shown))
        return Answer(text, start.text if start else "", notice=passages.notice(shown))

    def _briefing(self, ask: Recall, project: Project, palace: PalaceReader, settings: Settings) -> Briefing:
        """The same as before if it may be, since a change costs the conversation its prompt cache."""
        promise = terms(is_saved=project.is_saved, read_only=ask.read_only)
        saved = Told.load(self._places, ask.session).start
        is_current = (
            saved and saved.terms == promise and not (saved.is_early and database.is_whole(self._places))
        )
        if (
            saved
            and is_current
            and saved.is_allowed(project.policy)
            and not palace.changed_among(saved.drawers)
        ):
            return saved
        return briefing(project, promise, palace, settings)

    def undo(self, session: str, message: str) -> None:
        with self._history(session) as told:
            told.undo(message)

    def compacted(self, session: str) -> None:
        """The passages have left the conversation with their messages, and may be given again."""
        with self._history(session) as told:
            told.passages = {message: [] for message in told.passages}

    @contextmanager
    def _history(self, session: str) -> Iterator[Told]:
        with self._lock:
            told = Told.load(self._places, session)
            yield told
            told.save(self._places, session)

    def warm_up(self, settings: Settings) -> None:
        """Loads what a search by words needs."""
        hooks()
        if settings.recall_per_prompt and settings.rerank and reranker.is_ready():
            reranker.scores("a", ["b"])
