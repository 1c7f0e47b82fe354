"""The first stage: stores to transcripts. It needs neither the palace nor its lock."""

import copy
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ..errors import Unreadable
from ..model import Transcript, origin_of, origin_path
from ..privacy import forget
from ..stores.catalog import Catalog
from ..support.text import counted
from ..transcripts.filters import filtered, masked_header
from ..transcripts.folder import Folder
from ..transcripts.mask_counts import has_new_masks, masks
from . import sharing
from .control import Control
from .deletions import find_losses, identity, was_swapped
from .originals import Originals
from .request import Report, Request, tally
from .revision import next_transcript
from .scope import passes_filters
from .state import Exported, State
from .survey import DAMAGED, Survey, described

_SAVE_EVERY = 100
_MOST_NAMED = 10


class Exporter:
    def __init__(
        self, request: Request, found: Survey, state: State, folder: Folder, report: Report, control: Control
    ) -> None:
        self._request, self._found, self._state, self._folder = request, found, state, folder
        self._report, self._control = report, control
        self._policy, self._listed = found.policy, found.catalog.conversations
        self._originals = Originals(request.scope, found, state, folder, control)
        self._unsaved: set[str] = set()
        self._failed: set[str] = set()

    def run(
        self, is_filed: Callable[[str], bool], on_export: Callable[[str], None] = lambda _: None
    ) -> list[str]:
        """Brings the transcripts up to date, and returns the conversations in scope, newest first."""
        request, found = self._request, self._found
        try:
            self._originals.follow()
            self._follow_deletions()
            if request.scope.limit is None and not request.dry_run:
                self._export_in_shares(
                    [i for i in found.in_scope if i in self._listed and found.is_outdated(i)]
                )
            chosen = self._export_in_scope(is_filed, on_export)
            # New rules reach every transcript, whichever store it came from.
            for session_id in {*found.exported, *found.damaged} - set(chosen):
                self._update_unchosen(session_id)
            if request.scope.sessions and self._originals.exclusions_have_changed:
                chosen += self._update_other_forks()
            return chosen
        finally:
            self._save()

    def _export_in_shares(self, session_ids: list[str]) -> None:
        request, report = self._request, self._report
        if (count := sharing.process_count(len(session_ids))) == 1:
            return
        scopes = (replace(request.scope, sessions=session_ids[number::count]) for number in range(1, count))
        tasks = [replace(request, scope=scope) for scope in scopes]
        with sharing.started(__package__, tasks, Report, self._control) as reports:
            self.export_each(session_ids[::count])
            for theirs in filter(None, reports):
                report.transcripts_written += theirs.transcripts_written
                report.notes += theirs.notes
                tally(report.masked, theirs.masked)
                tally(report.parts_left_out, theirs.parts_left_out)
        self._found.exported |= self._state.exported(session_ids)

    def export_each(self, session_ids: list[str]) -> None:
        for done, session_id in enumerate(session_ids):
            self._control.progress("Reading", done, len(session_ids))
            self._update(session_id, read=True)
        self._save()

    def _export_in_scope(
        self, is_filed: Callable[[str], bool], on_export: Callable[[str], None]
    ) -> list[str]:
        found, limit = self._found, self._request.scope.limit
        chosen, taken_up = [], 0
        for done, session_id in enumerate(found.in_scope):
            if limit is not None and taken_up >= limit:
                tally(self._report.left_out, {"beyond --limit": len(found.in_scope) - done})
                break
            self._control.progress("Reading", done, len(found.in_scope))
            changed = self._update(session_id, read=True)
            entry = found.entry(session_id)
            if entry.stamp:
                chosen.append(session_id)
                on_export(session_id)
            if entry.exchanges:
                taken_up += limit is not None and (changed or not is_filed(session_id))
            elif entry.rules:
                tally(self._report.left_out, {found.why_empty(session_id): 1})
        return chosen

    def _update_unchosen(self, session_id: str) -> None:
        found, kept = self._found, self._found.entry(session_id).header
        is_forgotten = session_id in self._policy.forgotten.ids
        if session_id in found.damaged and is_forgotten:
            self._write(session_id, None, text_is_unwanted=True)
        elif session_id in found.damaged:
            self._report.error(found.damaged[session_id])
        elif kept and (is_forgotten or passes_filters(kept, self._request.scope)):
            # A conversation that was renamed or moved into an exclusion must stay out once OpenCode loses it.
            now = found.headers.get(session_id, kept)
            if self._policy.barred(now) and not self._policy.barred(kept):
                # Only a reading of the messages shows what a title repeats of their private text.
                if self._policy.barred(moved := replace(now, title=kept.title)):
                    now = moved
                self._change(session_id, header=masked_header(now, self._request.settings))
            self._update(session_id, read=False, force=is_forgotten)

    def _update(self, session_id: str, *, read: bool, force: bool = False) -> bool:
        """Reads the conversation or filters its transcript again, as needed. True if the file changed."""
        read = read and session_id in self._listed and session_id not in self._failed
        if not (force or self._found.is_outdated(session_id, in_stores=read)):
            return False
        self._control.check()
        try:
            with self._folder.locked(session_id):
                return self._rewrite(session_id, read=read)
        except Unreadable as problem:
            self._report.error(problem)
            self._failed.add(session_id)
            # New rules must still reach the transcript that we have.
            return read and bool(self._found.entry(session_id).stamp) and self._update(session_id, read=False)

    def _rewrite(self, session_id: str, *, read: bool) -> bool:
        found, settings, before = self._found, self._request.settings, self._found.entry(session_id)
        old = self._folder.load(session_id)
        same_rules = before.rules.startswith(found.reading_rules)
        new = refiltered = (
            filtered(copy.deepcopy(old), settings, is_stored=True) if old and not same_rules else old
        )
        if read:
            screen = self._originals.screen_messages
            new = next_transcript(session_id, new, found.catalog, settings, self._report, screen)
        new = new and self._originals.screened(new, old, read=read)
        self._policy.forgotten.refresh()
        kept = self._policy.kept(new) if new and (new.exchanges or new.retired) else None
        if new and new.exchanges and not kept and session_id not in self._policy.forgotten.ids:
            forget.record_emptied(self._policy.forgotten, session_id)
        # A turn that left earlier, as by an undo, can still be in a database's free space.
        if old and old.retired and before.rules != found.rules(session_id):
            has_new_rules = before.rules and not same_rules
            if has_new_rules or old.header.created < self._policy.forgotten.before:
                self._state.add_erasures([session_id])
        if kept != old:
            is_unwanted = refiltered != old or (
                old and (self._policy.kept(old) != old or has_new_masks(old, kept))
            )
            self._write(session_id, kept, text_is_unwanted=bool(is_unwanted))
            self._report.transcripts_written += bool(kept)
            tally(self._report.masked, masks(kept) - masks(old))
        entry = self._describe(session_id, kept)
        entry.rules = found.rules(session_id)
        # Only the stores have the turns that an exclusion kept out of a fork.
        entry.fingerprints = dict(before.fingerprints) if same_rules and not (old and old.excluded) else {}
        if read:
            listed = self._listed[session_id]
            entry.fingerprints.pop(DAMAGED, None)
            entry.fingerprints |= listed.fingerprints | (
                {DAMAGED: listed.file_stamps} if listed.is_damaged else {}
            )
        if len(self._unsaved) >= _SAVE_EVERY:
            self._save()
        return kept != old

    def _write(self, session_id: str, transcript: Transcript | None, *, text_is_unwanted: bool) -> None:
        if text_is_unwanted:
            # Noted first, since nothing would show afterwards that the text was ever there.
            self._found.erased.add(session_id)
            self._state.add_erasures([session_id])
        if transcript:
            self._folder.save(transcript)
        else:
            self._folder.remove(session_id)

    def _change(self, session_id: str, **fields: object) -> None:
        with self._folder.locked(session_id), suppress(Unreadable):
            if transcript := self._folder.load(session_id):
                self._folder.save(transcript := replace(transcript, **fields))
                self._describe(session_id, transcript)

    def _describe(self, session_id: str, transcript: Transcript | None) -> Exported:
        self._unsaved.add(session_id)
        entry = self._found.exported[session_id] = described(
            transcript, self._folder.stamp(session_id), self._folder
        )
        return entry

    def _save(self) -> None:
        self._state.save_exported({key: self._found.exported[key] for key in self._unsaved})
        self._unsaved = set()

    def _update_other_forks(self) -> list[str]:
        """A run about one conversation may have found it excluded. Returns the forks that this changes."""
        found, changed = self._found, []
        for session_id, entry in self._state.exported().items():
            if entry.header and entry.is_fork and session_id not in found.exported:
                found.exported[session_id], found.headers[session_id] = entry, entry.header
                if self._update(session_id, read=False):
                    changed.append(session_id)
        return sorted(self._state.with_drawers(changed))

    def _follow_deletions(self) -> None:
        found, scope, then = self._found, self._request.scope, self._state.facts.stores
        now = {origin_of(layer): identity(layer) for layer in found.catalog.layers if layer.name != "export"}
        swapped = {origin for origin in now if was_swapped(then.get(origin), now[origin])}
        unlisted = {
            key
            for key, entry in found.exported.items()
            if entry.header and key not in found.catalog.listed.get(entry.origins[0], {key})
            if not entry.orphaned and passes_filters(entry.header, scope)
        }
        forgets = self._request.settings.on_delete == "forget"
        if not scope.sessions:
            self._judge_losses(found.catalog, found.exported, swapped, unlisted)
        # The first conversation in a new store would later pass for a survivor of the old one.
        elif unlisted or swapped or (forgets and not all(found.entry(key).stamp for key in self._listed)):
            with Catalog(scope.stores) as whole:
                self._judge_losses(whole.scan(), self._state.exported() | found.exported, swapped, unlisted)
        if not (now.items() <= then.items() or found.catalog.errors):
            self._state.set_facts(stores=then | now)

    def _judge_losses(
        self, catalog: Catalog, every: dict[str, Exported], swapped: set[str], unlisted: set[str]
    ) -> None:
        request = self._request
        forgets, are_announced = (
            request.settings.on_delete == "forget",
            request.is_live_turn and bool(unlisted),
        )
        for origin, lost, is_accident in find_losses(catalog, every, swapped, are_announced=are_announced):
            # Marked for good, or they would look deleted as soon as the new store has a conversation of its own.
            for session_id in lost if is_accident else ():
                self._change(session_id, orphaned=True)
            if forgets and is_accident:
                self._report.error(
                    f"{origin_path(origin)} has lost {counted(len(lost), 'conversation')} at once. That looks like an "
                    "accident, so on_delete was not applied. Use `mempalace-opencode forget` to remove them."
                    + f" They are: {' '.join(lost)}"
                    * (len(lost) <= _MOST_NAMED)
                )
            elif forgets and (deleted := unlisted.intersection(lost)):
                forget.record_deleted(request.places, self._policy.forgotten, deleted)
                for session_id in deleted:
                    self._update(session_id, read=False, force=True)
