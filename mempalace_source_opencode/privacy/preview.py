"""What a `forget` would remove. It changes nothing."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from ..errors import Failure, NoSource, Unreadable
from ..model import Exchange, Header
from ..palace import records
from ..palace.access import open_to_read
from ..stores.catalog import Catalog
from ..support.homes import homes_file
from ..support.locations import Places
from ..support.path_matching import belongs_to
from ..transcripts.folder import Folder
from .forget import Loss, Preview, Target
from .forget_list import ForgetList, keys_of, time_key
from .forks import every_exchange


class _Outlines:
    """Each conversation's keys and times, so that memory does not hold all of their text."""

    def __init__(self, folder: Folder, catalog: Catalog) -> None:
        self._listed = catalog.conversations
        self._unread = set(self._listed)
        self.headers = {key: conversation.header for key, conversation in self._listed.items()}
        self.times: dict[str, dict[str, int]] = {}
        self.titles: dict[str, str] = {}
        for transcript in folder.load_all():
            self.headers.setdefault(transcript.header.id, transcript.header)
            self.titles[transcript.header.id] = transcript.header.title
            self._add(transcript.header.id, transcript.exchanges + transcript.set_aside)
        self.with_transcript = set(self.times)
        for damaged in set(folder.ids()) - self.with_transcript:
            self.times[damaged] = folder.times(damaged)
            if header := folder.header(damaged):
                self.headers.setdefault(damaged, header)

    def add_from_drawers(self, palace: str, session_ids: set[str]) -> None:
        for row in open_to_read(palace).fetch([], session_ids).values() if session_ids else ():
            for holder in row.holders:
                if holder.session_id in session_ids and holder.session_id == row.metadata.get("session_id"):
                    title, directory = (str(row.metadata.get(name, "")) for name in ("title", "directory"))
                    header = Header(holder.session_id, holder.since, holder.since, title, directory)
                    self.headers.setdefault(header.id, header)
                    self.times.setdefault(header.id, {})[holder.exchange] = holder.since

    def _add(self, session_id: str, exchanges: Iterable[Exchange]) -> None:
        self.times.setdefault(session_id, {}).update((e.key, e.time) for e in exchanges)

    def with_unsynced(self, session_id: str) -> dict[str, int]:
        if session_id in self._unread:
            self._unread.remove(session_id)
            with suppress(Unreadable):
                self._add(session_id, every_exchange(self._listed[session_id]))
        return self.times.get(session_id, {})

    def inherited(self, header: Header, leaving: Collection[str]) -> dict[str, str]:
        """A fork's turns that an older conversation keeps, each with the oldest one that does."""
        turns = {key: time for key, time in self.with_unsynced(header.id).items() if time < header.created}
        first = min(turns.values(), default=float("inf"))
        older = [
            other
            for other in self.headers.values()
            if other.id not in leaving and other.created < header.created and other.updated >= first
        ]
        older.sort(key=lambda other: other.created, reverse=True)
        return {
            key: other.id for other in older for key in turns.keys() & self.with_unsynced(other.id).keys()
        }


def preview(places: Places, target: Target, stores: Iterable[str], filed: Collection[str] = ()) -> Preview:
    """`filed` are the conversations that have drawers, which may be all that is left of one."""
    folder, forgotten, homes = Folder(places), ForgetList(places), homes_file(places).value
    with Catalog(stores) as catalog:
        outlines = _Outlines(folder, catalog.scan())
        headers = outlines.headers
        only_drawers = set(filed) - headers.keys()
        outlines.add_from_drawers(places.palace, only_drawers & set(target.sessions or only_drawers))
        known = {*headers, *filed, *folder.ids(), *forgotten.ids}
        if unknown := [session_id for session_id in target.sessions if session_id not in known]:
            raise NoSource(
                f"No conversation has the id {unknown[0]}. `mempalace-opencode sessions` lists them."
            )
        in_projects = {
            key
            for key, header in headers.items()
            if any(belongs_to(h, project) for project in target.projects for h in homes.variants(header))
        }
        result = Preview(
            target,
            named=_with_children(set(target.sessions), headers.values()),
            in_projects=_with_children(in_projects, headers.values()),
        )
        whole = result.named | result.in_projects
        for session_id in whole:
            header = headers.setdefault(session_id, Header(session_id, 0, 0))
            inherited = outlines.inherited(header, whole | forgotten.ids)
            own = {
                key: time for key, time in outlines.with_unsynced(session_id).items() if key not in inherited
            }
            result.keys[session_id] = keys_of(own)
            result.losses.append(_loss(header, len(own), whole=True, inherited=inherited))

    result.parents = {key: headers[key].parent_id for key in result.named - set(target.sessions)}
    for key, header in headers.items():
        if key in whole or header.created < (target.before or 0):
            result.titles[key] = [header.title, outlines.titles.get(key, "")]
    keys = set().union(*result.keys.values())
    for session_id in outlines.with_transcript - whole:
        times, header = outlines.times[session_id], headers[session_id]
        if lost := sum(
            key in keys or time < (target.before or 0) or (time < header.created and time_key(time) in keys)
            for key, time in times.items()
        ):
            result.losses.append(_loss(header, lost, whole=lost == len(times), inherited={}))
    for session_id in sorted((only_drawers & headers.keys()) - whole) if target.before else ():
        early = [time < (target.before or 0) for time in outlines.times[session_id].values()]
        if all(early):
            result.emptied.append(session_id)
            result.losses.append(_loss(headers[session_id], len(early), whole=True, inherited={}))
        elif any(early):
            result.out_of_reach.append(session_id)
    # A broken palace must not keep the wish from being recorded. The sync that follows says what is wrong with it.
    with suppress(Failure):
        result.records = records.whole(records.records(places.palace, whole, target.before or 0))
    result.losses.sort(key=lambda loss: loss.updated, reverse=True)
    return result


def _with_children(session_ids: set[str], headers: Collection[Header]) -> set[str]:
    while children := {header.id for header in headers if header.parent_id in session_ids} - session_ids:
        session_ids |= children
    return session_ids


def _loss(header: Header, exchanges: int, *, whole: bool, inherited: dict[str, str]) -> Loss:
    kept_in = sorted(set(inherited.values()))
    return Loss(
        header.id, header.title, header.directory, header.updated, exchanges, whole, len(inherited), kept_in
    )
