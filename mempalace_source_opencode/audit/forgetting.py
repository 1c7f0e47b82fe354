"""Changes to the forget list. The sync that follows carries them out."""

import msgspec

from ..errors import NoSource, UsageFailure
from ..model import Header, Transcript
from ..palace.identity import palace_exists
from ..stores.catalog import headers_in
from ..stores.locations import default_stores
from ..support.locations import Places
from ..support.path_matching import belongs_to, canonical
from ..sync.state import SNAPSHOT, State, read_snapshot
from ..transcripts.folder import Folder
from ..transcripts.forgotten import ForgetList


class Target(msgspec.Struct):
    sessions: list[str] = []
    projects: list[str] = []
    before: int | None = None


class Loss(msgspec.Struct):
    session_id: str
    title: str
    directory: str
    updated: int
    exchanges: int
    # Otherwise it keeps its other exchanges.
    whole: bool


class Plan(msgspec.Struct):
    target: Target
    losses: list[Loss] = []
    keys: dict[str, list[str]] = {}
    project_sessions: list[str] = []
    emptied: list[str] = []


def plan(places: Places, target: Target) -> Plan:
    # Keys and times only, so that memory does not hold every conversation's text.
    outlines = {t.header.id: _outline(t) for t in Folder(places).load_all()}
    listed = {header.id: header for header in headers_in(default_stores())}
    headers = listed | {key: header for key, (header, _) in outlines.items()}
    filed = {key for key, entry in State(places, read_only=True).now.filed.items() if entry.ids}
    known = {*headers, *filed, *Folder(places).ids(), *ForgetList(places).ids}
    if unknown := [session_id for session_id in target.sessions if session_id not in known]:
        raise NoSource(f"No conversation has the id {unknown[0]}. `mempalace-opencode sessions` lists them.")

    result = Plan(target)
    named = set(target.sessions)
    while children := {key for key, header in headers.items() if header.parent_id in named} - named:
        named |= children
    for session_id in named:
        header, times = outlines.get(session_id, (None, {}))
        # A fork's inherited turns stay with the older conversation that they came from.
        older = (
            own
            for key, (other, own) in outlines.items()
            if header and key not in named and other.created < header.created
        )
        result.keys[session_id] = sorted(set(times).difference(*older))
    result.project_sessions = sorted(
        k for k, h in headers.items() if any(belongs_to(h, p) for p in target.projects)
    )

    whole, keys = named.union(result.project_sessions), set().union(*result.keys.values())
    for session_id in whole | outlines.keys():
        header, times = headers.get(session_id), outlines.get(session_id, (None, {}))[1]
        lost = sum(
            session_id in whole or key in keys or time < (target.before or 0) for key, time in times.items()
        )
        if lost or session_id in whole:
            header = header or Header(session_id, 0, 0)
            result.losses.append(
                Loss(session_id, header.title, header.directory, header.updated, lost, lost == len(times))
            )
            if lost == len(times) and session_id not in whole:
                result.emptied.append(session_id)
    result.losses.sort(key=lambda loss: loss.updated, reverse=True)
    return result


def _outline(transcript: Transcript) -> tuple[Header, dict[str, int]]:
    return transcript.header, {exchange.key: exchange.time for exchange in transcript.exchanges}


def record(places: Places, chosen: Plan) -> None:
    target = chosen.target
    with ForgetList(places).edit() as forgotten:
        for session_id, keys in chosen.keys.items():
            forgotten.sessions[session_id] = sorted({*forgotten.sessions.get(session_id, ()), *keys})
        for folder in target.projects:
            forgotten.projects[folder] = sorted(
                {*forgotten.projects.get(folder, ()), *chosen.project_sessions}
            )
        if target.before is not None:
            forgotten.before = max(target.before, forgotten.before or 0)
        forgotten.emptied = sorted({*forgotten.emptied, *chosen.emptied})


def other_palaces(places: Places, chosen: Plan) -> list[str]:
    """Those that have drawers of these conversations, and lose them only at their own next sync."""
    ours = places.palace_state
    states = (read_snapshot(file) for file in ours.parent.glob(f"*/{SNAPSHOT}") if file.parent != ours)
    return sorted(
        state.palace
        for state in states
        if state
        and palace_exists(state.palace)
        and any(loss.session_id in state.filed for loss in chosen.losses)
    )


def take_back(places: Places, target: Target) -> None:
    with ForgetList(places).edit() as forgotten:
        for session_id in target.sessions:
            if session_id not in forgotten.sessions and session_id not in forgotten.deleted:
                raise UsageFailure(f"{session_id} was not forgotten by its id. See `forget --list`.")
            forgotten.sessions.pop(session_id, None)
            forgotten.deleted = [other for other in forgotten.deleted if other != session_id]
        folders = {canonical(folder) for folder in target.projects}
        remaining = {f: ids for f, ids in forgotten.projects.items() if canonical(f) not in folders}
        if folders and len(remaining) == len(forgotten.projects):
            raise UsageFailure(f"{target.projects[0]} is not a forgotten project. See `forget --list`.")
        forgotten.projects = remaining
        if target.before is not None:
            forgotten.before = None
        forgotten.taken_back += 1
