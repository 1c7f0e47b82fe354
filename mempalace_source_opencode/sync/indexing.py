"""The step between export and apply: the word index is brought into line with what the palace should hold."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

from ..errors import Failure
from ..index import database
from ..index.update import Updater
from ..index.writer import IndexWriter
from ..palace.choices import choices_for
from ..palace.embedding import can_cut_offline
from ..palace.wings import Wings
from ..privacy.policy import Policy
from ..settings import Settings
from ..support.locations import Places
from ..transcripts.folder import Folder
from .control import Control
from .health import note_palace
from .plan import REMOVED, Plan
from .request import Report, Request
from .state import State
from .survey import Survey, is_subagent


def update_index(
    request: Request, found: Survey, plan: Plan, folder: Folder, report: Report, control: Control
) -> None:
    places, scope, forgotten = request.places, request.scope, found.policy.forgotten

    def progress(done: int, total: int) -> None:
        control.check()
        control.progress("Indexing words", done, total)

    def update(index: IndexWriter) -> None:
        about = {*found.headers, *forgotten.ids, *forgotten.emptied} if scope.sessions else None
        goals = plan.goals | {
            key: plan.goal(key) or REMOVED for key in index.sessions(about) - plan.goals.keys()
        }
        updater = Updater(index, folder, plan.wings, found.choices.value.deleted_drawers)
        if request.export_only and not can_cut_offline():  # An export never waits for the network.
            updater.do_without_tokenizer()
        updater.remove(key for key, goal in goals.items() if goal == REMOVED)
        updater.update({key: goal.wing for key, goal in goals.items() if goal != REMOVED}, progress)
        if scope.stores and not scope.is_filtered:
            index.mark_whole()

    try:
        _write(places, update)
    except Failure as failure:
        # Filing matters more than this cache, but it must not keep what should have left it.
        database.discard(places)
        report.notes.append(f"{failure} The next search or sync builds it again.")


def build(places: Places, settings: Settings) -> None:
    """For a search that finds no index, as after an upgrade. It reads transcripts, and no store."""
    folder, policy = Folder(places), Policy(places, settings)
    with State(places, read_only=True) as state:
        filed = state.with_drawers()
    headers = [header for key in filed or folder.ids() if (header := folder.header(key))]
    headers = [
        h
        for h in headers
        if not policy.barred(h) and (filed or settings.include_subagents or not is_subagent(h))
    ]
    wings = Wings(places, settings, lambda: headers, dry_run=True)
    wings.assign(headers)

    def update(index: IndexWriter) -> None:
        updater = Updater(index, folder, wings, choices_for(places).value.deleted_drawers)
        updater.update({header.id: wings.of(header) for header in headers}, lambda done, total: None)
        index.mark_whole()

    if headers:
        _write(places, update)


def _write(places: Places, update: Callable[[IndexWriter], None]) -> None:
    note_palace(places)
    for may_start_over in (True, False):
        try:
            with closing(database.open_to_write(places)) as connection:
                update(IndexWriter(connection))
            return
        except sqlite3.Error as error:
            if not (may_start_over and database.is_damage(error)):
                raise Failure(
                    f"Cannot write the word index {database.index_file(places)}: {error}."
                ) from error
            database.discard(places)
