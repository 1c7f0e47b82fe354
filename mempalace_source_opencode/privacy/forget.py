"""Changes to the forget list. The sync that follows removes the transcripts and the drawers."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import msgspec

from ..errors import UsageFailure
from ..palace.records import Record
from ..support import atomic, dates
from ..support.locations import Places
from ..support.path_matching import canonical
from ..support.text import counted
from .forget_list import ForgetList, Forgotten, Pause, extend, title_hash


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
    # How many exchanges a fork inherited that stay, and the conversations in which they do.
    inherited: int = 0
    kept_in: list[str] = []


class Preview(msgspec.Struct):
    target: Target
    # The conversations that go whole, with those that their agents started.
    named: set[str]
    in_projects: set[str]
    # For each of those, the keys of its own exchanges.
    keys: dict[str, list[str]] = {}
    # Of those, and of the ones that began before the date.
    titles: dict[str, list[str]] = {}
    # Of each that is named only because an agent started it.
    parents: dict[str, str] = {}
    losses: list[Loss] = []
    # Conversations that have only drawers, all or only some of them from before the date.
    emptied: list[str] = []
    out_of_reach: list[str] = []
    records: list[Record] = []

    @property
    def recorded(self) -> str:
        """How many notes and facts go, in words. Empty if none do."""
        counts = Counter(record.kind for record in self.records)
        return " and ".join(counted(count, kind) for kind, count in counts.items())


def record(places: Places, chosen: Preview) -> None:
    target = chosen.target
    with ForgetList(places).edit() as forgotten:
        forgotten.parents = {i: parent for i, parent in forgotten.parents.items() if i not in target.sessions}
        for session_id, parent_id in chosen.parents.items():
            forgotten.add_child(session_id, parent_id)
        for session_id, keys in chosen.keys.items():
            extend(forgotten.sessions if session_id in chosen.named else forgotten.turns, session_id, keys)
        for session_id, titles in chosen.titles.items():
            extend(forgotten.titles, session_id, map(title_hash, filter(None, titles)))
        for folder in target.projects:
            extend(forgotten.projects, folder, chosen.in_projects)
        if target.before is not None:
            forgotten.before = sorted({target.before, *forgotten.dates})
            forgotten.emptied = sorted({*forgotten.emptied, *chosen.emptied})
    clear_briefings(
        places, [loss.session_id for loss in chosen.losses] + [r.session_id for r in chosen.records]
    )


def record_deleted(places: Places, forgotten: ForgetList, session_ids: Collection[str]) -> None:
    """For `on_delete = "forget"`."""
    with forgotten.edit() as value:
        value.deleted = sorted({*value.deleted, *session_ids})
    clear_briefings(places, session_ids)


def record_emptied(forgotten: ForgetList, session_id: str) -> None:
    """It is about to lose its transcript, which is the only other sign that its drawers must go."""
    with forgotten.edit() as value:
        value.emptied = sorted({*value.emptied, session_id})


def pause(places: Places, session_id: str, since: int | None = None) -> None:
    """Keeps out what is said from `since` on, by default from now, until `resume`."""
    with ForgetList(places).edit() as forgotten:
        pauses = forgotten.pauses.setdefault(session_id, [])
        if not pauses or pauses[-1].until is not None:
            pauses.append(Pause(dates.now() if since is None else since))


def resume(places: Places, session_id: str) -> None:
    """What was said meanwhile stays out."""
    with ForgetList(places).edit() as forgotten:
        for paused in forgotten.pauses.get(session_id, ()):
            paused.until = paused.until or dates.now()


def take_back(places: Places, target: Target) -> None:
    with ForgetList(places).edit() as forgotten:
        for session_id in target.sessions:
            if session_id not in {*forgotten.sessions, *forgotten.deleted, *forgotten.pauses}:
                raise UsageFailure(f"{session_id} was not forgotten by its id. See `forget --list`.")
            # What was said off the record comes back only when that is all there is to take back.
            if forgotten.sessions.pop(session_id, None) is None and session_id not in forgotten.deleted:
                del forgotten.pauses[session_id]
            forgotten.deleted = [other for other in forgotten.deleted if other != session_id]
            forgotten.parents.pop(session_id, None)
        while children := [i for i, parent in forgotten.parents.items() if parent not in forgotten.sessions]:
            for child in children:
                del forgotten.parents[child]
                forgotten.sessions.pop(child, None)
        folders = {canonical(folder) for folder in target.projects}
        remaining = {f: ids for f, ids in forgotten.projects.items() if canonical(f) not in folders}
        if folders and len(remaining) == len(forgotten.projects):
            raise UsageFailure(f"{target.projects[0]} is not a forgotten project. See `forget --list`.")
        forgotten.projects = remaining
        if target.before is not None:
            _take_back_date(forgotten, target.before)
        # The next sync lists again the turns of those that are still forgotten in another way.
        lasting = {*forgotten.sessions, *(i for ids in remaining.values() for i in ids)}
        lasting |= forgotten.pauses.keys() - {*target.sessions}
        forgotten.turns = {key: keys for key, keys in forgotten.turns.items() if key in lasting}
        if not forgotten.dates:
            forgotten.titles = {key: titles for key, titles in forgotten.titles.items() if key in lasting}
        forgotten.taken_back += 1


def _take_back_date(forgotten: Forgotten, before: int) -> None:
    """`7d` is another moment each time that it is typed, so the only date need not match."""
    fitting = [date for date in forgotten.dates if dates.shown(date) == dates.shown(before)]
    if not fitting and len(forgotten.dates) != 1:
        known = ", ".join(f'"{dates.shown(date)}"' for date in forgotten.dates) or "none"
        raise UsageFailure(f"{dates.shown(before)} is not a forgotten date. Those are: {known}.")
    forgotten.before = [date for date in forgotten.dates if fitting and date not in fitting]


def clear_briefings(places: Places, session_ids: Collection[str]) -> None:
    """What a conversation was told quotes others by id, and must not keep a piece of one that is forgotten."""
    for file in places.palace_state.parent.glob("*/told/*.json") if session_ids else ():
        with suppress(FileNotFoundError):
            content = file.stem + file.read_text("utf-8", "replace")
            if any(session_id in content for session_id in session_ids):
                atomic.remove(file)
