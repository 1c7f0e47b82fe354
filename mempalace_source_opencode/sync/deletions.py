"""Tells conversations that were deleted in OpenCode from those that went with a replaced or restored store."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..model import Header, Layer
from ..stores.catalog import Catalog
from .state import Exported, Identity

# More than this, and than half of a store, lost at once is taken for a pruning.
_FEW = 5


def identity(layer: Layer) -> Identity:
    with suppress(OSError):
        status = layer.path.stat()
        return status.st_ino, status.st_size * layer.path.is_file()
    return 0, 0


def was_swapped(then: Identity | None, now: Identity) -> bool:
    """OpenCode changes its database in place, and a deletion does not make the file smaller."""
    return then is not None and (now[0] != then[0] or now[1] < then[1])


def find_losses(
    catalog: Catalog, exported: Mapping[str, Exported], swapped: set[str], *, are_announced: bool
) -> Iterator[tuple[str, list[str], bool]]:
    """For each layer that has lost conversations: its origin, their ids, and whether it may be an accident.

    `exported` is as before this run, so that a new store's conversations do not pass for survivors.
    `are_announced`: the plugin has named conversations that are gone.
    """
    for origin, ids in catalog.listed.items():
        led = {
            key: entry.header
            for key, entry in exported.items()
            if entry.header and not entry.orphaned and entry.origins[0] == origin
        }
        if origin.endswith("#export") or not (lost := led.keys() - ids):
            continue
        left = [header for key, header in led.items() if key in ids]
        is_most = not left or len(lost) > max(_FEW, len(led) // 2)
        went_back = any(_has_gone_back(header, catalog) for header in left)
        # A backup lacks all that was begun after it was made. To delete the latest one is usual enough.
        last_write = max((header.updated for header in left), default=0)
        latest = [key for key in lost if led[key].created > last_write and not led[key].parent_id]
        is_cut_off = len(latest) > 1 and not are_announced
        yield origin, sorted(lost), origin in swapped or is_most or went_back or is_cut_off


def _has_gone_back(then: Header, catalog: Catalog) -> bool:
    now = catalog.conversations.get(then.id)
    return bool(now and now.header.updated < then.updated)
