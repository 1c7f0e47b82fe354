"""What a drawer that the user deleted or edited has become, now that its exchange reads otherwise."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from .drawers import Deletions, length_of, scope_of
from .metadata import Row
from .wanted import WantedDrawers


def superseded_by_edits(wanted: WantedDrawers, rows: Mapping[str, Row], deleted: Deletions) -> set[str]:
    """Edited drawers that the cut no longer yields. Their passages must not be filed beside them."""
    stale = (row for row in rows.values() if row.is_exact and row.id not in wanted.ids)
    return {
        row.id
        for row in stale
        if not wanted.is_skipped(row.id) and wanted.keeps_edit(row) and row.id not in deleted
    }


def successors(
    wanted: WantedDrawers, rows: Mapping[str, Row], deleted: Deletions, known: Collection[str]
) -> dict[str, str | None]:
    """For each deleted passage whose text has changed: the new drawer that no surviving one accounts for."""
    found: dict[str, str | None] = {}
    for exchange in wanted.transcript.exchanges[wanted.skipped.exchanges :] if wanted.transcript else ():
        if deleted.has_any_in(exchange.key) and (
            absent := deleted.absent(exchange, wanted.ids).difference(known)
        ):
            survivors = (row for row in rows.values() if row.is_exact and scope_of(row.id) == exchange.key)
            seen = {pair for row in survivors if row.id not in deleted for pair in _word_pairs(row.text)}
            unseen = [
                drawer.id
                for drawer in wanted.drawers
                if scope_of(drawer.id) == exchange.key and drawer.id not in rows
                if 2 * len(_word_pairs(drawer.text) - seen) > len(_word_pairs(drawer.text))
            ]
            for body in sorted(absent):
                left = (drawer_id for drawer_id in unseen if drawer_id not in found.values())
                found[body] = min(left, key=lambda new: abs(length_of(new) - length_of(body)), default=None)
    return found


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(text.split()))
