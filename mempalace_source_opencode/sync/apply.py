"""The third stage: takes the plan to the palace directly, by its daemon or by its hub."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..errors import Busy, Failure
from ..palace.access import open_to_read
from ..palace.embedding import Promise
from ..palace.hub import Hub, HubGone
from ..palace.in_memory import DrawersInMemory
from ..palace.metadata import Row
from ..palace.reconcile import reconcile
from . import daemon
from .control import Control
from .filing import Filer, count_changes
from .hub import HeldByHub, HubFiler, spent_provisional
from .palace_changes import inspect_and_recut
from .plan import Plan
from .request import Report, Request
from .state import State

# A short hold, such as another sync's batch, is waited out before another way is tried.
_GRACE = 2


def apply(
    request: Request,
    plan: Plan,
    state: State,
    report: Report,
    control: Control,
    promised: Mapping[str, Promise],
    *,
    in_host: bool,
) -> Iterator[list[Row]]:
    """Yields each batch of new drawers. `in_host`: MemPalace already holds the palace for us."""
    if not (pending := plan.pending()):
        return
    try:
        if not in_host and daemon.is_preferred(request):
            daemon.file_by_daemon(request, pending, report, control)
            return
        grace = min(request.wait, _GRACE)
        try:
            yield from Filer(request, plan, state, report, control, grace).file(pending, promised)
        except Busy as busy:
            with suppress(HubGone, daemon.DaemonGone):
                if _through_holder(request, plan, state, report, control, busy):
                    return
            report.route = "direct"
            yield from Filer(request, plan, state, report, control, request.wait - grace).file(
                plan.pending(), {}
            )
    except daemon.DaemonGone as error:
        raise Failure(f"MemPalace's write routing calls for its daemon, but: {error}") from error
    finally:
        with suppress(Exception):  # The state may be what failed.
            report.pending = len(plan.pending())


def _through_holder(
    request: Request, plan: Plan, state: State, report: Report, control: Control, busy: Busy
) -> bool:
    """False if the holder is neither a hub nor the daemon."""
    if hub := Hub.find(request.places.palace):
        report.route = "hub"
        if not HubFiler(hub, plan, state, report, control).file(plan.pending()):
            raise HeldByHub(busy.holder)
        report.notes.append("Filed through the hub, dated now until a direct sync corrects that.")
    elif daemon.is_running(request.places.palace):
        daemon.file_by_daemon(request, plan.pending(), report, control)
    else:
        return False
    return True


def predict(request: Request, plan: Plan, state: State, report: Report) -> Iterator[list[Row]]:
    """A dry run: the same comparison with the palace, whose changes stay in memory."""
    pending = plan.pending()
    palace = DrawersInMemory(open_to_read(request.places.palace) if pending else None)
    for group in plan.groups(pending):
        wanted, rows = inspect_and_recut(plan.wanted(group, report.error), palace, plan, state, report)
        changes, spent = reconcile(wanted, rows), spent_provisional(state, wanted, rows)
        palace.put([*changes.add, *changes.update], removed=[*changes.remove, *spent])
        for conversation in wanted:
            state.set_provisional(conversation.session_id, {})
            state.set_drawers(conversation.session_id, gone=changes.released[conversation.session_id])
        count_changes(report, wanted, changes, spent)
        yield changes.add
