"""The next version of a transcript, from the last one and a fresh reading.

A transcript may be the only copy, so text leaves it only on evidence that the user wanted that.
"""

import heapq
from collections.abc import Callable, Collection, Iterable
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from ..model import Block, Checkpoint, Copy, Exchange, Removals, Role, Transcript, origin_path
from ..support.atomic import digest
from .exchanges import joined_by_speaker

_TIME = attrgetter("time")


class Cause(Enum):
    DELIBERATE = auto()
    ACCIDENT = auto()
    UNKNOWN = auto()


class Evidence:
    """Why messages are gone. `ask` queries the store, and is called only if some are."""

    def __init__(self, found: Copy, unfiltered: list[Exchange], ask: Callable[[], Removals]) -> None:
        # The times of messages that have lost parts.
        self.hollow = found.hollow
        self.times = {message.time for message in found.messages}
        self._undone = {message.time for message in found.messages if message.undone or message.partly_undone}
        self._texts = {exchange.key: [block.text for block in exchange.blocks] for exchange in unfiltered}
        self._ask = ask

    @cached_property
    def _removals(self) -> Removals:
        return self._ask()

    def was_cut(self, exchange: Exchange) -> bool:
        """Whether OpenCode was asked to undo or remove any of it."""
        return any(exchange.time <= time <= exchange.reach for time in self._undone | self._removals.times)

    def store_has(self, exchange: Exchange, paragraph: str) -> bool:
        return any(f"\n{paragraph}\n" in f"\n{text}\n" for text in self._texts.get(exchange.key, ()))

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
        self._known = {*(exchange.key for exchange in old.exchanges), *old.retired}
        self._leads = self._replaces(old.origins[0])
        self._set_aside = {exchange.key: exchange for exchange in old.set_aside}

    def result(self) -> Transcript:
        old, fresh, leads = self._old, self._fresh, self._leads
        before = {exchange.key: exchange for exchange in old.exchanges}
        retired, undone = set(old.retired), set(fresh.retired)
        taken = []
        for exchange in self._with_known_keys():
            if previous := before.pop(exchange.key, None):
                taken.append(
                    self._updated(previous, exchange) if self._replaces(previous.origin) else previous
                )
            # One that only an older layer has may be there because the newer one undid it.
            elif exchange.key not in retired or (leads and not exchange.lost):
                taken.append(exchange)
        others = [kept for exchange in before.values() if (kept := self._missing(exchange, undone))]
        exchanges = list(heapq.merge(taken, others, key=_TIME))
        standing = {exchange.key: exchange for exchange in exchanges}
        set_aside = [
            exchange
            for key, exchange in self._set_aside.items()
            if (
                _fuller(exchange, standing[key], strict=True)
                if key in standing
                else not (leads and key in undone)
            )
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

    def _with_known_keys(self) -> Iterable[Exchange]:
        """A prompt that has lost its words has lost its key too, but not its time."""
        hollow = self._evidence.hollow
        keys = {exchange.time: exchange.key for exchange in self._old.exchanges if exchange.time in hollow}
        for exchange in self._fresh.exchanges:
            is_renamed = exchange.time in keys and exchange.key not in self._known
            yield replace(exchange, key=keys.pop(exchange.time)) if is_renamed else exchange

    def _updated(self, previous: Exchange, exchange: Exchange) -> Exchange:
        if previous == exchange:
            return exchange
        fuller = _fuller(previous, exchange, strict=self._growth_hides_a_loss(previous, exchange))
        cause = self._why_poorer(previous, exchange) if fuller else Cause.DELIBERATE
        if cause is Cause.UNKNOWN:
            self._put_aside(previous)
        kept = fuller if fuller and cause is Cause.ACCIDENT else exchange
        return replace(kept, reach=max(exchange.reach, previous.reach))

    def _growth_hides_a_loss(self, previous: Exchange, exchange: Exchange) -> bool:
        """As when a reply goes on after a restore from the middle of it."""
        has_lost = previous.lost or previous.partly_lost or previous.reach not in self._evidence.times
        if not (has_lost and exchange.reach > previous.reach):
            return False
        gone = _paragraphs(previous).keys() - _paragraphs(exchange).keys()
        return any(not self._evidence.store_has(exchange, text) for _, text in gone)

    def _why_poorer(self, previous: Exchange, exchange: Exchange) -> Cause:
        if previous.lost or previous.partly_lost:
            return Cause.ACCIDENT
        hollow = [time for time in self._evidence.hollow if previous.time <= time <= previous.reach]
        if Cause.ACCIDENT in map(self._evidence.cause, hollow):
            return Cause.ACCIDENT
        cause = None if previous.reach in self._evidence.times else self._cause(previous.reach)
        was_migrated = previous.origin.rpartition("#")[2] != exchange.origin.rpartition("#")[2]
        if was_migrated and cause is not Cause.DELIBERATE:
            return Cause.ACCIDENT
        return cause or self._why_thinner(previous, exchange)

    def _why_thinner(self, previous: Exchange, exchange: Exchange) -> Cause:
        """For an exchange that still has its last message."""
        if self._evidence.was_cut(previous):
            return Cause.DELIBERATE
        then, now = _paragraphs(previous), _paragraphs(exchange)
        if len(then) <= len(now):
            return Cause.ACCIDENT  # Its tool calls or their output were pruned.
        is_reworded = exchange.reach == previous.reach and not now.keys() <= then.keys()
        is_filtered = any(self._evidence.store_has(exchange, text) for _, text in then.keys() - now.keys())
        # An edit that only deletes looks like a pruned part.
        return Cause.DELIBERATE if is_reworded or is_filtered else Cause.UNKNOWN

    def _missing(self, exchange: Exchange, undone: set[str]) -> Exchange | None:
        """What stays in search of an exchange that the reading does not have."""
        was_read = exchange.origin in self._fresh.origins
        if exchange.key in undone and (self._leads or was_read):
            return None
        if exchange.lost or not was_read:
            return exchange
        # Its prompt was edited, or the same words are there under another time.
        if exchange.time in self._new or _content(exchange) in self._new_contents:
            return None
        cause = self._cause(exchange.time)
        if cause is Cause.UNKNOWN:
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
        self._set_aside[exchange.key] = (earlier and _fuller(earlier, exchange, strict=True)) or exchange


def _moved(old: dict[str, Checkpoint], fresh: dict[str, Checkpoint]) -> dict[str, Checkpoint]:
    """Work in other conversations is no reason to write this one again."""
    return {
        origin: now
        for origin, now in fresh.items()
        if (then := old.get(origin, Checkpoint())).time != now.time or then.sequence != now.sequence
    }


def _content(exchange: Exchange) -> str:
    return digest(exchange.blocks, exchange.files, exchange.commands)


def _fuller(previous: Exchange, exchange: Exchange, *, strict: bool = False) -> Exchange | None:
    """`exchange` with what only `previous` has, or None if nothing is missing.

    An edit or a new masking rule swaps one paragraph or line for another, so only a shortfall counts,
    unless `strict`.
    """
    records = {}
    for name in ("files", "commands", "errors"):
        then, now = getattr(previous, name), getattr(exchange, name)
        if len({*then}) > len({*now}) or (strict and not {*then} <= {*now}):
            records[name] = list(dict.fromkeys(then + now))
    then, now = _paragraphs(previous), _paragraphs(exchange)
    if len(then) > len(now) or (strict and not then.keys() <= now.keys()):
        added = [Block(*paragraph) for paragraph in now if paragraph not in then]
        records["blocks"] = joined_by_speaker(
            previous.blocks + added * (strict or exchange.reach > previous.reach)
        )
    return replace(exchange, partly_lost=True, **records) if records else None


def _paragraphs(exchange: Exchange) -> dict[tuple[Role, str], None]:
    return dict.fromkeys((block.role, text) for block in exchange.blocks for text in block.text.split("\n\n"))


def with_all_lost(transcript: Transcript, origins: Collection[str]) -> Transcript:
    """For a conversation that was pruned to nothing. Its next prompt must not look like an undo of the rest."""
    exchanges = [replace(e, lost=True) if e.origin in origins else e for e in transcript.exchanges]
    return replace(transcript, exchanges=exchanges)


def put_back(transcript: Transcript) -> Transcript:
    """With the exchanges that were set aside standing again, for good."""
    standing = {exchange.key: exchange for exchange in transcript.exchanges}
    for exchange in transcript.set_aside:
        if rest := standing.get(exchange.key):
            standing[exchange.key] = _fuller(exchange, rest, strict=True) or rest
        else:
            standing[exchange.key] = replace(exchange, lost=True)
    return replace(
        transcript,
        exchanges=sorted(standing.values(), key=_TIME),
        retired=[key for key in transcript.retired if key not in standing],
        set_aside=[],
    )
