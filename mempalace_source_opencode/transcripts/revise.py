"""The next version of a transcript, from the last one and a fresh reading."""

import heapq

from ..model import Transcript, origin_path


def revise(old: Transcript | None, fresh: Transcript) -> Transcript:
    """A layer can only take away what it gave, so a stale or partial copy erases nothing.

    `fresh.origins` are the layers just read, and `fresh.retired` the exchanges undone there.
    """
    if old is None:
        return fresh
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
            if replaces(previous.origin):
                exchange.reach = max(exchange.reach, previous.reach)
            taken.append(exchange if replaces(previous.origin) else previous)
        elif leads or exchange.key not in retired:
            taken.append(exchange)
    others = [
        exchange
        for exchange in before.values()
        if exchange.origin not in fresh.origins and not (leads and exchange.key in undone)
    ]
    exchanges = list(heapq.merge(taken, others, key=lambda exchange: exchange.time))
    return Transcript(
        header=fresh.header if leads else old.header,
        origins=list(dict.fromkeys(fresh.origins + old.origins if leads else old.origins + fresh.origins)),
        exchanges=exchanges,
        retired=sorted((retired | undone | before.keys()) - {exchange.key for exchange in exchanges}),
        orphaned=old.orphaned and not leads,
    )
