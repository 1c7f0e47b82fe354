"""Keeps an excluded conversation's turns out of its forks, which have a title and folder of their own."""

import os
from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from ..model import Exchange, Header, Transcript
from ..support.atomic import digest
from ..support.decisions import DecisionFile, Versioned
from ..support.locations import Places
from .forget_list import keys_of, time_key, title_hash
from .policy import Policy, split_title, without

# A fork copies its original from the start. More than one, in case a turn is deleted from either.
_FIRST_TURNS = 3


class Original(msgspec.Struct):
    """What its forks are known by once OpenCode has lost it. Not its title or folder, which are private."""

    created: int
    # The exclusions that fit it.
    patterns: list[str]
    # Hashes of its titles and its first turns.
    keys: list[str]


class _File(Versioned):
    conversations: dict[str, Original] = {}


class Excluded:
    def __init__(self, places: Places, policy: Policy, *, dry_run: bool) -> None:
        self._file, self._policy = DecisionFile(places.excluded, _File, dry_run=dry_run), policy

    @property
    def noted(self) -> dict[str, Original]:
        return self._file.value.conversations if self._policy.exclusions else {}

    def describe(self, header: Header, exchanges: list[Exchange]) -> Original:
        own = [exchange for exchange in exchanges if exchange.time >= header.created][:_FIRST_TURNS]
        earlier = self.noted[header.id].keys if header.id in self.noted else []
        keys = {*earlier, *keys_of({e.key: e.time for e in own}), title_hash(header.title)}
        return Original(header.created, self._policy.exclusions_of(header), sorted(keys))

    def note(self, changes: Mapping[str, Original | None]) -> bool:
        """None is for one that is not excluded. True if any was news."""
        noted = self.noted
        if is_news := any(noted.get(key) != original for key, original in changes.items()):
            with self._file.edit() as value:
                value.conversations = {k: one for k, one in {**value.conversations, **changes}.items() if one}
            vars(self).pop("_standing", None)
        return is_news

    @cached_property
    def _standing(self) -> tuple[dict[str, int], list[int], list[str]]:
        """Of those still excluded: when each key's conversation began, those times in order, and running digests."""
        patterns = {pattern for original in self.noted.values() for pattern in original.patterns}
        lasting = set(filter(self._lasts, patterns))
        originals = [one for one in self.noted.values() if not lasting.isdisjoint(one.patterns)]
        originals.sort(key=lambda original: (original.created, original.keys))
        return (
            {key: original.created for original in originals for key in original.keys},
            [original.created for original in originals],
            list(accumulate(originals, lambda so_far, one: digest(so_far, one.keys, length=8), initial="")),
        )

    def _lasts(self, pattern: str) -> bool:
        """Also if the user has put a wider one in its place."""
        as_header = Header("", 0, 0, title=pattern, directory=os.path.expanduser(pattern))
        return pattern in self._policy.exclusions or bool(self._policy.exclusions_of(as_header))

    def digest(self, fork: Header) -> str:
        """Changes whenever the fork may have to lose something, or get it back."""
        _, times, digests = self._standing
        return digests[bisect_right(times, fork.created)]

    def withheld(self, fork: Transcript, old: Transcript | None) -> Transcript:
        """With its excluded turns marked. Only those that `old` has stay, since it may be their only copy."""
        header, every = fork.header, fork.exchanges + fork.set_aside
        inherited = {exchange.key: exchange.time for exchange in every if exchange.time < header.created}
        began = self._standing[0]
        marks = (*inherited, *map(time_key, inherited.values()), *fork.retired)
        starts = [began[key] for key in marks if began.get(key, header.created) < header.created]
        if not starts:
            return replace(fork, excluded=[])
        hidden = {key for key, time in inherited.items() if time >= min(starts)}
        known = {exchange.key for exchange in old.exchanges + old.set_aside} if old else set()
        stem, suffix = split_title(header.title)
        # Its title may be what excludes all of it.
        if suffix and title_hash(stem) in began and not self._policy.barred(header):
            fork = replace(fork, header=replace(header, title=suffix))
        left_out_earlier = set(old.excluded if old else ()) - inherited.keys()
        return replace(without(fork, hidden - known), excluded=sorted(hidden | left_out_earlier))
