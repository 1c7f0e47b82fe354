"""Notices what happened to the palace behind our back: a replacement, or the user's own deletions."""

from collections import defaultdict
from collections.abc import Iterable

from ..palace import identity
from ..palace.access import Drawers, open_to_read
from ..palace.drawers import scope_of
from ..palace.metadata import ADAPTER, Row
from ..palace.wanted import WantedDrawers
from ..support import atomic
from ..support.text import counted
from .control import Control, StartOver
from .plan import Plan, look_up
from .request import Report, Request
from .state import State
from .unseen_deletions import unseen_deletions


def is_replaced(palace: str, state: State) -> bool:
    revision = state.facts.palace_revision
    return bool(revision) and not identity.has_reached(palace, revision)


def discard_if_replaced(request: Request, state: State) -> None:
    """What was filed in a palace that has since been deleted, replaced or rolled back counts for nothing."""
    palace = request.places.palace
    if is_replaced(palace, state):
        with state.filing_lock:
            if is_replaced(palace, state):
                state.discard_filed()
                if not request.dry_run and not identity.palace_exists(palace):
                    atomic.remove(identity.revision_file(palace))


def learn_palace(request: Request, state: State, control: Control, plan: Plan | None, report: Report) -> bool:
    """Scans a palace that the state knows nothing of, for each conversation's drawers. True if it did.

    With a `plan`, it also records the drawers that the user has deleted there.
    """
    palace = request.places.palace
    if state.facts.palace_revision or not identity.palace_exists(palace):
        return False
    with control.guard():
        drawers = open_to_read(palace)
        held, last = holders_in(drawers.scan({"adapter_name": ADAPTER}), control)
        if plan and (held or identity.read_revision(palace)):
            _record_deleted(unseen_deletions(drawers, held, last, plan, control), plan, report)
    with state.filing_lock, state.transaction():
        if state.facts.palace_revision is None:
            for session_id, ids in held.items():
                state.set_drawers(session_id, unconfirmed=ids)
            state.set_facts(palace_revision=None if request.dry_run else identity.advance_revision(palace))
    return True


def holders_in(rows: Iterable[Row], control: Control) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each conversation's drawers, and the highest `chunk_index` of those that are its own."""
    held: dict[str, list[str]] = defaultdict(list)
    last: dict[str, int] = defaultdict(int)
    for row in rows:
        control.check()
        for holder in row.holders if row.is_exact else ():
            held[holder.session_id].append(row.id)
            last[holder.session_id] = max(last[holder.session_id], row.position_in(holder.session_id))
    return held, last


def _record_deleted(deleted: set[str], plan: Plan, report: Report) -> None:
    if deleted:
        plan.record_deleted(deleted)
        report.notes.append(
            f"Recorded {counted(len(deleted), 'drawer')} as deleted by you. `verify --restore-deleted` undoes that."
        )


def inspect(
    wanted: list[WantedDrawers], palace: Drawers, plan: Plan, state: State, report: Report
) -> dict[str, Row] | None:
    """`look_up`, or None after recording drawers that the user deleted: then the conversations must be cut again."""
    holdings = {conversation.session_id: state.holdings(conversation.session_id) for conversation in wanted}
    rows = look_up(wanted, palace, holdings)
    missing, deleted = {}, set()
    for conversation in wanted:
        session_id, held = conversation.session_id, holdings[conversation.session_id]
        gone = {key for key in conversation.filed if key not in rows}
        gone |= {key for key, provisional in held.provisional.items() if provisional not in rows}
        if gone:
            missing[session_id] = gone, held.provisional
            # Another machine with other settings cuts an exchange anew. That is no deletion.
            unknown = (rows[key] for key in rows.keys() - held.ids)
            cut_anew = {
                scope_of(row.id)
                for row in unknown
                if row.is_exact and "parent_drawer_id" not in row.metadata
                if any(holder.session_id == session_id for holder in row.holders)
            }
            deleted |= {key for key in gone if scope_of(key) not in cut_anew and key not in rows}
    if deleted:
        _start_over_if_emptied(palace, state)
    _record_deleted(deleted, plan, report)
    for session_id, (gone, provisional) in missing.items():
        state.set_drawers(session_id, gone=gone)
        state.set_provisional(
            session_id, {key: value for key, value in provisional.items() if key not in gone}
        )
    if deleted or plan.follow_user_changes(wanted, rows):
        return None
    # A new fork must not bring back a drawer that the user has deleted from its original.
    absent = {drawer.id for conversation in wanted for drawer in conversation.drawers} - rows.keys()
    others = plan.wanted(state.holders_of(absent) - holdings.keys(), report.error, settled=lambda _: None)
    return None if others and inspect(others, palace, plan, state, report) is None else rows


def inspect_and_recut(
    wanted: list[WantedDrawers], palace: Drawers, plan: Plan, state: State, report: Report
) -> tuple[list[WantedDrawers], dict[str, Row]]:
    """Cuts the conversations again until that takes in all of the user's changes."""
    while (rows := inspect(wanted, palace, plan, state, report)) is None:
        wanted = plan.wanted([conversation.session_id for conversation in wanted], report.error)
    return wanted, rows


def _start_over_if_emptied(palace: Drawers, state: State) -> None:
    """Nobody deletes every drawer of several conversations one by one: the whole collection was replaced."""
    emptied, seen = 0, set[str]()
    for session_id in state.with_drawers():
        held = state.holdings(session_id)
        if palace.fetch(held.ids):
            return
        # A conversation and its forks share drawers, and count as one.
        emptied += bool(held.confirmed or held.provisional) and seen.isdisjoint(held.ids)
        seen.update(held.ids)
    if emptied > 1:
        state.discard_filed()
        raise StartOver
