"""Filing through a hub. It dates every drawer now, so its drawers only stand in for exact ones."""

from collections.abc import Mapping

from ..palace.access import open_to_read
from ..palace.hub import Hub
from ..palace.metadata import Row, source_of
from ..palace.reconcile import Job, reconcile
from ..support import dates
from .backlog import REMOVED, Backlog
from .bookkeeping import note_user_deletions
from .context import Context
from .request import WingCount
from .state import Filed, Snapshot


def spent_stand_ins(state: Snapshot, job: Job, rows: Mapping[str, Row], leaving: set[str]) -> list[str]:
    """The conversation's stand-ins that no conversation but those `leaving` still relies on."""
    own = set((state.filed.get(job.session_id) or Filed()).stand_ins.values())
    source = source_of(job.session_id)
    found = [
        row.id
        for row in rows.values()
        if row.stands_in_for
        and (
            row.id in own
            or (row.metadata.get("source_file") == source and job.has_seen(row, row.stands_in_for))
        )
    ]
    if not found:
        return []
    shared = {i for key, filed in state.filed.items() if key not in leaving for i in filed.stand_ins.values()}
    return [drawer_id for drawer_id in found if drawer_id not in shared]


class HubFiler:
    """Makes the last day's turns searchable, and carries out removals. The rest waits for the lock."""

    def __init__(self, context: Context, backlog: Backlog, hub: Hub) -> None:
        self._context = context
        self._backlog = backlog
        self._hub = hub
        self._since = dates.now() - dates.DAY

    def file(self, session_ids: list[str]) -> list[str]:
        """Returns those that a search would still not find as they are."""
        backlog = self._backlog
        for done, session_id in enumerate(session_ids):
            self._context.progress("Filing", done, len(session_ids))
            header = self._context.selection.headers.get(session_id)
            filed, version = backlog.filed(session_id), backlog.wanted_version(session_id)
            has_work = filed.ids or header is None or header.updated >= self._since or version == REMOVED
            if has_work and filed.served != version:
                self._file(session_id)
        return [i for i in session_ids if backlog.filed(i).served != backlog.wanted_version(i)]

    def _file(self, session_id: str) -> None:
        context, backlog = self._context, self._backlog
        with context.guard(), context.state.locked() as state:
            drawers = open_to_read(context.request.places.palace)
            rows = drawers.fetch(backlog.filed(session_id).ids, [session_id])
            note_user_deletions(context, drawers, [session_id], rows)
            for job in backlog.jobs([session_id]):
                rows |= drawers.fetch(drawer.id for drawer in job.drawers if drawer.id not in rows)
                self._carry_out(job, rows, state.filed.setdefault(session_id, Filed()))

    def _carry_out(self, job: Job, rows: dict[str, Row], filed: Filed) -> None:
        context, report = self._context, self._context.report
        job.filed = set(filed.drawers)
        changes = reconcile([job], rows)
        missing = {row.id: row for row in changes.add}
        recent = [d for d in job.drawers if d.id in missing and d.exchange.reach >= self._since]
        recent += [d for d in job.drawers if d.id in missing and d.id in filed.stand_ins and d not in recent]
        present = {row.text: row.id for row in rows.values() if row.stands_in_for}
        kept = {drawer.id: present[drawer.text] for drawer in recent if drawer.text in present}
        spent = spent_stand_ins(context.state.now, job, rows, {job.session_id})
        going = changes.remove + [drawer_id for drawer_id in spent if drawer_id not in kept.values()]

        # Saved first, or after a kill our own removals would look like the user's.
        filed.version, filed.served, filed.stand_ins = "", "", kept
        filed.unsure = sorted({*filed.unsure, *going})
        filed.drawers = [drawer_id for drawer_id in filed.drawers if drawer_id not in going]
        context.state.save(filed=[job.session_id], flush=True)
        for drawer in recent:
            if drawer.id not in kept:
                context.check()
                place = missing[drawer.id].metadata
                stand_in, is_new = self._hub.add(
                    drawer.text, place["wing"], place["room"], job.session_id, drawer.exchange.key
                )
                filed.stand_ins[drawer.id] = stand_in
                context.state.save(filed=[job.session_id])
                report.drawers_written += is_new
                report.wings.setdefault(job.wing, WingCount()).drawers += is_new
        for drawer_id in going:
            context.check()
            self._hub.remove(drawer_id)
            report.drawers_removed += 1
        if len(recent) == len(missing):
            filed.served = self._backlog.version(job.stamp, job.wing)
            context.state.save(filed=[job.session_id])
        if recent:
            report.conversations += 1
            report.wings.setdefault(job.wing, WingCount()).conversations += 1
