"""What the stages of one run share."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ..palace.choices import choices_for
from ..palace.wings import Wings
from ..stores.catalog import headers_in
from ..transcripts.folder import Folder, RehearsalFolder
from ..transcripts.forgotten import ForgetList
from .request import Report, Request
from .selection import EMPTY, FORGOTTEN, Selection
from .state import State

Guard = Callable[[], AbstractContextManager[object]]
# The stage's name, the work done and the whole.
Progress = Callable[[str, int, int], None]


class Stopped(Exception):
    """The run was told to stop, or is out of time."""


class Context:
    def __init__(
        self,
        request: Request,
        report: Report,
        guard: Guard = nullcontext,
        stop: threading.Event | None = None,
        progress: Progress = lambda stage, done, total: None,
    ) -> None:
        self.request = request
        self.report = report
        self.guard = guard
        self.stop = stop or threading.Event()
        self.progress = progress
        self._deadline = time.monotonic() + (request.time_limit or float("inf"))
        places, dry_run = request.places, request.dry_run
        self.state = State(places, read_only=dry_run)
        self.folder = RehearsalFolder(places) if dry_run else Folder(places)
        self.forgotten = ForgetList(places, dry_run=dry_run)
        self.choices = choices_for(places, dry_run=dry_run)
        self.wings = Wings(
            places, request.settings, partial(headers_in, request.scope.stores), dry_run=dry_run
        )
        self.selection = Selection(request.scope, request.settings, self.forgotten)

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        if self.stop.is_set() or self.time_left < 0:
            raise Stopped

    def pause(self, seconds: float) -> None:
        self.stop.wait(seconds)
        self.check()

    def why_empty(self, session_id: str) -> str:
        return FORGOTTEN if session_id in self.forgotten.emptied else EMPTY

    def error(self, problem: object) -> None:
        if str(problem) not in self.report.errors:
            self.report.errors.append(str(problem))
