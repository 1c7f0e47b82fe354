"""Follows the conversations that are kept out, so that their turns do not come in by way of a fork."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from ..errors import Unreadable
from ..model import Copy, Exchange, Header, Transcript
from ..privacy import forks
from ..privacy.excluded import Original
from ..stores.catalog import Catalog
from ..support.atomic import digest
from ..transcripts.folder import Folder
from .control import Control
from .request import Scope
from .state import State
from .survey import Survey


class Originals:
    def __init__(self, scope: Scope, found: Survey, state: State, folder: Folder, control: Control) -> None:
        self._scope, self._found, self._state, self._folder = scope, found, state, folder
        self._policy, self._control = found.policy, control
        self.exclusions_have_changed = False

    def follow(self) -> None:
        forks.list_early_titles(self._policy.forgotten, self._found.headers.values())
        self._follow(self._found.catalog, is_whole=not self._scope.sessions)

    def screen_messages(self, found: Copy) -> None:
        self._policy.forgotten.refresh()
        forks.empty_late_messages(self._policy.forgotten, found, lambda: self._in_stores)

    def screened(self, new: Transcript, old: Transcript | None, *, read: bool) -> Transcript:
        """Without what it has inherited from them."""
        if not (forks.is_fork(new) or (old and old.excluded)):
            return new
        known = {exchange.key for exchange in old.exchanges} if old else set()
        inherits_more = read and any(
            e.time < new.header.created and e.key not in known for e in new.exchanges
        )
        if inherits_more and (self._policy.forgotten.reaches_forks or self._policy.exclusions):
            new = forks.without_unlisted_turns(self._policy, new, known, self._in_stores, self._own_keys)
        return self._found.excluded.withheld(new, old)

    @cached_property
    def _in_stores(self) -> dict[str, int]:
        """A fork may have turns of one that this run is not about, so all are followed."""
        catalog = self._found.catalog
        if self._scope.sessions:
            with Catalog(self._scope.stores) as catalog:
                self._follow(catalog.scan(), is_whole=True)
        return _in_use(catalog)

    def _follow(self, catalog: Catalog, *, is_whole: bool) -> None:
        self._follow_forgotten(catalog)
        if is_whole and catalog.listed and not catalog.errors:
            forks.note_missing(self._policy.forgotten, _in_use(catalog))
        if self._policy.exclusions:
            self._follow_excluded(catalog, self._headers(catalog, is_whole=is_whole))

    def _headers(self, catalog: Catalog, *, is_whole: bool) -> dict[str, Header]:
        exported = self._state.exported() if is_whole and self._scope.sessions else self._found.exported
        headers = {key: entry.header for key, entry in exported.items() if entry.header}
        in_use = _in_use(catalog)
        for key, listed in catalog.conversations.items():
            is_current = key in in_use and not listed.header.title_is_lost
            if is_current or key not in headers or self._policy.exclusions_of(listed.header):
                headers[key] = listed.header
        return headers

    def _follow_forgotten(self, catalog: Catalog) -> None:
        """A forgotten conversation can grow and then be forked, so its new exchanges join the list."""
        versions = {
            key: digest(
                self._found.reading_rules, self._policy.forgotten.value.pauses.get(key), listed.fingerprints
            )
            for key, listed in catalog.conversations.items()
            if forks.has_forgotten_turns(self._policy, listed.header)
        }
        for session_id in self._state.unfollowed(versions):
            with suppress(Unreadable):
                forks.list_forgotten_turns(self._policy, catalog.conversations[session_id])
                self._state.set_followed({session_id: versions[session_id]})

    def _follow_excluded(self, catalog: Catalog, headers: dict[str, Header]) -> None:
        excluded, noted, listed = self._found.excluded, self._found.excluded.noted, catalog.conversations
        patterns = {key: self._policy.exclusions_of(header) for key, header in headers.items()}
        changes: dict[str, Original | None] = {key: None for key in noted if patterns.get(key) == []}
        # Under names of their own, since a conversation can also be off the record.
        versions = {
            f"excluded {key}": digest(some, headers[key], key in listed and listed[key].fingerprints)
            for key, some in patterns.items()
            if some
        }
        stale, followed = set(self._state.unfollowed(versions)), {}
        try:
            for name, version in versions.items():
                if (key := name.removeprefix("excluded ")) not in noted or name in stale:
                    self._control.check()
                    with suppress(Unreadable):
                        changes[key] = excluded.describe(headers[key], self._exchanges(catalog, key))
                        followed[name] = version
        finally:  # A run that is out of time must not leave the next to start over.
            self.exclusions_have_changed |= excluded.note(changes)
            self._state.set_followed(followed)

    def _exchanges(self, catalog: Catalog, session_id: str) -> list[Exchange]:
        """From the stores, and then those that only its transcript may have."""
        listed, transcript = catalog.conversations.get(session_id), self._folder.load(session_id)
        kept = transcript.exchanges + transcript.set_aside if transcript else []
        return (forks.every_exchange(listed) if listed else []) + kept

    def _own_keys(self, times: Collection[int]) -> set[str]:
        """Of the turns that were said, and not inherited, in the conversations going on at those times."""
        keys: set[str] = set()
        with Catalog(self._scope.stores) as catalog:
            for key, header in self._headers(catalog.scan(), is_whole=True).items():
                if header.created <= max(times) and header.updated >= min(times):
                    with suppress(Unreadable):
                        keys.update(e.key for e in self._exchanges(catalog, key) if e.time >= header.created)
        return keys


def _in_use(catalog: Catalog) -> dict[str, int]:
    """When each conversation was updated. Not those in an older layout only, where a deleted one lingers."""
    newest = max((layer.generation for layer in catalog.layers), default=0)
    listed = catalog.conversations.items()
    return {key: one.header.updated for key, one in listed if one.copies[0][0].generation == newest}
