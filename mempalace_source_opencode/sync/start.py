"""How every entry point starts a run. One with nothing to do imports none of the stages."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING

from ..errors import Busy, Exit, Failure
from ..palace.identity import palace_exists
from ..support.text import shorten
from .control import Control, Guard, Progress, StartOver, Stopped
from .health import record_outcome
from .idle import IdleCheck
from .request import Report, Request

if TYPE_CHECKING:
    from ..palace.metadata import Row


class Sync:
    def __init__(
        self,
        request: Request,
        *,
        guard: Guard = nullcontext,
        stop: threading.Event | None = None,
        progress: Progress = lambda stage, done, total: None,
        in_host: bool = False,
    ) -> None:
        """`guard` is entered around each use of the palace. `in_host`: MemPalace already holds it for us."""
        self.request = request
        self.report = Report(dry_run=request.dry_run)
        deadline = time.monotonic() + (request.time_limit or float("inf"))
        self._control = Control(guard, stop or threading.Event(), progress, deadline)
        self._in_host = in_host
        self._files = not (request.dry_run or request.export_only)
        self._counts: dict[str, int] = {}

    def run(self) -> Report:
        for _ in self.batches():
            pass
        return self.report

    def batches(self) -> Iterator["list[Row]"]:
        """Runs, yielding each batch of new drawers. `report` is complete afterwards."""
        request, report = self.request, self.report
        if request.unattended and not palace_exists(request.places.palace):
            report.notes.append(
                f"No palace is at {request.places.palace}. `mempalace-opencode sync` creates it."
            )
            return
        try:
            yield from self._unless_idle()
            report.exit_code = Exit.PARTLY_DONE if report.errors else Exit.DONE
        except Stopped:
            report.exit_code = Exit.INTERRUPTED if self._control.stop.is_set() else Exit.PARTLY_DONE
            report.notes.append("Stopped early. The next sync carries on from here.")
        except Busy as busy:
            report.exit_code = Exit.BUSY
            report.error(busy)
        except Exception as error:
            record_failure(request, report, error)
            raise
        if self._files and report.route != "coalesced":
            record_outcome(request, report, self._counts)

    def _unless_idle(self) -> Iterator["list[Row]"]:
        request, idle = self.request, IdleCheck(self.request)
        if self._files and (left_out := idle.last_left_out()) is not None:
            self.report.left_out = left_out
        elif self._in_host or not self._files or request.scope.is_filtered:
            yield from self._once(idle)
        else:
            from .coalescing import turns

            with closing(turns(request, self.report, self._control)) as each:
                for _ in each:
                    yield from self._once(idle)

    def _once(self, idle: IdleCheck) -> Iterator["list[Row]"]:
        from .run import run
        from .state import State

        for _ in range(3):
            with suppress(StartOver), State(self.request.places, dry_run=self.request.dry_run) as state:
                yield from run(self.request, state, self.report, self._control, idle, in_host=self._in_host)
                self._counts = {} if self.request.is_live_turn else state.counts()
                return
        raise Failure(f"The state in {self.request.places.palace_state} keeps breaking. Check that disk.")


def record_failure(request: Request, report: Report, error: Exception) -> None:
    """Nobody sees the traceback of an unattended run, so the log and `status` must have its gist."""
    report.exit_code = Exit.FAILED
    if isinstance(error, Failure | OSError):
        report.error(error)
    else:
        import traceback

        where = traceback.extract_tb(error.__traceback__)[-1]
        gist = f"{type(error).__name__}: {shorten(str(error), 200)}"
        report.error(f"Unexpected {gist} (in {where.filename}, line {where.lineno}). Please report it.")
    if not (request.dry_run or request.export_only):
        with suppress(OSError):  # The disk may be what failed.
            record_outcome(request, report)
