"""Takes the backlog to the palace by whichever way is open: directly, by its daemon, or by its hub."""

import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..errors import Busy, Exit, Failure
from ..palace.access import palace_lock
from ..palace.hub import Hub, HubGone
from ..palace.metadata import Row
from . import daemon
from .backlog import Backlog
from .bookkeeping import learn_palace
from .context import Context, Stopped
from .filing import Filer
from .stand_ins import HubFiler

# A short hold, such as another sync's batch, is waited out before another way is tried.
_GRACE = 2


class HeldByHub(Busy):
    def __str__(self) -> str:
        return (
            f"Turns older than a day must wait: the palace is held by the hub, {self.holder}, which would date "
            "them today. Stop the hub, run `mempalace-opencode sync`, and start it again."
        )


class Router:
    def __init__(self, context: Context, backlog: Backlog, chosen: list[str], *, in_host: bool) -> None:
        self._context = context
        self._backlog = backlog
        self._chosen = chosen
        self._in_host = in_host
        self._palace = context.request.places.palace
        self._had_no_work = False

    def pending(self) -> list[str]:
        return [] if self._had_no_work else self._backlog.pending(self._chosen)

    def run(self) -> Iterator[list[Row]]:
        context, request = self._context, self._context.request
        learn_palace(context)
        self._had_no_work = not self.pending()
        if self._had_no_work:
            return
        if not self._in_host and daemon.is_preferred(request):
            try:
                return self._by_daemon()
            except daemon.DaemonGone as error:
                raise Failure(f"MemPalace's write routing calls for its daemon, but: {error}") from error
        patience = min(request.wait, _GRACE)
        give_up: float | None = None
        while True:
            written = context.report.drawers_written
            try:
                yield from self._directly(patience)
                return
            except Busy as busy:
                if give_up is None or context.report.drawers_written > written:
                    give_up = time.monotonic() + request.wait - patience
                with suppress(HubGone, daemon.DaemonGone):
                    if self._around(busy):
                        return
                self._wait_for_lock(give_up)

    def _directly(self, patience: float) -> Iterator[list[Row]]:
        self._context.report.route = "direct"
        pending = self.pending()
        while pending:
            filer = Filer(self._context, self._backlog, patience)
            yield from filer.file(pending)
            pending = [i for i in filer.again | filer.heirs if self._backlog.wanted_version(i)]
            pending = [session_id for session_id in pending if not self._backlog.is_filed(session_id)]

    def _around(self, busy: Busy) -> bool:
        if hub := Hub.find(self._palace):
            self._context.report.route = "hub"
            if HubFiler(self._context, self._backlog, hub).file(self.pending()):
                raise HeldByHub(busy.holder)
            self._context.report.notes.append(
                "Filed through the hub, dated now until a direct sync corrects that."
            )
            return True
        if daemon.is_running(self._palace):
            self._by_daemon()
            return True
        return False

    def _wait_for_lock(self, give_up: float) -> None:
        while True:
            try:
                with self._context.guard(), palace_lock(self._palace):
                    return
            except Busy:
                if time.monotonic() >= give_up or self._context.time_left < 0.5:
                    raise
            self._context.pause(0.2)

    def _by_daemon(self) -> None:
        context, report = self._context, self._context.report
        report.route = "daemon"
        # Exactly the conversations that this run chose: `--limit` or `--since` could choose others later.
        scope = context.request.scope
        if scope.is_filtered:
            scope = replace(scope, sessions=self.pending(), limit=None)
        time_limit = context.time_left if context.request.time_limit else None
        theirs = daemon.submit(context, replace(context.request, scope=scope, time_limit=time_limit))
        for name in ("conversations", "drawers_written", "drawers_updated", "drawers_removed", "embedded"):
            setattr(report, name, getattr(report, name) + getattr(theirs, name))
        report.wings |= theirs.wings
        if theirs.exit_code == Exit.FAILED:
            raise Failure(theirs.errors[-1])
        for problem in theirs.errors:
            context.error(problem)
        with context.state.locked():
            if theirs.pending and context.time_left < 0.5:
                raise Stopped
