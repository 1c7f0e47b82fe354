"""A whole run, as every entry point starts it. One with nothing to do imports none of the stages."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from ..errors import Busy, Exit, Failure
from ..palace.identity import palace_exists
from ..support import dates
from ..support.atomic import digest, lock
from ..support.host_config import read_config
from .health import Quiet, load_health, request_digest, save_health, sign
from .request import Report, Request

if TYPE_CHECKING:
    from ..palace.metadata import Row
    from .context import Context


class Sync:
    def __init__(
        self,
        request: Request,
        *,
        guard: Callable[[], AbstractContextManager[object]] = nullcontext,
        stop: threading.Event | None = None,
        progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
        in_host: bool = False,
    ) -> None:
        """`guard` is entered around each use of the palace. `in_host`: MemPalace already holds it for us."""
        self.request = request
        self.report = Report(dry_run=request.dry_run)
        self._guard = guard
        self._stop = stop or threading.Event()
        self._progress = progress
        self._in_host = in_host
        self._files = not (request.dry_run or request.export_only)
        self._digest = request_digest(request, read_config())
        self._quiet: Quiet | None = None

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
        if self._files and self._is_quiet():
            return
        from .context import Context, Stopped

        try:
            context = Context(request, report, self._guard, self._stop, self._progress)
            yield from self._passes(context)
            report.exit_code = Exit.PARTLY_DONE if report.errors else Exit.DONE
        except Stopped:
            report.exit_code = Exit.INTERRUPTED if self._stop.is_set() else Exit.PARTLY_DONE
            report.notes.append("Stopped early. The next sync carries on from here.")
        except Busy as busy:
            report.exit_code = Exit.BUSY
            report.errors.append(str(busy))
        except (Failure, OSError) as error:
            report.exit_code = Exit.FAILED
            report.errors.append(str(error))
            with suppress(OSError):  # The disk may be what failed.
                self._record()
            raise
        self._record()

    def _is_quiet(self) -> bool:
        health = load_health(self.request.places)
        quiet = health.quiet
        if (
            not quiet
            or quiet.request != self._digest
            or any(sign(p) != was for p, was in quiet.signs.items())
        ):
            return False
        self.report.left_out = quiet.left_out
        health.last_success = dates.now()
        save_health(self.request.places, health)
        return True

    def _passes(self, context: "Context") -> Iterator["list[Row]"]:
        """Two whole syncs of one store take turns. An unattended one leaves its pass to the one that runs."""
        request = self.request
        if self._in_host or not self._files or request.scope.is_filtered:
            yield from self._pass(context)
            return
        name = request.places.palace_state / f"run-{digest(request.scope, length=8)}"
        running, again = lock(name.with_suffix(".lock")), name.with_suffix(".again")
        again.touch(0o600)
        must_run = not request.unattended
        while must_run or again.exists():
            try:
                running.acquire(timeout=0.2 if must_run else 0)
            except TimeoutError:
                if not must_run:
                    self.report.route = "coalesced"
                    return
                self._progress("Waiting for another sync", 0, 1)
                context.check()
                continue
            try:
                must_run = False
                again.unlink(missing_ok=True)
                yield from self._pass(context)
            finally:
                running.release()

    def _pass(self, context: "Context") -> Iterator["list[Row]"]:
        from .context import Stopped
        from .pipeline import Pass

        report, state = self.report, context.state
        report.left_out, self._quiet = {}, None
        with state.locked():
            this = Pass(context, in_host=self._in_host)
        try:
            yield from this.run()
        except (Busy, Stopped):
            state.tidy()  # The journal may still name what was just forgotten.
            raise
        state.tidy()
        signs = this.quiet_signs()
        if signs and not (report.errors or report.pending or self.request.scope.is_filtered):
            self._quiet = Quiet(self._digest, signs, report.left_out)

    def _record(self) -> None:
        request, report, now = self.request, self.report, dates.now()
        if not self._files or report.route == "coalesced":
            return
        from .log import log_run

        health = load_health(request.places)
        is_whole = request.scope.stores and not request.scope.is_filtered
        if report.exit_code == Exit.BUSY:
            health.waiting_since = health.waiting_since or now
            if now - health.waiting_since > dates.DAY:
                report.overdue = True
                since = dates.shown(health.waiting_since)
                report.errors.append(
                    f"CAPTURE IS BEHIND: conversations have waited for the palace since {since}."
                )
        elif is_whole and report.exit_code in (Exit.DONE, Exit.PARTLY_DONE):
            health.waiting_since = None
        if report.exit_code == Exit.DONE and request.scope.stores:
            health.last_success = now
        if report.errors:
            health.last_error, health.last_error_at = " ".join(report.errors[-2:]), now
        health.quiet = self._quiet or health.quiet
        save_health(request.places, health)
        if report.exit_code or report.transcripts_written or report.conversations or report.drawers_removed:
            log_run(request.places, report)
