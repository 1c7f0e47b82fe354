"""`verify`: finds the differences, in several processes if there is much to read, and mends them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from ..palace.access import Drawers, open_to_read, open_to_write
from ..palace.choices import choices_for
from ..palace.embedding import Embedder
from ..palace.lock import palace_lock
from ..palace.vectors import discard_unsound_index, drawers_without_vectors, restore_vectors
from ..support.locations import Places
from ..support.text import shorten
from ..sync import sharing
from ..sync.control import Control, Progress
from ..sync.palace_changes import learn_palace
from ..sync.request import Report, Request
from ..sync.state import State
from ..transcripts.folder import Folder
from .comparison import ALTERED, MISSING, Difference, Findings, Share, compare_share

NO_VECTOR = "drawer has no vector"


def compare(request: Request, progress: Progress) -> Findings:
    count, control = sharing.process_count(len(Folder(request.places).ids())), Control(progress=progress)
    ours, *others = (Share(request, number, count) for number in range(count))
    with sharing.started(__package__, others, Findings, control) as results:
        findings = compare_share(ours, control)
        findings.differences += _vector_differences(request.places.palace)
        for share, result in zip(others, results, strict=True):
            theirs = result or compare_share(share, control)
            for name in Findings.__struct_fields__:
                setattr(findings, name, getattr(findings, name) + getattr(theirs, name))
    findings.errors = list(dict.fromkeys(findings.errors))
    return findings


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
    # Or the sync would, and take what is to be restored for deleted.
    with State(places) as state:
        learn_palace(request, state, Control(), None, Report())


def _discard_state(places: Places) -> None:
    with State(places) as state, state.filing_lock:
        state.discard_exported()
        state.discard_filed()
