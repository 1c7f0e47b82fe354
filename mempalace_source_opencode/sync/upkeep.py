"""What a run does for the palace besides filing: it restores lost vectors and builds hallways."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import Busy, Failure, VectorsDamaged
from ..palace.access import Drawers, open_to_read, open_to_write
from ..palace.embedding import Embedder
from ..palace.hallways import build_hallways, wings_due
from ..palace.identity import palace_exists
from ..palace.vectors import restore_vectors, vector_files
from ..support.atomic import digest, stamp
from ..support.text import counted
from .control import Control
from .filing import exclusive_access
from .request import Report, Request
from .state import State


def check_vectors(request: Request, state: State, report: Report, control: Control) -> None:
    """Restores those of our own drawers. Others' may be many, or cost money, so they wait for a repair."""
    palace = request.places.palace
    stamps = digest([(file.parent.name, stamp(file)) for file in vector_files(palace)])
    if stamps == state.facts.vectors_checked:
        return
    with control.guard():
        is_damaged = bool(open_to_read(palace).without_vectors())
    if not is_damaged:
        state.set_facts(vectors_checked=stamps)
        return

    @contextmanager
    def writing() -> Iterator[Drawers]:
        with exclusive_access(palace, request.wait, state, control):
            yield open_to_write(palace)

    try:
        embedder = Embedder(request.settings, palace)
        if restored := restore_vectors(writing, embedder, ours_only=True, progress=control.progress):
            report.embedded += restored
            report.notes.append(
                f"The palace's vector index was damaged. Restored {counted(restored, 'vector')}."
            )
    except Busy as busy:
        report.error(f"Its vector index cannot be mended while the palace is held by {busy.holder}.")
    with control.guard():
        if lost := open_to_read(palace).without_vectors():
            report.error(VectorsDamaged(len(lost)))


def update_hallways(request: Request, state: State, report: Report, control: Control) -> None:
    """They can wait, so a busy palace or a fault here does not fail the run."""
    palace, sizes = request.places.palace, state.wing_sizes()
    if report.route == "direct" and wings_due(palace, sizes) and palace_exists(palace):
        try:
            with suppress(Busy), exclusive_access(palace, 0, state, control):
                build_hallways(palace, sizes)
        except Failure as failure:
            report.notes.append(str(failure))
