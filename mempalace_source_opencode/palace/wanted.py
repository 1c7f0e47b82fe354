"""The drawers that the palace should have of one conversation."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ..model import Transcript
from ..support.atomic import digest
from . import metadata
from .cutting import Cutter
from .drawers import Deletions, Drawer, cut, scope_of
from .metadata import Row

# Exchanges settle in steps of this many. The latest stay open, since they are the ones that get undone.
_STEP = 16


class Settled(msgspec.Struct, frozen=True):
    """A long conversation's leading exchanges. While they stay the same, they need not be cut or looked up."""

    exchanges: int = 0
    drawers: int = 0
    # Of those exchanges, and of everything else that their drawers depend on.
    digest: str = ""
    # The ids among them that a later exchange can have too.
    shared: frozenset[str] = frozenset()


@dataclass
class WantedDrawers:
    session_id: str
    # None when everything of the conversation is to go.
    transcript: Transcript | None = None
    stamp: str = ""
    wing: str = ""
    # Those after `skipped`, or one slice of them.
    drawers: list[Drawer] = field(default_factory=list)
    # Every id after `skipped`, with those that the user deleted.
    ids: Collection[str] = ()
    skipped: Settled = Settled()  # noqa: RUF009
    # What the next cut may skip.
    settled: Settled = Settled()  # noqa: RUF009
    # The last slice removes what is no longer wanted.
    is_last: bool = True
    # Ids that this machine is known to have filed for it.
    filed: Collection[str] = ()

    @cached_property
    def room(self) -> str:
        return metadata.room_of(self.transcript) if self.transcript else ""

    @cached_property
    def _reach(self) -> dict[str, float]:
        if self.transcript is None:
            return {}
        retired = dict.fromkeys(self.transcript.retired, math.inf)
        return retired | {exchange.key: exchange.reach for exchange in self.transcript.exchanges}

    @cached_property
    def _skipped_keys(self) -> set[str]:
        exchanges = self.transcript.exchanges if self.transcript else []
        return {exchange.key for exchange in exchanges[: self.skipped.exchanges]}

    def is_skipped(self, drawer_id: str) -> bool:
        return drawer_id in self.skipped.shared or scope_of(drawer_id) in self._skipped_keys

    def keeps_edit(self, row: Row) -> bool:
        """A drawer that the user edited stays for as long as its exchange does, however that is cut."""
        return self._reach.get(scope_of(row.id), math.inf) < math.inf and row.is_edited

    def has_seen(self, row: Row, exchange: str) -> bool:
        """If not, the row comes from a copy of the conversation that goes further, and may be all that is left."""
        if self.transcript is None:
            return True
        reach = row.metadata.get("exchange_reach", 0) if row.is_exact and scope_of(row.id) == exchange else 0
        return exchange in self._reach and (row.id in self.filed or reach <= self._reach[exchange])


def wanted_drawers(
    transcript: Transcript,
    stamp: str,
    wing: str,
    cutting: tuple[Cutter, str, Deletions],
    recipe: str,
    settled: Settled | None,
) -> WantedDrawers:
    """`recipe` is a digest of what `cutting` depends on. `settled` is that of an earlier call."""
    header, exchanges = transcript.header, transcript.exchanges
    _, project, deleted = cutting
    details = (recipe, project, wing, replace(header, updated=0), metadata.opening_of(transcript))

    def digest_of(count: int) -> str:
        # Not an exchange's origin or errors, which change no drawer.
        return digest(
            details, [(e.key, e.reach, e.model, e.blocks, e.files, e.commands) for e in exchanges[:count]]
        )

    skipped = (
        settled
        if settled and settled.exchanges and settled.digest == digest_of(settled.exchanges)
        else Settled()
    )
    drawers = [
        drawer
        for drawer in cut(replace(transcript, exchanges=exchanges[skipped.exchanges :]), *cutting)
        if drawer.id not in skipped.shared
    ]
    for index, drawer in enumerate(drawers, skipped.drawers):
        drawer.index = index
    settled = skipped
    if (count := (len(exchanges) // _STEP - 1) * _STEP) > skipped.exchanges:
        keys = {exchange.key for exchange in exchanges[:count]}
        ids = [drawer.id for drawer in drawers if drawer.exchange.key in keys]
        shared = skipped.shared.union(drawer_id for drawer_id in ids if scope_of(drawer_id) not in keys)
        settled = Settled(count, skipped.drawers + len(ids), digest_of(count), shared)
    kept = [drawer for drawer in drawers if drawer.id not in deleted]
    return WantedDrawers(header.id, transcript, stamp, wing, kept, {d.id for d in drawers}, skipped, settled)
