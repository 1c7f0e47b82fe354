"""What the worker does for its callers. Importing this loads MemPalace's storage."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mempalace.hub_client import discover_hub

from ...errors import Busy
from ...palace.identity import palace_exists, read_mark
from ...palace.private import McpServer
from .. import plugin_file
from ..ipc import pending
from ..ipc.installation import Installation
from ..ipc.messages import Answer, Ask, Capture, Recall, Tool, Window
from ..ipc.problems import NO_PALACE, explain
from ..recall import history
from ..recall.recaller import Recaller
from .capture import Capturer
from .tools import Tools


class Services:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._palace = installation.places.palace
        self._server = McpServer(graph_in_palace=installation.graph_in_palace)
        self._tools = Tools(self._palace, self._server)
        self._recaller = Recaller(installation.places, self._server)
        self._mark = read_mark(self._palace)
        self.capturer = Capturer(installation, self._guard, after_write=self._warm_up)
        self.capturer.start()
        for job in (self._get_ready, self._tidy, self._serve_as_hub):
            threading.Thread(target=job, daemon=True).start()

    def answer(self, ask: Ask) -> Answer:
        match ask:
            case Tool():
                return Answer(response=self._tools.answer(ask.request))
            case Recall():
                answer = self._recaller.answer(ask, self._installation.settings(ask.window))
                answer.problem = self.capturer.problem
                return answer
            case Capture(wait=True):
                return self._capture_now(ask.session)
            case Capture():
                self.capturer.wake()
                if ask.undone:
                    self._recaller.undo(ask.session, ask.undone)
        return Answer(problem=self.capturer.problem)

    def close(self) -> None:
        self.capturer.close()
        # Waits for an agent's write to end.
        with suppress(Busy), self._server.excluded():
            pass

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._server.excluded():
            # MemPalace misses a write that lands while it opens the palace, as recall does without the
            # lock. Writing to that stale index would drop the other sync's vectors.
            if (mark := read_mark(self._palace)) != self._mark:
                self._server.reopen()
                # Already, or each try at a busy palace would unload the index again.
                self._mark = mark
            yield
            self._mark = read_mark(self._palace)

    def _capture_now(self, session: str) -> Answer:
        self.capturer.drain()
        # Whatever is left needs the thread's retries.
        self.capturer.wake()
        if not palace_exists(self._palace):
            return Answer(problem=NO_PALACE.format(self._palace))
        if self.capturer.problem:
            return Answer(problem=self.capturer.problem)
        if pending.waits(self._installation, session):
            return Answer("The transcript is saved. It will be filed as soon as the palace is free.")
        return Answer(f"The palace is up to date with {session}, unless the settings leave it out.")

    def _get_ready(self) -> None:
        """Recall comes first, since a prompt may be waiting."""
        self._warm_up()
        self.capturer.warm_up()

    def _warm_up(self) -> None:
        try:
            self._recaller.warm_up(self._installation.settings(Window()))
        except Exception as error:
            # The next prompt meets the same fault, and has a user to tell.
            logging.warning("%s", explain(error))

    def _tidy(self) -> None:
        plugin_file.refresh(self._installation)
        history.discard_old(self._installation.places)

    def _serve_as_hub(self) -> None:
        wanted = self._installation.settings(Window()).serve_as_hub
        if wanted and palace_exists(self._palace) and not discover_hub(self._palace):
            self._server.serve_as_hub(self._tools.answer)
