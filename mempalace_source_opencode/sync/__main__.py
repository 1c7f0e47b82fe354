"""One share of an export, for `sharing`: a request on stdin, and the report on stdout."""

import sys

import msgspec

from ..stores.catalog import Catalog
from ..support.process import spare_the_collector
from ..transcripts.folder import Folder
from .control import Control
from .export import Exporter
from .request import Report, Request
from .state import State
from .survey import survey

spare_the_collector()
request, report = msgspec.json.decode(sys.stdin.buffer.read(), type=Request), Report()
with State(request.places) as state, Catalog(request.scope.stores) as catalog:
    folder = Folder(request.places)
    found = survey(request, catalog, state, folder, Control())
    Exporter(request, found, state, folder, report, Control()).export_each(request.scope.sessions)
# On a line of its own, since a plugin may have printed something.
sys.stdout.flush()
sys.stdout.buffer.write(b"\n" + msgspec.json.encode(report))
