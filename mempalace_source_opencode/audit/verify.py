"""Compares the stores, the transcripts and the palace themselves. The state is not taken as evidence."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ..errors import Unreadable
from ..palace.access import Drawers, open_to_read, open_to_write, palace_lock
from ..palace.choices import choices_for
from ..palace.metadata import ADAPTER, Row
from ..palace.reconcile import Job, reconcile
from ..support.locations import Places
from ..support.text import shorten
from ..sync.context import Context, Progress
from ..sync.pipeline import Pass
from ..sync.request import Report, Request
from ..sync.stand_ins import spent_stand_ins
from ..sync.state import Filed, State
from ..transcripts.folder import Folder, RehearsalFolder

MISSING = "drawer missing"
ALTERED = "drawer's text altered"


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
    # These three are no differences.
    deleted_by_user: int = 0
    edited_by_user: int = 0
    from_elsewhere: int = 0
    errors: list[str] = []


def compare(request: Request, progress: Progress) -> Findings:
    context = Context(msgspec.structs.replace(request, dry_run=True), Report(), progress=progress)
    remembered = context.state.now.filed
    context.state.discard()
    this = Pass(context)
    chosen = this.export()
    findings = Findings(differences=list(_transcript_differences(context)), errors=context.report.errors)

    drawers = open_to_read(request.places.palace)
    held: dict[str, list[str]] = defaultdict(list)
    for row in drawers.scan({"adapter_name": ADAPTER}):
        for holder in row.holders:
            held[holder.session_id].append(row.id)
    context.state.now.filed = {session_id: Filed(unsure=ids) for session_id, ids in held.items()}
    findings.from_elsewhere = sum(this.backlog.wanted_version(session_id) is None for session_id in held)
    unexported = {difference.session_id for difference in findings.differences}
    groups = list(this.backlog.groups(this.backlog.pending(chosen)))
    for done, group in enumerate(groups):
        progress("Comparing", done, len(groups))
        for job in this.backlog.jobs(group):
            before = remembered.get(job.session_id) or Filed()
            for difference in _palace_differences(context, job, drawers, findings):
                # Only the wording hangs on the state: either way it is a difference.
                was_filed = difference.drawer_id in before.drawers or not (
                    remembered or job.session_id in unexported
                )
                if difference.kind == MISSING and not was_filed:
                    difference.kind = "drawer not filed yet"
                findings.differences.append(difference)
    return findings


def _transcript_differences(context: Context) -> Iterator[Difference]:
    assert isinstance(context.folder, RehearsalFolder)
    on_disk = Folder(context.request.places)
    for session_id, wanted in context.folder.changed.items():
        try:
            if on_disk.load(session_id):
                yield Difference("transcript differs" if wanted else "transcript is forgotten", session_id)
            elif wanted:
                yield Difference("transcript missing", session_id)
        except Unreadable:
            yield Difference("transcript damaged", session_id)


def _palace_differences(
    context: Context, job: Job, drawers: Drawers, findings: Findings
) -> Iterator[Difference]:
    held = context.state.now.filed.get(job.session_id) or Filed()
    rows = drawers.fetch([*held.ids, *(drawer.id for drawer in job.drawers)], [job.session_id])
    changes = reconcile([job], rows)
    findings.conversations += bool(job.wanted)
    findings.drawers += sum(
        row.is_exact and row.metadata.get("session_id") == job.session_id for row in rows.values()
    )
    findings.deleted_by_user += len(job.wanted) - len(job.drawers)
    altered = []
    for drawer in job.drawers:
        if (row := rows.get(drawer.id)) and row.text != drawer.text:
            # MemPalace's own tools date an edit.
            if row.metadata.get("last_modified") != row.metadata.get("filed_at"):
                findings.edited_by_user += 1
            else:
                altered.append(row)
    # A drawer that the user rewrote at length lives on in parts.
    rewritten = {row.metadata.get("parent_drawer_id") for row in rows.values()}
    findings.edited_by_user += sum(row.id in rewritten for row in changes.add)
    stand_ins = spent_stand_ins(context.state.now, job, rows, {job.session_id})
    found: dict[str, list[Row]] = {
        MISSING: [row for row in changes.add if row.id not in rewritten],
        ALTERED: altered,
        "drawer stale": [rows[drawer_id] for drawer_id in changes.remove],
        "drawer's details differ": changes.update,
        "drawer filed through a hub": [rows[drawer_id] for drawer_id in stand_ins],
    }
    for kind, some in found.items():
        yield from (Difference(kind, job.session_id, row.id, shorten(row.text, 70)) for row in some)


def take_back_deletions(places: Places) -> None:
    with choices_for(places).edit() as choices:
        choices.deleted_drawers = []
    # The state would tell the next sync that those conversations need nothing.
    State(places).discard()


def prepare_repair(request: Request, findings: Findings, *, restore: bool) -> None:
    """After this, a sync mends everything. Missing drawers that are not restored count as deleted."""
    places = request.places
    ids: dict[str, list[str]] = defaultdict(list)
    for difference in findings.differences:
        ids[difference.kind] += filter(None, [difference.drawer_id])
    if ids[MISSING] and not restore:
        with choices_for(places).edit() as choices:
            choices.deleted_drawers = sorted({*choices.deleted_drawers, *ids[MISSING]})
    State(places).discard()
    if ids[ALTERED]:
        with palace_lock(places.palace):
            open_to_write(places.palace).remove(ids[ALTERED])
