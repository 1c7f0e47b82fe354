"""Drawers that the user deleted, told from those not filed yet when there is no state to say which were."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from ..palace.access import Drawers
from ..palace.metadata import Row, source_of
from ..palace.wanted import WantedDrawers
from ..stores.catalog import SESSION_ID
from ..support.host_config import config_file
from .control import Control
from .plan import Plan


class _Details(msgspec.Struct):
    drawer_id: str = ""
    deleted_meta: dict[str, Any] = {}
    source_file: str = ""


class _Entry(msgspec.Struct):
    timestamp: datetime
    operation: str
    params: _Details


@dataclass
class _Log:
    """What MemPalace's tools were asked to delete, by `source_file`."""

    ids: dict[str, set[str]] = field(default_factory=dict)
    # When all of a source's drawers were.
    times: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls) -> "_Log":
        found = cls()
        with suppress(OSError), open(config_file().parent / "wal" / "write_log.jsonl", "rb") as log:
            for line in log:
                with suppress(ValueError):
                    found._add(msgspec.json.decode(line, type=_Entry))
        return found

    def _add(self, entry: _Entry) -> None:
        details = entry.params
        # We delete through a hub too, as for an exclusion, and then take the metadata out of the log.
        if entry.operation == "delete_drawer" and "holders" in details.deleted_meta:
            self.ids.setdefault(str(details.deleted_meta.get("source_file")), set()).add(details.drawer_id)
        elif entry.operation == "delete_by_source":
            self.times[details.source_file] = entry.timestamp.timestamp() * 1000


def unseen_deletions(
    palace: Drawers, held: Mapping[str, list[str]], last: Mapping[str, int], plan: Plan, control: Control
) -> set[str]:
    """`held` and `last` are each conversation's drawers in the palace, and their highest position."""
    log, deleted = _Log.read(), set()
    with_gaps = {key for key, ids in held.items() if last[key] >= len(ids)}
    logged = {source.removeprefix(source_of("")) for source in (*log.ids, *log.times)}
    for session_id in with_gaps.union(filter(SESSION_ID.fullmatch, logged)):
        control.check()
        for wanted in plan.wanted([session_id], lambda _: None, settled=lambda _: None):
            rows = palace.fetch([*wanted.ids, *held.get(session_id, ())], [session_id])
            deleted |= _deleted_from(wanted, rows, log)
    return deleted


def _deleted_from(wanted: WantedDrawers, rows: Mapping[str, Row], log: _Log) -> set[str]:
    """`rows` are all that the palace has of the conversation."""
    source = source_of(wanted.session_id)
    ids, time, filed_up_to = log.ids.get(source, ()), log.times.get(source, 0), _filed_up_to(wanted, rows)
    if any(row.metadata.get("exchange_reach", math.inf) < time for row in rows.values()):
        time = 0  # They have been restored since.
    elsewhere = {row.metadata.get("parent_drawer_id") for row in rows.values()}
    through_hub = {row.stands_in_for for row in rows.values()}
    return {
        drawer.id
        for drawer in wanted.drawers
        if not (drawer.id in rows or drawer.id in elsewhere or drawer.exchange.key in through_hub)
        if drawer.index < filed_up_to or drawer.id in ids or drawer.exchange.reach < time
    }


def _filed_up_to(wanted: WantedDrawers, rows: Mapping[str, Row]) -> int:
    """Drawers are written in order, and before any that they replace are removed.

    So if one is in its place, and none before it is out of date, then all before it have been there.
    """
    positions = {key: row.position_in(wanted.session_id) for key, row in rows.items()}
    first_stale = min((positions[key] for key in rows.keys() - wanted.ids), default=math.inf)
    in_place = (d.index for d in wanted.drawers if positions.get(d.id) == d.index)
    return max((index for index in in_place if index < first_stale), default=0)
