"""Conversations that were deleted in OpenCode."""

from collections import defaultdict
from contextlib import suppress

from ..errors import Unreadable
from ..model import origin_of, origin_path
from ..stores.catalog import Catalog
from ..support.text import counted
from .context import Context

# More than this, and than half of a store, lost at once is taken for a restored backup or a pruning.
_FEW = 5


def follow_deletions(context: Context, catalog: Catalog) -> bool:
    """Forgets them if the user has asked for that. True if a transcript changed."""
    changed = False
    led: dict[str, list[str]] = defaultdict(list)
    for session_id, entry in context.state.now.exported.items():
        if entry.header and not entry.orphaned and entry.origins[0] in catalog.listed:
            led[entry.origins[0]].append(session_id)
    for layer in catalog.layers:
        origin = origin_of(layer)
        gone = [i for i in led[origin] if i not in catalog.listed[origin] and _is_in_scope(context, i)]
        if not gone or layer.name == "export":
            continue
        lost = sorted(set(led[origin]) - catalog.all_ids(layer))
        if len(lost) == len(led[origin]) or len(lost) > max(_FEW, len(led[origin]) // 2):
            _keep_orphans(context, origin, lost)
            changed = True
        elif context.request.settings.on_delete == "forget":
            with context.forgotten.edit() as forgotten:
                forgotten.deleted = sorted({*forgotten.deleted, *gone})
            for session_id in gone:
                with context.folder.locked(session_id):
                    context.folder.remove(session_id)
            changed = True
    return changed


def _is_in_scope(context: Context, session_id: str) -> bool:
    header = context.state.now.exported[session_id].header
    return header is not None and context.selection.passes_filters(header)


def _keep_orphans(context: Context, origin: str, session_ids: list[str]) -> None:
    """Marked for good, or they would look deleted as soon as the new store has a conversation of its own."""
    for session_id in session_ids:
        with context.folder.locked(session_id), suppress(Unreadable):
            if transcript := context.folder.load(session_id):
                transcript.orphaned = True
                context.folder.save(transcript)
    if context.request.settings.on_delete == "forget":
        context.error(
            f"{origin_path(origin)} has lost {counted(len(session_ids), 'conversation')} at once. That looks "
            "like an accident, so on_delete was not applied. Use `mempalace-opencode forget` to remove them."
        )
