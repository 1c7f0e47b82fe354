"""The first stage: stores to transcripts. It needs neither the palace nor its lock."""

import copy
from collections import Counter
from collections.abc import Callable

from ..errors import Unreadable
from ..model import Header, Transcript
from ..stores.catalog import Catalog, Conversation
from ..support.atomic import digest
from ..transcripts.exchanges import exchanges_of
from ..transcripts.filters import filtered, rules_digest, texts_of
from ..transcripts.format import FromLaterRelease
from ..transcripts.masking import MARKER
from . import sharing
from .context import Context
from .deletions import follow_deletions
from .request import tally
from .revision import next_transcript
from .state import Exported

_SAVE_EVERY = 100


def _masks(transcript: Transcript | None) -> Counter[str]:
    if transcript is None:
        return Counter()
    texts = [transcript.header.title, *(text for e in transcript.exchanges for text in texts_of(e))]
    return Counter(kind for text in texts if "[masked:" in text for kind in MARKER.findall(text))


class Exporter:
    def __init__(self, context: Context, catalog: Catalog) -> None:
        self._context = context
        self._catalog = catalog
        self._folder = context.folder
        self._settings = context.request.settings
        # Forgetting more needs only the transcripts. Other changes can bring text back from the stores.
        self._reading_rules = digest(
            rules_digest(self._settings), context.forgotten.value.taken_back, length=8
        )
        self._rules = self._reading_rules + context.forgotten.digest()
        self._unsaved: dict[str, Exported] = {}
        self._damaged: dict[str, Unreadable] = {}

    def run(self, is_filed: Callable[[str], bool]) -> list[str]:
        """Brings the transcripts up to date, and returns the conversations in scope, newest first."""
        context = self._context
        try:
            headers = self.look()
            self._follow_forgotten()
            if context.request.scope.limit is None and not context.request.dry_run:
                self._export_in_bulk(headers)
            chosen = self._export(headers, is_filed)
            if not context.request.scope.is_filtered:
                # New rules reach every transcript, whichever store it came from.
                for session_id in {*context.state.now.exported, *self._damaged} - set(chosen):
                    self._update_unchosen(session_id)
            self._save()
            if follow_deletions(context, self._catalog):
                self._survey()
            for problem in self._damaged.values():
                context.error(f"{problem} Sync the store that has this conversation, or move the file away.")
            return chosen
        finally:
            self._save()

    def export_share(self) -> None:
        """Exports the conversations that the request names, which another run has chosen."""
        self._export_each(self._context.request.scope.sessions)

    def look(self) -> list[Header]:
        """The conversations in scope, newest first. No message is read."""
        context = self._context
        self._survey()
        listed = {key: conversation.header for key, conversation in self._catalog.conversations.items()}
        kept = {key: entry.header for key, entry in context.state.now.exported.items() if entry.header}
        context.selection.headers = kept | listed
        if not context.request.export_only:
            # All of them, so that a filter does not decide which of two namesakes gets the plain name.
            context.wings.assign(filter(self._may_have_wing, context.selection.headers.values()))
        return self._in_scope()

    def is_outdated(self, session_id: str, conversation: Conversation | None) -> bool:
        entry = self.entry(session_id)
        fingerprints = conversation.fingerprints if conversation else {}
        is_current = entry.rules == self._rules and fingerprints.items() <= entry.fingerprints.items()
        return not is_current or session_id in self._context.forgotten.ids

    def entry(self, session_id: str) -> Exported:
        return self._unsaved.get(session_id) or self._context.state.now.exported.get(session_id) or Exported()

    def _may_have_wing(self, header: Header) -> bool:
        selection = self._context.selection
        is_here = header.id in self._catalog.conversations or header.id in self._context.state.now.filed
        return bool(is_here and header.project_folder and not selection.barred(header))

    def _survey(self) -> None:
        """Takes in transcripts that were written, changed or removed without this state's knowing."""
        context = self._context
        only = context.request.scope.sessions
        if not only:
            self._folder.remove_drafts()
        for session_id in only or {*self._folder.ids(), *context.state.now.exported}:
            if (current := self._folder.stamp(session_id)) != self.entry(session_id).stamp:
                context.check()
                try:
                    self._record(session_id, self._folder.load(session_id), current)
                except Unreadable as problem:
                    self._damaged[session_id] = problem
                    self._record(session_id, None, "")
        self._save()

    def _in_scope(self) -> list[Header]:
        context, selection = self._context, self._context.selection
        chosen = []
        for session_id, header in selection.headers.items():
            if session_id in self._catalog.conversations or (
                selection.passes_filters(header)
                and any(map(selection.is_in_stores, self.entry(session_id).origins))
            ):
                if reason := selection.left_out(header):
                    tally(context.report.left_out, {reason: 1})
                else:
                    chosen.append(header)
        return sorted(chosen, key=lambda header: (header.updated, header.id), reverse=True)

    def _export_in_bulk(self, headers: list[Header]) -> None:
        listed = self._catalog.conversations
        outdated = [h.id for h in headers if h.id in listed and self.is_outdated(h.id, listed[h.id])]
        if len(outdated) >= 2 * sharing.SHARE:
            with sharing.shared(self._context, outdated) as share:
                self._export_each(share)

    def _export_each(self, session_ids: list[str]) -> None:
        for done, session_id in enumerate(session_ids):
            self._context.progress("Reading", done, len(session_ids))
            self._update(session_id, self._catalog.conversations.get(session_id))
        self._save()

    def _export(self, headers: list[Header], is_filed: Callable[[str], bool]) -> list[str]:
        context, limit = self._context, self._context.request.scope.limit
        chosen, taken_up = [], 0
        for done, header in enumerate(headers):
            if limit is not None and taken_up >= limit:
                tally(context.report.left_out, {"beyond --limit": len(headers) - done})
                break
            context.progress("Reading", done, len(headers))
            changed = self._update(header.id, self._catalog.conversations.get(header.id))
            entry = self.entry(header.id)
            if entry.stamp:
                chosen.append(header.id)
            if entry.exchanges:
                taken_up += limit is not None and (changed or not is_filed(header.id))
            elif entry.rules:
                tally(context.report.left_out, {context.why_empty(header.id): 1})
        return chosen

    def _update_unchosen(self, session_id: str) -> None:
        if self.entry(session_id).stamp:
            self._update(session_id, None)
        elif session_id in self._context.forgotten.ids and session_id in self._damaged:
            del self._damaged[session_id]
            self._folder.remove(session_id)

    def _update(self, session_id: str, conversation: Conversation | None) -> bool:
        """Reads the conversation or filters its transcript again, as needed. True if the file changed."""
        if not self.is_outdated(session_id, conversation):
            return False
        entry = self.entry(session_id)
        self._context.check()
        try:
            with self._folder.locked(session_id):
                return self._rewrite(session_id, conversation, entry)
        except Unreadable as problem:
            self._context.error(problem)
            # New rules must still reach the transcript that we have.
            return bool(conversation and entry.stamp) and self._update(session_id, None)

    def _rewrite(self, session_id: str, conversation: Conversation | None, entry: Exported) -> bool:
        context = self._context
        try:
            old = self._folder.load(session_id)
        except Unreadable as problem:
            if conversation is None or isinstance(problem, FromLaterRelease):
                self._damaged.pop(session_id, None)
                raise
            old = None
        same_rules = entry.rules.startswith(self._reading_rules)
        new = filtered(copy.deepcopy(old), self._settings) if old and not same_rules else old
        if conversation:
            new = next_transcript(session_id, new, self._catalog, self._settings, context.report)
        context.forgotten.refresh()
        new = context.forgotten.applied_to(new) if new and (new.exchanges or new.retired) else None
        if new != old:
            if new:
                self._folder.save(new)
                self._damaged.pop(session_id, None)
                context.report.transcripts_written += 1
                tally(context.report.masked, _masks(new) - _masks(old))
            else:
                self._folder.remove(session_id)
        recorded = self._record(session_id, new, self._folder.stamp(session_id) if new else "")
        recorded.rules = self._rules
        recorded.fingerprints = dict(entry.fingerprints) if same_rules else {}
        recorded.fingerprints |= conversation.fingerprints if conversation else {}
        if len(self._unsaved) >= _SAVE_EVERY:
            self._save()
        return new != old

    def _follow_forgotten(self) -> None:
        """A forgotten conversation can grow and then be forked, so its new exchanges join the list."""
        context = self._context
        for session_id in list(context.forgotten.value.sessions):
            conversation = self._catalog.conversations.get(session_id)
            if conversation and conversation.fingerprints != self.entry(session_id).fingerprints:
                try:
                    found = conversation.read()
                except Unreadable:
                    continue
                own = [e.key for e in exchanges_of(found)[0] if e.time >= found.header.created]
                with context.forgotten.edit() as forgotten:
                    forgotten.sessions[session_id] = sorted({*forgotten.sessions.get(session_id, ()), *own})
                with self._folder.locked(session_id):
                    self._folder.remove(session_id)
                self._unsaved[session_id] = Exported(conversation.fingerprints)

    def _record(self, session_id: str, transcript: Transcript | None, stamp: str) -> Exported:
        entry = self._unsaved[session_id] = Exported()
        if transcript:
            entry.stamp, entry.header, entry.origins = stamp, transcript.header, transcript.origins
            entry.exchanges, entry.orphaned = len(transcript.exchanges), transcript.orphaned
        return entry

    def _save(self) -> None:
        if self._unsaved:
            with self._context.state.locked() as state:
                state.exported.update(self._unsaved)
                self._context.state.save(exported=self._unsaved)
            self._unsaved = {}
