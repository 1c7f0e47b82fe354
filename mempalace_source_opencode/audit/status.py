"""Where capture stands. It reads the stores' listings and the state, and changes nothing."""

from collections import Counter
from datetime import datetime

import msgspec

from ..errors import Busy, Failure
from ..palace.access import open_to_read
from ..palace.hub import Hub
from ..palace.identity import palace_exists
from ..palace.lock import palace_lock
from ..stores.catalog import Catalog
from ..support import dates
from ..support.host_config import config_file
from ..sync.control import Control
from ..sync.health import read_summary, summary_file
from ..sync.hub import HeldByHub
from ..sync.palace_changes import discard_if_replaced
from ..sync.plan import REMOVED, Plan
from ..sync.request import Request
from ..sync.state import Filed, State
from ..sync.survey import Survey, survey
from ..transcripts.folder import DryRunFolder
from .not_filed import NotFiled, not_filed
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
    not_filed: list[NotFiled] = []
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
    request, places = msgspec.structs.replace(request, dry_run=True), request.places
    health = read_summary(summary_file(places)).health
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
    folder = DryRunFolder(places)
    with State(places, dry_run=True) as state, Catalog(request.scope.stores) as catalog:
        found = survey(request, catalog, state, folder, Control())
        discard_if_replaced(request, state)
        plan = Plan(request, found, state, folder)
        plan.settle(found.in_scope)
        filed = _count(status, found, plan, state)
    status.errors += [*catalog.errors, *map(str, found.damaged.values())]
    for origin, ids in catalog.listed.items():
        path, _, layout = origin.rpartition("#")
        status.stores.append(StoreFound(path, layout, len(ids)))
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


def _count(status: Status, found: Survey, plan: Plan, state: State) -> set[str]:
    """Returns the conversations that are filed in full."""
    unread = {i for i in found.in_scope if found.is_outdated(i)}
    pending = Counter({"new or changed in OpenCode": len(unread)})
    waiting, filed, with_drawers = set(plan.pending()) - unread, state.filed(), state.with_drawers()
    for session_id in waiting:
        goal = plan.goals[session_id]
        is_served = filed.get(session_id, Filed()).provisional_version == goal.version
        if goal == REMOVED:
            pending["to be removed"] += session_id in with_drawers and not is_served
        else:
            pending["filed through the hub, not yet dated" if is_served else "not yet in the palace"] += 1
    pending["to be erased from the palace's files"] = len(set(state.erasures("palace")) - waiting)
    empty = Counter(found.why_empty(i) for i in set(found.in_scope) - unread if not found.entry(i).exchanges)
    status.pending, status.left_out = dict(+pending), dict(found.left_out + empty)
    status.unused_patterns = found.policy.unused_patterns(found.headers.values())
    status.not_filed = not_filed(found, with_drawers, status.palace)
    current = (i for i in filed.keys() - unread - waiting if filed[i].version not in ("", REMOVED.version))
    in_full = {session_id for session_id in current if found.entry(session_id).exchanges}
    status.filed = len(in_full)
    return in_full


def _find_holder(status: Status) -> None:
    try:
        with palace_lock(status.palace):
            pass
    except Busy as busy:
        status.holder = busy.holder
        if status.pending:
            status.way_out = str(HeldByHub(busy.holder) if Hub.find(status.palace) else busy)
