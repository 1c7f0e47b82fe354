"""Keeps forgotten turns out of forks, which copy them under another conversation's id."""

from collections.abc import Callable, Collection, Container, Mapping

from msgspec.structs import replace

from ..model import Exchange, Header, Transcript
from ..stores.catalog import Conversation
from ..support import dates
from ..transcripts.exchanges import exchanges_of
from .forget_list import ForgetList, keys_of
from .policy import FORGOTTEN, OFF_RECORD, Policy, split_title, without


def every_exchange(conversation: Conversation) -> list[Exchange]:
    """Also those under a pending undo, since a fork copies them and drops the undo."""
    found = conversation.read()
    for message in found.messages:
        message.undone = False
    return exchanges_of(found)[0]


def is_fork(transcript: Transcript) -> bool:
    """A fork's inherited turns keep their times, so they are older than it is."""
    created, every = transcript.header.created, transcript.exchanges + transcript.set_aside
    return bool(transcript.excluded) or any(exchange.time < created for exchange in every)


def has_forgotten_turns(policy: Policy, header: Header) -> bool:
    return header.id in policy.forgotten.value.pauses or policy.barred(header) in (FORGOTTEN, OFF_RECORD)


def list_forgotten_turns(policy: Policy, conversation: Conversation) -> None:
    """Adds what a forgotten or paused conversation has gained to the forget list."""
    header, forgotten = conversation.header, policy.forgotten
    own = [exchange for exchange in every_exchange(conversation) if exchange.time >= header.created]
    is_whole = policy.barred(header) in (FORGOTTEN, OFF_RECORD)
    gone = [exchange for exchange in own if is_whole or forgotten.is_paused(header.id, exchange.time)]
    with forgotten.edit() as value:
        if header.parent_id in value.sessions:
            value.add_child(header.id, header.parent_id)
        value.add_turns(header, keys_of({e.key: e.time for e in gone}), title=is_whole or own[:1] == gone[:1])


def note_missing(forgotten: ForgetList, in_stores: Container[str]) -> None:
    """A conversation that was deleted while off the record has said nothing since."""
    missing = {session_id for session_id in forgotten.value.pauses if session_id not in in_stores}
    if missing != forgotten.value.missing_since.keys():
        with forgotten.edit() as value:
            value.missing_since = {key: value.missing_since.get(key, dates.now()) for key in sorted(missing)}


def without_unlisted_turns(
    policy: Policy,
    fork: Transcript,
    known: Container[str],
    in_stores: Mapping[str, int],
    own_keys: Callable[[Collection[int]], set[str]],
) -> Transcript:
    """A turn that left its original before a sync could not be listed. What may have been such a turn goes.

    `known` are the keys that the fork already had, and `in_stores` says when each conversation was updated.
    `own_keys` finds the turns that were said in any conversation at some times.
    """
    forgotten, gone, doubtful, original = policy.forgotten, set(), {}, None
    ends = {
        key: in_stores.get(key) or forgotten.value.missing_since.get(key, 0) for key in forgotten.value.pauses
    }
    for exchange in fork.exchanges:
        original, time = forgotten.keys.get(exchange.key, original), exchange.time
        if time >= fork.header.created or exchange.key in known or exchange.key in forgotten.keys:
            continue
        if (
            original
            and original not in in_stores
            and (original in forgotten.ids or forgotten.is_paused(original, time))
        ):
            gone.add(exchange.key)
        elif any(time <= end and forgotten.is_paused(key, time) for key, end in ends.items()):
            doubtful[exchange.key] = time
    if doubtful:
        gone |= doubtful.keys() - own_keys(doubtful.values())
    if gone and fork.exchanges[0].key in gone and (suffix := split_title(fork.header.title)[1]):
        fork = replace(fork, header=replace(fork.header, title=policy.in_place_of(fork.header.title, suffix)))
    return without(fork, gone) if gone else fork
