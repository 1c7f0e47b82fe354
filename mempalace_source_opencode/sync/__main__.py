"""One share of a large export. It is an ordinary concurrent run, of the conversations that the request names."""

from ..stores.catalog import Catalog
from ..transcripts.folder import Folder
from .control import Control
from .export import Exporter
from .request import Report, Request
from .sharing import serve
from .state import State
from .survey import survey


def export_share(request: Request) -> Report:
    folder, report = Folder(request.places), Report()
    with State(request.places) as state, Catalog(request.scope.stores) as catalog:
        found = survey(request, catalog, state, folder, Control())
        Exporter(request, found, state, folder, report, Control()).export_each(request.scope.sessions)
    return report


serve(Request, export_share)
