"""Between a new exclusion and the next sync, the index still has the conversation's turns in its forks."""

from functools import cached_property

from ..index.reader import IndexReader
from ..model import Header
from ..privacy.policy import Policy


class InheritedTurns:
    def __init__(self, index: IndexReader, policy: Policy) -> None:
        self._index, self._policy = index, policy

    @cached_property
    def _excluded(self) -> list[Header]:
        known = self._index.conversations() if self._policy.exclusions else ()
        return [one.header for one in known if self._policy.exclusions_of(one.header)]

    def is_excluded(self, fork: Header, key: str, time: int) -> bool:
        return time < fork.created and any(
            original.created <= time <= original.updated and self._index.turn_of(original.id, key)
            for original in self._excluded
        )
