"""Runs the pipeline for the pending conversations whenever it is woken."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from ...errors import Busy, Exit
from ...palace.hub import Hub
from ...palace.lock import palace_lock
from ...sync.request import Report, Request, Scope
from ...sync.start import Sync
from ..ipc import pending
from ..ipc.installation import Installation
from ..ipc.messages import Window
from ..ipc.problems import explain, one_line

# Long enough for another sync to finish its batch, short enough not to hold up the next turn's export.
WAIT_SECONDS = 2
POLL_SECONDS = 0.5
RETRY_SECONDS = 300
# A mine that holds the palace for a few minutes is no news.
TELL_OF_BUSY_AFTER_SECONDS = 600
FINISHED = (Exit.DONE, Exit.PARTLY_DONE)


class Capturer:
    def __init__(
        self,
        installation: Installation,
        guard: Callable[[], AbstractContextManager[None]],
        after_write: Callable[[], None],
    ) -> None:
        self._installation = installation
        self._places = installation.places
        self._guard = guard
        self._after_write = after_write
        self._signal = threading.Event()
        self._stop = threading.Event()
        self._draining = threading.Lock()
        self._busy_since: float | None = None
        self.problem = ""
        self._thread = threading.Thread(target=self._keep_draining, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._signal.set()

    def close(self) -> None:
        """Lets the current batch end, so that the palace is not left in mid-write."""
        self._stop.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join()

    def drain(self) -> bool:
        """Returns whether everything pending was dealt with."""
        with self._draining:
            try:
                waiting = pending.collect(self._installation).items()
                reports = [self._sync(window, notes) for window, notes in waiting]
            except OSError as error:
                reports = [Report(Exit.FAILED, errors=[explain(error)])]
            self._take_note(reports)
        if not self._signal.is_set() and any(r.conversations or r.drawers_removed for r in reports):
            self._after_write()
        return all(report.exit_code in FINISHED for report in reports)

    def _sync(self, window: Window, notes: pending.Notes) -> Report:
        try:
            wait = 0 if self._has_hub() else WAIT_SECONDS
            # A note without stores follows a `forget`, which only a run over all that is filed completes.
            scope = Scope(stores=list(window.stores), sessions=list(notes)) if window.stores else Scope()
            settings = self._installation.settings(window)
            request = Request(self._places, settings, scope, unattended=True, wait=wait)
            report = Sync(request, guard=self._guard, stop=self._stop).run()
        except Exception as error:
            return Report(Exit.FAILED, errors=[explain(error)])
        if report.exit_code in FINISHED:
            for note in notes.values():
                note.unlink(missing_ok=True)
        return report

    def _has_hub(self) -> bool:
        """A hub never gives the palace back, so there is nothing to wait for."""
        return Hub.find(self._places.palace) is not None

    def _take_note(self, reports: list[Report]) -> None:
        now = time.monotonic()
        busy = any(report.exit_code == Exit.BUSY for report in reports)
        self._busy_since = (self._busy_since or now) if busy else None
        overdue = now - (self._busy_since or now) > TELL_OF_BUSY_AFTER_SECONDS
        errors = (error for r in reports for error in r.errors if overdue or r.exit_code != Exit.BUSY)
        self.problem = one_line(next(errors, ""))

    def _keep_draining(self) -> None:
        while not self._stop.is_set():
            self._signal.clear()
            finished = self.drain()
            if self._stop.is_set():
                return
            if self._busy_since and not self._has_hub():
                self._wait_for_palace()
            else:
                self._signal.wait(None if finished else RETRY_SECONDS)

    def _wait_for_palace(self) -> None:
        """Trying the lock costs far less than a run. A run now and then finds a hub that has started."""
        with (
            suppress(Busy, OSError),
            palace_lock(self._places.palace, RETRY_SECONDS, self._pause, self._guard),
        ):
            pass

    def _pause(self, _: float) -> None:
        if self._signal.wait(POLL_SECONDS):
            raise InterruptedError
