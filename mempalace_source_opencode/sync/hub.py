"""Filing through a hub. It dates every drawer now, so its drawers are provisional until a direct sync."""

from collections.abc import Mapping

from ..errors import Busy
from ..palace.access import open_to_read
from ..palace.erasure import disown_deletions
from ..palace.hub import Hub
from ..palace.metadata import Row, source_of
from ..palace.reconcile import reconcile
from ..palace.wanted import WantedDrawers
from ..support import dates
from .control import Control
from .palace_changes import inspect_and_recut
from .plan import REMOVED, Plan
from .request import Report, WingCount
from .state import Filed, State


class HeldByHub(Busy):
    def __str__(self) -> str:
        return (
            f"Turns older than a day must wait: the palace is held by the hub, {self.holder}, which would date "
            "them today. Stop the hub, run `mempalace-opencode sync`, and start it again."
        )


def spent_provisional(state: State, wanted: list[WantedDrawers], rows: Mapping[str, Row]) -> set[str]:
    """The provisional drawers of these conversations that no other one still relies on."""
    provisional = [row for row in rows.values() if row.stands_in_for]
    found = set()
    for conversation in wanted if provisional else ():
        own, source = (
            state.holdings(conversation.session_id).provisional.values(),
            source_of(conversation.session_id),
        )
        found |= {
            row.id
            for row in provisional
            if row.id in own
            or (row.metadata.get("source_file") == source and conversation.has_seen(row, row.stands_in_for))
        }
    return found and found - state.provisional_ids(
        but_for=[conversation.session_id for conversation in wanted]
    )


class HubFiler:
    """Makes the last day's turns searchable, and carries out removals. The rest waits for the lock."""

    def __init__(self, hub: Hub, plan: Plan, state: State, report: Report, control: Control) -> None:
        self._hub, self._plan, self._state, self._report, self._control = hub, plan, state, report, control
        self._since = dates.now() - dates.DAY

    def file(self, session_ids: list[str]) -> bool:
        """False if a search would still not find them all as they are."""
        with_drawers, exported = self._state.with_drawers(session_ids), self._state.exported(session_ids)
        for done, session_id in enumerate(session_ids):
            self._control.progress("Filing", done, len(session_ids))
            header = exported[session_id].header if session_id in exported else None
            is_recent = (
                header is None or header.updated >= self._since or self._plan.goals[session_id] == REMOVED
            )
            if (is_recent or session_id in with_drawers) and not self._is_served(session_id):
                self._file(session_id)
        return all(map(self._is_served, session_ids))

    def _is_served(self, session_id: str) -> bool:
        return self._state.filed_of(session_id).provisional_version == self._plan.goals[session_id].version

    def _file(self, session_id: str) -> None:
        with self._control.guard(), self._state.filing_lock:
            drawers, wanted = (
                open_to_read(self._hub.palace),
                self._plan.wanted([session_id], self._report.error),
            )
            wanted, rows = inspect_and_recut(wanted, drawers, self._plan, self._state, self._report)
            for conversation in wanted:
                self._carry_out(conversation, rows)

    def _carry_out(self, wanted: WantedDrawers, rows: dict[str, Row]) -> None:
        state, report, session_id = self._state, self._report, wanted.session_id
        changes, earlier = reconcile([wanted], rows), state.holdings(session_id).provisional
        missing = {row.id: row for row in changes.add}
        recent = [
            d
            for d in wanted.drawers
            if d.id in missing and (d.exchange.reach >= self._since or d.id in earlier)
        ]
        present = {row.text: row.id for row in rows.values() if row.stands_in_for}
        provisional = {drawer.id: present[drawer.text] for drawer in recent if drawer.text in present}
        going = [*changes.remove, *spent_provisional(state, [wanted], rows).difference(provisional.values())]

        # Saved first, or after a kill our own removals would look like the user's.
        with state.transaction():
            state.save_filed({session_id: Filed(settled=wanted.skipped)})
            state.set_provisional(session_id, provisional)
            state.set_drawers(session_id, unconfirmed=going)
            state.add_erasures([session_id] if going and not wanted.transcript else [])
        for drawer in recent:
            if drawer.id not in provisional:
                self._control.check()
                place = missing[drawer.id].metadata
                provisional[drawer.id], is_new = self._hub.add(
                    drawer.text, place["wing"], place["room"], session_id, drawer.exchange.key
                )
                state.set_provisional(session_id, provisional)
                report.drawers_written += is_new
                report.wings.setdefault(wanted.wing, WingCount()).drawers += is_new
        for drawer_id in going:
            self._control.check()
            self._hub.remove(drawer_id)
            report.drawers_removed += 1
        disown_deletions(rows[key] for key in changes.remove)
        if len(recent) == len(missing):
            version = self._plan.version(wanted.stamp, wanted.wing)
            state.save_filed({session_id: Filed("", wanted.wing, wanted.skipped, version)})
        if recent:
            report.conversations += 1
            report.wings.setdefault(wanted.wing, WingCount()).conversations += 1
