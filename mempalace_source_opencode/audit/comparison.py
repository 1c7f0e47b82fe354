"""Compares the stores, the transcripts and the palace themselves. The state is not taken as evidence."""

import zlib
from collections.abc import Iterator, Mapping

import msgspec

from ..palace.access import open_to_read
from ..palace.in_memory import DrawersInMemory
from ..palace.metadata import ADAPTER, Row
from ..palace.reconcile import reconcile
from ..palace.wanted import WantedDrawers
from ..stores.catalog import Catalog
from ..support.locations import Places
from ..support.text import shorten
from ..sync.control import Control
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


class Share(msgspec.Struct):
    """One of `count` parts of the conversations."""

    request: Request
    number: int
    count: int

    def __contains__(self, session_id: str) -> bool:
        return zlib.crc32(session_id.encode()) % self.count == self.number


def compare_share(share: Share, control: Control) -> Findings:
    """A dry run from an empty state, which so reads and cuts everything again."""
    request, report = msgspec.structs.replace(share.request, dry_run=True), Report()
    folder = DryRunFolder(request.places)
    with State(request.places, dry_run=True) as state:
        state.discard_exported()
        state.discard_filed()
        with Catalog(request.scope.stores) as catalog:
            found = survey(request, catalog, state, folder, control)
            report.error(*catalog.errors)
            explain_absence(request, found, report)
            plan = Plan(request, found, state, folder)
            found.in_scope = [key for key in found.in_scope if key in share]
            found.exported = {key: entry for key, entry in found.exported.items() if key in share}
            found.damaged = {key: problem for key, problem in found.damaged.items() if key in share}
            chosen = Exporter(request, found, state, folder, report, control).run(plan.is_filed)
        findings = Findings(
            differences=[*_transcript_differences(folder, request.places)], errors=report.errors
        )

        palace, held = _load(share, control)
        for session_id in filter(share.__contains__, held):
            state.set_drawers(session_id, unconfirmed=held[session_id])
        plan.settle(chosen)
        findings.not_filed = not_filed(found, held, request.places.palace) if share.number == 0 else []
        findings.from_elsewhere = sum(
            key in share for key in held.keys() - plan.goals.keys() - found.damaged.keys()
        )
        for done, session_id in enumerate(pending := [key for key in plan.pending() if key in share]):
            control.progress("Comparing", done, len(pending))
            for wanted in plan.wanted([session_id], report.error):
                rows = look_up([wanted], palace, {session_id: state.holdings(session_id)})
                findings.differences += _palace_differences(wanted, rows, state, findings)
    _tell_unfiled_from_missing(findings, request.places, has_drawers=bool(held))
    return findings


def _load(share: Share, control: Control) -> tuple[DrawersInMemory, dict[str, list[str]]]:
    """Our drawers, read once, and the ids that each conversation holds."""
    drawers, in_memory = open_to_read(share.request.places.palace), DrawersInMemory()
    rows = list(drawers.scan({"adapter_name": ADAPTER}, texts=True))
    in_memory.put(rows)
    in_memory.put(row for row in drawers.scan({"chunk_index": 0}, texts=True) if row.stands_in_for)
    return in_memory, holders_in(rows, control)[0]


def _tell_unfiled_from_missing(findings: Findings, places: Places, *, has_drawers: bool) -> None:
    """Only the wording hangs on the state: either way it is a difference."""
    missing = [difference for difference in findings.differences if difference.kind == MISSING]
    unexported = {difference.session_id for difference in findings.differences if not difference.drawer_id}
    with State(places, read_only=True) as state:
        filed = state.filed_among([difference.drawer_id or "" for difference in missing])
        is_known = bool(state.facts.palace_revision) or not has_drawers
    for difference in missing:
        if difference.drawer_id not in filed and (is_known or difference.session_id in unexported):
            difference.kind = "drawer not filed yet"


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
