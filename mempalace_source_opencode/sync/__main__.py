"""One share of an export, for `sharing`: a request on stdin, and the report on stdout."""

import sys

import msgspec

from ..stores.catalog import Catalog
from ..support.process import spare_the_collector
from .context import Context
from .exporting import Exporter
from .request import Report, Request

spare_the_collector()
context = Context(msgspec.json.decode(sys.stdin.buffer.read(), type=Request), Report())
with Catalog(context.request.scope.stores) as catalog:
    Exporter(context, catalog.scan(context.request.scope.sessions)).export_share()
# On a line of its own, since a plugin may have printed something.
sys.stdout.flush()
sys.stdout.buffer.write(b"\n" + msgspec.json.encode(context.report))
