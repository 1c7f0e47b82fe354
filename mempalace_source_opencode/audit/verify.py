"""Compares the stores, the transcripts and the palace themselves. The state is not taken as evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from ..palace.access import Drawers, open_to_read, open_to_write
from ..palace.choices import choices_for
from ..palace.embedding import Embedder
from ..palace.in_memory import DrawersInMemory
from ..palace.lock import palace_lock
from ..palace.metadata import ADAPTER, Row
from ..palace.reconcile import reconcile
from ..palace.vectors import discard_unsound_index, drawers_without_vectors, restore_vectors
from ..palace.wanted import WantedDrawers
from ..stores.catalog import Catalog
from ..support.locations import Places
from ..support.text import shorten
from ..sync.control import Control, Progress
from ..sync.export import Exporter
from ..sync.hub import spent_provisional
from ..sync.palace_changes import holders_in
from ..sync.plan import Plan, look_up
from ..sync.request import Report, Request
from ..sync.state import State
from ..sync.survey import explain_absence, survey
from ..transcripts.folder import DryRunFolder, Folder
from .not_filed import NotFiled, not_filed

MISSING = "drawer missing"
ALTERED = "drawer's text altered"
NO_VECTOR = "drawer has no vector"


class Difference(msgspec.Struct):
    kind: str
    session_id: str
    drawer_id: str | None = None
    excerpt: str | None = None


class Findings(msgspec.Struct):
    """`verify --json` prints this. Fields may be added, never renamed."""

    conversations: int = 0
    drawers: int = 0
    differences: list[Difference] = []
    # These four are no differences.
    deleted_by_user: int = 0
    edited_by_user: int = 0
    from_elsewhere: int = 0
    not_filed: list[NotFiled] = []
    errors: list[str] = []


def compare(request: Request, progress: Progress) -> Findings:
    request, report = msgspec.structs.replace(request, dry_run=True), Report()
    control, folder = Control(progress=progress), DryRunFolder(request.places)
    with State(request.places, dry_run=True) as state, State(request.places, read_only=True) as remembered:
        state.discard_exported()
        state.discard_filed()
        with Catalog(request.scope.stores) as catalog:
            found = survey(request, catalog, state, folder, control)
            report.errors += catalog.errors
            plan = Plan(request, found, state, folder)
            chosen = Exporter(request, found, state, folder, report, control).run(plan.is_filed)
            explain_absence(request, found, report)
        findings = Findings(
            differences=list(_transcript_differences(folder, request.places)), errors=report.errors
        )
        unexported = {difference.session_id for difference in findings.differences}

        palace, held = _load(request.places.palace, control)
        for session_id, ids in held.items():
            state.set_drawers(session_id, unconfirmed=ids)
        plan.settle(chosen)
        findings.from_elsewhere = len(held.keys() - plan.goals.keys() - found.damaged.keys())
        findings.not_filed = not_filed(found, held, request.places.palace)
        knows_palace = bool(remembered.facts.palace_revision)
        for done, session_id in enumerate(pending := plan.pending()):
            progress("Comparing", done, len(pending))
            for wanted in plan.wanted([session_id], report.error):
                rows = look_up([wanted], palace, {session_id: state.holdings(session_id)})
                for difference in _palace_differences(wanted, rows, state, findings):
                    # Only the wording hangs on the state: either way it is a difference.
                    was_filed = remembered.filed_among([difference.drawer_id or ""])
                    if (
                        difference.kind == MISSING
                        and not was_filed
                        and (knows_palace or session_id in unexported or not held)
                    ):
                        difference.kind = "drawer not filed yet"
                    findings.differences.append(difference)
    findings.differences += _vector_differences(request.places.palace)
    return findings


def _load(palace: str, control: Control) -> tuple[DrawersInMemory, dict[str, list[str]]]:
    """Our drawers, read once, and the ids that each conversation holds."""
    drawers, in_memory = open_to_read(palace), DrawersInMemory()
    rows = list(drawers.scan({"adapter_name": ADAPTER}, texts=True))
    in_memory.put(rows)
    in_memory.put(row for row in drawers.scan({"chunk_index": 0}, texts=True) if row.stands_in_for)
    return in_memory, holders_in(rows, control)


def _vector_differences(palace: str) -> Iterator[Difference]:
    """Of every drawer, whoever filed it: they share one index."""
    lost = drawers_without_vectors(palace)
    for row in open_to_read(palace).fetch(lost).values():
        yield Difference(NO_VECTOR, str(row.metadata.get("session_id", "")), row.id, shorten(row.text, 70))


def mend_vectors(request: Request, progress: Progress) -> None:
    palace = request.places.palace

    @contextmanager
    def writing() -> Iterator[Drawers]:
        with palace_lock(palace, request.wait):
            yield open_to_write(palace)

    with palace_lock(palace, request.wait):
        discard_unsound_index(palace)
    restore_vectors(writing, Embedder(request.settings, palace), ours_only=False, progress=progress)


def _transcript_differences(folder: DryRunFolder, places: Places) -> Iterator[Difference]:
    on_disk = Folder(places)
    for session_id, wanted in folder.changed.items():
        if on_disk.stamp(session_id):
            yield Difference("transcript differs" if wanted else "transcript is forgotten", session_id)
        elif wanted:
            yield Difference("transcript missing", session_id)


def _palace_differences(
    wanted: WantedDrawers, rows: Mapping[str, Row], state: State, findings: Findings
) -> Iterator[Difference]:
    changes = reconcile([wanted], rows)
    findings.conversations += bool(wanted.ids)
    findings.drawers += sum(
        row.is_exact and row.metadata.get("session_id") == wanted.session_id for row in rows.values()
    )
    findings.deleted_by_user += len(wanted.ids) - len(wanted.drawers)
    altered = []
    for drawer in wanted.drawers:
        if (row := rows.get(drawer.id)) and row.text != drawer.text:
            if row.is_edited:
                findings.edited_by_user += 1
            else:
                altered.append(row)
    # A drawer that the user rewrote at length lives on in parts.
    rewritten = {row.metadata.get("parent_drawer_id") for row in rows.values()}
    findings.edited_by_user += sum(row.id in rewritten for row in changes.add)
    provisional = spent_provisional(state, [wanted], rows)
    found: dict[str, list[Row]] = {
        MISSING: [row for row in changes.add if row.id not in rewritten],
        ALTERED: altered,
        "drawer stale": [rows[drawer_id] for drawer_id in changes.remove],
        "drawer's details differ": changes.update,
        "drawer filed through a hub": [rows[drawer_id] for drawer_id in provisional],
    }
    for kind, some in found.items():
        yield from (Difference(kind, wanted.session_id, row.id, shorten(row.text, 70)) for row in some)


def take_back_deletions(places: Places) -> None:
    with choices_for(places).edit() as choices:
        choices.deleted_drawers, choices.changed_deletions = [], []
    # The state would tell the next sync that those conversations need nothing.
    _discard_state(places)


def prepare_repair(request: Request, findings: Findings, *, restore: bool) -> None:
    """After this, a sync mends everything. Missing drawers that are not restored count as deleted."""
    places = request.places
    ids: dict[str, list[str]] = defaultdict(list)
    for difference in findings.differences:
        ids[difference.kind] += filter(None, [difference.drawer_id])
    if ids[MISSING] and not restore:
        with choices_for(places).edit() as choices:
            choices.deleted_drawers = sorted({*choices.deleted_drawers, *ids[MISSING]})
    _discard_state(places)
    if ids[ALTERED]:
        with palace_lock(places.palace):
            open_to_write(places.palace).remove(ids[ALTERED])


def _discard_state(places: Places) -> None:
    with State(places) as state, state.filing_lock:
        state.discard_exported()
        state.discard_filed()
