"""New masking rules also reach the drawers that no transcript has: those that the user edited, and notes."""

from collections.abc import Callable

from ..errors import Busy
from ..palace.access import open_to_read, open_to_write
from ..palace.embedding import Embedder
from ..palace.erasure import remove_closets
from ..palace.metadata import ADAPTER, AGENT, Row, of_text
from ..transcripts.filters import masker, rules_digest
from .control import Control
from .filing import exclusive_access
from .request import Report, Request
from .state import State


def mask_edits(request: Request, state: State, report: Report, control: Control) -> None:
    palace, rules = request.places.palace, rules_digest(request.settings)
    if state.facts.edits_masked_by == rules:
        return
    mask = masker(request.settings).mask
    with control.guard():
        rows = open_to_read(palace).scan({"added_by": {"$in": [ADAPTER, AGENT]}}, texts=True)
        ids = [row.id for row in rows if _is_written_by_hand(row) and mask(row.text) != row.text]
    try:
        if ids:
            with exclusive_access(palace, request.wait * (report.route == "direct"), state, control):
                report.drawers_updated += _mask(request, state, ids, mask)
    except Busy as busy:
        report.notes.append(
            f"A drawer that you edited, or a note, has a secret that stays unmasked while {busy.holder} holds the "
            "palace. The first sync after that masks it."
        )
    else:
        state.set_facts(edits_masked_by=rules)


def _is_written_by_hand(row: Row) -> bool:
    return row.is_edited or "parent_drawer_id" in row.metadata or row.metadata["added_by"] == AGENT


def _mask(request: Request, state: State, ids: list[str], mask: Callable[[str], str]) -> int:
    palace = request.places.palace
    remove_closets(palace, ids)
    drawers = open_to_write(palace)
    rows = [row._replace(text=mask(row.text)) for row in drawers.fetch(ids).values()]
    for row in rows:
        row.metadata["entities"] = of_text(row.text)["entities"]
    state.add_erasures((row.metadata["source_file"].rpartition("/")[2] for row in rows), ["palace"])
    embedder = Embedder(request.settings, palace)
    drawers.add(rows, [*embedder.embed([row.text for row in rows], [row.metadata for row in rows])])
    return len(rows)
