"""Imports state version 1, a snapshot and a journal. A rescan would lose a hub's ids and unrecorded deletions."""

from contextlib import suppress
from typing import Literal

import msgspec

from ..palace.identity import Revision
from ..support import atomic
from ..support.locations import Places
from .health import first_state_file, set_first_state_aside, summary_file
from .moving import note_named_stores
from .state import Exported, Filed, State


class _Filed(msgspec.Struct):
    version: str = ""
    wing: str = ""
    drawers: list[str] = []
    unsure: list[str] = []
    stand_ins: dict[str, str] = {}
    served: str = ""


class _Change(msgspec.Struct, kw_only=True):
    mark: Revision | None = None
    subagents_included: bool = False
    exported: dict[str, Exported] = {}
    filed: dict[str, _Filed] = {}


class _Snapshot(_Change):
    version: Literal[1]
    generation: str = ""


def _read(places: Places) -> _Snapshot | None:
    file = first_state_file(places) if first_state_file(places).exists() else summary_file(places)
    try:
        snapshot = msgspec.json.decode(file.read_bytes(), type=_Snapshot)
    except (FileNotFoundError, ValueError, RecursionError, msgspec.MsgspecError):
        return None
    journal = places.palace_state / f"journal-{snapshot.generation}.jsonl"
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with suppress(ValueError, msgspec.MsgspecError):  # A line that a kill cut short.
            change = msgspec.json.decode(line, type=_Change)
            snapshot.mark, snapshot.subagents_included = change.mark, change.subagents_included
            snapshot.exported |= change.exported
            snapshot.filed |= change.filed
    return snapshot


def import_first_state(state: State, places: Places, *, dry_run: bool) -> None:
    """Into a new state. Without an old one, it only marks the state as begun."""
    with state.transaction():
        old = _read(places) if state.is_new else None
        if old:
            for entry in old.exported.values():
                entry.size = int(entry.stamp.split(":")[1]) if entry.stamp else 0
            state.save_exported(old.exported)
            for session_id, filed in old.filed.items():
                state.save_filed({session_id: Filed(filed.version, filed.wing, None, filed.served)})
                state.set_drawers(session_id, confirmed=filed.drawers, unconfirmed=filed.unsure)
                state.set_provisional(session_id, filed.stand_ins)
            # That release left the bytes of what was forgotten in the palace's files.
            state.add_erasures(key for key, filed in old.filed.items() if filed.version == "removed")
            state.set_facts(palace_revision=old.mark, subagents_included=old.subagents_included)
            if not dry_run:
                note_named_stores(places, old.exported, state.with_drawers())
        state.set_facts()
    if not dry_run:
        # They have titles, which `forget` would no longer reach.
        set_first_state_aside(places)
        lock = summary_file(places).with_suffix(".lock")
        for file in (first_state_file(places), lock, *places.palace_state.glob("journal-*.jsonl")):
            atomic.remove(file)
