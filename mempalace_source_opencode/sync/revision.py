"""One conversation's next transcript, from its last one and the stores."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ..model import Copy, Transcript
from ..settings import Settings
from ..stores.catalog import Catalog
from ..support.text import counted
from ..transcripts.exchanges import exchanges_of, mark_lost_prompts
from ..transcripts.filters import filtered
from ..transcripts.revise import Evidence, revise, with_all_lost
from .request import Report, tally

_MOST_NAMED = 10


def next_transcript(
    session_id: str,
    old: Transcript | None,
    catalog: Catalog,
    settings: Settings,
    report: Report,
    screen: Callable[[Copy], None] = lambda _: None,
) -> Transcript | None:
    """`old` has been through the present filters, and is not changed. `screen` changes what was read."""
    reading = catalog.conversations[session_id].reading()
    found, origins = reading.copy, [*reading.checkpoints]
    mark_lost_prompts(found, old.exchanges if old else ())
    screen(found)
    exchanges, undone = exchanges_of(found)
    tally(report.parts_left_out, found.left_out + Counter({"undone turns": len(undone)}))
    report.errors += reading.failures
    _note_damage(report, found.damaged)
    if not found.messages:
        return old and with_all_lost(old, origins)
    header = found.header
    if old and header.title_is_lost:
        # The session's own file is damaged. It had the title, and any pending undo.
        header = replace(old.header, updated=max(old.header.updated, header.updated))
        exchanges = [exchange for exchange in exchanges if exchange.key not in old.retired]
    fresh = Transcript(header, origins, exchanges, sorted(undone), checkpoints=reading.checkpoints)
    evidence = Evidence(found, partial(reading.removals, old.checkpoints if old else {}))
    new = revise(old, filtered(fresh, settings, earlier=old), evidence)
    if old:
        _note_missing_turns(report, old, new)
    return new


def _note_damage(report: Report, places: list[str]) -> None:
    named = places[:_MOST_NAMED] + [counted(len(places) - _MOST_NAMED, "more file")] * (
        len(places) > _MOST_NAMED
    )
    notes = (f"Passed over damage in {place}. What can still be read is filed." for place in named)
    report.notes += [note for note in notes if note not in report.notes]


def _note_missing_turns(report: Report, old: Transcript, new: Transcript) -> None:
    session_id = new.header.id
    were_safe = {exchange.key for exchange in old.exchanges if not exchange.lost}
    if lost := sum(exchange.lost and exchange.key in were_safe for exchange in new.exchanges):
        report.notes.append(
            f"OpenCode has lost {counted(lost, 'turn')} of {session_id}, as after pruning or a restored backup. "
            "The transcript and the palace still have the text."
        )
    if aside := len({e.key for e in new.set_aside} - {e.key for e in old.set_aside}):
        report.notes.append(
            f"Set aside {counted(aside, 'turn')} of {session_id} that OpenCode no longer has. If you did not "
            f"undo that, `mempalace-opencode restore {session_id}` puts the text back into search."
        )
