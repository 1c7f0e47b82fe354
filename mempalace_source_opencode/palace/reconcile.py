"""Works out how the palace must change to match some conversations. It does no I/O."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from . import metadata
from .drawers import Drawer
from .metadata import Holder, Row
from .wanted import WantedDrawers

_OPENING = 60


@dataclass
class Changes:
    add: list[Row] = field(default_factory=list)
    update: list[Row] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    # For each conversation: ids that it now holds, those that it let go, and another machine's.
    held: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    released: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    foreign: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Conversations that were handed a drawer, and have yet to give it their metadata.
    new_owners: set[str] = field(default_factory=set)


def reconcile(conversations: list[WantedDrawers], rows: Mapping[str, Row]) -> Changes:
    return _Reconciler(rows).run(conversations)


class _Reconciler:
    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._before = rows
        self._rows = {
            row.id: row._replace(metadata={**row.metadata}) for row in rows.values() if row.is_exact
        }
        self._holders = {row.id: {h.session_id: h for h in row.holders} for row in self._rows.values()}
        self._changes = Changes()

    def run(self, conversations: list[WantedDrawers]) -> Changes:
        # Letting go comes first, so that a drawer can pass from one conversation to another in a batch.
        surveys = [self._release(wanted) for wanted in conversations]
        for wanted, (ahead, moved) in zip(conversations, surveys, strict=True):
            for drawer in wanted.drawers:
                if drawer.exchange.key not in ahead:
                    self._hold(wanted, drawer, moved)
        for row in self._rows.values():
            self._settle(row)
        return self._changes

    def _release(self, wanted: WantedDrawers) -> tuple[set[str], list[Row]]:
        """Also finds the exchanges that another machine has more of, and outgoing rows that the user moved."""
        ahead, moved = set(), []
        source = metadata.source_of(wanted.session_id)
        for row in self._before.values():
            if row.stands_in_for and row.metadata.get("source_file") == source and row.moved_to:
                moved.append(row)
            holder = self._holders.get(row.id, {}).get(wanted.session_id)
            # MemPalace splits a drawer that the user rewrote at length. Those parts are the user's.
            if holder is None or (wanted.transcript and "parent_drawer_id" in row.metadata):
                continue
            if not wanted.has_seen(row, holder.exchange):
                ahead.add(holder.exchange)
                self._changes.foreign[wanted.session_id].append(row.id)
            elif row.id not in wanted.ids and not (wanted.is_skipped(row.id) or wanted.keeps_edit(row)):
                if row.moved_to:
                    moved.append(row)
                if wanted.is_last:
                    del self._holders[row.id][wanted.session_id]
                    self._changes.released[wanted.session_id].append(row.id)
        return ahead, moved

    def _hold(self, wanted: WantedDrawers, drawer: Drawer, moved: list[Row]) -> None:
        assert wanted.transcript
        header = wanted.transcript.header
        if row := self._rows.get(drawer.id):
            place = row.moved_to
        else:
            row = self._rows[drawer.id] = Row(drawer.id, drawer.text, metadata.of_text(drawer.text))
            place = next((old.moved_to for old in moved if _succeeds(drawer, old)), {})
        holders = self._holders.setdefault(drawer.id, {})
        # A fork has its inherited turns only since it was made, so they stay the original's.
        holders[header.id] = Holder(max(drawer.exchange.time, header.created), header.id, drawer.exchange.key)
        if min(holders.values()).session_id == header.id:
            fields = metadata.of_conversation(drawer, header, wanted.wing, wanted.room)
            row.metadata.update(fields | metadata.times_to_keep(row.metadata, fields) | place)
        self._changes.held[header.id].append(drawer.id)

    def _settle(self, row: Row) -> None:
        holders = list(self._holders[row.id].values())
        if not holders:
            self._changes.remove.append(row.id)
            return
        row.metadata["holders"] = metadata.joined(holders)
        if (owner := min(holders)).session_id != row.metadata.get("session_id"):
            row.metadata.update(metadata.of_new_owner(owner))
            self._changes.new_owners.add(owner.session_id)
        if row.id not in self._before:
            self._changes.add.append(row)
        elif row.metadata != self._before[row.id].metadata:
            self._changes.update.append(row)


def _succeeds(drawer: Drawer, old: Row) -> bool:
    """Whether `drawer` is what `old` has become, now that its exchange has grown or is cut anew."""
    same_exchange = drawer.exchange.key in (old.stands_in_for, *(holder.exchange for holder in old.holders))
    opening = old.text.partition("\n\n")[0][:_OPENING]
    return same_exchange and (opening in drawer.text or drawer.text[:_OPENING] in old.text)
