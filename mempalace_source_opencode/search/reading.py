"""Some turns of one conversation."""

from typing import NamedTuple

from msgspec.structs import replace

from ..errors import NoSource, UsageFailure
from ..model import Exchange, Transcript
from ..palace.drawers import spoken
from ..privacy.policy import Policy
from ..settings import Settings
from ..support import dates
from ..support.locations import Places
from ..support.text import counted, shorten
from ..transcripts.filters import texts_of
from ..transcripts.folder import Folder
from .session_ids import resolve_session


class Reading(NamedTuple):
    transcript: Transcript
    # From 1.
    turns: list[int]

    @property
    def total(self) -> int:
        return len(self.transcript.exchanges)


def read(
    session: str,
    *,
    places: Places,
    settings: Settings,
    turn: int | None = None,
    context: int = 1,
    last: int | None = None,
    grep: str | None = None,
    with_excluded: bool = False,
) -> Reading:
    """All turns, or `turn` with `context` either side, or the `last` ones. `grep` picks among those."""
    folder, policy = Folder(places), Policy(places, settings)
    session_id = resolve_session(session, ids := folder.ids())
    stored = folder.load(session_id) if session_id in ids else None
    kept = stored and (policy.kept if with_excluded else policy.shown)(stored)
    if not (stored and kept) or (policy.barred(kept.header) and not with_excluded):
        raise NoSource(f"No transcript has the id {session_id}. `mempalace-opencode sessions` lists them.")
    # A turn that awaits its removal keeps its number, so that hits lead to the right one.
    total, keys = len(stored.exchanges), {exchange.key for exchange in kept.exchanges}
    blank = [e if e.key in keys else Exchange(e.key, e.time, e.reach, e.origin) for e in stored.exchanges]
    if turn is not None and not 1 <= turn <= total:
        raise UsageFailure(f"There is no turn {turn}: {session_id} has {counted(total, 'turn')}.")
    first, end = (1, total) if turn is None else (max(1, turn - context), min(total, turn + context))
    turns = [number for number in range(first, end + 1) if blank[number - 1].key in keys]
    if grep is not None:
        turns = [number for number in turns if _has(blank[number - 1], grep)]
    return Reading(replace(kept, exchanges=blank), turns[-last:] if last else turns)


def _has(exchange: Exchange, wanted: str) -> bool:
    return any(_plain(wanted) in _plain(text) for text in texts_of(exchange))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def rendered(reading: Reading) -> str:
    title = f"# {shorten(reading.transcript.header.title, 200)}"
    return "\n\n".join([title, *(rendered_turn(reading, number) for number in reading.turns)])


def rendered_turn(reading: Reading, number: int) -> str:
    exchange = reading.transcript.exchanges[number - 1]
    sections = [f"## Turn {number} of {reading.total}, {dates.shown(exchange.time)}", spoken(exchange)]
    for label, items in (
        ("Changed", exchange.files),
        ("Ran", exchange.commands),
        ("Errors", exchange.errors),
    ):
        if items:
            sections.append("\n- ".join([f"{label}:", *(item.replace("\n", "\n  ") for item in items)]))
    return "\n\n".join(filter(None, sections))
