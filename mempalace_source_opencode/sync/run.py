"""One run from the stores to the palace: export, plan, apply, record."""

import os
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import filterfalse

from ..index.database import index_file
from ..palace.identity import revision_file
from ..palace.metadata import Row
from ..palace.vectors import vector_files
from ..stores.catalog import Catalog
from ..transcripts.folder import DryRunFolder, Folder
from .apply import apply, predict
from .control import Control
from .edits import mask_edits
from .erasure import erase_from_our_files, erase_from_palace
from .export import Exporter
from .head_start import HeadStart
from .idle import IdleCheck
from .indexing import update_index
from .palace_changes import discard_if_replaced, learn_palace
from .plan import Plan
from .request import Report, Request, tally
from .state import State, state_file
from .survey import Survey, explain_absence, survey
from .upkeep import check_vectors, update_hallways


def run(
    request: Request, state: State, report: Report, control: Control, idle: IdleCheck, *, in_host: bool
) -> Iterator[list[Row]]:
    """Yields each batch of new drawers."""
    folder = DryRunFolder(request.places) if request.dry_run else Folder(request.places)
    with ExitStack() as stack:
        # Export: the stores become transcripts.
        with Catalog(request.scope.stores) as catalog:
            _watch_stores(idle, request, catalog)
            found = survey(request, catalog, state, folder, control)
            _report_survey(report, found)
            discard_if_replaced(request, state)
            plan = Plan(request, found, state, folder)
            head_start = stack.enter_context(closing(HeadStart(request, plan)))
            chosen = Exporter(request, found, state, folder, report, control).run(
                plan.is_filed, head_start.offer
            )
            explain_absence(request, found, report)

        # Plan: what the word index and the palace should hold.
        plan.settle(chosen)
        if not request.dry_run:
            update_index(request, found, plan, folder, report, control)
            erase_from_our_files(request, state, found.erased)
        if request.export_only:
            return
        if learn_palace(request, state, control, plan, report):
            plan.settle(chosen)
        report.error(*plan.wings.problems)

        # Apply: the difference goes to the palace.
        if request.dry_run:
            yield from predict(request, plan, state, report)
            return
        _record_subagents(state, request.settings.include_subagents or state.facts.subagents_included)
        yield from apply(request, plan, state, report, control, head_start.promised, in_host=in_host)
    if not request.is_live_turn:
        mask_edits(request, state, report, control)
        erase_from_palace(request, plan, state, report, control)
        check_vectors(request, state, report, control)
        update_hallways(request, state, report, control)

    # Record: what lets the next run find that it has nothing to do.
    if not (request.scope.is_filtered or report.pending):
        _record_subagents(state, request.settings.include_subagents)
        if not (report.errors or state.erasures("palace")):
            _record_idle(idle, request, plan, report)


def _report_survey(report: Report, found: Survey) -> None:
    report.left_out = dict(+found.left_out)
    tally(report.parts_left_out, found.catalog.left_out)
    report.error(*found.catalog.errors)


def _record_subagents(state: State, included: bool) -> None:
    if included != state.facts.subagents_included:
        state.set_facts(subagents_included=included)


def _watch_stores(idle: IdleCheck, request: Request, catalog: Catalog) -> None:
    stores = request.scope.stores
    watched = [layer.watched() for layer in catalog.layers]
    # The packages' folder changes when a plugin is installed.
    others = [
        str(request.places.forgotten),
        sysconfig.get_path("purelib"),
        *filterfalse(os.path.isdir, stores),
    ]
    if None not in watched:
        idle.watch([*(file for files in watched for file in files or ()), *others], stores)


def _record_idle(idle: IdleCheck, request: Request, plan: Plan, report: Report) -> None:
    places = request.places
    ours = [places.transcripts, places.wings, places.homes, places.choices, state_file(places)]
    filed = [index_file(places), revision_file(places.palace), *vector_files(places.palace)]
    idle.save([*ours, *filed, *plan.wings.config_files()], [places.palace], report.left_out)
