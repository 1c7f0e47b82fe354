"""One conversation from the copies that several layers hold."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, partial

from ..model import Checkpoint, Copy, KeepsHistory, Layer, Message

# Its migration copies a conversation in one step, so a copy with none of the old messages is no accident.
_SECOND_GENERATION = 3

_Identity = tuple[int, str, int]


def merge(copies: list[tuple[Layer, Copy]]) -> Copy:
    """The first layer wins, but what an older one got later, or a migration dropped, is kept."""
    # A layer that has only the session, as after half an import, has no say.
    held = [(layer, copy) for layer, copy in copies if copy.messages] or copies[:1]
    merged = held[0][1]
    merged.damaged = [place for _, copy in copies for place in copy.damaged]
    seen = set(_by_identity(merged)) if len(held) > 1 else set()
    for at, (layer, older) in enumerate(held[1:], 1):
        newer = [other for other, _ in held[:at]]
        # A copy of the store, or an export, lies elsewhere and was never migrated into this one.
        was_migrated = any(
            other.generation > layer.generation and other.path.parent == layer.path.parent for other in newer
        )
        was_imported = was_migrated and newer[-1].generation < _SECOND_GENERATION
        removed = cache(partial(_removed_ids, newer, merged.header.id))
        _take_in(merged, older, seen, removed, was_migrated=was_migrated, was_imported=was_imported)
    return merged


def _removed_ids(layers: list[Layer], session_id: str) -> set[str]:
    logged = (layer.removals(session_id, Checkpoint()) for layer in layers if isinstance(layer, KeepsHistory))
    return {message_id for removals in logged for message_id in removals.ids}


def _take_in(
    newer: Copy,
    older: Copy,
    seen: set[_Identity],
    removed: Callable[[], Collection[str]],
    *,
    was_migrated: bool,
    was_imported: bool,
) -> None:
    """`seen` has every message of the newer layers, also those that a still newer one has undone."""
    ours, theirs = _by_identity(newer), _by_identity(older)
    # The copy was made before anything that only the newer layer has.
    own_times = [time for time, _, _ in ours.keys() - theirs.keys()]
    copied_at = min([newer.copied_at or newer.header.updated, *own_times])
    last_shared = max((time for time, _, _ in seen & theirs.keys()), default=0)
    is_untouched = newer.header.updated <= older.header.updated and not own_times
    undone_from = min((message.time for message in newer.messages if message.undone), default=None)
    was_never_copied = was_imported and not last_shared
    for identity in ours.keys() & theirs.keys():
        twin, message = ours[identity], theirs[identity]
        # The migration to 2.x clears a pending undo. It stands until the conversation goes on there.
        twin.undone |= message.undone and is_untouched
        is_hollow = twin.time in newer.hollow
        if (was_migrated or is_hollow) and _has_more(message, twin) and message.id not in removed():
            _fill(twin, message)
            if message.time not in older.hollow:
                newer.hollow.discard(twin.time)
    kept = []
    for identity, message in theirs.items():
        if identity in seen:
            continue
        # An undo takes the end of a conversation, and moves its time.
        is_no_undo = is_untouched or was_never_copied or message.time < last_shared
        if message.time > copied_at or (message.lost_in_migration and message.time < last_shared):
            kept.append(message)
        elif was_migrated and is_no_undo and message.id not in removed():
            message.salvaged = True
            message.undone |= undone_from is not None and message.time > undone_from
            kept.append(message)
    seen.update(theirs)
    # A prompt without parts that the older copy passes over had no words of the person's.
    end = older.messages[-1].time
    own = (m for key, m in ours.items() if m.blocks or m.role != "user" or key in theirs or m.time > end)
    newer.messages = list(heapq.merge(own, kept, key=lambda message: message.time))
    newer.hollow |= older.hollow & {message.time for message in kept}
    newer.header.updated = max(newer.header.updated, older.header.updated)
    newer.header.directory = newer.header.directory or older.header.directory
    # A still older layer was copied into `older`, not into `newer`.
    newer.copied_at = older.copied_at


def _by_identity(copy: Copy) -> dict[_Identity, Message]:
    """Every migration keeps the times, while ids repeat or are missing in some exports."""
    counts: Counter[tuple[int, str]] = Counter()
    found: dict[_Identity, Message] = {}
    for message in copy.messages:
        counts[message.time, message.role] += 1
        found[message.time, message.role, counts[message.time, message.role]] = message
    return found


def _has_more_text(message: Message, twin: Message) -> bool:
    """Not if the twin was edited."""
    return len(message.blocks) > len(twin.blocks) and all(block in message.blocks for block in twin.blocks)


def _has_more(message: Message, twin: Message) -> bool:
    records = {*twin.files, *twin.commands, *twin.errors}
    return _has_more_text(message, twin) or not records.issuperset(
        message.files + message.commands + message.errors
    )


def _fill(twin: Message, message: Message) -> None:
    if _has_more_text(message, twin):
        twin.blocks = message.blocks
    # The older order first, so that what was filed before the migration stays as it is.
    twin.files = message.files + twin.files
    twin.commands = message.commands + twin.commands
    twin.errors = message.errors or twin.errors
