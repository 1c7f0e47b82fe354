"""Answers a prompt with the conversation's briefing and the passages that bear on it."""

import time
from typing import Any

from mempalace.palace import get_collection

from ...errors import Failure
from ...palace.embedding import Embedder
from ...palace.identity import palace_exists
from ...palace.private import McpServer
from ...palace.wings import Wings
from ...plugins import hooks
from ...settings import Settings
from ...stores.catalog import headers_in
from ...support.locations import Places
from ..ipc.messages import Answer, Recall
from ..ipc.problems import NO_PALACE
from . import passages
from .briefing import briefing
from .history import Told

# A text of a few tokens goes through another model than a longer one.
_WARMING = (
    "A sentence with about as many words in it as a prompt has, or the answer that follows it.",
    "Short.",
)


class Recaller:
    def __init__(self, places: Places, server: McpServer) -> None:
        self._places = places
        self._server = server

    def answer(self, ask: Recall, settings: Settings) -> Answer:
        if not (settings.recall_at_start or settings.recall_per_prompt):
            return Answer()
        if not palace_exists(self._places.palace):
            raise Failure(NO_PALACE.format(self._places.palace))
        wings = Wings(self._places, settings, lambda: headers_in(ask.window.stores))
        wing = wings.for_folder(ask.directory, ask.project)
        query = passages.Query.of(ask.prompt, settings) if settings.recall_per_prompt else None
        with self._server.exclusive_read():
            told = Told.load(self._places, ask.session)
            if settings.recall_at_start and told.briefing is None:
                told.briefing = briefing(self._places.palace, wing, settings)
            best = (
                passages.relevant(self._open(), query, wing, ask.session, settings.recall_threshold)
                if query
                else []
            )
            # What was shown is not replaced, or a repeated question would dig up ever weaker matches.
            text, shown = passages.render([p for p in best if p.key not in told.seen], settings)
            # A late answer reaches nobody, so its passages are still to be shown.
            if time.time() * 1000 < ask.deadline:
                told.passages.setdefault(ask.message, []).extend(passage.key for passage in shown)
                told.save(self._places, ask.session)
        return Answer(text, (told.briefing or "") if settings.recall_at_start else "")

    def undo(self, session: str, message: str) -> None:
        with self._server.exclusive_read():
            told = Told.load(self._places, session)
            told.undo(message)
            told.save(self._places, session)

    def warm_up(self, settings: Settings) -> None:
        """Loads the models, the plugins and the palace's index, which a write unloads."""
        if palace_exists(self._places.palace):
            vector = Embedder(settings).embed(_WARMING)[0]
            hooks()
            with self._server.exclusive_read():
                self._open().query(query_embeddings=[vector], n_results=1, include=["distances"])

    def _open(self) -> Any:
        """Good only until the palace is next opened, as the briefing does."""
        return get_collection(self._places.palace, create=False, read_only=True)
