"""Keeps forgotten turns out of forks, which copy them under another conversation's id."""

from bisect import bisect
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping

from msgspec.structs import replace

from ..model import Copy, Exchange, Header, Message, Transcript
from ..stores.catalog import Conversation
from ..support import dates
from ..transcripts.exchanges import exchanges_of
from .forget_list import ForgetList, extend, keys_of, time_key, title_hash
from .policy import FORGOTTEN, OFF_RECORD, Policy, split_title, without


def every_exchange(conversation: Conversation) -> list[Exchange]:
    return _every_exchange_of(conversation.read())


def _every_exchange_of(found: Copy) -> list[Exchange]:
    """Also those under a pending undo, since a fork copies them and drops the undo."""
    for message in found.messages:
        message.undone = False
    return exchanges_of(found)[0]


def is_fork(transcript: Transcript) -> bool:
    """A fork's inherited turns keep their times, so they are older than it is."""
    created, every = transcript.header.created, transcript.exchanges + transcript.set_aside
    return bool(transcript.excluded) or any(exchange.time < created for exchange in every)


def has_forgotten_turns(policy: Policy, header: Header) -> bool:
    return header.id in policy.forgotten.value.pauses or _is_kept_from_forks(policy, header)


def _is_kept_from_forks(policy: Policy, header: Header) -> bool:
    """Not for being deleted in OpenCode, though it may linger in an older layout."""
    is_barred = policy.barred(header) in (FORGOTTEN, OFF_RECORD)
    return is_barred and header.id not in policy.forgotten.only_deleted


def list_forgotten_turns(policy: Policy, conversation: Conversation) -> None:
    """Adds what a forgotten or paused conversation has gained to the forget list."""
    header, forgotten, found = conversation.header, policy.forgotten, conversation.read()
    own = [exchange for exchange in _every_exchange_of(found) if exchange.time >= header.created]
    is_whole = _is_kept_from_forks(policy, header)
    late = [m.time for m in _after_a_pause_began(forgotten, found) if forgotten.is_paused(header.id, m.time)]
    gone = [exchange for exchange in own if is_whole or forgotten.is_paused(header.id, exchange.time)]
    with forgotten.edit() as value:
        if header.parent_id in value.sessions:
            value.add_child(header.id, header.parent_id)
        value.add_turns(header, keys_of({e.key: e.time for e in gone}), title=is_whole or own[:1] == gone[:1])
        value.add_turns(header, map(time_key, late), title=False)


def _after_a_pause_began(forgotten: ForgetList, found: Copy) -> Iterator[Message]:
    """The messages of each turn that was going on when any conversation went off the record, from then on."""
    starts = sorted(pause.since for pauses in forgotten.value.pauses.values() for pause in pauses)
    before_turn = None
    for message in found.messages if starts else ():
        if message.role == "user" or before_turn is None:
            before_turn = bisect(starts, message.time)
        elif bisect(starts, message.time) > before_turn:
            yield message


def empty_late_messages(forgotten: ForgetList, found: Copy, follow_originals: Callable[[], object]) -> None:
    """A shell command or a bare image starts no turn, so one off the record joins a turn that is on it."""
    header = found.header
    for message in _after_a_pause_began(forgotten, found):
        is_inherited = message.time < header.created
        if is_inherited and time_key(message.time) not in forgotten.keys:
            follow_originals()
        is_listed = is_inherited and time_key(message.time) in forgotten.keys
        if is_listed or forgotten.is_paused(header.id, message.time):
            message.blocks, message.files, message.commands, message.errors = [], [], [], []


def list_early_titles(forgotten: ForgetList, headers: Iterable[Header]) -> None:
    """Of conversations from before a forgotten date that `forget` did not see, or that 0.1.0 did not list."""
    listed = forgotten.value.titles
    if early := [h for h in headers if h.title and h.created < forgotten.before and h.id not in listed]:
        with forgotten.edit() as value:
            for header in early:
                extend(value.titles, header.id, [title_hash(header.title)])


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
    forgotten, doubtful, original = policy.forgotten, {}, None
    asked_for = forgotten.ids - forgotten.only_deleted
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
            and (original in asked_for or forgotten.is_paused(original, time))
        ) or any(time <= end and forgotten.is_paused(key, time) for key, end in ends.items()):
            doubtful[exchange.key] = time
    gone = doubtful.keys() - own_keys(doubtful.values()) if doubtful else set()
    if gone and fork.exchanges[0].key in gone and (suffix := split_title(fork.header.title)[1]):
        fork = replace(fork, header=replace(fork.header, title=policy.in_place_of(fork.header.title, suffix)))
    return without(fork, gone) if gone else fork
