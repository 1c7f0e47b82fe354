"""The second stage: what the palace should have, and how it differs. It changes nothing in the palace."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from ..errors import Unreadable
from ..palace import drawers, embedding
from ..palace.access import Drawers
from ..palace.cutting import Cutter
from ..palace.drawers import Deletions
from ..palace.identity import palace_exists
from ..palace.metadata import Row
from ..palace.successors import successors, superseded_by_edits
from ..palace.wanted import Settled, WantedDrawers, wanted_drawers
from ..palace.wings import Wings
from ..stores.catalog import headers_in
from ..support.atomic import digest
from ..transcripts.folder import Folder
from .moving import note_imports
from .request import Request
from .state import Filed, Holdings, State
from .survey import Survey, is_subagent

# Transcript bytes that are cut and looked up together.
_GROUP_SIZE = 60_000
_GROUP_COUNT = 100


@dataclass(frozen=True)
class Goal:
    """How a conversation should be in the palace."""

    # Names its transcript, wing and drawer format.
    version: str
    wing: str = ""
    size: int = 1


REMOVED = Goal("removed")


class Plan:
    def __init__(self, request: Request, found: Survey, state: State, folder: Folder) -> None:
        self._request, self._found, self._state, self._folder = request, found, state, folder
        self._recipe = digest(drawers.FORMAT, embedding.recipe(), length=6)
        self._keeps_subagents = (
            request.settings.include_subagents
            or request.scope.include_subagents
            or not state.facts.subagents_included
        )
        listed = partial(headers_in, request.scope.stores)
        self.wings = Wings(
            request.places,
            request.settings,
            listed,
            found.choices,
            found.policy.homes,
            dry_run=request.dry_run,
        )
        # All of them, so that a filter does not decide which of two namesakes gets the plain name.
        here = {*found.catalog.conversations, *found.in_scope}
        headers = (header for key, header in found.headers.items() if key in here and header.project_folder)
        self.wings.assign(header for header in headers if not found.policy.barred(header))
        self.goals: dict[str, Goal] = {}

    def settle(self, chosen: list[str]) -> None:
        """After the export: sets the goals of `chosen`, and of whatever else in this palace the run can judge."""
        request, found, forgotten = self._request, self._found, self._found.policy.forgotten
        if request.wing is not None:
            self.wings.pin(chosen, request.wing)
        others = [*forgotten.ids, *forgotten.emptied]
        if request.scope.is_filtered:
            others += self._state.with_drawers([key for key in found.headers if self._is_unwanted(key)])
        else:
            others += self._state.with_drawers()
        others = others if palace_exists(request.places.palace) else []
        self.goals = {key: goal for key in dict.fromkeys(chosen + others) if (goal := self.goal(key))}
        if not request.export_only:
            note_imports(found.choices, {key: found.entry(key) for key in chosen})

    def _is_unwanted(self, session_id: str) -> bool:
        policy, header = self._found.policy, self._found.headers.get(session_id)
        if session_id in policy.forgotten.ids or (header and policy.barred(header)):
            return True
        if session_id in policy.forgotten.emptied and not self._folder.stamp(session_id):
            return True
        return bool(header and not self._keeps_subagents and is_subagent(header))

    def goal(self, session_id: str) -> Goal | None:
        """None for a conversation that has no transcript here: its drawers stay as they are."""
        if self._is_unwanted(session_id):
            return REMOVED
        entry = self._found.exported.get(session_id) or self._state.exported([session_id]).get(session_id)
        if not (entry and entry.header):
            return None
        if self._found.policy.barred(entry.header):
            return REMOVED
        wing = self.wings.of(entry.header)
        return Goal(self.version(entry.stamp, wing), wing, entry.size)

    def version(self, stamp: str, wing: str) -> str:
        return f"{stamp}/{wing}/{self._recipe}" if stamp else REMOVED.version

    def is_filed(self, session_id: str) -> bool:
        goal = self.goal(session_id)
        return goal is None or goal.version == self._state.filed_of(session_id).version

    def pending(self) -> list[str]:
        """Removals first, then the newest."""
        filed = self._state.filed(self.goals)
        pending = [key for key, goal in self.goals.items() if goal.version != filed.get(key, Filed()).version]
        return sorted(pending, key=lambda session_id: self.goals[session_id] != REMOVED)

    def size(self, session_id: str) -> int:
        return self.goals.get(session_id, REMOVED).size

    def groups(self, session_ids: Iterable[str]) -> Iterator[list[str]]:
        group: list[str] = []
        size = 0
        for session_id in session_ids:
            group.append(session_id)
            size += self.size(session_id)
            if size >= _GROUP_SIZE or len(group) >= _GROUP_COUNT:
                yield group
                group, size = [], 0
        if group:
            yield group

    @cached_property
    def cutter(self) -> Cutter:
        return embedding.cutter()

    def wanted(
        self,
        session_ids: Iterable[str],
        report: Callable[[Unreadable], None],
        settled: Callable[[str], Settled | None] | None = None,
    ) -> list[WantedDrawers]:
        """Cuts their transcripts, past what `settled` says is unchanged: by default, what is filed."""
        deleted = self._found.choices.value.deleted_drawers
        deletions, recipe = Deletions(deleted), digest(self._recipe, deleted)
        wanted = []
        for session_id in session_ids:
            stamp = self._folder.stamp(session_id)
            try:
                is_unwanted = self.goal(session_id) == REMOVED
                transcript = None if is_unwanted else self._folder.load(session_id)
            except Unreadable as problem:
                report(problem)
                continue
            if transcript and (kept := self._found.policy.shown(transcript)):
                cutting = (self.cutter, self.wings.project(kept.header).key, deletions)
                earlier = settled(session_id) if settled else self._state.filed_of(session_id).settled
                wanted.append(
                    wanted_drawers(kept, stamp, self.wings.of(kept.header), cutting, recipe, earlier)
                )
            elif is_unwanted or transcript:
                wanted.append(WantedDrawers(session_id))
        return wanted

    def is_outdated(self, wanted: WantedDrawers) -> bool:
        """Another process has changed or forgotten the conversation since it was cut, and will file that."""
        self._found.policy.forgotten.refresh()
        is_forgotten = wanted.session_id in self._found.policy.forgotten.ids
        return bool(wanted.transcript) and (
            is_forgotten or self._folder.stamp(wanted.session_id) != wanted.stamp
        )

    def with_forgotten(self, rows: Iterable[Row]) -> set[str]:
        """The conversations of rows that must leave no trace. A palace put back from a backup has them again."""
        hidden = (row for row in rows if not self._found.policy.may_show(row.metadata))
        return {holder.session_id for row in hidden for holder in row.holders}

    def record_deleted(self, drawer_ids: Collection[str], changed: Collection[str] = ()) -> None:
        with self._found.choices.edit() as choices:
            choices.deleted_drawers = sorted({*drawer_ids, *choices.deleted_drawers})
            choices.changed_deletions = sorted({*changed, *choices.changed_deletions})

    def follow_user_changes(self, wanted: list[WantedDrawers], rows: Mapping[str, Row]) -> bool:
        """Carries the user's edits and deletions over to a new cut. True if that must be made again."""
        choices = self._found.choices.value
        deleted, known = Deletions(choices.deleted_drawers), set(choices.changed_deletions)
        edited = {key for w in wanted for key in superseded_by_edits(w, rows, deleted)}
        changed = {old: new for w in wanted for old, new in successors(w, rows, deleted, known).items()}
        if edited or changed:
            self.record_deleted([*edited, *filter(None, changed.values())], changed)
        return bool(edited or changed)


def look_up(wanted: list[WantedDrawers], palace: Drawers, holdings: Mapping[str, Holdings]) -> dict[str, Row]:
    """What the palace has of these conversations, but for their skipped exchanges. Sets each one's `filed`."""
    ids: dict[int, set[str]] = defaultdict(set)
    for conversation in wanted:
        held = holdings[conversation.session_id]
        open_ids = {key for key in held.ids if not conversation.is_skipped(key)}
        conversation.filed = held.confirmed & open_ids
        ids[conversation.skipped.drawers] |= open_ids
        ids[conversation.skipped.drawers].update(drawer.id for drawer in conversation.drawers)
    rows: dict[str, Row] = {}
    for start, some in ids.items():
        sessions = [
            conversation.session_id for conversation in wanted if conversation.skipped.drawers == start
        ]
        rows |= palace.fetch(some, sessions, from_index=start)
    return rows


def exchanges_of_rows(rows: Mapping[str, Row], session_id: str) -> dict[str, list[str]]:
    """The ids of a conversation's rows, by exchange."""
    ids = defaultdict(list)
    for row in rows.values():
        for exchange in [h.exchange for h in row.holders if h.session_id == session_id] or [
            row.stands_in_for
        ]:
            ids[exchange].append(row.id)
    return ids
