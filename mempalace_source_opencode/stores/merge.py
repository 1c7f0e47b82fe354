"""One conversation from the copies that several layers hold."""

import heapq

from ..model import Copy, Message


def merge(newer: Copy, older: Copy) -> Copy:
    """The newer layer wins, but what was written in the older one after the copy is kept."""
    if not newer.messages:
        return older if older.messages else newer
    ours = {_identity(message): message for message in newer.messages}
    theirs = {_identity(message) for message in older.messages}
    # The copy was made before anything that only the newer layer has.
    own_times = [time for time, _ in ours.keys() - theirs]
    copied_at = min([newer.copied_at or newer.header.updated, *own_times])
    last_shared = max((time for time, _ in theirs & ours.keys()), default=0)
    # The migration to 2.x clears a pending undo. It stands until the conversation goes on there.
    undo_stands = newer.header.updated <= older.header.updated and ours.keys() <= theirs
    kept = []
    for message in older.messages:
        if twin := ours.get(_identity(message)):
            twin.undone |= message.undone and undo_stands
        elif message.time > copied_at or (message.lost_in_migration and message.time < last_shared):
            kept.append(message)
    newer.messages = list(heapq.merge(newer.messages, kept, key=lambda message: message.time))
    newer.header.updated = max(newer.header.updated, older.header.updated)
    newer.header.directory = newer.header.directory or older.header.directory
    # A still older layer was copied into `older`, not into `newer`.
    newer.copied_at = older.copied_at
    return newer


def _identity(message: Message) -> tuple[int, str]:
    # Every migration keeps the times, while ids repeat or are missing in some exports.
    return message.time, message.role
