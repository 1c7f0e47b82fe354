"""Writes drawers directly. It embeds ahead, and takes the lock only to look and to write."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from ..errors import Failure
from ..palace import identity
from ..palace.access import Drawers, Vector, load_back_ends, open_to_write
from ..palace.embedding import Embedder, EmbeddingPool, Promise
from ..palace.lock import Pacing, palace_lock
from ..palace.metadata import Row, source_of
from ..palace.reconcile import Changes, reconcile
from ..palace.wanted import WantedDrawers
from .control import Control
from .hub import spent_provisional
from .palace_changes import inspect, inspect_and_recut, is_replaced
from .plan import Plan, exchanges_of_rows
from .request import Report, Request, WingCount
from .state import Filed, State

# Drawers in a write. Few enough to give the lock back within a second.
BATCH = 128
# Batches that are embedded while an earlier one is written.
_AHEAD = 2


@dataclass
class _Batch:
    wanted: list[WantedDrawers] = field(default_factory=list)
    # For a slice that is not its conversation's last: the rows that the palace had of its exchanges.
    related: list[str] = field(default_factory=list)
    # By text: vectors that the palace has, and those on their way.
    vectors: dict[str, Vector] = field(default_factory=dict)
    promised: dict[str, Promise] = field(default_factory=dict)


@contextmanager
def exclusive_access(palace: str, seconds: float, state: State, control: Control) -> Iterator[None]:
    """The palace and the state's picture of it, to ourselves."""

    @contextmanager
    def guard() -> Iterator[None]:
        with control.guard(), state.filing_lock:
            yield

    control.check()
    with palace_lock(palace, min(seconds, control.time_left - 0.5), control.pause, guard):
        if is_replaced(palace, state):
            raise Failure("The palace was deleted or replaced during the sync. Sync again to refill it.")
        yield


class Filer:
    def __init__(
        self, request: Request, plan: Plan, state: State, report: Report, control: Control, wait: float
    ) -> None:
        self._plan, self._state, self._report, self._control = plan, state, report, control
        self._palace, self._wait = request.places.palace, wait
        self._embedder = Embedder(request.settings, self._palace)
        self._pacing = Pacing(control.pause)
        self._queue: deque[_Batch] = deque()
        self._promised: dict[str, Promise] = {}
        self._done = self._total = 0
        # Conversations whose cut no longer holds, and those that were handed another's drawer.
        self._cut_again: set[str] = set()
        self._new_owners: set[str] = set()

    def file(self, session_ids: list[str], promised: Mapping[str, Promise]) -> Iterator[list[Row]]:
        """Yields the new drawers of each batch, once they are written. `promised` vectors are on their way."""
        self._promised = dict(promised)
        self._total = sum(map(self._plan.size, session_ids))
        self._control.progress("Filing", 0, self._total)
        with closing(EmbeddingPool(self._embedder)) as pool:
            while session_ids:
                for group in self._plan.groups(session_ids):
                    for batch in self._prepare(group, pool):
                        self._queue.append(batch)
                        if len(self._queue) > _AHEAD:
                            yield self._commit(self._queue.popleft())
                while self._queue:
                    yield self._commit(self._queue.popleft())
                session_ids = [i for i in self._cut_again | self._new_owners if not self._plan.is_filed(i)]
                self._cut_again, self._new_owners = set(), set()
        notes = self._embedder.notes if self._report.embedded else []
        self._report.notes += [note for note in notes if note not in self._report.notes]

    @contextmanager
    def _open(self) -> Iterator[Drawers]:
        with self._pacing.hold(), exclusive_access(self._palace, self._wait, self._state, self._control):
            yield open_to_write(self._palace)

    def _prepare(self, group: list[str], pool: EmbeddingPool) -> Iterator[_Batch]:
        self._control.check()
        wanted = self._plan.wanted(group, self._report.error)
        rows: dict[str, Row] = {}
        vectors: dict[str, Vector] = {}
        # A new palace has nothing to look up, and embedding starts before Chroma has loaded.
        if identity.palace_exists(self._palace):
            with self._open() as drawers:
                wanted, rows = inspect_and_recut(wanted, drawers, self._plan, self._state, self._report)
                needed = {d.text for conversation in wanted for d in conversation.drawers if d.id not in rows}
                reusable = {row.id: row.text for row in rows.values() if row.text in needed}
                vectors = {reusable[i]: vector for i, vector in drawers.vectors(reusable).items()}
        present = set(rows)
        for batch in _batches(wanted, rows):
            queued = {text: promise for earlier in self._queue for text, promise in earlier.promised.items()}
            texts = {}
            for conversation in batch.wanted:
                title = conversation.transcript.header.title if conversation.transcript else ""
                for drawer in conversation.drawers:
                    if drawer.text in vectors:
                        batch.vectors[drawer.text] = vectors[drawer.text]
                    elif drawer.text in queued:
                        batch.promised[drawer.text] = queued[drawer.text]
                    elif drawer.text in self._promised:
                        batch.promised[drawer.text] = self._promised.pop(drawer.text)
                        self._report.embedded += 1
                    elif drawer.id not in present:
                        texts[drawer.text] = {
                            "source_file": source_of(conversation.session_id),
                            "title": title,
                        }
                    present.add(drawer.id)
            batch.promised |= pool.submit(texts)
            self._report.embedded += len(texts)
            yield batch

    def _commit(self, batch: _Batch) -> list[Row]:
        load_back_ends()
        futures = {future for future, _ in batch.promised.values()}
        while wait(futures, timeout=0.2).not_done:
            self._control.check()
        batch.vectors |= {text: future.result()[place] for text, (future, place) in batch.promised.items()}
        with self._open() as drawers:
            wanted = [
                w
                for w in batch.wanted
                if w.session_id not in self._cut_again and not self._plan.is_outdated(w)
            ]
            if (rows := self._look_again(wanted, batch.related, drawers)) is None:
                self._cut_again.update(conversation.session_id for conversation in wanted)
                return []
            changes = reconcile(wanted, rows)
            spent = spent_provisional(self._state, [w for w in wanted if w.is_last], rows)
            # Only if another writer removed a drawer since we looked.
            if late := [row for row in changes.add if row.text not in batch.vectors]:
                texts = [row.text for row in late]
                batch.vectors |= zip(
                    texts, self._embedder.embed(texts, [row.metadata for row in late]), strict=True
                )
                self._report.embedded += len(late)

            self._state.add_erasures(
                self._plan.with_forgotten(rows[key] for key in changes.remove), ["palace"]
            )
            self._announce(wanted, changes, spent)
            drawers.add(changes.add, [batch.vectors[row.text] for row in changes.add])
            drawers.update(changes.update)
            drawers.remove([*changes.remove, *spent])
            self._confirm(wanted, changes)
        count_changes(self._report, wanted, changes, spent)
        self._done += sum(
            self._plan.size(w.session_id) * (len(w.drawers) or 1) // (len(w.ids) or 1) for w in wanted
        )
        self._control.progress("Filing", self._done, self._total)
        return changes.add

    def _look_again(
        self, wanted: list[WantedDrawers], related: list[str], drawers: Drawers
    ) -> dict[str, Row] | None:
        """Only a conversation's last slice looks at all of it. None if the user has deleted a drawer meanwhile."""
        slices = [conversation for conversation in wanted if not conversation.is_last]
        own = drawers.fetch([*related, *(drawer.id for part in slices for drawer in part.drawers)])
        if any(
            drawer.id in part.filed and drawer.id not in own for part in slices for drawer in part.drawers
        ):
            return None
        rows = inspect([w for w in wanted if w.is_last], drawers, self._plan, self._state, self._report)
        return None if rows is None else rows | own

    def _announce(self, wanted: list[WantedDrawers], changes: Changes, spent: set[str]) -> None:
        """Saves what is about to change, so that after a kill it is neither lost nor taken for the user's doing."""
        state = self._state
        with state.transaction():
            for conversation in wanted:
                session_id = conversation.session_id
                held = set(changes.held[session_id]).difference(conversation.filed)
                if conversation.is_last:
                    held |= spent.intersection(state.holdings(session_id).provisional.values())
                    state.set_provisional(session_id, {})
                state.set_drawers(session_id, unconfirmed=[*changes.released[session_id], *held])
                state.save_filed({session_id: Filed(settled=conversation.skipped)})
            state.save_filed(dict.fromkeys(changes.new_owners, Filed()))
            state.add_erasures(w.session_id for w in wanted if not w.transcript)
            state.set_facts(
                palace_revision=state.facts.palace_revision or identity.advance_revision(self._palace)
            )

    def _confirm(self, wanted: list[WantedDrawers], changes: Changes) -> None:
        state = self._state
        with state.transaction():
            for conversation in wanted:
                session_id = conversation.session_id
                unsettled = state.holdings(session_id).unconfirmed if conversation.is_last else ()
                gone = [key for key in unsettled if not conversation.is_skipped(key)]
                foreign = set(changes.foreign[session_id]).difference(conversation.filed)
                state.set_drawers(
                    session_id, confirmed=changes.held[session_id], unconfirmed=foreign, gone=gone
                )
                if conversation.is_last and session_id not in changes.new_owners | self._new_owners:
                    version = self._plan.version(conversation.stamp, conversation.wing)
                    state.save_filed({session_id: Filed(version, conversation.wing, conversation.settled)})
            state.set_facts(palace_revision=identity.advance_revision(self._palace))
        self._new_owners |= changes.new_owners


def count_changes(report: Report, wanted: list[WantedDrawers], changes: Changes, spent: set[str]) -> None:
    report.drawers_written += len(changes.add)
    report.drawers_updated += len(changes.update)
    report.drawers_removed += len(changes.remove) + len(spent)
    for row in changes.add:
        report.wings.setdefault(row.metadata["wing"], WingCount()).drawers += 1
    for conversation in wanted:
        if conversation.is_last and conversation.ids:
            report.conversations += 1
            report.wings.setdefault(conversation.wing, WingCount()).conversations += 1


def _batches(wanted: list[WantedDrawers], rows: dict[str, Row]) -> Iterator[_Batch]:
    """A conversation too long for one batch is spread over several."""
    batch, size = _Batch(), 0
    for conversation in wanted:
        drawers = conversation.drawers
        related = exchanges_of_rows(rows, conversation.session_id) if len(drawers) > BATCH else {}
        for start in range(0, len(drawers) or 1, BATCH):
            some, is_last = drawers[start : start + BATCH], start + BATCH >= len(drawers)
            if size + len(some) > BATCH * 3 // 2 or (start and batch.wanted):
                yield batch
                batch, size = _Batch(), 0
            batch.wanted.append(dataclasses.replace(conversation, drawers=some, is_last=is_last))
            for exchange in () if is_last else {drawer.exchange.key for drawer in some}:
                batch.related += related.get(exchange, ())
            size += len(some)
    if batch.wanted:
        yield batch
