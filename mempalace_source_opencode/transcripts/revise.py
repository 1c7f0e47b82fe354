"""The next version of a transcript, from the last one and a fresh reading.

A transcript may be the only copy, so text leaves it only on evidence that the user wanted that.
"""

import heapq
from collections.abc import Callable, Collection, Iterable
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from ..model import Checkpoint, Copy, Exchange, Removals, Transcript, origin_path
from ..support.atomic import digest
from .comparison import Comparison, merged
from .injected import with_known_skill

_TIME = attrgetter("time")


class Cause(Enum):
    DELIBERATE = auto()
    ACCIDENT = auto()
    UNKNOWN = auto()


class Evidence:
    """Why messages are gone. `ask` queries the store, and is called only if some are."""

    def __init__(self, found: Copy, ask: Callable[[], Removals]) -> None:
        # The times of messages that have lost parts.
        self.hollow = found.hollow
        self.times = {message.time for message in found.messages}
        self.undone = {message.time for message in found.messages if message.undone or message.partly_undone}
        # Taken now, since the filters change blocks in place.
        self._said = [(message.time, block.text) for message in found.messages for block in message.blocks]
        self._ask = ask

    @cached_property
    def _removals(self) -> Removals:
        return self._ask()

    def was_cut(self, exchange: Exchange) -> bool:
        """Whether OpenCode has just been asked to undo or remove some of it."""
        return bool(_within(exchange, self.undone | self._removals.recent))

    def was_pruned(self, exchange: Exchange) -> bool:
        """Whether some of it certainly went behind OpenCode's back."""
        return bool(_within(exchange, self._removals.pruned | (self.hollow - self._removals.times)))

    def compare(self, previous: Exchange, exchange: Exchange) -> Comparison:
        unfiltered = (text for time, text in self._said if previous.time <= time <= previous.reach)
        return Comparison(previous, exchange, unfiltered)

    def cause(self, time: int) -> Cause:
        removals = self._removals
        if time in removals.times:
            return Cause.DELIBERATE
        if time in self.hollow:
            return Cause.ACCIDENT
        if removals.doubtful_after is not None and time > removals.doubtful_after:
            return Cause.UNKNOWN
        return Cause.ACCIDENT if removals.complete else Cause.UNKNOWN


def revise(old: Transcript | None, fresh: Transcript, evidence: Evidence) -> Transcript:
    """A layer can only take away what it gave, so a stale or partial copy erases nothing.

    `fresh.origins` are the layers just read, and `fresh.retired` the exchanges undone there.
    """
    return _Revision(old, fresh, evidence).result() if old else fresh


class _Revision:
    def __init__(self, old: Transcript, fresh: Transcript, evidence: Evidence) -> None:
        self._old, self._fresh, self._evidence = old, fresh, evidence
        self._keys = {exchange.key for exchange in old.exchanges}
        self._known = self._keys.union(old.retired)
        self._leads = self._replaces(old.origins[0])
        self._set_aside = {exchange.key: exchange for exchange in old.set_aside}

    def result(self) -> Transcript:
        old, fresh, leads = self._old, self._fresh, self._leads
        before = {exchange.key: exchange for exchange in old.exchanges}
        retired, undone = set(old.retired), self._undone()
        taken = []
        for exchange in self._with_known_keys():
            if previous := before.pop(exchange.key, None):
                taken.append(
                    self._updated(previous, exchange) if self._replaces(previous.origin) else previous
                )
            elif self._is_taken(exchange):
                previous = self._reworded.get(exchange.time)
                taken.append(self._updated(previous, exchange) if previous else exchange)
        others = [kept for exchange in before.values() if (kept := self._missing(exchange, undone))]
        exchanges = list(heapq.merge(taken, others, key=_TIME))
        standing = {exchange.key: exchange for exchange in exchanges}
        set_aside = [
            exchange
            for key, exchange in self._set_aside.items()
            if (merged(exchange, standing[key]) if key in standing else not (leads and key in undone))
        ]
        return Transcript(
            header=fresh.header if leads else old.header,
            origins=list(
                dict.fromkeys(fresh.origins + old.origins if leads else old.origins + fresh.origins)
            ),
            exchanges=exchanges,
            retired=sorted((retired | undone | before.keys()) - standing.keys()),
            orphaned=old.orphaned and not leads,
            set_aside=sorted(set_aside, key=_TIME),
            checkpoints=old.checkpoints | _moved(old.checkpoints, fresh.checkpoints),
        )

    def _replaces(self, origin: str) -> bool:
        then, now = self._old.header.updated, self._fresh.header.updated
        return (
            now > then or origin in self._fresh.origins or (now == then and not origin_path(origin).exists())
        )

    def _is_taken(self, exchange: Exchange) -> bool:
        """One that only an older layer has may be there because the newer one undid it."""
        return exchange.key not in self._known or (self._leads and not exchange.lost)

    def _undone(self) -> set[str]:
        """Or left empty by the filters, unless that is because the words that they let through are lost."""
        retired, evidence = set(self._fresh.retired), self._evidence
        return retired - {
            exchange.key
            for exchange in self._old.exchanges + self._old.set_aside
            if exchange.key in retired and exchange.time not in evidence.undone
            if evidence.compare(exchange, replace(exchange, blocks=[])).lacks_words
            or exchange.reach not in evidence.times
        }

    @cached_property
    def _reworded(self) -> dict[int, Exchange]:
        """By time, the old exchanges that have another key since their prompt was edited."""
        fresh = list(self._with_known_keys())
        keys = {exchange.key for exchange in fresh}
        times = {e.time for e in fresh if e.key not in self._keys and self._is_taken(e)}
        gone = (exchange for exchange in self._old.exchanges if exchange.key not in keys)
        return {e.time: e for e in gone if e.time in times and e.origin in self._fresh.origins}

    def _with_known_keys(self) -> Iterable[Exchange]:
        """A prompt that has lost its words has lost its key too, but not its time."""
        hollow = self._evidence.hollow
        keys = {exchange.time: exchange.key for exchange in self._old.exchanges if exchange.time in hollow}
        for exchange in self._fresh.exchanges:
            is_renamed = exchange.time in keys and exchange.key not in self._known
            yield replace(exchange, key=keys.pop(exchange.time)) if is_renamed else exchange

    def _updated(self, previous: Exchange, exchange: Exchange) -> Exchange:
        if previous == (exchange := with_known_skill(previous, exchange)):
            return exchange
        comparison = self._evidence.compare(previous, exchange)
        fuller = comparison.merged()
        cause = self._why_poorer(previous, exchange, comparison) if fuller else Cause.DELIBERATE
        if cause is Cause.UNKNOWN:
            self._put_aside(previous)
        kept = fuller if fuller and cause is Cause.ACCIDENT else exchange
        return replace(kept, reach=max(exchange.reach, previous.reach))

    def _why_poorer(self, previous: Exchange, exchange: Exchange, comparison: Comparison) -> Cause:
        evidence = self._evidence
        hollow = _within(previous, evidence.hollow)
        if previous.lost or previous.partly_lost or Cause.ACCIDENT in map(evidence.cause, hollow):
            return Cause.ACCIDENT
        cause = None if previous.reach in evidence.times else self._cause(previous.reach)
        was_migrated = previous.origin.rpartition("#")[2] != exchange.origin.rpartition("#")[2]
        if was_migrated and cause is not Cause.DELIBERATE:
            return Cause.ACCIDENT
        if cause and cause is not Cause.DELIBERATE:
            return cause
        if evidence.was_cut(previous):
            return Cause.UNKNOWN if evidence.was_pruned(previous) else Cause.DELIBERATE
        if not comparison.lacks_words:
            return Cause.ACCIDENT  # Its tool calls or their output were pruned.
        # An edit that only deletes looks like a pruned part.
        return Cause.DELIBERATE if comparison.is_edit else Cause.UNKNOWN

    def _missing(self, exchange: Exchange, undone: set[str]) -> Exchange | None:
        """What stays in search of an exchange that the reading does not have."""
        was_read = exchange.origin in self._fresh.origins
        if exchange.key in undone and (self._leads or was_read):
            return None
        if exchange is self._reworded.get(exchange.time):
            return None
        if exchange.lost or not was_read:
            return exchange
        if _content(exchange) in self._new_contents:  # The same words are there under another time.
            return None
        cause = self._cause(exchange.reach if exchange.time in self._evidence.times else exchange.time)
        if cause is Cause.UNKNOWN or (cause is Cause.DELIBERATE and self._evidence.was_pruned(exchange)):
            self._put_aside(exchange)
        return replace(exchange, lost=True) if cause is Cause.ACCIDENT else None

    @cached_property
    def _new(self) -> dict[int, Exchange]:
        return {new.time: new for new in self._fresh.exchanges if new.key not in self._known}

    @cached_property
    def _new_contents(self) -> set[str]:
        return set(map(_content, self._new.values()))

    def _cause(self, time: int) -> Cause:
        cause, updated = self._evidence.cause(time), self._fresh.header.updated
        # A clock set back lowers the time too, but only together with a new turn or an undo.
        went_back = updated < self._old.header.updated and not self._new and time > updated
        return Cause.ACCIDENT if cause is Cause.UNKNOWN and went_back else cause

    def _put_aside(self, exchange: Exchange) -> None:
        earlier = self._set_aside.get(exchange.key)
        self._set_aside[exchange.key] = (earlier and merged(earlier, exchange)) or exchange


def _moved(old: dict[str, Checkpoint], fresh: dict[str, Checkpoint]) -> dict[str, Checkpoint]:
    """Work in other conversations is no reason to write this one again."""
    return {
        origin: now
        for origin, now in fresh.items()
        if (then := old.get(origin, Checkpoint())).time != now.time or then.sequence != now.sequence
    }


def _within(exchange: Exchange, times: Iterable[int]) -> list[int]:
    return [time for time in times if exchange.time <= time <= exchange.reach]


def _content(exchange: Exchange) -> str:
    return digest(exchange.blocks, exchange.files, exchange.commands)


def with_all_lost(transcript: Transcript, origins: Collection[str]) -> Transcript:
    """For a conversation that was pruned to nothing. Its next prompt must not look like an undo of the rest."""
    exchanges = [replace(e, lost=True) if e.origin in origins else e for e in transcript.exchanges]
    return replace(transcript, exchanges=exchanges)


def put_back(transcript: Transcript) -> Transcript:
    """With the exchanges that were set aside standing again, for good."""
    standing = {exchange.key: exchange for exchange in transcript.exchanges}
    for exchange in transcript.set_aside:
        if rest := standing.get(exchange.key):
            standing[exchange.key] = merged(exchange, rest) or rest
        else:
            standing[exchange.key] = replace(exchange, lost=True)
    return replace(
        transcript,
        exchanges=sorted(standing.values(), key=_TIME),
        retired=[key for key in transcript.retired if key not in standing],
        set_aside=[],
    )
