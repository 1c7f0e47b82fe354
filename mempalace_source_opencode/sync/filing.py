"""The second stage: transcripts to drawers. It embeds ahead, and takes the lock only to look and to write."""

import dataclasses
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from ..errors import Busy, Failure
from ..palace import identity
from ..palace.access import Drawers, Vector, load_back_ends, open_to_write, palace_lock
from ..palace.embedding import Embedder, EmbeddingPool, Promise
from ..palace.metadata import Row, source_of
from ..palace.reconcile import Changes, Job, reconcile
from .backlog import Backlog
from .bookkeeping import note_user_deletions
from .context import Context
from .request import WingCount
from .stand_ins import spent_stand_ins
from .state import Filed

# Drawers in a write. Few enough to give the lock back within a second.
BATCH = 128
# Batches that are embedded while an earlier one is written.
_AHEAD = 2


@dataclass
class _Batch:
    jobs: list[Job] = field(default_factory=list)
    # By text: vectors that the palace has, and those on their way.
    vectors: dict[str, Vector] = field(default_factory=dict)
    promised: dict[str, Promise] = field(default_factory=dict)


class Filer:
    def __init__(self, context: Context, backlog: Backlog, patience: float) -> None:
        self._context = context
        self._backlog = backlog
        self._patience = patience
        self._palace = context.request.places.palace
        self._embedder = Embedder(context.request.settings, self._palace)
        self._queue: deque[_Batch] = deque()
        self._done = self._total = 0
        # Conversations whose cut no longer holds, and those that were handed another's drawer.
        self.again: set[str] = set()
        self.heirs: set[str] = set()

    def file(self, session_ids: list[str]) -> Iterator[list[Row]]:
        """Yields the new drawers of each batch, once they are written."""
        self._total = sum(map(self._backlog.size, session_ids))
        self._context.progress("Filing", 0, self._total)
        with closing(EmbeddingPool(self._embedder)) as pool:
            for group in self._backlog.groups(session_ids):
                for batch in self._prepare(group, pool):
                    self._queue.append(batch)
                    if len(self._queue) > _AHEAD:
                        yield self._commit(self._queue.popleft())
            while self._queue:
                yield self._commit(self._queue.popleft())

    @contextmanager
    def _spell(self) -> Iterator[Drawers]:
        """The state and the palace, to ourselves."""
        context = self._context
        give_up = time.monotonic() + self._patience
        while True:
            context.check()
            with ExitStack() as held:
                held.enter_context(context.guard())
                state = held.enter_context(context.state.locked())
                try:
                    held.enter_context(palace_lock(self._palace))
                except Busy:
                    if time.monotonic() >= give_up:
                        raise
                else:
                    if state.mark and not identity.has_reached(self._palace, state.mark):
                        raise Failure(
                            "The palace was deleted or replaced during the sync. Sync again to refill it."
                        )
                    yield open_to_write(self._palace)
                    return
            context.pause(0.1)

    def _prepare(self, group: list[str], pool: EmbeddingPool) -> Iterator[_Batch]:
        backlog = self._backlog
        jobs = backlog.jobs(group)
        present: set[str] = set()
        vectors: dict[str, Vector] = {}
        # A new palace has nothing to look up, and embedding starts before Chroma has loaded.
        if identity.palace_exists(self._palace):
            with self._spell() as drawers:
                rows = self._fetch(drawers, jobs)
                if note_user_deletions(self._context, drawers, [job.session_id for job in jobs], rows):
                    jobs = backlog.jobs(group)
                present = set(rows)
                needed = {d.text for job in jobs for d in job.drawers if d.id not in present}
                reusable = {row.id: row.text for row in rows.values() if row.text in needed}
                vectors = {reusable[i]: vector for i, vector in drawers.vectors(reusable).items()}
        for batch in _batches(jobs):
            queued = {text: promise for earlier in self._queue for text, promise in earlier.promised.items()}
            texts = {}
            for job in batch.jobs:
                for drawer in job.drawers:
                    if drawer.text in vectors:
                        batch.vectors[drawer.text] = vectors[drawer.text]
                    elif drawer.text in queued:
                        batch.promised[drawer.text] = queued[drawer.text]
                    elif drawer.id not in present and job.transcript:
                        texts[drawer.text] = {
                            "source_file": source_of(job.session_id),
                            "title": job.transcript.header.title,
                        }
                    present.add(drawer.id)
            batch.promised |= pool.submit(texts)
            self._context.report.embedded += len(texts)
            yield batch

    def _fetch(self, drawers: Drawers, jobs: list[Job]) -> dict[str, Row]:
        ids = [drawer.id for job in jobs for drawer in job.drawers]
        ids += [drawer_id for job in jobs for drawer_id in self._backlog.filed(job.session_id).ids]
        return drawers.fetch(ids, [job.session_id for job in jobs])

    def _commit(self, batch: _Batch) -> list[Row]:
        context, backlog = self._context, self._backlog
        load_back_ends()
        futures = {future for future, _ in batch.promised.values()}
        while wait(futures, timeout=0.2).not_done:
            context.check()
        batch.vectors |= {text: future.result()[place] for text, (future, place) in batch.promised.items()}
        with self._spell() as drawers:
            jobs = [
                job for job in batch.jobs if job.session_id not in self.again and not backlog.is_outdated(job)
            ]
            rows = self._fetch(drawers, jobs)
            if note_user_deletions(context, drawers, [job.session_id for job in jobs], rows):
                self.again.update(job.session_id for job in jobs)
                return []
            for job in jobs:
                job.filed = set(backlog.filed(job.session_id).drawers)
            changes = reconcile(jobs, rows)
            leaving = {job.session_id for job in jobs if job.is_last}
            spent = {
                i
                for job in jobs
                if job.is_last
                for i in spent_stand_ins(context.state.now, job, rows, leaving)
            }
            # Only if another writer removed a drawer since we looked.
            if late := [row for row in changes.add if row.text not in batch.vectors]:
                texts = [row.text for row in late]
                batch.vectors |= zip(
                    texts, self._embedder.embed(texts, [row.metadata for row in late]), strict=True
                )
                context.report.embedded += len(late)

            self._announce(jobs, changes, spent)
            drawers.add(changes.add, [batch.vectors[row.text] for row in changes.add])
            drawers.update(changes.update)
            drawers.remove([*changes.remove, *spent])
            self._confirm(jobs, changes)
        self._report(jobs, changes, len(spent))
        return changes.add

    def _announce(self, jobs: list[Job], changes: Changes, spent: set[str]) -> None:
        """Saves what is about to change, so that after a kill it is neither lost nor taken for the user's doing."""
        state = self._context.state
        for job in jobs:
            filed = state.now.filed.setdefault(job.session_id, Filed())
            released = set(changes.released[job.session_id])
            filed.version = filed.served = ""
            filed.drawers = [drawer_id for drawer_id in filed.drawers if drawer_id not in released]
            unsure = {*filed.unsure, *released, *changes.held[job.session_id]}
            if job.is_last:
                unsure |= spent.intersection(filed.stand_ins.values())
                filed.stand_ins = {}
            filed.unsure = sorted(unsure.difference(filed.drawers))
        heirs = changes.heirs & state.now.filed.keys()
        for heir in heirs:
            state.now.filed[heir].version = ""
        state.now.mark = state.now.mark or identity.advance_mark(self._palace)
        state.save(filed={*heirs, *(job.session_id for job in jobs)}, flush=True)

    def _confirm(self, jobs: list[Job], changes: Changes) -> None:
        state = self._context.state
        for job in jobs:
            filed = state.now.filed[job.session_id]
            filed.drawers = list(dict.fromkeys(filed.drawers + changes.held[job.session_id]))
            unsure = changes.foreign[job.session_id] if job.is_last else filed.unsure
            filed.unsure = sorted(set(unsure).difference(filed.drawers))
            if job.is_last and job.session_id not in changes.heirs:
                filed.version, filed.wing = self._backlog.version(job.stamp, job.wing), job.wing
        state.now.mark = identity.advance_mark(self._palace)
        state.save(filed=[job.session_id for job in jobs])
        self.heirs |= changes.heirs

    def _report(self, jobs: list[Job], changes: Changes, stand_ins_removed: int) -> None:
        report = self._context.report
        report.drawers_written += len(changes.add)
        report.drawers_updated += len(changes.update)
        report.drawers_removed += len(changes.remove) + stand_ins_removed
        for row in changes.add:
            report.wings.setdefault(row.metadata["wing"], WingCount()).drawers += 1
        for job in jobs:
            self._done += (
                self._backlog.size(job.session_id) * (len(job.drawers) or 1) // (len(job.wanted) or 1)
            )
            if job.is_last and job.wanted:
                report.conversations += 1
                report.wings.setdefault(job.wing, WingCount()).conversations += 1
        self._context.progress("Filing", self._done, self._total)


def _batches(jobs: list[Job]) -> Iterator[_Batch]:
    """A conversation too long for one batch is spread over several."""
    batch, size = _Batch(), 0
    for job in jobs:
        for start in range(0, len(job.drawers) or 1, BATCH):
            some = job.drawers[start : start + BATCH]
            if size + len(some) > BATCH * 3 // 2 or (start and batch.jobs):
                yield batch
                batch, size = _Batch(), 0
            batch.jobs.append(
                dataclasses.replace(job, drawers=some, is_last=start + BATCH >= len(job.drawers))
            )
            size += len(some)
    if batch.jobs:
        yield batch
