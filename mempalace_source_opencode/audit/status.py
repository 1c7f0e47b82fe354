"""Where capture stands. It reads the stores' listings and the state, and changes nothing."""

from datetime import datetime

import msgspec

from ..errors import Busy, Failure
from ..palace.access import open_to_read, palace_lock
from ..palace.hub import Hub
from ..palace.identity import palace_exists
from ..stores.catalog import Catalog
from ..support import dates
from ..support.host_config import config_file
from ..sync.backlog import REMOVED, Backlog
from ..sync.bookkeeping import drop_if_replaced
from ..sync.context import Context
from ..sync.exporting import Exporter
from ..sync.health import load_health
from ..sync.request import Report, Request, tally
from ..sync.routing import HeldByHub
from .other_tools import OtherSource, other_sources


class StoreFound(msgspec.Struct):
    path: str
    layout: str
    conversations: int


class Status(msgspec.Struct):
    """`status --json` prints this. Fields may be added, never renamed."""

    palace: str
    palace_exists: bool
    transcripts: str
    log: str
    settings: str
    stores: list[StoreFound] = []
    filed: int = 0
    # Numbers of conversations, by reason.
    pending: dict[str, int] = {}
    left_out: dict[str, int] = {}
    unused_patterns: list[str] = []
    last_success: datetime | None = None
    last_error: str | None = None
    last_error_at: datetime | None = None
    holder: str | None = None
    waiting_since: datetime | None = None
    overdue: bool = False
    way_out: str | None = None
    other_tools: list[OtherSource] = []
    errors: list[str] = []


def _moment(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else dates.local(milliseconds).astimezone()


def find_status(request: Request) -> Status:
    places = request.places
    context = Context(msgspec.structs.replace(request, dry_run=True), Report())
    health = load_health(places)
    status = Status(
        places.palace,
        palace_exists(places.palace),
        str(places.transcripts),
        str(places.log),
        str(config_file()),
        last_success=_moment(health.last_success),
        last_error=health.last_error,
        last_error_at=_moment(health.last_error_at),
    )
    drop_if_replaced(context)
    with Catalog(request.scope.stores) as catalog:
        catalog.scan()
        status.errors += catalog.errors
        for origin, ids in catalog.listed.items():
            path, _, layout = origin.rpartition("#")
            status.stores.append(StoreFound(path, layout, len(ids)))
        filed = _count(status, context, catalog)
    if status.pending and health.waiting_since:
        status.waiting_since = _moment(health.waiting_since)
        status.overdue = dates.now() - health.waiting_since > dates.DAY
    if status.palace_exists:
        _find_holder(status)
        try:
            status.other_tools = other_sources(open_to_read(places.palace), filed.__contains__)
        except Failure as problem:
            status.errors.append(str(problem))
    return status


def _count(status: Status, context: Context, catalog: Catalog) -> set[str]:
    """Returns the conversations that are filed in full."""
    exporter, backlog = Exporter(context, catalog), Backlog(context)
    chosen = [header.id for header in exporter.look()]
    status.left_out, status.unused_patterns = context.report.left_out, context.selection.unused_patterns()
    unread = {i for i in chosen if exporter.is_outdated(i, catalog.conversations.get(i))}
    tally(status.pending, {"new or changed in OpenCode": len(unread)})
    waiting = [i for i in backlog.pending(chosen) if i not in unread]
    for session_id in waiting:
        version, entry = backlog.wanted_version(session_id), backlog.filed(session_id)
        if version == REMOVED:
            tally(status.pending, {"to be removed": bool(entry.ids) and entry.served != version})
        else:
            served = entry.served == version
            tally(
                status.pending,
                {"filed through the hub, not yet dated" if served else "not yet in the palace": 1},
            )
    for session_id in set(chosen) - unread:
        if not exporter.entry(session_id).exchanges:
            tally(status.left_out, {context.why_empty(session_id): 1})
    current = context.state.now.filed.keys() - unread - set(waiting)
    filed = {
        i for i in current if exporter.entry(i).exchanges and backlog.filed(i).version not in ("", REMOVED)
    }
    status.filed = len(filed)
    return filed


def _find_holder(status: Status) -> None:
    try:
        with palace_lock(status.palace):
            pass
    except Busy as busy:
        status.holder = busy.holder
        if status.pending:
            status.way_out = str(HeldByHub(busy.holder) if Hub.find(status.palace) else busy)
