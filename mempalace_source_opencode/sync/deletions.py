"""Conversations that were deleted in OpenCode."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..model import origin_of
from ..stores.catalog import Catalog
from .state import Exported

# More than this, and than half of a store, lost at once is taken for a restored backup or a pruning.
_FEW = 5


def find_deletions(
    catalog: Catalog, exported: Mapping[str, Exported]
) -> Iterator[tuple[str, list[str], bool]]:
    """For each layer that has lost conversations: its origin, their ids, and whether it was an accident."""
    led: dict[str, set[str]] = defaultdict(set)
    for session_id, entry in exported.items():
        if entry.header and not entry.orphaned and entry.origins[0] in catalog.listed:
            led[entry.origins[0]].add(session_id)
    for layer in catalog.layers:
        origin = origin_of(layer)
        if led[origin] and layer.name != "export" and (lost := led[origin] - catalog.all_ids(layer)):
            yield origin, sorted(lost), lost == led[origin] or len(lost) > max(_FEW, len(led[origin]) // 2)
