"""What the worker does for its callers, and the order in which it gets ready."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import msgspec

from ...errors import Busy, Failure
from ...index import database
from ...palace.access import load_back_ends, open_file
from ...palace.embedding import Embedder
from ...palace.identity import palace_exists
from ...settings import Settings
from ..ipc import pending
from ..ipc.installation import Installation
from ..ipc.messages import Answer, Ask, Call, Capture, Recall, Search, Tool, Window
from ..ipc.problems import NO_PALACE, explain
from ..recall import history
from ..recall.finding import spare_seconds
from ..recall.recaller import Recaller
from ..shared_palace import SharedPalace
from .capture import Capturer
from .host_tools import HostTools

# As long as a drawer, since a text of a few tokens goes through another model.
_SAMPLE = "A sentence with about as many words in it as a prompt has, or the answer that follows it."


class Services:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._palace = SharedPalace(installation.places.palace, graph_in_palace=installation.graph_in_palace)
        self._host_tools = HostTools(self._palace)
        self._recaller = Recaller(installation.places, self._palace)
        self._vector: list[float] = []
        self.ready = threading.Event()
        self.capturer = Capturer(
            installation, self._palace.exclusive_write, after_write=lambda: self._try(self._load_index)
        )
        threading.Thread(target=self._get_ready, daemon=True).start()

    def answer(self, ask: Ask) -> Answer:
        match ask:
            case Recall():
                return self._recall(ask)
            case Tool():
                self.ready.wait()
                return Answer(response=self._host_tools.answer(ask.request, read_only=ask.read_only))
            case Call():
                self.ready.wait()
                return Answer(self._call(ask))
            case Search():
                self.ready.wait()
                return self._search(ask)
            case Capture(wait=True):
                return Answer(self._file_now(ask.session))
            case Capture():
                self.capturer.wake()
                if ask.undone:
                    self._recaller.undo(ask.session, ask.undone)
                if ask.compacted:
                    self._recaller.compacted(ask.session)
        return Answer(problem=self.capturer.problem)

    def drain(self) -> bool:
        self.ready.wait()
        return self.capturer.drain()

    def close(self) -> None:
        self.capturer.close()
        # Waits for an agent's write to end.
        with suppress(Busy), self._palace.excluded():
            pass

    def _recall(self, ask: Recall) -> Answer:
        settings = self._installation.settings(ask.window)
        if settings.recall_at_start or settings.recall_per_prompt:
            # Only Chroma's drawers can be read without the back end.
            self.ready.wait(spare_seconds(ask) if open_file(self._palace.path) else None)
        answer = self._recaller.answer(ask, settings)
        answer.notice = answer.notice if settings.recall_notice else ""
        answer.problem = answer.problem or self.capturer.problem
        return answer

    def _call(self, ask: Call) -> str:
        from .agent_tools import ToolCall

        def file_now() -> str:
            pending.add(self._installation, Capture(ask.session, window=ask.window))
            return self._file_now(ask.session)

        return ToolCall(self._installation, ask, self._palace, self._host_tools, file_now).result()

    def _search(self, ask: Search) -> Answer:
        from ...search.filters import Filters
        from ...search.run import search

        notes: list[str] = []
        hits = search(
            ask.query,
            msgspec.convert(ask.filters, Filters),
            places=self._installation.places,
            settings=self._installation.settings(ask.window),
            limit=ask.limit,
            guard=self._palace.exclusive_read,
            note=notes.append,
        )
        return Answer(response={"hits": hits, "notes": notes})

    def _file_now(self, session: str) -> str:
        finished = self.drain()
        # Whatever is left needs the thread's retries.
        self.capturer.wake()
        if not palace_exists(self._palace.path):
            raise Failure(NO_PALACE.format(self._palace.path))
        if self.capturer.problem:
            raise Failure(self.capturer.problem)
        if not finished:
            return "The transcript is saved. It will be filed as soon as the palace is free."
        return f"The palace is up to date with {session}, unless the settings leave it out."

    def _get_ready(self) -> None:
        """In one thread, since two that import at once can deadlock."""
        for step in (self._recaller.warm_up, self._load_storage, self._load_index, self._tidy):
            self._try(step)
        self.capturer.start()
        self.ready.set()
        self._try(self._build_word_index)
        self._try(self._serve_as_hub)

    def _try(self, step: Callable[[Settings], None]) -> None:
        try:
            step(self._installation.settings(Window()))
        except Exception as error:
            # The next prompt or turn meets the same fault, and has a user to tell.
            logging.warning("%s", explain(error))

    def _load_storage(self, settings: Settings) -> None:
        for module in ("...sync.run", "...stores.tables", ".agent_tools"):
            import_module(module, __package__)
        load_back_ends()
        Embedder(settings, self._palace.path).share_with_host()

    def _load_index(self, settings: Settings) -> None:
        if palace_exists(self._palace.path):
            self._vector = self._vector or Embedder(settings, self._palace.path).embed([_SAMPLE])[0]
            self._palace.load_index(self._vector)

    def _build_word_index(self, settings: Settings) -> None:
        """There is none after an upgrade, until a sync has run."""
        from ...sync.indexing import build

        if palace_exists(self._palace.path) and not database.is_whole(self._installation.places):
            build(self._installation.places, settings)

    def _tidy(self, _: Settings) -> None:
        from .. import plugin_file

        plugin_file.refresh(self._installation)
        history.discard_old(self._installation.places)

    def _serve_as_hub(self, settings: Settings) -> None:
        from mempalace.hub_client import discover_hub

        if settings.serve_as_hub and palace_exists(self._palace.path) and not discover_hub(self._palace.path):
            self._palace.server().serve_as_hub(self._host_tools.answer)
