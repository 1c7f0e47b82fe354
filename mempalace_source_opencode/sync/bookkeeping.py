"""Keeps the state's picture of the palace true: after a loss, and after the user's own deletions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..palace import identity
from ..palace.access import Drawers, open_to_read
from ..palace.drawers import scope_of
from ..palace.metadata import ADAPTER, Row
from ..support.text import counted
from .context import Context
from .state import Filed


class Emptied(Exception):
    """The palace's collection was deleted or replaced inside its folder. The run starts over."""


def drop_if_replaced(context: Context) -> None:
    """What was filed in a palace that has since been deleted, replaced or rolled back counts for nothing."""
    palace = context.request.places.palace
    if context.state.now.mark and not identity.has_reached(palace, context.state.now.mark):
        with context.state.locked() as state:
            if state.mark and not identity.has_reached(palace, state.mark):
                state.mark, state.filed = None, {}
                context.state.fold()
                if not context.request.dry_run and not identity.palace_exists(palace):
                    identity.mark_file(palace).unlink(missing_ok=True)


def learn_palace(context: Context) -> None:
    """Scans a palace that the state knows nothing of, for the drawers that each conversation holds."""
    palace = context.request.places.palace
    if context.state.now.mark or not identity.palace_exists(palace):
        return
    held: dict[str, list[str]] = defaultdict(list)
    offset = 0
    while True:
        context.check()
        with context.guard():
            rows = open_to_read(palace).page(offset, {"adapter_name": ADAPTER})
        if not rows:
            break
        offset += len(rows)
        for row in rows:
            for holder in row.holders if row.is_exact else ():
                held[holder.session_id].append(row.id)
    with context.state.locked() as state:
        if state.mark is None:
            state.filed = {session_id: Filed(unsure=ids) for session_id, ids in held.items()}
            state.mark = identity.advance_mark(palace)
            context.state.fold()


def note_user_deletions(
    context: Context, drawers: Drawers, session_ids: Iterable[str], rows: Mapping[str, Row]
) -> set[str]:
    """Records each drawer that we filed and that is not among `rows`. Call it with the state locked."""
    state, deleted, changed = context.state.now, set(), []
    for session_id in session_ids:
        filed = state.filed.get(session_id) or Filed()
        missing = {drawer_id for drawer_id in filed.drawers if drawer_id not in rows}
        missing |= {drawer_id for drawer_id, stand_in in filed.stand_ins.items() if stand_in not in rows}
        if missing:
            # Another machine with other settings cuts an exchange anew. That is no deletion.
            ours = set(filed.ids)
            cut_anew = {
                scope_of(row.id)
                for row in rows.values()
                if row.is_exact and row.id not in ours and "parent_drawer_id" not in row.metadata
                if any(holder.session_id == session_id for holder in row.holders)
            }
            deleted |= {i for i in missing if scope_of(i) not in cut_anew and i not in rows}
            changed.append((session_id, missing))
    if deleted:
        held = [filed.ids for filed in state.filed.values() if filed.drawers or filed.stand_ins]
        # Nobody deletes every drawer of several conversations one by one.
        if len(held) > 1 and not any(map(drawers.fetch, held)):
            identity.mark_file(context.request.places.palace).unlink(missing_ok=True)
            raise Emptied
        context.report.notes.append(
            f"Recorded {counted(len(deleted), 'drawer')} as deleted by you. `verify --restore-deleted` undoes that."
        )
        with context.choices.edit() as choices:
            choices.deleted_drawers = sorted(deleted.union(choices.deleted_drawers))
    for session_id, missing in changed:
        filed = state.filed[session_id]
        filed.drawers = [drawer_id for drawer_id in filed.drawers if drawer_id not in missing]
        filed.stand_ins = {key: stand_in for key, stand_in in filed.stand_ins.items() if key not in missing}
    if changed:
        context.state.save(filed=[session_id for session_id, _ in changed])
    return deleted
