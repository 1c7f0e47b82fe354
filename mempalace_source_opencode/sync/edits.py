"""New masking rules also reach the drawers that no transcript has: those that the user edited, and notes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from ..errors import Busy
from ..palace.access import open_to_read, open_to_write
from ..palace.embedding import Embedder
from ..palace.erasure import remove_closets
from ..palace.metadata import ADAPTER, AGENT, NOTE_SOURCE, Row, of_text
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
        ids = [row.id for row in _masked(filter(_is_written_by_hand, rows), mask)]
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
    """Not by `added_by` alone, where any agent can give OpenCode's name."""
    is_note = str(row.metadata.get("source_file")).startswith(NOTE_SOURCE)
    return is_note or row.is_edited or (row.is_exact and "parent_drawer_id" in row.metadata)


def _masked(rows: Iterable[Row], mask: Callable[[str], str]) -> Iterator[Row]:
    """All parts of each text that changes. MemPalace cuts a long one anywhere, also through a secret."""
    texts = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        texts[row.metadata.get("parent_drawer_id", row.id)].append(row)
    for parts in texts.values():
        whole, count = "".join(row.text for row in parts), len(parts)
        if (text := mask(whole)) != whole:
            for at, row in enumerate(parts):
                yield row._replace(text=text[len(text) * at // count : len(text) * (at + 1) // count])


def _mask(request: Request, state: State, ids: list[str], mask: Callable[[str], str]) -> int:
    palace = request.places.palace
    remove_closets(palace, ids)
    drawers = open_to_write(palace)
    rows = list(_masked(drawers.fetch(ids).values(), mask))
    for row in rows:
        row.metadata["entities"] = of_text(row.text)["entities"]
    state.add_erasures((row.metadata["source_file"].rpartition("/")[2] for row in rows), ["palace"])
    embedder = Embedder(request.settings, palace)
    drawers.add(rows, [*embedder.embed([row.text for row in rows], [row.metadata for row in rows])])
    return len(rows)
