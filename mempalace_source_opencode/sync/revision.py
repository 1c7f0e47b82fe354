"""One conversation's next transcript, from its last one and the stores."""

from collections import Counter

from ..model import Transcript
from ..settings import Settings
from ..stores.catalog import Catalog
from ..transcripts.exchanges import exchanges_of
from ..transcripts.filters import filtered
from ..transcripts.revise import revise
from .request import Report, tally


def next_transcript(
    session_id: str, old: Transcript | None, catalog: Catalog, settings: Settings, report: Report
) -> Transcript | None:
    """`old` has been through the present filters, and is not changed."""
    conversation = catalog.conversations[session_id]
    found = conversation.read()
    exchanges, undone = exchanges_of(found)
    tally(report.parts_left_out, found.left_out + Counter({"undone turns": len(undone)}))
    if not found.messages:
        return old  # One that was pruned to nothing erases nothing.
    fresh = Transcript(found.header, [*conversation.fingerprints], exchanges, sorted(undone))
    return revise(old, filtered(fresh, settings, earlier=old), found.hollow)
