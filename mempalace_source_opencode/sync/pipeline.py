"""One pass from the stores to the palace."""

import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from ..errors import Failure, NoSource
from ..palace import identity
from ..palace.metadata import Row
from ..stores.catalog import Catalog
from .backlog import Backlog
from .bookkeeping import Emptied, drop_if_replaced
from .context import Context
from .exporting import Exporter
from .health import has_settled, signs
from .rehearsal import rehearse
from .request import tally
from .routing import Router


class Pass:
    def __init__(self, context: Context, *, in_host: bool = False) -> None:
        self._context = context
        self._in_host = in_host
        self._store_signs: dict[str, str] | None = None
        self.backlog = Backlog(context)

    def export(self) -> list[str]:
        """Brings the transcripts up to date, and returns the conversations that the run is about."""
        context, request = self._context, self._context.request
        drop_if_replaced(context)
        with Catalog(request.scope.stores) as catalog:
            # Before the listing, so that a change made during the run is seen by the next.
            self._note_store_signs(catalog)
            catalog.scan(request.scope.sessions)
            for problem in catalog.errors:
                context.error(problem)
            tally(context.report.parts_left_out, catalog.left_out)
            chosen = Exporter(context, catalog).run(self.backlog.is_filed)
            self._explain_absence(catalog, chosen)
        return chosen

    def run(self) -> Iterator[list[Row]]:
        context, request = self._context, self._context.request
        chosen = self.export()
        if request.export_only:
            return
        if request.wing is not None:
            context.wings.pin(chosen, request.wing)
        if request.dry_run:
            yield from rehearse(context, self.backlog, self.backlog.pending(chosen))
            return
        self._note_subagents(request.settings.include_subagents or context.state.now.subagents_included)
        router = Router(context, self.backlog, chosen, in_host=self._in_host)
        try:
            yield from router.run()
        except Emptied:
            drop_if_replaced(context)
            yield from router.run()
        finally:
            context.report.pending = len(router.pending())
            for problem in context.wings.problems:
                context.error(problem)
        if not request.scope.is_filtered and not context.report.pending:
            self._note_subagents(request.settings.include_subagents)

    def _note_subagents(self, included: bool) -> None:
        if included != self._context.state.now.subagents_included:
            with self._context.state.locked() as state:
                state.subagents_included = included
                self._context.state.save()

    def _note_store_signs(self, catalog: Catalog) -> None:
        request = self._context.request
        watched = [layer.watched() for layer in catalog.layers]
        files = [file for files in watched for file in files or ()]
        # The packages' folder changes when a plugin is installed.
        files += [request.places.forgotten, Path(sysconfig.get_path("purelib"))]
        stores = request.scope.stores
        found = signs([*files, *(store for store in stores if not os.path.isdir(store))], stores)
        if None not in watched and all(map(has_settled, found.values())):
            self._store_signs = found

    def quiet_signs(self) -> dict[str, str] | None:
        """What must stay as it is for another pass to find nothing to do, if that can be told."""
        context, places = self._context, self._context.request.places
        if self._store_signs is None:
            return None
        own = [places.transcripts, places.wings, places.choices, context.state.file, context.state.journal]
        palace = [identity.mark_file(places.palace), *context.wings.config_files()]
        return self._store_signs | signs([*own, *palace], [places.palace])

    def _explain_absence(self, catalog: Catalog, chosen: list[str]) -> None:
        """Finding nothing is never passed over in silence."""
        context, request = self._context, self._context.request
        scope, headers = request.scope, context.selection.headers
        if scope.stores and not catalog.layers:
            missing = f"No OpenCode history is in {' or '.join(scope.stores)}."
            if not (chosen or context.report.left_out or request.unattended):
                raise NoSource(
                    f"{missing} Give the path of its data folder, or try `mempalace-opencode demo`."
                )
            context.report.notes.append(f"{missing} The transcripts made from it are kept.")
        if catalog.layers and not catalog.listed and not chosen:
            raise Failure(context.report.errors.pop())
        if request.unattended:
            return
        if unknown := [i for i in scope.sessions if i not in headers and i not in context.forgotten.ids]:
            raise NoSource(
                f"No conversation has the id {unknown[0]}. `mempalace-opencode sessions` lists them."
            )
        if scope.projects and not any(map(context.selection.passes_filters, headers.values())):
            context.report.notes.append(f"No conversation in or under {scope.projects[0]} fits this run.")
