"""The next version of a transcript, from the last one and a fresh reading."""

import heapq
from collections.abc import Collection

from msgspec.structs import replace

from ..model import Transcript, origin_path


def revise(old: Transcript | None, fresh: Transcript, hollow: Collection[int]) -> Transcript:
    """A layer can only take away what it gave, so a stale or partial copy erases nothing.

    `fresh.origins` are the layers just read, and `fresh.retired` the exchanges undone there. `hollow` has
    the times of messages that have lost their parts.
    """
    if old is None:
        return fresh
    old = _with_losses_kept(old, fresh, hollow)
    is_later = fresh.header.updated > old.header.updated

    def replaces(origin: str) -> bool:
        has_moved = fresh.header.updated == old.header.updated and not origin_path(origin).exists()
        return is_later or origin in fresh.origins or has_moved

    leads = replaces(old.origins[0])
    before = {exchange.key: exchange for exchange in old.exchanges}
    retired, undone = set(old.retired), set(fresh.retired)
    taken = []
    for exchange in fresh.exchanges:
        if previous := before.pop(exchange.key, None):
            is_replaced = is_later if previous.lost else replaces(previous.origin)
            if is_replaced:
                exchange.reach = max(exchange.reach, previous.reach)
            taken.append(exchange if is_replaced else previous)
        elif leads or exchange.key not in retired:
            taken.append(exchange)
    others = [
        exchange
        for exchange in before.values()
        if (exchange.lost or exchange.origin not in fresh.origins) and not (leads and exchange.key in undone)
    ]
    exchanges = list(heapq.merge(taken, others, key=lambda exchange: exchange.time))
    return Transcript(
        header=fresh.header if leads else old.header,
        origins=list(dict.fromkeys(fresh.origins + old.origins if leads else old.origins + fresh.origins)),
        exchanges=exchanges,
        retired=sorted((retired | undone | before.keys()) - {exchange.key for exchange in exchanges}),
        orphaned=old.orphaned and not leads,
        set_aside=old.set_aside,
    )


def _with_losses_kept(old: Transcript, fresh: Transcript, hollow: Collection[int]) -> Transcript:
    """What a layer lost to pruning or to an older backup gets an origin of its own, so that it stays."""
    known = {*(exchange.key for exchange in old.exchanges), *old.retired}
    # A clock set back lowers the time too, but only together with a new turn or an undo.
    went_back = fresh.header.updated < old.header.updated and all(e.key in known for e in fresh.exchanges)
    reach = {exchange.key: exchange.reach for exchange in fresh.exchanges}
    exchanges = []
    for exchange in old.exchanges:
        is_pruned = exchange.time in hollow and exchange.reach in hollow
        is_later = went_back and exchange.reach > max(fresh.header.updated, reach.get(exchange.key, 0))
        is_lost = (is_pruned or is_later) and exchange.origin in fresh.origins
        exchanges.append(replace(exchange, lost=True) if is_lost else exchange)
    return replace(old, exchanges=exchanges)
