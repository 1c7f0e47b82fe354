"""After text was removed for good: erases the bytes that databases leave behind."""

from msgspec.structs import replace

from ..errors import Busy
from ..index import database as word_index
from ..palace.erasure import erase_remains, remove_drawers
from ..palace.hub import Hub
from ..palace.identity import palace_exists
from ..palace.records import erase_facts, records, whole
from ..privacy.forget import clear_briefings
from ..privacy.forget_list import ForgetList
from ..support import atomic
from ..support.locations import Places
from .control import Control
from .filing import exclusive_access
from .health import read_summary
from .plan import Plan
from .request import Report, Request
from .state import Exported, State, state_file


def other_palaces(places: Places) -> list[Places]:
    """Those that we have a state for."""
    summaries = (read_summary(file) for file in sorted(places.palace_state.parent.glob("*/sync_state.json")))
    others = (replace(places, palace=summary.palace) for summary in summaries if summary.palace)
    return [
        other for other in others if other.palace_key != places.palace_key and other.palace_state.is_dir()
    ]


def erase_from_our_files(request: Request, state: State, erased: set[str]) -> None:
    """`erased` are this run's own. Another run may have struck them off before their text left the index."""
    if request.is_live_turn:
        state.add_erasures(erased, ["ours"])
        return
    if not (session_ids := erased.union(state.erasures("ours"))):
        return
    places = request.places
    clear_briefings(places, session_ids)
    for other in other_palaces(places):
        with State(other) as theirs:
            theirs.save_exported(dict.fromkeys(session_ids, Exported()))
            theirs.add_erasures(session_ids, ["palace"])
            theirs.erase_remains()
        atomic.remove(state_file(other).with_name("idle.json"))
        word_index.discard(other)
    word_index.erase_remains(places)
    state.erase_remains()
    state.clear_erasures("ours", session_ids)


def erase_from_palace(request: Request, plan: Plan, state: State, report: Report, control: Control) -> None:
    """What is left of the removed drawers, and the notes and facts that were recorded in what is forgotten."""
    palace, due = request.places.palace, state.erasures("palace")
    # Those whose drawers are as they should be. The others still have the text.
    session_ids = list(filter(plan.is_filed, due))
    if due and palace_exists(palace):
        forgotten = ForgetList(request.places)
        with control.guard():
            found = records(palace, forgotten.ids, forgotten.before)
        notes = [record for record in found if record.kind == "note"]
        if notes and (hub := Hub.find(palace)):
            for note in whole(notes):
                hub.remove(note.id)
        try:
            if session_ids:
                with exclusive_access(palace, request.wait * (report.route == "direct"), state, control):
                    remove_drawers(palace, [note.id for note in notes])
                    report.notes += filter(None, [erase_remains(palace, session_ids)])
        except Busy as busy:
            report.notes.append(
                f"No search finds the removed text, but its bytes stay in the palace's files while {busy.holder} "
                "holds it. The first sync after that erases them."
            )
            session_ids = []
        if forgotten.ids or forgotten.before:
            erase_facts(palace, found)
    state.clear_erasures("palace", session_ids)
