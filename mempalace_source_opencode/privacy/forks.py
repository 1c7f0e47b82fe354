"""Keeps forgotten turns out of forks, which copy them under another conversation's id."""

from collections.abc import Container

from ..model import Exchange, Header, Transcript
from ..stores.catalog import Conversation
from ..transcripts.exchanges import exchanges_of
from .forget_list import extend, keys_of
from .policy import FORGOTTEN, OFF_RECORD, Policy, without


def every_exchange(conversation: Conversation) -> list[Exchange]:
    """Also those under a pending undo, since a fork copies them and drops the undo."""
    found = conversation.read()
    for message in found.messages:
        message.undone = False
    return exchanges_of(found)[0]


def is_fork(transcript: Transcript) -> bool:
    """A fork's inherited turns keep their times, so they are older than it is."""
    created = transcript.header.created
    return any(exchange.time < created for exchange in transcript.exchanges + transcript.set_aside)


def has_forgotten_turns(policy: Policy, header: Header) -> bool:
    return header.id in policy.forgotten.value.pauses or policy.barred(header) in (FORGOTTEN, OFF_RECORD)


def list_forgotten_turns(policy: Policy, conversation: Conversation) -> None:
    """Adds what a forgotten or paused conversation has gained to the forget list."""
    header, forgotten = conversation.header, policy.forgotten
    own = [exchange for exchange in every_exchange(conversation) if exchange.time >= header.created]
    is_whole = policy.barred(header) in (FORGOTTEN, OFF_RECORD)
    gone = [exchange for exchange in own if is_whole or forgotten.is_paused(header.id, exchange.time)]
    with forgotten.edit() as value:
        value.add_turns(header, keys_of({e.key: e.time for e in gone}), title=is_whole or own[:1] == gone[:1])
        if header.parent_id in value.sessions:
            extend(value.sessions, header.id, value.turns.pop(header.id, ()))


def without_unlisted_turns(
    policy: Policy, fork: Transcript, old: Transcript | None, in_stores: Container[object]
) -> Transcript:
    """If the forgotten original is gone, so that we cannot list its last turns, what came after it goes too."""
    known = {exchange.key for exchange in old.exchanges} if old else set()
    forgotten, gone, original = policy.forgotten, set(), None
    for exchange in fork.exchanges:
        original = forgotten.keys.get(exchange.key, original)
        is_new_inheritance = exchange.time < fork.header.created and exchange.key not in known
        is_unwanted = original and (original in forgotten.ids or forgotten.is_paused(original, exchange.time))
        if is_unwanted and is_new_inheritance and original not in in_stores:
            gone.add(exchange.key)
    return without(fork, gone) if gone else fork
