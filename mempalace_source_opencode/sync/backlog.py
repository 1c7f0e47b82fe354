"""What the palace has yet to be told, worked out from the state alone."""

from collections.abc import Iterable, Iterator

from ..errors import Unreadable
from ..palace import drawers, embedding
from ..palace.drawers import Deletions
from ..palace.identity import palace_exists
from ..palace.reconcile import Job
from ..support.atomic import digest
from .context import Context
from .state import Filed

REMOVED = "removed"

# Transcript bytes that are cut and looked up together.
_GROUP_SIZE = 60_000
_GROUP_COUNT = 100


class Backlog:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recipe = digest(drawers.FORMAT, embedding.recipe(), length=6)
        self._cutter = embedding.cutter()

    def filed(self, session_id: str) -> Filed:
        return self._context.state.now.filed.get(session_id) or Filed()

    def version(self, stamp: str, wing: str) -> str:
        return f"{stamp}/{wing}/{self._recipe}" if stamp else REMOVED

    def _is_unwanted(self, session_id: str) -> bool:
        context, request = self._context, self._context.request
        header = context.selection.headers.get(session_id)
        if session_id in context.forgotten.ids or (header and context.selection.barred(header)):
            return True
        if session_id in context.forgotten.emptied and not context.folder.stamp(session_id):
            return True
        wants_subagents = request.settings.include_subagents or request.scope.include_subagents
        return bool(
            header and header.parent_id and context.state.now.subagents_included and not wants_subagents
        )

    def wanted_version(self, session_id: str) -> str | None:
        """None for a conversation that has no transcript here: its drawers stay as they are."""
        if self._is_unwanted(session_id):
            return REMOVED
        entry = self._context.state.now.exported.get(session_id)
        return (
            self.version(entry.stamp, self._context.wings.of(entry.header))
            if entry and entry.header
            else None
        )

    def is_filed(self, session_id: str) -> bool:
        return self.wanted_version(session_id) == self.filed(session_id).version

    def pending(self, chosen: list[str]) -> list[str]:
        """Removals first, then `chosen`, then whatever else in this palace is out of date."""
        context = self._context
        others = [*context.forgotten.ids, *context.forgotten.emptied]
        if not context.request.scope.is_filtered:
            others += [session_id for session_id, filed in context.state.now.filed.items() if filed.ids]
        if not palace_exists(context.request.places.palace):
            others = []
        versions = {
            session_id: self.wanted_version(session_id) for session_id in dict.fromkeys(chosen + others)
        }
        pending = [i for i, version in versions.items() if version not in (None, self.filed(i).version)]
        return sorted(pending, key=lambda session_id: versions[session_id] != REMOVED)

    def size(self, session_id: str) -> int:
        entry = self._context.state.now.exported.get(session_id)
        return int(entry.stamp.split(":")[1]) if entry and entry.stamp else 1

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

    def jobs(self, session_ids: list[str]) -> list[Job]:
        deleted = Deletions(self._context.choices.value.deleted_drawers)
        jobs: list[Job] = []
        for session_id in session_ids:
            self._context.check()
            try:
                jobs += filter(None, [self._job(session_id, deleted)])
            except Unreadable as problem:
                self._context.error(problem)
        return jobs

    def _job(self, session_id: str, deleted: Deletions) -> Job | None:
        context = self._context
        if self._is_unwanted(session_id):
            return Job(session_id)
        stamp = context.folder.stamp(session_id)
        if (transcript := context.folder.load(session_id)) is None:
            return None
        header = transcript.header
        cut = drawers.cut(transcript, self._cutter, context.wings.project(header).key, deleted)
        kept = [drawer for drawer in cut if drawer.id not in deleted]
        return Job(
            session_id, transcript, stamp, context.wings.of(header), kept, {drawer.id for drawer in cut}
        )

    def is_outdated(self, job: Job) -> bool:
        """Another process has changed or forgotten the conversation since it was cut, and will file that."""
        self._context.forgotten.refresh()
        is_forgotten = job.session_id in self._context.forgotten.ids
        return job.transcript is not None and (
            is_forgotten or self._context.folder.stamp(job.session_id) != job.stamp
        )
