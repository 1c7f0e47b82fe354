"""What OpenCode's record of its own writes says about messages that are gone."""

from typing import Any

import sqlalchemy as sa

from ..model import Checkpoint, Removals
from .schema import event, message, session_message

# How far 2.x's sequence moves up to a prompt. A prompt takes two or three writes, and an undo two more.
_WITHOUT_UNDO = 3


def from_event_log(connection: sa.Connection, session_id: str, since: Checkpoint, sequence: int) -> Removals:
    """1.x logs each removal. The log also has the removed text, of which we select none."""

    def select(*columns: sa.ColumnElement[Any]) -> "sa.Select[*tuple[Any, ...]]":
        return sa.select(*columns).where(event.c.aggregate_id == session_id)

    def field(path: str) -> sa.ColumnElement[Any]:
        return sa.func.json_extract(event.c.data, f"$.{path}")

    def of_type(name: str) -> sa.ColumnElement[bool]:
        return event.c.type.op("GLOB")(f"{name}.[0-9]*")

    removals = select(field("messageID"), event.c.seq).where(
        of_type("message.removed") | of_type("message.part.removed")
    )
    removed = dict(connection.execute(removals.order_by(event.c.seq)).all())
    writes = select(field("info.id"), field("info.time.created")).where(of_type("message.updated"))
    written = dict(connection.execute(writes).all()) if removed else {}
    times = {key: time for key, time in written.items() if key in removed}
    left = connection.scalars(sa.select(message.c.id).where(message.c.session_id == session_id)).all()
    start = since.sequence
    if start is None and connection.scalar(select(event.c.seq).where(of_type("session.created"))) == 0:
        start = -1
    complete = (
        start is not None
        and connection.scalar(select(sa.func.count()).where(event.c.seq > start)) == sequence - start
        # An imported message was never logged, so its time is not known.
        and all(key in times for key, at in removed.items() if at > start)
    )
    return Removals(
        set(removed),
        set(times.values()),
        recent={time for key, time in times.items() if start is None or removed[key] > start},
        pruned={written[key] for key in written.keys() - {*left, *removed}},
        complete=complete,
    )


def from_positions(connection: sa.Connection, session_id: str, since: Checkpoint) -> Removals:
    """2.x keeps no log, but numbers each message with the write that made it, and never reuses a number.

    So a first new prompt that follows the checkpoint closely rules an undo out. A gap proves nothing: an undo
    leaves one, but so does a restored backup with other writes after it.
    """
    if since.sequence is None:
        return Removals()
    row = session_message.c
    own = row.session_id == session_id
    first_new = connection.scalar(
        sa.select(sa.func.min(row.seq)).where(own, row.type == "user", row.time_created > since.time)
    )
    # Older than the checkpoint but numbered after it: this is another line of the conversation, put back.
    foreign = sa.select(row.seq).where(own, row.seq > since.sequence, row.time_created <= since.time)
    if first_new is None or connection.scalar(foreign.limit(1)) is not None:
        return Removals()
    if first_new - since.sequence <= _WITHOUT_UNDO:
        return Removals(complete=True)
    # An undo takes the end of a conversation, so nothing before the last message that is left.
    last_left = connection.scalar(
        sa.select(sa.func.max(row.time_created)).where(own, row.seq <= since.sequence)
    )
    return Removals(doubtful_after=last_left, complete=last_left is not None)
