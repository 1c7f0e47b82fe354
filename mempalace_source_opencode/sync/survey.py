"""What the stores and the transcripts have, and which conversations a run takes up. No message is read."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from ..errors import Failure, NoSource, Unreadable
from ..model import Header, Transcript
from ..palace.choices import Choices, choices_for
from ..privacy.excluded import Excluded
from ..privacy.forks import is_fork
from ..privacy.policy import FORGOTTEN, Policy
from ..stores.catalog import Catalog
from ..support.atomic import digest
from ..support.decisions import DecisionFile
from ..transcripts.filters import rules_digest
from ..transcripts.folder import Folder
from ..transcripts.injected import is_helper_conversation
from .control import Control
from .moving import is_lost_export, update_homes
from .request import Report, Request
from .scope import is_from, passes_filters
from .state import Exported, State

SUBAGENT = "started by an agent"
FILTERED = "outside this run's filters"
# Among the fingerprints, for how the files were when the conversation was found damaged.
DAMAGED = "damaged"


@dataclass
class Survey:
    catalog: Catalog
    policy: Policy
    excluded: Excluded
    choices: DecisionFile[Choices]
    # The export keeps these up to date.
    exported: dict[str, Exported]
    # As the stores have them, or else the transcripts.
    headers: dict[str, Header]
    damaged: dict[str, Unreadable]
    # A change to these can bring text back from the stores. Forgetting more needs only the transcripts.
    reading_rules: str
    # Newest first.
    in_scope: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    # Transcripts from stores that this run is not about.
    elsewhere: dict[str, Exported] = field(default_factory=dict)
    # Conversations from which this run's export removed text for good.
    erased: set[str] = field(default_factory=set)

    def entry(self, session_id: str) -> Exported:
        return self.exported.get(session_id) or Exported()

    def rules(self, session_id: str) -> str:
        entry = self.entry(session_id)
        excluded = self.excluded.digest(entry.header) if entry.header and entry.is_fork else ""
        return self.reading_rules + self.policy.forgotten.digest(session_id, is_fork=entry.is_fork) + excluded

    def is_outdated(self, session_id: str, *, in_stores: bool = True) -> bool:
        entry, listed = self.entry(session_id), in_stores and self.catalog.conversations.get(session_id)
        has_changed = bool(listed and not listed.fingerprints.items() <= entry.fingerprints.items())
        if listed and DAMAGED in entry.fingerprints:
            has_changed |= entry.fingerprints[DAMAGED] != listed.file_stamps
        if not entry.stamp:  # Without a transcript, it has nothing to lose to the forget list.
            return has_changed or not entry.rules.startswith(self.reading_rules)
        return has_changed or entry.rules != self.rules(session_id)

    def why_empty(self, session_id: str) -> str:
        return FORGOTTEN if session_id in self.policy.forgotten.emptied else "empty"


def survey(request: Request, catalog: Catalog, state: State, folder: Folder, control: Control) -> Survey:
    places, only = request.places, request.scope.sessions
    catalog.scan(only)
    exported, damaged = _transcripts(only, state, folder, control)
    headers = {key: entry.header for key, entry in exported.items() if entry.header}
    in_stores = {key: conversation.header for key, conversation in catalog.conversations.items()}
    headers |= {
        key: header for key, header in in_stores.items() if not (header.title_is_lost and key in headers)
    }
    choices = choices_for(places, dry_run=request.dry_run)
    homes = update_homes(request, {o for entry in exported.values() for o in entry.origins}, choices)

    @cache
    def header_of(session_id: str) -> Header | None:
        """A run about one conversation must still find its parent, which may have no transcript."""
        if only and session_id not in headers:
            with Catalog(request.scope.stores) as whole:
                parent = whole.scan([session_id]).conversations.get(session_id)
            return parent.header if parent else folder.header(session_id)
        return headers.get(session_id)

    policy = Policy(places, request.settings, header_of=header_of, homes=homes, dry_run=request.dry_run)
    rules = digest(rules_digest(request.settings), policy.forgotten.value.taken_back, length=8)
    excluded = Excluded(places, policy, dry_run=request.dry_run)
    found = Survey(catalog, policy, excluded, choices, exported, headers, damaged, rules)

    own = [home.store for home in homes.homes]
    is_own_history = not set(own).isdisjoint(request.scope.stores)
    stores, imported = request.scope.stores + own * is_own_history, set(choices.value.imported)

    @cache
    def is_wanted(origin: str, was_filed: bool) -> bool:
        return is_from(origin, stores) or (
            is_own_history and is_lost_export(origin, homes, was_filed=was_filed)
        )

    wants_subagents = request.scope.include_subagents or request.settings.include_subagents
    for header in sorted(headers.values(), key=lambda header: (header.updated, header.id), reverse=True):
        is_listed = header.id in catalog.conversations
        if not passes_filters(header, request.scope):
            found.left_out[FILTERED] += is_listed
            continue
        reason = policy.barred(header) or (SUBAGENT if is_subagent(header) and not wants_subagents else None)
        if not (is_listed or any(is_wanted(o, header.id in imported) for o in exported[header.id].origins)):
            found.elsewhere |= {} if reason else {header.id: exported[header.id]}
        elif reason:
            found.left_out[reason] += 1
        else:
            found.in_scope.append(header.id)
    return found


def is_subagent(header: Header) -> bool:
    return bool(header.parent_id) or is_helper_conversation(header)


def described(transcript: Transcript | None, stamp: str, folder: Folder) -> Exported:
    if transcript is None:
        return Exported()
    header = transcript.header
    entry = Exported(stamp=stamp, size=folder.size(header.id), header=header, origins=transcript.origins)
    entry.exchanges, entry.orphaned = len(transcript.exchanges), transcript.orphaned
    entry.is_fork = is_fork(transcript)
    return entry


def _transcripts(
    only: list[str], state: State, folder: Folder, control: Control
) -> tuple[dict[str, Exported], dict[str, Unreadable]]:
    """Takes in those that were written, changed or removed without this state's knowing."""
    exported, changed, damaged = state.exported(only or None), {}, {}
    if not only:
        folder.remove_drafts()
    for session_id in only or {*folder.ids(), *exported}:
        known = exported.get(session_id) or Exported()
        if (stamp := folder.stamp(session_id)) != known.stamp:
            control.check()
            try:
                changed[session_id] = described(folder.load(session_id), stamp, folder)
            except Unreadable as problem:
                changed[session_id], damaged[session_id] = Exported(), problem
    state.save_exported(changed)
    return exported | changed, damaged


def explain_absence(request: Request, found: Survey, report: Report) -> None:
    """Finding nothing is never passed over in silence."""
    scope, catalog = request.scope, found.catalog
    if scope.stores and not catalog.layers:
        missing = f"No OpenCode history is in {' or '.join(scope.stores)}."
        if not (found.in_scope or found.left_out.total() or request.unattended):
            hint = "`mempalace-opencode status` shows how to file the transcripts that you have"
            raise NoSource(
                f"{missing} Give the path of its data folder, or try `mempalace-opencode demo`."
                + f" {hint}." * bool(found.elsewhere)
            )
        report.notes.append(f"{missing} The transcripts made from it are kept.")
    if catalog.layers and not catalog.listed and not found.in_scope:
        raise Failure(report.errors.pop())
    if request.unattended:
        return
    known = {*found.headers, *found.damaged, *found.policy.forgotten.ids}
    if unknown := [session_id for session_id in scope.sessions if session_id not in known]:
        raise NoSource(f"No conversation has the id {unknown[0]}. `mempalace-opencode sessions` lists them.")
    if scope.projects and not any(passes_filters(header, scope) for header in found.headers.values()):
        report.notes.append(f"No conversation in or under {scope.projects[0]} fits this run.")
